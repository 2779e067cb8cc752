/*
 * subtree_scan.c
 *	  Gives the entry of a subtree a foreign scan for each of its members.
 *
 * Each member has a relation of its own, with the entry's columns and conditions.  It is
 * an upper relation, since it is no table's scan.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "utils/syscache.h"

#include "planner/cost.h"
#include "planner/estimates.h"
#include "planner/filter.h"
#include "planner/paths.h"
#include "planner/scan_plan.h"
#include "planner/state.h"
#include "planner/subtree_scan.h"
#include "pushdown/equalities.h"
#include "reasons.h"

static List *
key_tests_with(const PxSubtree *subtree, const List *values)
{
	List *tests = copyObject(subtree->placement.key_tests);
	ListCell *test;
	const ListCell *value;

	forboth(test, tests, value, values)
		lsecond(px_operands_of(lfirst(test))) = lfirst(value);
	return tests;
}

static void
add_tables(PxRel *px)
{
	ListCell *outer;

	foreach(outer, px->member->leaves)
	{
		ListCell *lc;

		foreach(lc, (List *) lfirst(outer))
		{
			const PxLeafTable *leaf = lfirst(lc);

			px->tables = list_append_unique_oid(px->tables, leaf->rte->relid);
			px->analyzed_rows = px->analyzed_rows < 0 || leaf->rel->tuples < 0
									? -1
									: px->analyzed_rows + leaf->rel->tuples;
		}
	}
}

/* A subtree that has assumptions was not made if it had any of these. */
static void
find_reason(const RelOptInfo *rel)
{
	PxRel *px = px_rel(rel);
	ListCell *lc;

	foreach(lc, px->tables)
	{
		if (px->exclusion == NULL)
			px->exclusion = px_exclusion_of(lfirst_oid(lc), rel->serverid);
	}
	if (px->exclusion != NULL)
		px->reason = px->exclusion;
	if (px->reason == NULL)
		px->reason = px->subtree->query->rowMarks != NIL ? PX_LOCKED
														 : px_reason_against_batches(rel);
}

static RelOptInfo *
make_member(const RelOptInfo *whole, const PxRel *model, const PxMember *member)
{
	RelOptInfo *rel = memcpy(palloc(sizeof(RelOptInfo)), whole, sizeof(RelOptInfo));
	PxRel *px = memcpy(palloc(sizeof(PxRel)), model, sizeof(PxRel));
	int nmembers = list_length(px->subtree->placement.members);

	rel->reloptkind = RELOPT_OTHER_UPPER_REL;
	rel->rtekind = RTE_JOIN;
	rel->relid = 0;
	rel->rows = whole->rows / nmembers;
	rel->tuples = whole->tuples / nmembers;
	rel->serverid = member->serverid;
	rel->userid = px->subtree->owner;
	rel->fdwroutine = &px->routine;

	px->member = member;
	add_tables(px);
	px->declared = px_declaration_of(linitial_oid(px->tables));
	px->facts = px_find_facts(linitial_oid(px->tables), px_user_of_rel(rel));
	if (px->subtree->is_as_stock)
		find_reason(rel);
	return rel;
}

/*
 * Returns NULL unless every member has a path.  The projection makes a lone member's path
 * the entry's own, and keeps an Append above from taking members that are to be pruned.
 */
static Path *
combine(PlannerInfo *root, RelOptInfo *rel, const PxSubtree *subtree, List *paths)
{
	const Path *first = linitial(paths);
	Path *path;

	if (list_member_ptr(paths, NULL))
		return NULL;
	if (list_length(paths) == 1)
		path = linitial(paths);
	else if (first->pathkeys != NIL)
		path = (Path *) create_merge_append_path(root, rel, paths, first->pathkeys,
												 PATH_REQ_OUTER(first));
	else
		path = (Path *) create_append_path(root, rel, paths, NIL, NIL,
										   PATH_REQ_OUTER(first), 0, false, -1);
	if (path->parent != rel || subtree->placement.anchor != NULL)
		path = (Path *) create_projection_path(root, rel, path, rel->reltarget);
	path->param_info = first->param_info;
	return path;
}

static void
add_combined(PlannerInfo *root, RelOptInfo *rel, const List *members,
			 ParamPathInfo *params, List *pathkeys, bool is_joined)
{
	List *paths = NIL;
	Path *path;
	const ListCell *lc;

	foreach(lc, members)
		paths =
			lappend(paths, is_joined ? px_make_joined_path(root, lfirst(lc), params)
									 : px_make_path(root, lfirst(lc), params, pathkeys));
	path = combine(root, rel, px_rel(linitial(members))->subtree, paths);
	if (path != NULL)
		add_path(rel, path);
}

