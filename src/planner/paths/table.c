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
#include "catalog/pg_class.h"
#include "foreign/foreign.h"
#include "optimizer/cost.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planmain.h"
#include "optimizer/restrictinfo.h"
#include "partitioning/partbounds.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "exclude.h"
#include "fdw/scan.h"
#include "planner/paths/filter.h"
#include "planner/paths/joins.h"
#include "planner/paths/leftover.h"
#include "planner/paths/locks.h"
#include "planner/paths/paths.h"
#include "planner/paths/place.h"
#include "planner/paths/scan.h"
#include "planner/paths/table.h"
#include "planner/paths/varying.h"
#include "planner/scope/scope.h"
#include "reasons.h"
#include "settings.h"

/* The size that core gives a local table which was never vacuumed. */
#define UNANALYZED_PAGES 10

static void
estimate_size(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	if (rel->tuples < 0)
	{
		rel->pages = UNANALYZED_PAGES;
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

	if (obstacle != NULL)
		return obstacle;
	if (!px_fdw_is_recognised())
		return PX_UNRECOGNISED;
	if (px->facts != NULL && px->facts->too_old)
		return px_because(PX_OLD_SHARD, GetForeignServer(rel->serverid)->servername);
	if (px->facts != NULL && px->facts->kind == PX_VOLATILE_RELATION)
		return px_because(PX_VOLATILE_VIEW, px->declared.name);
	obstacle = px_obstacle_in_domains((Node *) rel->reltarget->exprs);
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
	if (px_server_is_excluded(rel->serverid))
		px->obstacle =
			px_because(PX_SERVER_EXCLUDED, GetForeignServer(rel->serverid)->servername);
	else if (px_table_is_excluded(table))
		px->obstacle = px_because(PX_TABLE_EXCLUDED, get_rel_name(table));
	px->is_excluded = px->obstacle != NULL;
	if (!px->is_excluded)
		px->obstacle = px_enabled ? obstacle_to_table(root, rel) : PX_DISABLED;
}

/* Nothing else says how large such a table is.  postgres_fdw knows of no policy. */
static bool
needs_remote_estimate(PlannerInfo *root, const RelOptInfo *rel)
{
	return px_rel(rel)->declared.asks_for_estimates && rel->tuples < 0 &&
		   root->qual_security_level == 0 &&
		   !px_varies(root, rel,
					  (Node *) extract_actual_clauses(rel->baserestrictinfo, false));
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
	if (px_should_leave_over(root, rel))
	{
		px_leave_over(root, rel, table);
		return;
	}
	if (needs_remote_estimate(root, rel))
		px->stock->GetForeignRelSize(root, rel, table);
	else
		estimate_size(root, rel, table);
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

/* In making paths, postgres_fdw asks the shard how many rows each join's key has. */
static void
finish_remote_estimates(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	px_rel(rel)->stock->GetForeignPaths(root, rel, table);
	rel->pathlist = NIL;
	rel->fdw_private = NULL;
}

static void
add_paths(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	ParamPathInfo *lateral = get_baserel_parampathinfo(root, rel, rel->lateral_relids);
	List *paths;
	ListCell *lc;

	if (rel->fdw_private != NULL)
		finish_remote_estimates(root, rel, table);
	paths = list_make1(px_make_path(root, rel, lateral, NIL));
	if (root->query_pathkeys != NIL && !may_lose_default(root, rel))
		paths = lappend(paths, px_make_path(root, rel, lateral, root->query_pathkeys));
	foreach(lc, px_rel(rel)->obstacle == NULL ? px_parameterizations(root, rel) : NIL)
		paths = lappend(paths, px_make_joined_path(root, rel, lfirst(lc)));
	foreach(lc, paths)
	{
		if (lfirst(lc) != NULL)
			add_path(rel, lfirst(lc));
	}
}

/* Is the relation a member of an Append that also reads a local table? */
static bool
has_local_sibling(const PlannerInfo *root, const RelOptInfo *rel)
{
	for (int i = 1; rel->top_parent_relids != NULL && i < root->simple_rel_array_size;
		 i++)
	{
		const RelOptInfo *other = root->simple_rel_array[i];

		if (other != NULL && root->simple_rte_array[i]->relkind == RELKIND_RELATION &&
			bms_overlap(other->top_parent_relids, rel->top_parent_relids))
			return true;
	}
	return false;
}

/*
 * A scan that is pipelined is asked side by side with the others anyway.  But only an
 * asynchronous Append can fill a LIMIT from its local members without waiting for any
 * server.  postgres_fdw would not set the time zone for such a scan.
 */
static bool
is_async_capable(ForeignPath *path)
{
	const RelOptInfo *rel = path->path.parent;
	const PxRel *px = px_rel(rel);
	bool is_pipelined =
		px_enabled && px_enable_pipelining && px_fdw_is_recognised() && !px->is_excluded;
	ListCell *lc;

	foreach(lc, px->filters.premises)
	{
		if (((PxPremisePlan *) lfirst(lc))->needs_pipeline)
			return false;
	}
	return (px->is_leftover ? px->stock->IsForeignPathAsyncCapable(path)
							: px->declared.is_async_capable) &&
		   (!is_pipelined ||
			(px->root->parse->limitCount != NULL && has_local_sibling(px->root, rel)));
}

/* Gives a postgres_fdw table its PxRel.  Without a scope, its rows are only estimated. */
void
px_adopt_table(RelOptInfo *rel, PxScope *scope, PxSharing *sharing)
{
	PxRel *px = palloc(sizeof(PxRel));

	*px = (PxRel){*rel->fdwroutine, rel->fdwroutine, scope, sharing};
	px->routine.GetForeignRelSize = scope ? size_table : estimate_size;
	px->routine.GetForeignPaths = scope ? add_paths : add_path_for_estimate;
	px->routine.GetForeignPlan = scope ? px_make_foreign_scan : plan_for_estimate;
	px->routine.IsForeignPathAsyncCapable = scope ? is_async_capable : NULL;
	px->routine.GetForeignJoinPaths = NULL;
	px->routine.GetForeignUpperPaths = NULL;
	px->routine.PlanDirectModify = NULL;
	rel->fdwroutine = &px->routine;
}
