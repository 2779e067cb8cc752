/*
 * subplans.c
 *	  Finds a plan's SubPlans, and the place for the read-ahead that predicts their keys.
 *
 * If the SubPlan is evaluated for each row of a child, as an aggregate's argument
 * is, the read-ahead goes beneath the node.  If it is in the node's own qual or
 * projection, the node is split: the read-ahead goes above and takes those over.
 * Each such qual gets its own, so that it is sent only the rows that reach it.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "compat.h"
#include "exprs.h"
#include "planner/demand.h"
#include "planner/plan_tree.h"
#include "planner/read_ahead_plan.h"
#include "planner/subplans.h"
#include "side_effects.h"

/*
 * ------------------------------------------------------------
 * Finds the SubPlans or other calls in an expression, and when each of them runs.
 *
 * A guard spares the shard keys that stock would not send.  It may admit too
 * much, so a condition that cannot safely be computed ahead is left out of it.
 * ------------------------------------------------------------
 */

typedef struct CallSearch
{
	bool (*is_call)(Node *node);
	bool within_aggregates; /* which calls are wanted: those, or the others */
	bool in_aggregate;
	bool in_test; /* of a SubPlan, whose Params are not set until it has run */
	bool is_conditional;
	List *conditions;
	List **calls;
} CallSearch;

static bool find_calls(Node *node, void *arg);

static void
require(CallSearch *search, Expr *condition)
{
	search->is_conditional = true;
	if (!search->in_test && px_can_compute_ahead((Node *) condition))
		search->conditions = lappend(list_copy(search->conditions), condition);
}

/* The condition of a WHEN, made to stand alone even if it is that of a CASE x. */
static Expr *
make_when_test(const CaseExpr *choice, const CaseWhen *when)
{
	Expr *test;

	if (choice->arg == NULL)
		return px_make_boolean_test(when->expr, IS_TRUE);
	test = px_make_if(when->expr, (Expr *) makeBoolConst(true, false),
					  (Expr *) makeBoolConst(false, false));
	castNode(CaseExpr, test)->arg = choice->arg;
	return test;
}

static void
find_in_case(const CaseExpr *choice, CallSearch search)
{
	ListCell *lc;

	find_calls((Node *) choice->arg, &search);
	foreach(lc, choice->args)
	{
		const CaseWhen *when = lfirst(lc);
		CallSearch arm = search;

		find_calls((Node *) when->expr, &search);
		require(&arm, make_when_test(choice, when));
		find_calls((Node *) when->result, &arm);
		require(&search, make_notclause(make_when_test(choice, when)));
	}
	find_calls((Node *) choice->defresult, &search);
}

/* Each operand runs only if those before it have not settled the result. */
static void
find_in_sequence(const Node *node, const List *operands, CallSearch search)
{
	const ListCell *lc;

	foreach(lc, operands)
	{
		find_calls(lfirst(lc), &search);
		require(&search,
				IsA(node, CoalesceExpr)
					? px_make_null_test(lfirst(lc), IS_NULL)
					: px_make_boolean_test(lfirst(lc), is_orclause(node) ? IS_NOT_TRUE
																		 : IS_NOT_FALSE));
	}
}

static void
find_in_aggregate(const Aggref *aggregate, CallSearch search)
{
	/* Its arguments are computed whatever becomes of its result. */
	search.conditions = NIL;
	search.is_conditional = false;
	search.in_aggregate = true;
	find_calls((Node *) aggregate->aggfilter, &search);
	if (aggregate->aggfilter != NULL)
		require(&search, aggregate->aggfilter);
	find_calls((Node *) aggregate->args, &search);
}

static void
add_call(Node *node, const CallSearch *search)
{
	PxCall *call = palloc(sizeof(PxCall));

	call->node = node;
	call->guard = search->conditions ? make_ands_explicit(search->conditions) : NULL;
	call->is_certain = !search->is_conditional && !search->in_test;
	*search->calls = lappend(*search->calls, call);
}

