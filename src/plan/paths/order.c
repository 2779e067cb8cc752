/*
 * order.c
 *	  Finds when a table that was never analyzed should be sorted on its shard.
 *
 * postgres_fdw takes such a table to have a few rows, and so sorts here, which fetches
 * all of them whatever the LIMIT. The shard's order must then be the same as ours.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "optimizer/appendinfo.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"

#include "compat.h"
#include "plan/analyze/expr.h"
#include "plan/paths/filter.h"
#include "plan/paths/order.h"
#include "plan/paths/place.h"
#include "plan/paths/premise.h"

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

/* What must be true of the table for that, or NULL if stock's choice is to stand. */
PxConditionPlan *
px_premise_of_order(PlannerInfo *root, RelOptInfo *rel)
{
	const PxRel *px = px_rel(rel);
	PxConditionPlan *premise;
	List *keys = NIL;
	ListCell *lc;

	if (px->analyzed_rows >= 0 || px->declared.asks_for_estimates ||
		!takes_first_rows(root) || !has_sorted_path(root, rel) ||
		px_obstacle_to_premises(rel) != NULL)
		return NULL;

	foreach(lc, root->sort_pathkeys)
		keys =
			lappend(keys, linitial_node(EquivalenceMember,
										lfirst_node(PathKey, lc)->pk_eclass->ec_members)
							  ->em_expr);
	if (rel->top_parent_relids != NULL)
		keys = (List *) px_translate_to_child(
			root, (Node *) keys, rel,
			find_base_rel(root, bms_singleton_member(rel->top_parent_relids)));
	if (px_expression_hazards((Node *) keys) & PX_HAZARD_FAILS)
		return NULL;

	premise = px_describe_condition(rel, (Expr *) keys, PX_LOCAL);
	foreach(lc, root->sort_pathkeys)
		premise->needs_locale |=
			lfirst_node(PathKey, lc)->pk_eclass->ec_collation == DEFAULT_COLLATION_OID;
	return px_may_hold(rel, premise) ? premise : NULL;
}