/*
 * Adds the arrays of the subtree's broadcasts to its arguments, given the results of
 * their InitPlans.  It then takes no keys, since each batch would send the arrays again.
 */
static void
add_broadcasts(PxRel *px, const List *results)
{
	const ListCell *broadcast;
	const ListCell *result;

	forboth(broadcast, px->subtree->broadcasts, result, results)
	{
		px->args =
			list_concat(px->args, px_broadcast_arrays(lfirst(broadcast), lfirst(result)));
		px->init_plans =
			lappend(px->init_plans,
					px_init_plan_for(px->root, lfirst_node(Param, result)->paramid));
		px->reason = PX_IS_SENT_TABLES;
	}
}

/*
 * Replaces the paths that core has made for a function.  It cannot merge lateral scans.
 */
void
px_add_subtree_paths(PlannerInfo *root, RelOptInfo *rel, PxPlannerState *planning,
					 PxSiblings *siblings)
{
	const RangeTblEntry *rte = root->simple_rte_array[rel->relid];
	const PxSubtree *subtree = px_subtree_at(rte);
	List *args = px_args_of_entry(rte);
	int nargs = list_length(subtree->args);
	int use = px_add_use(planning, root);
	ParamPathInfo *lateral = get_baserel_parampathinfo(root, rel, rel->lateral_relids);
	PxRel model = {
		.routine = {.type = T_FdwRoutine, .GetForeignPlan = px_make_foreign_scan},
		.planning = planning,
		.siblings = siblings,
		.root = root,
		.use = use,
		.reason = px_reason_against_use(planning, use),
		.pull_reason = PX_NO_KEYS,
		.varno = (int) rel->relid,
		.level = px_make_level(rte),
		.subtree = subtree,
		.args = list_truncate(list_copy(args), nargs),
		.key_tests = key_tests_with(
			subtree, list_copy_tail(args, nargs + list_length(subtree->broadcasts))),
	};
	List *members = NIL;
	bool takes_keys = true;
	ListCell *lc;

	add_broadcasts(&model, list_copy_tail(args, nargs));
	rel->pathlist = rel->partial_pathlist = NIL;
	rel->consider_parallel = false;
	foreach(lc, subtree->placement.members)
	{
		members = lappend(members, make_member(rel, &model, lfirst(lc)));
		takes_keys &= px_rel(llast(members))->reason == NULL;
	}
	add_combined(root, rel, members, lateral, NIL, false);
	if (root->query_pathkeys != NIL && lateral == NULL)
		add_combined(root, rel, members, NULL, root->query_pathkeys, false);
	foreach(lc, takes_keys ? px_parameterizations(root, rel) : NIL)
		add_combined(root, rel, members, lfirst(lc), NIL, true);
}

static bool
find_shard_statistics(const PxSubtree *subtree, const PxOrigin *origin,
					  VariableStatData *statistics)
{
	ListCell *lc;

	foreach(lc, subtree->tables)
	{
		const PxPartitions *table = lfirst(lc);

		if (table->entry == origin->table->eref)
			return px_find_column_statistics(
				table->root, table->root->simple_rte_array[1],
				((Var *) origin->expr)->varattno, statistics);
	}
	return false;
}

/*
 * An output that is a table's column has that one's statistics.  Only leakproof operators
 * may look at their values.  Returns false if the entry is no subtree's.
 */
bool
px_find_statistics(const RangeTblEntry *rte, AttrNumber attno,
				   VariableStatData *statistics)
{
	const PxSubtree *subtree = px_subtree_at(rte);
	const PxOrigin *origin =
		subtree != NULL && attno > 0 ? list_nth(subtree->origins, attno - 1) : NULL;

	if (origin == NULL || origin->table == NULL)
		return false;
	if (!find_shard_statistics(subtree, origin, statistics))
	{
		statistics->statsTuple = SearchSysCache3(
			STATRELATTINH, ObjectIdGetDatum(origin->table->relid),
			Int16GetDatum(((Var *) origin->expr)->varattno),
			BoolGetDatum(origin->table->inh && has_subclass(origin->table->relid)));
		statistics->freefunc = ReleaseSysCache;
	}
	statistics->acl_ok = false;
	return true;
}
