/*
 * owner.c
 *	  Finds the place for a read-ahead, for each way that a node can hold a SubPlan.
 *
 * If the SubPlan is evaluated for each row of a child, as an aggregate's argument
 * is, the read-ahead goes beneath the node.  If it is in the node's own qual or
 * projection, the node is split: the read-ahead goes above and takes those over.
 * Each such qual gets its own, so that it is sent only the rows that reach it.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "compat.h"
#include "planner/analyze/hazard.h"
#include "planner/analyze/tree.h"
#include "planner/analyze/calls.h"
#include "planner/finish/feed.h"
#include "planner/finish/owner.h"
#include "planner/finish/pace.h"
#include "planner/finish/splice.h"

typedef struct Context
{
	const PxAnalysis *analysis;
	PxDriver *const *subplan_drivers; /* by plan_id */
} Context;

static PxDriver *
driver_of(const Context *context, const SubPlan *subplan)
{
	return context->subplan_drivers[subplan->plan_id];
}

/* The calls in the expression of SubPlans that have leaves. */
static List *
batched_calls(const Context *context, void *expr, bool within_aggregates)
{
	List *calls = px_calls_in(expr, within_aggregates);
	ListCell *lc;

	foreach(lc, calls)
	{
		if (!px_needs_feed(driver_of(context, ((PxCall *) lfirst(lc))->subplan)))
			calls = foreach_delete_current(calls, lc);
	}
	return calls;
}

static void
feed_calls(const Context *context, Plan *read_ahead, const List *calls,
		   PxConsumer consumer)
{
	const ListCell *lc;

	foreach(lc, calls)
	{
		const PxCall *call = lfirst(lc);
		PxDriver *driver = driver_of(context, call->subplan);

		px_note_call(driver, call->subplan,
					 call->is_certain && !consumer.may_stop && !consumer.join_may_stop);
		px_feed(context->analysis, read_ahead, driver, call->subplan->parParam,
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
				stage = px_make_stage(context->analysis->scope, plan);
			lfirst(lc) = px_compute_below(stage, lfirst(lc));
			px_set_pace(context->analysis, stage, driver_of(context, call->subplan),
						of_child);
		}
	}
	if (stage == NULL)
		return;

	plan->lefttree = stage;
	stage_arguments(context, stage, stage->targetlist, of_child);
	feed_calls(context, stage, batched_calls(context, stage->targetlist, false),
			   of_child);
}

/* For a read-ahead that evaluates the expression for each row of its child. */
static void
feed_own_calls(const Context *context, Plan *read_ahead, void *expr, PxConsumer consumer)
{
	PxConsumer of_child = consumer;

	of_child.limit_is_bound &= read_ahead->qual == NIL;
	stage_arguments(context, read_ahead, expr, of_child);
	feed_calls(context, read_ahead, batched_calls(context, expr, false), consumer);
}

static void
feed_beneath(const Context *context, Plan *owner, const List *calls, PxConsumer consumer)
{
	if (calls == NIL)
		return;
	consumer =
		px_consumer_of_child(context->analysis->scope, owner, owner->lefttree, consumer);
	owner->lefttree = px_put_read_ahead_above(context->analysis->scope, owner->lefttree);
	feed_calls(context, owner->lefttree, calls, consumer);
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
	feed_beneath(context, &join->plan, beneath, consumer);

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
		(px_driving_hazards(context->analysis, plan, false) & PX_HAZARD_VOLATILE))
		return;
	search.read_ahead = px_make_stage(context->analysis->scope, plan);
	tlist = (List *) compute_window_args_below((Node *) plan->targetlist, &search);
	calls = batched_calls(context, search.read_ahead->targetlist, false);
	if (calls == NIL)
		return;
	plan->targetlist = tlist;
	consumer =
		px_consumer_of_child(context->analysis->scope, plan, plan->lefttree, consumer);
	plan->lefttree = search.read_ahead;
	feed_calls(context, search.read_ahead, calls, consumer);
}

static void
prepare_aggregate(const Context *context, Plan *plan, PxConsumer consumer)
{
	List *exprs = list_make2(plan->targetlist, plan->qual);

	stage_arguments(
		context, plan, exprs,
		px_consumer_of_child(context->analysis->scope, plan, plan->lefttree, consumer));
	feed_beneath(context, plan, batched_calls(context, exprs, true), consumer);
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
			plan = px_split_off(context->analysis->scope, plan, position);
			feed_own_calls(context, plan, linitial(plan->qual), consumer);
			position = 0;
		}
		position++;
	}
	if (projects)
	{
		plan = px_split_off(context->analysis->scope, plan, list_length(plan->qual));
		feed_own_calls(context, plan, plan->targetlist, consumer);
	}
	return plan;
}

/*
 * Feeds those of the owner's SubPlans that have leaves, where it can, and returns
 * what takes the owner's place.  subplan_drivers has the driver of each, by
 * plan_id.
 */
Plan *
px_feed_subplans(const PxAnalysis *analysis, PxDriver *const *subplan_drivers,
				 Plan *owner, PxConsumer consumer)
{
	const Context *context = &(Context){analysis, subplan_drivers};

	if (px_is_join(owner))
		prepare_join(context, (Join *) owner, consumer);
	else if (IsA(owner, WindowAgg))
		prepare_window(context, (WindowAgg *) owner, consumer);
	else if (IsA(owner, Agg))
		prepare_aggregate(context, owner, consumer);
	else if (IsA(owner, ProjectSet))
		feed_beneath(context, owner, batched_calls(context, owner->targetlist, false),
					 consumer);
	else if (IsA(owner, Hash))
		feed_beneath(context, owner,
					 batched_calls(context, ((Hash *) owner)->hashkeys, false), consumer);
	return can_split(owner) ? split(context, owner, consumer) : owner;
}