static bool
find_calls(Node *node, void *arg)
{
	const CallSearch *search = arg;

	if (node == NULL || IsA(node, WindowFunc))
		return false;
	if (search->in_aggregate == search->within_aggregates && search->is_call(node))
		add_call(node, search);

	if (IsA(node, SubPlan))
	{
		CallSearch inner = *search;

		inner.in_test = true;
		expression_tree_walker(node, find_calls, &inner);
	}
	else if (IsA(node, CaseExpr))
		find_in_case((CaseExpr *) node, *search);
	else if (IsA(node, CoalesceExpr))
		find_in_sequence(node, ((CoalesceExpr *) node)->args, *search);
	else if (is_andclause(node) || is_orclause(node))
		find_in_sequence(node, ((BoolExpr *) node)->args, *search);
	else if (IsA(node, Aggref))
		find_in_aggregate((Aggref *) node, *search);
	else if (IsA(node, RowCompareExpr) || IsA(node, SubscriptingRef) ||
			 px_is_sql_json(node))
	{
		CallSearch inner = *search;

		inner.is_conditional = true;
		expression_tree_walker(node, find_calls, &inner);
	}
	else
		expression_tree_walker(node, find_calls, arg);
	return false;
}

/*
 * Returns a PxCall for each node that "is_call" accepts, and that is, or is not, within
 * an aggregate's arguments.  Those in a window function's arguments are left out.
 */
List *
px_find_calls(Node *expr, bool (*is_call)(Node *node), bool within_aggregates)
{
	List *calls = NIL;
	CallSearch search = {is_call, within_aggregates, .calls = &calls};

	find_calls(expr, &search);
	return calls;
}

static bool
is_subplan(Node *node)
{
	return IsA(node, SubPlan);
}

/* The same for SubPlans. */
static List *
calls_in(Node *expr, bool within_aggregates)
{
	return px_find_calls(expr, is_subplan, within_aggregates);
}

/*
 * ------------------------------------------------------------
 * Finds the place for a read-ahead, for each way that a node can hold a SubPlan.
 * ------------------------------------------------------------
 */

typedef struct Context
{
	const PxAnalysis *analysis;
	PxLoop *const *subplan_loops; /* by plan_id */
} Context;

static PxLoop *
loop_of(const Context *context, const SubPlan *subplan)
{
	return context->subplan_loops[subplan->plan_id];
}

/* The calls in the expression of SubPlans that have batched scans. */
static List *
batched_calls(const Context *context, void *expr, bool within_aggregates)
{
	List *calls = calls_in(expr, within_aggregates);
	ListCell *lc;

	foreach(lc, calls)
	{
		if (!px_needs_key_source(loop_of(context, ((PxCall *) lfirst(lc))->subplan)))
			calls = foreach_delete_current(calls, lc);
	}
	return calls;
}

static void
supply_calls(const Context *context, Plan *read_ahead, const List *calls,
			 PxConsumer consumer)
{
	const ListCell *lc;

	foreach(lc, calls)
	{
		const PxCall *call = lfirst(lc);
		PxLoop *loop = loop_of(context, call->subplan);

		px_note_call(loop, call->subplan,
					 call->is_certain && !consumer.may_stop && !consumer.join_may_stop);
		px_add_key_source(context->analysis, read_ahead, loop, call->subplan->parParam,
						  call->subplan->args, call->guard, consumer);
	}
}

/*
 * Has a read-ahead beneath the node compute those arguments of the calls in "expr" that
 * hold subqueries.  They are then columns, which can be looked at in advance.  That is
 * the same only for a call that every row of the child comes to.
 */
static void
stage_arguments(const Context *context, Plan *plan, void *expr, PxConsumer of_child)
{
	Plan *stage = NULL;
	ListCell *outer;

	foreach(outer, batched_calls(context, expr, IsA(plan, Agg)))
	{
		const PxCall *call = lfirst(outer);
		ListCell *lc;

		foreach(lc, call->is_certain ? call->subplan->args : NIL)
		{
			if (px_subplans_in(lfirst(lc)) == NIL)
				continue;
			if (stage == NULL)
				stage = px_make_stage(context->analysis->planning, plan);
			lfirst(lc) = px_compute_below(stage, lfirst(lc));
			px_set_read_limit(context->analysis, stage, loop_of(context, call->subplan),
							  of_child);
		}
	}
	if (stage == NULL)
		return;

	plan->lefttree = stage;
	stage_arguments(context, stage, stage->targetlist, of_child);
	supply_calls(context, stage, batched_calls(context, stage->targetlist, false),
				 of_child);
}

