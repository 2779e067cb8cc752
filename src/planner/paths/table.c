/*
 * table.c
 *	  Plans the scan of a foreign table, in postgres_fdw's place.
 *
 * Each table is given an FdwRoutine whose planner callbacks are ours.  The executor looks
 * the routine up afresh, so none of this outlives the planner.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "optimizer/cost.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planmain.h"
#include "optimizer/restrictinfo.h"
#include "partitioning/partbounds.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "planner/paths/direct.h"
#include "planner/paths/filter.h"
#include "planner/paths/joins.h"
#include "planner/paths/late_lock.h"
#include "planner/paths/locks.h"
#include "planner/paths/paths.h"
#include "planner/paths/place.h"
#include "planner/paths/scan.h"
#include "planner/paths/table.h"
#include "planner/paths/varying.h"
#include "planner/scope/scope.h"
#include "reasons.h"
#include "remote/shard_stats.h"
#include "settings.h"

/*
 * No server is asked, whatever use_remote_estimate says.  A table that has no statistics,
 * ours or its shard's, is sized as core sizes a new one.
 */
static void
estimate_size(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	if (rel->tuples < 0)
	{
		rel->pages = PX_UNANALYZED_PAGES;
		rel->tuples =
			floor((double) rel->pages * BLCKSZ /
				  (double) (rel->reltarget->width + MAXALIGN(SizeofHeapTupleHeader)));
	}
	set_baserel_size_estimates(root, rel);
}

static void
add_path_for_estimate(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	add_path(rel, px_make_bare_path(
					  rel, get_baserel_parampathinfo(root, rel, rel->lateral_relids)));
}

static ForeignScan *
plan_for_estimate(PlannerInfo *root, RelOptInfo *rel, Oid table, ForeignPath *path,
				  List *tlist, List *conditions, Plan *outer_plan)
{
	return make_foreignscan(tlist, extract_actual_clauses(conditions, false), rel->relid,
							NIL, NIL, NIL, NIL, NULL);
}

/* Does "tableoid = ANY (constant)" rule the table out? */
static bool
is_ruled_out(const RelOptInfo *rel, Oid table)
{
	ListCell *lc;

	foreach(lc, rel->baserestrictinfo)
	{
		const ScalarArrayOpExpr *test =
			(ScalarArrayOpExpr *) lfirst_node(RestrictInfo, lc)->clause;
		const Var *column = IsA(test, ScalarArrayOpExpr) ? linitial(test->args) : NULL;
		const Const *tables = column ? lsecond(test->args) : NULL;
		Datum *oids;
		bool *nulls;
		int count;

		if (column == NULL || !IsA(column, Var) || (Index) column->varno != rel->relid ||
			column->varattno != TableOidAttributeNumber || !test->useOr ||
			get_opcode(test->opno) != F_OIDEQ || !IsA(tables, Const) ||
			tables->constisnull)
			continue;
		deconstruct_array(DatumGetArrayTypeP(tables->constvalue), OIDOID, sizeof(Oid),
						  true, TYPALIGN_INT, &oids, &nulls, &count);
		while (count > 0 && DatumGetObjectId(oids[count - 1]) != table)
			count--;
		if (count == 0)
			return true;
	}
	return false;
}

/* Returns why the table cannot be sent any keys, or NULL. */
static const char *
obstacle_to_table(PlannerInfo *root, RelOptInfo *rel)
{
	const PxRel *px = px_rel(rel);
	const char *obstacle = px_obstacle_to_use(px->scope, linitial_int(px->uses));

	if (obstacle == NULL)
		obstacle = px_obstacle_to_batches(rel);
	if (obstacle == NULL)
		obstacle = px_obstacle_in_locks(root, rel);
	return obstacle != NULL ? obstacle : px_obstacle_to_own_keys(root, rel);
}

