/*
 * demand.c
 *	  Answers the question of demand: works out, from the top of a plan down, which
 *	  of each node's rows are certain to be asked for.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"

#include "compat.h"
#include "nodes.h"
#include "planner/analyze/demand.h"
#include "side_effects.h"
#include "planner/analyze/tree.h"

/* What the client asks of the statement's top node. */
PxConsumer
px_client_of(const PlannedStmt *statement, int cursor_options)
{
	/* Every cursor that SQL or PL/pgSQL can name is planned to start fast. */
	bool is_cursor = (cursor_options & (CURSOR_OPT_FAST_PLAN | CURSOR_OPT_SCROLL)) != 0;

	/* One that does not say NO SCROLL may scroll if its plan can. */
	return (PxConsumer){
		.client_paced = true,
		.row_for_row = true,
		.moves_backward = is_cursor && !(cursor_options & CURSOR_OPT_NO_SCROLL) &&
						  ExecSupportsBackwardScan(statement->planTree),
		.current_of = is_cursor && statement->rowMarks == NIL,
		.loops = 1,
	};
}

/* What a SubPlan asks of its plan, which it runs "loops" times. */
PxConsumer
px_consumer_of_subplan(const SubPlan *subplan, double loops)
{
	SubLinkType type = subplan->subLinkType;
	bool is_exists = type == EXISTS_SUBLINK;
	bool stops = is_exists ||
				 ((type == ANY_SUBLINK || type == ALL_SUBLINK) && !subplan->useHashTable);

	return (PxConsumer){.may_stop = stops,
						.read_in_part = stops,
						.first_row_only = is_exists,
						.no_columns = is_exists,
						.loops = loops};
}

/*
 * Adds what one scan asks of a CTE to what the others do.  The CTE is read as far as
 * the most sparing of them is sure to read it.
 */
PxConsumer
px_consumer_of_cte(PxConsumer of_scan, PxConsumer of_others)
{
	of_others.may_stop |= of_scan.may_stop;
	of_others.join_may_stop |= of_scan.join_may_stop;
	of_others.client_paced |= of_scan.client_paced;
	of_others.read_in_part |= of_scan.read_in_part;
	return of_others;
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
		   px_can_compute_ahead(expr);
}

static PxConsumer
consumer_of_limit(const Limit *limit, PxConsumer consumer)
{
	const Plan *child = limit->plan.lefttree;
	bool with_ties = limit->limitOption == LIMIT_OPTION_WITH_TIES;
	bool above_is_simple =
		!consumer.may_stop && (consumer.row_for_row || !consumer.client_paced);
	List *terms = list_make1(limit->limitCount);

	consumer.no_columns &= !with_ties;
	if (!is_absent(limit->limitOffset))
	{
		terms = lappend(terms, limit->limitOffset);
		consumer.first_row_only = consumer.limit_is_bound = false;
	}
	if (is_absent(limit->limitCount))
		return consumer;

	consumer.only_limit_stops = !consumer.may_stop;
	consumer.may_stop = consumer.read_in_part = true;
	consumer.limit = never_varies((Node *) terms) ? terms : NIL;
	consumer.row_for_row = consumer.limit_is_certain =
		above_is_simple && consumer.limit != NIL;
	consumer.limit_is_bound = !with_ties && consumer.limit != NIL;

	/* Its cost is the child's, up to the last row that it takes. */
	consumer.fraction = (limit->plan.total_cost - child->startup_cost) /
						Max(child->total_cost - child->startup_cost, 1e-6);
	return consumer;
}

/* A row that is yet to be locked can prove to be gone, or to be locked by another. */
static bool
skips_no_rows(const LockRows *plan)
{
	ListCell *lc;

	foreach(lc, plan->rowMarks)
	{
		const PlanRowMark *mark = lfirst(lc);

		if (!mark->isParent && RowMarkRequiresRowShareLock(mark->markType))
			return false;
	}
	return true;
}

static bool
returns_one_row_at_most(const PxScope *scope, const Plan *plan)
{
	const PxScan *scan = px_find_scan(scope, plan);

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
			return returns_one_row_at_most(scope, ((const SubqueryScan *) plan)->subplan);
		case T_Result:
		case T_Memoize:
		case T_Material:
			return plan->lefttree == NULL ||
				   returns_one_row_at_most(scope, plan->lefttree);
		default:
			return false;
	}
}

/* For a node that may return any number of rows for each one of its input. */
static PxConsumer
consumer_through(PxConsumer consumer)
{
	return (PxConsumer){.may_stop = consumer.may_stop,
						.client_paced = consumer.client_paced,
						.fraction = consumer.fraction,
						.join_may_stop = consumer.join_may_stop,
						.read_in_part = consumer.read_in_part,
						.loops = consumer.loops};
}