/* For a read-ahead that evaluates the expression for each row of its child. */
static void
supply_own_calls(const Context *context, Plan *read_ahead, void *expr,
				 PxConsumer consumer)
{
	PxConsumer of_child = consumer;

	of_child.limit_is_bound &= read_ahead->qual == NIL;
	stage_arguments(context, read_ahead, expr, of_child);
	supply_calls(context, read_ahead, batched_calls(context, expr, false), consumer);
}

static void
supply_beneath(const Context *context, Plan *owner, const List *calls,
			   PxConsumer consumer)
{
	if (calls == NIL)
		return;
	consumer = px_consumer_of_child(context->analysis->planning, owner, owner->lefttree,
									consumer);
	owner->lefttree =
		px_put_read_ahead_above(context->analysis->planning, owner->lefttree);
	supply_calls(context, owner->lefttree, calls, consumer);
}

/* Returns the calls that depend on the join's outer row alone. */
static List *
outer_calls(const Context *context, void *expr)
{
	List *calls = batched_calls(context, expr, false);
	ListCell *lc;

	foreach(lc, calls)
	{
		PxCall *call = lfirst(lc);

		call->is_certain = false;
		if (px_refers_to_inner((Node *) call->guard))
			call->guard = NULL;
		if (px_refers_to_inner((Node *) call->subplan->args))
			calls = foreach_delete_current(calls, lc);
	}
	return calls;
}

/* An inner join's filter means the same as a qual, which can be split off. */
static void
prepare_join(const Context *context, Join *join, PxConsumer consumer)
{
	List *beneath =
		IsA(join, HashJoin) ? outer_calls(context, ((HashJoin *) join)->hashkeys) : NIL;
	ListCell *lc;

	if (join->jointype != JOIN_INNER)
		beneath = list_concat(beneath, outer_calls(context, join->joinqual));
	supply_beneath(context, &join->plan, beneath, consumer);

	foreach(lc, join->jointype == JOIN_INNER ? join->joinqual : NIL)
	{
		int position = foreach_current_index(lc);

		if (batched_calls(context, lfirst(lc), false) == NIL)
			continue;
		join->plan.qual =
			list_concat(list_copy_tail(join->joinqual, position), join->plan.qual);
		join->joinqual = list_truncate(list_copy(join->joinqual), position);

		/* What is left of the filter may no longer single out one row. */
		join->inner_unique = false;
		break;
	}
}

typedef struct WindowSearch
{
	const Context *context;
	Plan *read_ahead;
} WindowSearch;

static Node *
compute_window_args_below(Node *node, void *arg)
{
	const WindowSearch *search = arg;
	WindowFunc *function;
	ListCell *lc;

	if (node == NULL || !IsA(node, WindowFunc))
		return expression_tree_mutator(node, compute_window_args_below, arg);
	function = (WindowFunc *) copyObject(node);
	foreach(lc, function->winagg && function->aggfilter == NULL ? function->args : NIL)
	{
		if (batched_calls(search->context, lfirst(lc), false) != NIL)
			lfirst(lc) = px_compute_below(search->read_ahead, lfirst(lc));
	}
	return (Node *) function;
}

/*
 * A window aggregate evaluates its argument from stored rows, out of step with
 * its child, so a read-ahead computes it beforehand.  That is the same only if
 * every row is sure to fall in some frame.
 */
