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
#include "optimizer/optimizer.h"

#include "compat.h"
#include "plan/analyze/hazard.h"
#include "plan/analyze/tree.h"
#include "plan/finish/feed.h"
#include "plan/finish/owner.h"
#include "plan/finish/splice.h"
#include "plan/scope/reasons.h"

static PxDriver *
driver_of(const PxWeave *weave, const SubPlan *subplan)
{
	return weave->subplan_drivers[subplan->plan_id];
}

/* The calls in the expression of SubPlans that have leaves. */
static List *
batched_calls(const PxWeave *weave, void *expr, bool within_aggregates)
{
	List *calls = px_calls_in(expr, within_aggregates);
	ListCell *lc;

	foreach(lc, calls)
	{
		if (driver_of(weave, ((PxCall *) lfirst(lc))->subplan)->scans == NIL)
			calls = foreach_delete_current(calls, lc);
	}
	return calls;
}

static bool
scans_a_table(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_SeqScan:
		case T_SampleScan:
		case T_IndexScan:
		case T_IndexOnlyScan:
		case T_BitmapHeapScan:
		case T_TidScan:
		case T_TidRangeScan:
			return true;
		default:
			return px_is_custom_scan(plan, PX_READ_AHEAD_NAME) &&
				   px_private(PxReadAheadPlan, plan)->poses_as_scan;
	}
}

/* Would WHERE CURRENT OF find a table's scan by looking through the node? */
static bool
leads_to_scan(Plan *plan)
{
	ListCell *lc;

	if (!IsA(plan, Append) && !IsA(plan, SubqueryScan) && !IsA(plan, Result) &&
		!IsA(plan, Limit))
		return false;
	foreach(lc, px_child_links(plan))
	{
		if (scans_a_table(*(Plan **) lfirst(lc)) || leads_to_scan(*(Plan **) lfirst(lc)))
			return true;
	}
	return false;
}

/* Has the read-ahead do what is asked of its child besides giving rows, if it can. */
static bool
can_stand_in(const PxWeave *weave, Plan *read_ahead, PxDemand demand)
{
	Plan *child = read_ahead->lefttree;

	if (demand.needs_mark || (demand.current_of && leads_to_scan(child)))
		return false;
	px_private(PxReadAheadPlan, read_ahead)->poses_as_scan =
		demand.current_of && scans_a_table(child);
	if (!demand.moves_backward)
		return true;

	/* Stepping back must find the same rows again. */
	((CustomScan *) read_ahead)->flags |= CUSTOMPATH_SUPPORT_BACKWARD_SCAN;
	return !(px_driving_hazards(weave->statement, child, false) & PX_HAZARD_MUTABLE);
}

static void
feed_calls(PxWeave *weave, Plan *read_ahead, const List *calls, PxDemand demand)
{
	const ListCell *lc;

	foreach(lc, calls)
	{
		const PxCall *call = lfirst(lc);
		PxDriver *driver = driver_of(weave, call->subplan);

		if (!can_stand_in(weave, read_ahead, demand))
			px_decline_driver(driver, demand.needs_mark ? PX_NO_DRIVER : PX_CURSOR);
		px_feed(weave, read_ahead, driver, call->subplan->parParam, call->subplan->args,
				call->guard, demand);
	}
}

static void
feed_beneath(PxWeave *weave, Plan *owner, const List *calls, PxDemand demand)
{
	if (calls == NIL)
		return;
	demand = px_demand_on_child(owner, owner->lefttree, demand);
	owner->lefttree = px_put_read_ahead_above(owner->lefttree);
	feed_calls(weave, owner->lefttree, calls, demand);
}

/* Returns the calls that depend on the join's outer row alone. */
static List *
outer_calls(const PxWeave *weave, void *expr)
{
	List *calls = batched_calls(weave, expr, false);
	ListCell *lc;

	foreach(lc, calls)
	{
		PxCall *call = lfirst(lc);

		if (px_refers_to_inner((Node *) call->guard))
			call->guard = NULL;
		if (px_refers_to_inner((Node *) call->subplan->args))
			calls = foreach_delete_current(calls, lc);
	}
	return calls;
}