static PxConsumer
consumer_of_loop(const PxScope *scope, const NestLoop *loop, const Plan *child,
				 PxConsumer consumer)
{
	const Join *join = &loop->join;
	bool is_semi = join->jointype == JOIN_SEMI || join->jointype == JOIN_ANTI;
	PxConsumer result = consumer_through(consumer);

	if (child == join->plan.lefttree)
	{
		if (join->jointype == JOIN_LEFT && join->plan.qual == NIL &&
			(join->inner_unique || returns_one_row_at_most(scope, join->plan.righttree)))
		{
			result.row_for_row = consumer.row_for_row;
			result.limit = consumer.limit;
			result.limit_is_certain = consumer.limit_is_certain;
			result.limit_is_bound = consumer.limit_is_bound;
		}
		return result;
	}
	result.may_stop |= is_semi;
	result.join_may_stop |= join->inner_unique;
	result.fraction = 0;
	result.read_in_part = is_semi || (loop->nestParams == NIL && consumer.read_in_part);
	result.first_row_only = is_semi && join->joinqual == NIL;

	/* A semi join can emit an inner column that is known to equal an outer one. */
	result.no_columns = result.first_row_only &&
						!px_refers_to_inner((Node *) px_node_expressions(&join->plan));
	if (!IsA(child, Material))
		result.loops *= join->plan.lefttree->plan_rows;
	return result;
}

/* Might it read one outer row, and then find that the hash table is empty? */
static bool
may_stop_after_first_row(const Join *join)
{
	return (join->jointype == JOIN_INNER || join->jointype == JOIN_SEMI) &&
		   join->plan.lefttree->startup_cost < join->plan.righttree->total_cost;
}

static PxConsumer
consumer_of_rows(const PxScope *scope, const Plan *plan, const Plan *child,
				 PxConsumer consumer)
{
	PxConsumer result = consumer_through(consumer);

	if (px_reads_all_input_first(plan))
		return (PxConsumer){.loops = consumer.loops};
	switch (nodeTag(plan))
	{
		case T_Limit:
			return consumer_of_limit((const Limit *) plan, consumer);
		case T_NestLoop:
			return consumer_of_loop(scope, (const NestLoop *) plan, child, consumer);
		case T_HashJoin:
			result.join_may_stop |=
				child == plan->lefttree && may_stop_after_first_row((const Join *) plan);
			return result;
		case T_SetOp:
			result.join_may_stop |= child == plan->righttree;
			return result;
		case T_MergeJoin:
			result.join_may_stop = true;
			result.needs_mark = child == plan->righttree &&
								!((const MergeJoin *) plan)->skip_mark_restore;
			return result;
		case T_Result:
		case T_SubqueryScan:
			consumer.first_row_only &= plan->qual == NIL;
			consumer.limit_is_bound &= plan->qual == NIL;
			consumer.no_columns &= plan->qual == NIL && px_only_forwards_columns(plan);
			return consumer;
		case T_Append:
			/* Earlier members may have used up the LIMIT. */
			consumer.limit_is_certain = false;
			return consumer;
		case T_MergeAppend:
			result.limit = consumer.limit;
			result.limit_is_bound = consumer.limit_is_bound;
			return result;
		case T_LockRows:
			result.moves_backward = consumer.moves_backward;
			if (skips_no_rows((const LockRows *) plan))
			{
				result.limit = consumer.limit;
				result.limit_is_bound = consumer.limit_is_bound;
			}
			return result;
		case T_Memoize:
			return consumer;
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

/* Might the node run without running the child, in a way that cannot be predicted? */
static bool
may_skip_child(const Plan *plan, const Plan *child, PxConsumer consumer)
{
	if (IsA(plan, Append))
		return child != linitial(((const Append *) plan)->appendplans) &&
			   (consumer.may_stop || consumer.read_in_part);
	if (IsA(plan, Result))
		return !px_can_compute_ahead(((const Result *) plan)->resconstantqual);
	if (IsA(plan, SetOp))
		return child == plan->righttree;
	return px_is_join(plan) || IsA(plan, RecursiveUnion);
}

/* What the node asks of one of its children, given what is asked of the node. */
PxConsumer
px_consumer_of_child(const PxScope *scope, const Plan *plan, const Plan *child,
					 PxConsumer consumer)
{
	PxConsumer result = consumer_of_rows(scope, plan, child, consumer);

	if (!px_is_known_node(plan))
		result.may_stop = result.read_in_part = true;
	result.may_skip = consumer.may_skip || may_skip_child(plan, child, consumer);
	return result;
}