static void
prepare_window(const Context *context, WindowAgg *window, PxConsumer consumer)
{
	Plan *plan = &window->plan;
	WindowSearch search = {context, NULL};
	List *tlist;
	List *calls;

	if (consumer.may_stop || px_may_spare_errors(context->analysis, plan, consumer) ||
		px_window_run_condition(plan) != NIL ||
		(window->frameOptions &
		 (FRAMEOPTION_EXCLUSION | FRAMEOPTION_START_OFFSET_FOLLOWING |
		  FRAMEOPTION_END_OFFSET_PRECEDING)) ||
		(px_outer_effects(context->analysis, plan, false) & PX_EFFECT_VOLATILE))
		return;
	search.read_ahead = px_make_stage(context->analysis->planning, plan);
	tlist = (List *) compute_window_args_below((Node *) plan->targetlist, &search);
	calls = batched_calls(context, search.read_ahead->targetlist, false);
	if (calls == NIL)
		return;
	plan->targetlist = tlist;
	consumer =
		px_consumer_of_child(context->analysis->planning, plan, plan->lefttree, consumer);
	plan->lefttree = search.read_ahead;
	supply_calls(context, search.read_ahead, calls, consumer);
}

static void
prepare_aggregate(const Context *context, Plan *plan, PxConsumer consumer)
{
	List *exprs = list_make2(plan->targetlist, plan->qual);

	stage_arguments(context, plan, exprs,
					px_consumer_of_child(context->analysis->planning, plan,
										 plan->lefttree, consumer));
	supply_beneath(context, plan, batched_calls(context, exprs, true), consumer);
}

static bool
can_split(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_ModifyTable:
		case T_ProjectSet:
			return false;
		case T_WindowAgg:
			/* Its run condition refers to its own target list. */
			return px_window_run_condition(plan) == NIL;
		default:
			return px_is_known_node(plan);
	}
}

static Plan *
split(const Context *context, Plan *plan, PxConsumer consumer)
{
	bool projects = batched_calls(context, plan->targetlist, false) != NIL;
	int position = 0;

	while (position < list_length(plan->qual))
	{
		if (batched_calls(context, list_nth(plan->qual, position), false) != NIL)
		{
			plan = px_split_off(context->analysis->planning, plan, position);
			supply_own_calls(context, plan, linitial(plan->qual), consumer);
			position = 0;
		}
		position++;
	}
	if (projects)
	{
		plan = px_split_off(context->analysis->planning, plan, list_length(plan->qual));
		supply_own_calls(context, plan, plan->targetlist, consumer);
	}
	return plan;
}

/*
 * Feeds those of the owner's SubPlans that have batched scans, where it can, and returns
 * what takes the owner's place.  subplan_loops has the loop of each, by plan_id.
 */
Plan *
px_add_subplan_key_sources(const PxAnalysis *analysis, PxLoop *const *subplan_loops,
						   Plan *owner, PxConsumer consumer)
{
	const Context *context = &(Context){analysis, subplan_loops};

	if (px_is_join(owner))
		prepare_join(context, (Join *) owner, consumer);
	else if (IsA(owner, WindowAgg))
		prepare_window(context, (WindowAgg *) owner, consumer);
	else if (IsA(owner, Agg))
		prepare_aggregate(context, owner, consumer);
	else if (IsA(owner, ProjectSet))
		supply_beneath(context, owner, batched_calls(context, owner->targetlist, false),
					   consumer);
	else if (IsA(owner, Hash))
		supply_beneath(context, owner,
					   batched_calls(context, ((Hash *) owner)->hashkeys, false),
					   consumer);
	return can_split(owner) ? split(context, owner, consumer) : owner;
}

/*
 * ------------------------------------------------------------
 * Makes a subquery whose result is another's key an argument of that other.
 *
 * Within a SubPlan, core turns a subquery that reads only the SubPlan's arguments into
 * an InitPlan. It then runs in the middle of the SubPlan, where nothing can foresee its
 * result. As an argument it can be computed for many rows first.
 * This is done only if the SubPlan is sure to run it anyway.
 * ------------------------------------------------------------
 */

static bool
takes_a_row(const Limit *limit)
{
	const Const *count = (Const *) limit->limitCount;

	return count == NULL || (IsA(count, Const) && (count->constisnull ||
												   DatumGetInt64(count->constvalue) > 0));
}

