/*
 * demand.c
 *	  Works out, from the top of a plan down, what is asked of each node.
 *
 * A hash or merge join can stop reading one input when the other runs out.
 * That is not counted as stopping early: stock might as well have joined the
 * other way round.
 */
#include "postgres.h"

#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"

#include "compat.h"
#include "nodes.h"
#include "plan/analyze/demand.h"
#include "plan/analyze/tree.h"
#include "plan/scope/scope.h"

PxDemand
px_demand_of_client(const PlannedStmt *statement, int cursor_options)
{
	/* Every cursor that SQL or PL/pgSQL can name is planned to start fast. */
	bool is_cursor = (cursor_options & (CURSOR_OPT_FAST_PLAN | CURSOR_OPT_SCROLL)) != 0;

	/* One that does not say NO SCROLL may scroll if its plan can. */
	return (PxDemand){
		.client_paced = true,
		.row_for_row = true,
		.moves_backward = is_cursor && !(cursor_options & CURSOR_OPT_NO_SCROLL) &&
						  ExecSupportsBackwardScan(statement->planTree),
		.current_of = is_cursor && statement->rowMarks == NIL,
		.loops = 1,
	};
}

PxDemand
px_demand_of_subplan(const SubPlan *subplan, double loops)
{
	SubLinkType type = subplan->subLinkType;
	bool is_exists = type == EXISTS_SUBLINK;
	bool stops = is_exists ||
				 ((type == ANY_SUBLINK || type == ALL_SUBLINK) && !subplan->useHashTable);

	return (PxDemand){.may_stop = stops,
					  .read_in_part = stops,
					  .first_row_only = is_exists,
					  .no_columns = is_exists,
					  .loops = loops};
}

static bool
is_absent(const Node *expr)
{
	return expr == NULL || (IsA(expr, Const) && ((const Const *) expr)->constisnull);
}

static bool
never_varies(Node *expr)
{
	return bms_is_empty(px_exec_params_of(expr)) && !contain_mutable_functions(expr) &&
		   !contain_subplans(expr);
}

static PxDemand
demand_of_limit(const Limit *limit, PxDemand demand)
{
	const Plan *child = limit->plan.lefttree;
	bool with_ties = limit->limitOption == LIMIT_OPTION_WITH_TIES;
	bool above_is_simple =
		!demand.may_stop && (demand.row_for_row || !demand.client_paced);
	List *terms = list_make1(limit->limitCount);

	demand.no_columns &= !with_ties;
	if (!is_absent(limit->limitOffset))
	{
		terms = lappend(terms, limit->limitOffset);
		demand.first_row_only = demand.limit_is_bound = false;
	}
	if (is_absent(limit->limitCount))
		return demand;

	demand.may_stop = demand.read_in_part = true;
	demand.limit = never_varies((Node *) terms) ? terms : NIL;
	demand.row_for_row = demand.limit_is_certain = above_is_simple && demand.limit != NIL;
	demand.limit_is_bound = !with_ties && demand.limit != NIL;

	/* Its cost is the child's, up to the last row that it takes. */
	demand.fraction = (limit->plan.total_cost - child->startup_cost) /
					  Max(child->total_cost - child->startup_cost, 1e-6);
	return demand;
}

static bool
returns_one_row_at_most(const Plan *plan)
{
	const PxScan *scan = px_find_scan(plan);

	switch (nodeTag(plan))
	{
		case T_ForeignScan:
			return scan != NULL && scan->has_one_row;
		case T_Agg:
			return ((const Agg *) plan)->aggstrategy == AGG_PLAIN &&
				   ((const Agg *) plan)->groupingSets == NIL;
		case T_Limit:
			return px_limits_to_one_row(((const Limit *) plan)->limitCount,
										((const Limit *) plan)->limitOption);
		case T_SubqueryScan:
			return returns_one_row_at_most(((const SubqueryScan *) plan)->subplan);
		case T_Result:
		case T_Memoize:
		case T_Material:
			return plan->lefttree == NULL || returns_one_row_at_most(plan->lefttree);
		default:
			return false;
	}
}

/* For a node that may return any number of rows for each one of its input. */
static PxDemand
demand_through(PxDemand demand)
{
	return (PxDemand){.may_stop = demand.may_stop,
					  .client_paced = demand.client_paced,
					  .fraction = demand.fraction,
					  .read_in_part = demand.read_in_part,
					  .loops = demand.loops};
}

static PxDemand
demand_of_loop(const NestLoop *loop, const Plan *child, PxDemand demand)
{
	const Join *join = &loop->join;
	bool is_semi = join->jointype == JOIN_SEMI || join->jointype == JOIN_ANTI;
	PxDemand result = demand_through(demand);

	if (child == join->plan.lefttree)
	{
		if (join->jointype == JOIN_LEFT && join->plan.qual == NIL &&
			(join->inner_unique || returns_one_row_at_most(join->plan.righttree)))
		{
			result.row_for_row = demand.row_for_row;
			result.limit = demand.limit;
			result.limit_is_certain = demand.limit_is_certain;
			result.limit_is_bound = demand.limit_is_bound;
		}
		return result;
	}
	result.may_stop |= is_semi;
	result.fraction = 0;
	result.read_in_part = is_semi || (loop->nestParams == NIL && demand.read_in_part);
	result.first_row_only = is_semi && join->joinqual == NIL;

	/* A semi join can emit an inner column that is known to equal an outer one. */
	result.no_columns = result.first_row_only &&
						!px_refers_to_inner((Node *) px_node_expressions(&join->plan));
	if (!IsA(child, Material))
		result.loops *= join->plan.lefttree->plan_rows;
	return result;
}

PxDemand
px_demand_on_child(const Plan *plan, const Plan *child, PxDemand demand)
{
	PxDemand result = demand_through(demand);

	if (px_reads_all_input_first(plan))
		return (PxDemand){.loops = demand.loops};
	switch (nodeTag(plan))
	{
		case T_Limit:
			return demand_of_limit((const Limit *) plan, demand);
		case T_NestLoop:
			return demand_of_loop((const NestLoop *) plan, child, demand);
		case T_MergeJoin:
			result.needs_mark = child == plan->righttree &&
								!((const MergeJoin *) plan)->skip_mark_restore;
			return result;
		case T_Result:
		case T_SubqueryScan:
			demand.first_row_only &= plan->qual == NIL;
			demand.limit_is_bound &= plan->qual == NIL;
			demand.no_columns &= plan->qual == NIL && px_only_forwards_columns(plan);
			return demand;
		case T_Append:
			/* Earlier members may have used up the LIMIT. */
			demand.limit_is_certain = false;
			return demand;
		case T_MergeAppend:
			result.limit = demand.limit;
			result.limit_is_bound = demand.limit_is_bound;
			return result;
		case T_LockRows:
			result.moves_backward = demand.moves_backward;
			return result;
		case T_Memoize:
			return demand;
		case T_WindowAgg:
			result.may_stop |= px_window_run_condition(plan) != NIL;
			return result;
		case T_ModifyTable:
			result.may_stop = false;
			result.client_paced &= ((const ModifyTable *) plan)->returningLists != NIL;
			return result;
		default:
			return result;
	}
}
