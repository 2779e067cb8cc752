/*
 * stage.c
 *	  Makes a subquery whose result is another's key an argument of that other.
 *
 * Within a SubPlan, core turns a subquery that reads only the SubPlan's arguments into
 * an InitPlan. It then runs in the middle of the SubPlan, where nothing can foresee its
 * result. As an argument it can be computed for many rows first; owner.c sees to that.
 * This is done only if the SubPlan is sure to run it anyway.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"

#include "planner/analyze/tree.h"
#include "planner/finish/stage.h"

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
	const PxScan *scan = px_find_scan(analysis->scope, plan);
	List *links = px_child_links(plan);
	ListCell *lc;

	if (scan != NULL)
		return scan->access != NULL &&
			   bms_is_member(param, px_exec_params_of((Node *) scan->plan->fdw_exprs));
	if (IsA(plan, Limit) && !takes_a_row((Limit *) plan))
		return false;
	if (links == NIL || px_is_join(plan) || !px_is_known_node(plan))
		return false;

	/* A selector that does not read it may leave nothing that does. */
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