/* Is the parameter read, as a key or to prune, as soon as the plan is run? */
static bool
needs_as_key(const PxAnalysis *analysis, Plan *plan, int param)
{
	const PxScan *scan = px_find_scan(analysis->planning, plan);
	List *links = px_child_links(plan);
	ListCell *lc;

	if (scan != NULL)
		return scan->access != NULL &&
			   bms_is_member(param, px_exec_params_of((Node *) scan->plan->fdw_exprs));
	if (IsA(plan, Limit) && !takes_a_row((Limit *) plan))
		return false;
	if (links == NIL || px_is_join(plan) || !px_is_known_node(plan))
		return false;

	/* A pruning node that does not read it may leave nothing that does. */
	if (px_pruning_expressions(analysis->statement, plan, true) != NIL)
		return false;
	foreach(lc, px_selecting_expressions(analysis->statement, plan))
	{
		if (IsA(plan, Result) || !bms_is_member(param, px_exec_params_of(lfirst(lc))))
			return false;
	}
	return needs_as_key(analysis, *(Plan **) linitial(links), param);
}

static bool
can_lift(const PxAnalysis *analysis, Plan *top, const SubPlan *init)
{
	Plan *plan = *px_subplan_link(analysis->statement, init->plan_id);
	const Bitmapset *reads = plan->extParam;
	ListCell *lc;

	if (init->subLinkType != EXPR_SUBLINK && init->subLinkType != ARRAY_SUBLINK)
		return false;

	/* That a plan reads a CTE does not show among its parameters. */
	foreach(lc, top->initPlan)
	{
		if (lfirst_node(SubPlan, lc)->subLinkType == CTE_SUBLINK ||
			bms_overlap_list(reads, lfirst_node(SubPlan, lc)->setParam))
			return false;
	}
	return !bms_is_empty(reads) &&
		   needs_as_key(analysis, top, linitial_int(init->setParam));
}

/* Takes them out of the SubPlan's plan, whose top node is then told when they change. */
static List *
detach_init_plans(const PxAnalysis *analysis, const SubPlan *subplan)
{
	Plan *top = *px_subplan_link(analysis->statement, subplan->plan_id);
	List *lifted = NIL;
	ListCell *lc;

	if (top->initPlan == NIL || subplan->parParam == NIL ||
		!px_can_compute_ahead((Node *) subplan->args))
		return NIL;

	foreach(lc, top->initPlan)
	{
		const SubPlan *init = lfirst(lc);

		if (bms_overlap_list(
				(*px_subplan_link(analysis->statement, init->plan_id))->extParam,
				subplan->parParam) &&
			can_lift(analysis, top, init))
		{
			lifted = lappend(lifted, lfirst(lc));
			top->extParam =
				bms_add_member(bms_copy(top->extParam), linitial_int(init->setParam));
		}
	}
	top->initPlan = list_difference_ptr(top->initPlan, lifted);
	return lifted;
}

static void
add_arguments(SubPlan *subplan, const List *init_plans)
{
	List *params = subplan->parParam;
	List *args = subplan->args;
	const ListCell *lc;

	foreach(lc, init_plans)
	{
		SubPlan *call = copyObject(lfirst_node(SubPlan, lc));
		int result = linitial_int(call->setParam);

		/* The node may be shared with a plan that has had its turn. */
		if (list_member_int(params, result))
			return;
		call->setParam = NIL;
		call->parParam = params;
		call->args = copyObject(args);
		subplan->parParam = lappend_int(list_copy(subplan->parParam), result);
		subplan->args = lappend(list_copy(subplan->args), call);
	}
}

/*
 * Does this for each SubPlan that the node evaluates, and returns those, the new ones
 * included.  "lifted" keeps by plan_id what was taken out, for the SubPlan's other
 * copies.
 */
List *
px_lift_init_plans(const PxAnalysis *analysis, List **lifted, const Plan *owner)
{
	List *subplans = px_subplans_in((Node *) px_node_expressions(owner));

	/* The list grows. */
	for (int i = 0; i < list_length(subplans); i++)
	{
		SubPlan *subplan = list_nth(subplans, i);
		int nargs = list_length(subplan->args);

		if (lifted[subplan->plan_id] == NIL)
			lifted[subplan->plan_id] = detach_init_plans(analysis, subplan);
		add_arguments(subplan, lifted[subplan->plan_id]);
		subplans = list_concat(subplans, list_copy_tail(subplan->args, nargs));
	}
	return subplans;
}
