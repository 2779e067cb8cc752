/*
 * leftover.c
 *	  Leaves to postgres_fdw the query levels that only it can send.
 *
 * It sends a join, an aggregate or a sort whatever the remote columns really are, and
 * pushdown/ does not.  Nor does that send row locks, or the plain UPDATE and DELETE that
 * postgres_fdw does.  Fetching the rows for such a level would be far slower than stock,
 * so its tables get postgres_fdw's own paths and plans.  Their scans are still pipelined,
 * and batched if they are correlated.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"

#include "compat.h"
#include "deparse/stock.h"
#include "fdw/scan.h"
#include "planner/paths/filter.h"
#include "planner/paths/joins.h"
#include "planner/paths/leftover.h"
#include "planner/paths/order.h"
#include "planner/paths/scan.h"
#include "planner/paths/varying.h"
#include "planner/scope/scope.h"
#include "reasons.h"
#include "remote/values.h"
#include "settings.h"

static bool
stock_sends_all(const List *conditions, const RelOptInfo *rel)
{
	const ListCell *lc;

	foreach(lc, conditions)
	{
		if (!lfirst_node(RestrictInfo, lc)->pseudoconstant &&
			!px_is_sent_as_stock(rel, lfirst(lc)))
			return false;
	}
	return true;
}

static bool
stock_sends_joins(PlannerInfo *root, RelOptInfo *rel)
{
	int relid = -1;
	ListCell *lc;

	while ((relid = bms_next_member(root->all_baserels, relid)) >= 0)
	{
		const RelOptInfo *other = root->simple_rel_array[relid];

		if (other->serverid != rel->serverid || other->userid != rel->userid ||
			root->simple_rte_array[relid]->inh ||
			!stock_sends_all(other->baserestrictinfo, other))
			return false;
	}
	foreach(lc, root->join_info_list)
	{
		JoinType type = ((SpecialJoinInfo *) lfirst(lc))->jointype;

		if (type == JOIN_ANTI || (type == JOIN_SEMI && !PX_REMOTE_SEMI_JOINS))
			return false;
	}
	return root->placeholder_list == NIL && !root->hasLateralRTEs &&
		   px_stock_would_send(
			   (Node *) extract_actual_clauses(px_join_conditions(root, rel), false),
			   root->all_baserels, rel->serverid);
}

static bool
stock_sends_groups(PlannerInfo *root, const RelOptInfo *rel)
{
	const Query *query = root->parse;

	if ((!query->hasAggs && query->groupClause == NIL) || query->groupingSets != NIL ||
		(IS_OTHER_REL(rel) &&
		 (!enable_partitionwise_aggregate || query->groupClause == NIL ||
		  px_varies(root, rel,
					(Node *) extract_actual_clauses(rel->baserestrictinfo, false)))))
		return false;
	return px_stock_would_send(
		(Node *) pull_var_clause(
			(Node *) list_make2(root->processed_tlist, query->havingQual),
			PVC_INCLUDE_AGGREGATES | PVC_RECURSE_WINDOWFUNCS | PVC_INCLUDE_PLACEHOLDERS),
		root->all_baserels, rel->serverid);
}

/* Might postgres_fdw do more for the level than we can for its tables? */
static bool
stock_sends_more(PlannerInfo *root, RelOptInfo *rel)
{
	const Query *query = root->parse;

	if (bms_membership(root->all_baserels) == BMS_MULTIPLE)
		return stock_sends_joins(root, rel);
	if (query->commandType == CMD_UPDATE || query->commandType == CMD_DELETE ||
		stock_sends_groups(root, rel))
		return true;
	return query->limitCount != NULL &&
		   (query->rowMarks != NIL ||
			(root->sort_pathkeys != NIL &&
			 px_find_order(rel, root->sort_pathkeys).keys == NIL &&
			 px_stock_would_send((Node *) get_sortgrouplist_exprs(query->sortClause,
																  root->processed_tlist),
								 root->all_baserels, rel->serverid)));
}

/*
 * postgres_fdw knows of no policy, and repeats rows by sorting on a set.  Under
 * use_remote_estimate it can look rows up one by one, in a table that may not be sent
 * batches.
 */