/* An inner join's filter means the same as a qual, which can be split off. */
static void
prepare_join(PxWeave *weave, Join *join, PxDemand demand)
{
	List *beneath =
		IsA(join, HashJoin) ? outer_calls(weave, ((HashJoin *) join)->hashkeys) : NIL;
	ListCell *lc;

	if (join->jointype != JOIN_INNER)
		beneath = list_concat(beneath, outer_calls(weave, join->joinqual));
	feed_beneath(weave, &join->plan, beneath, demand);

	foreach(lc, join->jointype == JOIN_INNER ? join->joinqual : NIL)
	{
		int position = foreach_current_index(lc);

		if (batched_calls(weave, lfirst(lc), false) == NIL)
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
	const PxWeave *weave;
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
		if (batched_calls(search->weave, lfirst(lc), false) != NIL)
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
prepare_window(PxWeave *weave, WindowAgg *window, PxDemand demand)
{
	Plan *plan = &window->plan;
	WindowSearch search = {weave, NULL};
	List *tlist;
	List *calls;

	if (demand.may_stop || px_window_run_condition(plan) != NIL ||
		(window->frameOptions &
		 (FRAMEOPTION_EXCLUSION | FRAMEOPTION_START_OFFSET_FOLLOWING |
		  FRAMEOPTION_END_OFFSET_PRECEDING)) ||
		(px_driving_hazards(weave->statement, plan, false) & PX_HAZARD_VOLATILE))
		return;
	search.read_ahead = px_put_read_ahead_above(plan->lefttree);
	tlist = (List *) compute_window_args_below((Node *) plan->targetlist, &search);
	calls = batched_calls(weave, search.read_ahead->targetlist, false);
	if (calls == NIL)
		return;
	plan->targetlist = tlist;
	demand = px_demand_on_child(plan, plan->lefttree, demand);
	plan->lefttree = search.read_ahead;
	feed_calls(weave, search.read_ahead, calls, demand);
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
			return true;
	}
}

static Plan *
split(PxWeave *weave, Plan *plan, PxDemand demand)
{
	bool projects = batched_calls(weave, plan->targetlist, false) != NIL;
	int position = 0;

	while (position < list_length(plan->qual))
	{
		if (batched_calls(weave, list_nth(plan->qual, position), false) != NIL)
		{
			plan = px_split_off(plan, position);
			feed_calls(weave, plan, batched_calls(weave, linitial(plan->qual), false),
					   demand);
			position = 0;
		}
		position++;
	}
	if (projects)
	{
		plan = px_split_off(plan, list_length(plan->qual));
		feed_calls(weave, plan, batched_calls(weave, plan->targetlist, false), demand);
	}
	return plan;
}

/* Returns what takes the owner's place.  Its SubPlans must have been visited. */
Plan *
px_feed_subplans(PxWeave *weave, Plan *owner, PxDemand demand)
{
	if (px_is_join(owner))
		prepare_join(weave, (Join *) owner, demand);
	else if (IsA(owner, WindowAgg))
		prepare_window(weave, (WindowAgg *) owner, demand);
	else if (IsA(owner, Agg))
		feed_beneath(
			weave, owner,
			batched_calls(weave, list_make2(owner->targetlist, owner->qual), true),
			demand);
	else if (IsA(owner, ProjectSet))
		feed_beneath(weave, owner, batched_calls(weave, owner->targetlist, false),
					 demand);
	else if (IsA(owner, Hash))
		feed_beneath(weave, owner,
					 batched_calls(weave, ((Hash *) owner)->hashkeys, false), demand);
	return can_split(owner) ? split(weave, owner, demand) : owner;
}