static void
describe_table(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	PxRel *px = px_rel(rel);

	px->root = root;
	px->tables = list_make1_oid(table);
	px->uses = list_make1_int(px_add_use(px->scope, root));
	px->declared = px_declaration_of(table);
	px->facts = px_find_facts(table, px_user_of_rel(rel));
	px->analyzed_rows = rel->tuples;
	px->pull_reason = PX_NO_KEYS;
	px->varno = (int) rel->relid;
	px->level = px_make_level(root->simple_rte_array[rel->relid]);
	px->exclusion = px_exclusion_of(table, rel->serverid);
	px->obstacle = px->exclusion ? px->exclusion : obstacle_to_table(root, rel);
}

static void
size_table(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	PxRel *px = px_rel(rel);

	describe_table(root, rel, table);
	if (px_enabled && is_ruled_out(rel, table))
	{
		mark_dummy_rel(rel);
		return;
	}
	if (px_is_replacement(px->scope))
		px_guess_selectivities(rel);
	estimate_size(root, rel, table);
	if (px_lock_late(root, rel))
		px->obstacle = obstacle_to_table(root, rel);
}

/*
 * For min() and max(), core adds IS NOT NULL to a sorted scan.  Beside keys that are
 * known only at run time, that makes it prune away the default partition of a range.
 */
static bool
may_lose_default(PlannerInfo *root, const RelOptInfo *rel)
{
	const RelOptInfo *top = px_partitioned_top(root, rel);
	bool has_null_test = false;
	ListCell *lc;

	if (top == NULL || top->boundinfo == NULL ||
		top->part_scheme->strategy != PARTITION_STRATEGY_RANGE ||
		!partition_bound_has_default(top->boundinfo))
		return false;
	foreach(lc, top->baserestrictinfo)
		has_null_test |= IsA(lfirst_node(RestrictInfo, lc)->clause, NullTest);
	return has_null_test &&
		   px_varies(root, top,
					 (Node *) extract_actual_clauses(top->baserestrictinfo, false));
}

static void
add_paths(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	ParamPathInfo *lateral = get_baserel_parampathinfo(root, rel, rel->lateral_relids);
	List *paths;
	ListCell *lc;

	paths = list_make1(px_make_path(root, rel, lateral, NIL));
	if (root->query_pathkeys != NIL && !may_lose_default(root, rel))
		paths = lappend(paths, px_make_path(root, rel, lateral, root->query_pathkeys));
	foreach(lc, px_rel(rel)->obstacle == NULL ? px_parameterizations(root, rel) : NIL)
		paths = lappend(paths, px_make_joined_path(root, rel, lfirst(lc)));
	foreach(lc, px_looks_rows_up(rel) ? px_parameterizations(root, rel) : NIL)
		paths = lappend(paths, px_make_lookup_path(rel, lfirst(lc)));
	foreach(lc, paths)
	{
		if (lfirst(lc) != NULL)
			add_path(rel, lfirst(lc));
	}
}

/* Gives a postgres_fdw table its PxRel.  Without a scope, its rows are only estimated. */
void
px_adopt_table(RelOptInfo *rel, PxScope *scope, PxSharing *sharing)
{
	PxRel *px = palloc(sizeof(PxRel));

	*px = (PxRel){*rel->fdwroutine, scope, sharing};
	px->routine.GetForeignRelSize = scope ? size_table : estimate_size;
	px->routine.GetForeignPaths = scope ? add_paths : add_path_for_estimate;
	px->routine.GetForeignPlan = scope ? px_make_foreign_scan : plan_for_estimate;
	px->routine.IsForeignPathAsyncCapable = NULL;
	px->routine.GetForeignJoinPaths = NULL;
	px->routine.GetForeignUpperPaths = NULL;
	px->routine.PlanDirectModify = scope ? px_plan_direct_write : NULL;
	rel->fdwroutine = &px->routine;
}

/* Is it a table that px_adopt_table() has given a scope, and so has a px_rel()? */
bool
px_is_adopted(const RelOptInfo *rel)
{
	return IS_SIMPLE_REL(rel) && rel->fdwroutine != NULL &&
		   rel->fdwroutine->GetForeignRelSize == size_table;
}