bool
px_should_leave_over(PlannerInfo *root, RelOptInfo *rel)
{
	const PxRel *px = px_rel(rel);

	if (!px_enabled || px->is_excluded || !px_fdw_is_recognised())
		return true;
	if (root->qual_security_level > 0 ||
		(root->parse->hasTargetSRFs && root->query_pathkeys != NIL))
		return false;
	return px_reason_for_stock_plan(px->scope) != NULL ||
		   (stock_sends_all(rel->baserestrictinfo, rel) &&
			((px->obstacle != NULL && px->declared.asks_for_estimates) ||
			 stock_sends_more(root, rel)));
}

static bool
is_guarded(const PxRel *px)
{
	return px_enabled && !px->is_excluded;
}

/* A server refuses a batch of rows that have too many columns. */
static void
add_join_paths(PlannerInfo *root, RelOptInfo *join, RelOptInfo *outer, RelOptInfo *inner,
			   JoinType type, JoinPathExtraData *extra)
{
	const PxRel *right = px_rel(inner);
	PxRel *px;

	/* postgres_fdw considers a join once, whichever way round it is first made. */
	if (join->fdw_private != NULL || outer->fdwroutine == NULL || right == NULL)
		return;
	px = memcpy(palloc(sizeof(PxRel)), px_rel(outer), sizeof(PxRel));
	px->tables = list_concat_copy(px->tables, right->tables);
	px->uses = list_concat_copy(px->uses, right->uses);
	px->obstacle = px->obstacle ? px->obstacle : right->obstacle;
	px->is_excluded |= right->is_excluded;
	join->fdwroutine = &px->routine;
	if (!is_guarded(px) || list_length(join->reltarget->exprs) <= MaxHeapAttributeNumber)
		px->stock->GetForeignJoinPaths(root, join, outer, inner, type, extra);
}

/*
 * postgres_fdw prints the constants of a select list in the user's styles, so that a
 * shard can take 01.02.2023 for the second of January.  This is to be called before it
 * may print the relation, and px_reset_transmission_modes() afterwards.
 */
static int
print_portably(const RelOptInfo *rel)
{
	return IS_UPPER_REL(rel) && is_guarded(px_rel(rel)) ? px_set_transmission_styles()
														: NewGUCNestLevel();
}

/*
 * If none of a subquery's aggregates is used, postgres_fdw's SQL for it returns a row for
 * each of the table's, and not one.
 */
static bool
would_lose_aggregation(const PlannerInfo *root, const RelOptInfo *output,
					   const GroupPathExtraData *extra)
{
	return is_guarded(px_rel(output)) && root->parse->groupClause == NIL &&
		   !contain_agg_clause(
			   (Node *) list_make2(output->reltarget->exprs, extra->havingQual));
}

static void
add_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
				RelOptInfo *output, void *extra)
{
	int level = print_portably(output);

	if (stage != UPPERREL_GROUP_AGG || !would_lose_aggregation(root, output, extra))
		px_rel(output)->stock->GetForeignUpperPaths(root, stage, input, output, extra);
	px_reset_transmission_modes(level);
}

static ForeignScan *
plan_scan(PlannerInfo *root, RelOptInfo *rel, Oid table, ForeignPath *path, List *tlist,
		  List *conditions, Plan *outer_plan)
{
	int level = print_portably(rel);
	ForeignScan *plan = px_rel(rel)->stock->GetForeignPlan(root, rel, table, path, tlist,
														   conditions, outer_plan);

	px_reset_transmission_modes(level);
	px_describe_leftover_scan(root, path, plan);
	return plan;
}

/* Has postgres_fdw size the table, and make its paths and plans from now on. */
void
px_leave_over(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	PxRel *px = px_rel(rel);

	px->is_leftover = true;
	px->filters = (PxFilters){0};
	if (bms_membership(root->all_baserels) == BMS_MULTIPLE)
		px->pull_reason = PX_JOINED_HERE;
	px->routine.GetForeignPaths = px->stock->GetForeignPaths;
	px->routine.GetForeignJoinPaths = add_join_paths;
	px->routine.GetForeignUpperPaths = add_upper_paths;
	px->routine.GetForeignPlan = plan_scan;
	px->routine.PlanDirectModify = px->stock->PlanDirectModify;
	px->stock->GetForeignRelSize(root, rel, table);
}
