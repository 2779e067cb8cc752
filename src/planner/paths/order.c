/*
 * order.c
 *	  Finds what it takes for a shard to sort rows as we would.
 *
 * Stock sorts on the shard or here, as its costs fall.  The two can differ, by a
 * column's real type, a locale, or a cast that postgres_fdw does not print.  So in a
 * plan that is not stock's, every sort key that is sent has premises.
 *
 * postgres_fdw takes a table that was never analyzed to have a few rows, and so sorts
 * it here, which fetches all of them whatever the LIMIT.  That is better done on the
 * shard.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "optimizer/appendinfo.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"

#include "compat.h"
#include "side_effects.h"
#include "planner/paths/filter.h"
#include "planner/paths/order.h"
#include "planner/paths/place.h"
#include "planner/paths/premise.h"

static bool
takes_first_rows(const PlannerInfo *root)
{
	const Query *query = root->parse;

	return query->limitCount != NULL && root->sort_pathkeys != NIL &&
		   query->rowMarks == NIL && !query->hasAggs && !query->hasWindowFuncs &&
		   query->groupClause == NIL && query->distinctClause == NIL &&
		   bms_membership(root->all_baserels) == BMS_SINGLETON;
}

static bool
has_sorted_path(const PlannerInfo *root, const RelOptInfo *rel)
{
	return get_cheapest_path_for_pathkeys(rel->pathlist, root->sort_pathkeys,
										  rel->lateral_relids, TOTAL_COST, false) != NULL;
}

/* postgres_fdw may send any member of a key's class that the relation can compute. */
static List *
keys_of(PlannerInfo *root, const RelOptInfo *rel, const List *pathkeys)
{
	Relids named = rel->top_parent_relids ? rel->top_parent_relids : rel->relids;
	List *keys = NIL;
	const ListCell *outer;

	foreach(outer, pathkeys)
	{
		const EquivalenceClass *class = lfirst_node(PathKey, outer)->pk_eclass;
		ListCell *lc;

		foreach(lc, class->ec_members)
		{
			const EquivalenceMember *member = lfirst(lc);

			if (!member->em_is_child &&
				(named == NULL || bms_is_subset(member->em_relids, named)))
				keys =
					lappend(keys, px_as_compared(member->em_expr, class->ec_collation));
		}
	}
	return (List *) px_in_terms_of(root, (Node *) keys, rel);
}

/* Adds what must be true of each table to the list.  Returns false if it is known not to
 * be. */
static bool
find_premises(PlannerInfo *root, const RelOptInfo *rel, List *keys, List **premises)
{
	Relids relids = rel->relids ? rel->relids : root->all_baserels;
	int relid = -1;

	while ((relid = bms_next_member(relids, relid)) >= 0)
	{
		const RelOptInfo *table = root->simple_rel_array[relid];
		PxConditionPlan *condition;

		if (table == NULL)
			continue;
		condition = px_describe_condition(table, (Expr *) keys, PX_LOCAL);
		if (px_rel(table)->is_excluded || !px_may_hold(table, condition))
			return false;
		*premises = lappend(*premises, px_make_premise(table, list_make1(condition)));
	}
	return true;
}

/* Fills in what the scan says of its order, for a path with these keys. */
void
px_describe_order(PlannerInfo *root, const RelOptInfo *rel, const List *pathkeys,
				  PxScan *scan)
{
	scan->order_premises = NIL;
	scan->order_may_differ =
		pathkeys != NIL &&
		!find_premises(root, rel, keys_of(root, rel, pathkeys), &scan->order_premises);
}

static bool
any_may_fail(const List *keys)
{
	const ListCell *lc;

	foreach(lc, keys)
	{
		if (px_expression_hazards((Node *) lfirst_node(FuncExpr, lc)->args) &
			PX_HAZARD_FAILS)
			return true;
	}
	return false;
}

/* Was the table never analyzed, and may its shard sort it for a LIMIT? */
bool
px_should_sort_remotely(PlannerInfo *root, RelOptInfo *rel)
{
	const PxRel *px = px_rel(rel);
	List *premises = NIL;
	List *keys;

	if (px->analyzed_rows >= 0 || px->declared.asks_for_estimates ||
		!takes_first_rows(root) || !has_sorted_path(root, rel) ||
		px_obstacle_to_premises(rel) != NULL)
		return false;
	keys = keys_of(root, rel, root->sort_pathkeys);
	return !any_may_fail(keys) && find_premises(root, rel, keys, &premises);
}
