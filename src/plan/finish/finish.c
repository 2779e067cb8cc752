/*
 * finish.c
 *	  Walks a finished plan, and wraps each loop and SubPlan that drives a leaf.
 *
 * Every scan that has a PxLeafPlan must end up served and fed.  If one does not
 * it is declined, which has the whole plan thrown away, so nothing here need be
 * undone.
 */
#include "postgres.h"

#include "jit/jit.h"
#include "miscadmin.h"

#include "compat.h"
#include "plan/analyze/hazard.h"
#include "plan/analyze/tree.h"
#include "plan/finish/finish.h"
#include "plan/finish/hoist.h"
#include "plan/finish/owner.h"
#include "plan/finish/splice.h"
#include "plan/scope/reasons.h"
#include "settings.h"

static void visit(PxWeave *weave, Plan **link, PxDemand demand);

static PxDriver *
make_driver(PxDriver *outer, const List *params)
{
	PxDriver *driver = palloc0(sizeof(PxDriver));
	const ListCell *lc;

	driver->outer = outer;
	foreach(lc, params)
		driver->params = bms_add_member(driver->params, lfirst_int(lc));
	return driver;
}

static void
visit_inner(PxWeave *weave, PxDriver *driver, Plan **link, PxDemand demand)
{
	weave->driver = driver;
	visit(weave, link, demand);
	weave->driver = driver->outer;
}

/* Several nodes can hold the same SubPlan, such as the partitions of a table. */
static void
visit_subplan(PxWeave *weave, int plan_id, const List *params, PxDemand demand)
{
	Plan **link = px_subplan_link(weave->statement, plan_id);
	PxDriver *driver;

	if (weave->subplan_drivers[plan_id] != NULL || *link == NULL)
		return;
	driver = weave->subplan_drivers[plan_id] = make_driver(weave->driver, params);
	driver->is_exists = demand.first_row_only;
	visit_inner(weave, driver, link, demand);
	if (driver->scans != NIL)
		*link = px_serve(driver, *link, false);
}

static void
visit_init_plan(PxWeave *weave, const SubPlan *init, double loops)
{
	const Bitmapset *reads =
		(*px_subplan_link(weave->statement, init->plan_id))->extParam;

	for (PxDriver *driver = weave->driver; driver != NULL; driver = driver->outer)
	{
		ListCell *lc;

		if (!bms_overlap(reads, driver->params) && !bms_overlap(reads, driver->derived))
			continue;
		foreach(lc, init->setParam)
			driver->derived = bms_add_member(driver->derived, lfirst_int(lc));
	}
	if (init->subLinkType != CTE_SUBLINK)
		visit_subplan(weave, init->plan_id, NIL, px_demand_of_subplan(init, loops));
}

/* A CTE is read as far as the most sparing of its scans is sure to read it. */
static void
note_cte_scan(PxWeave *weave, int plan_id, PxDemand demand)
{
	PxDemand *total = &weave->cte_demands[plan_id];

	total->may_stop |= demand.may_stop;
	total->client_paced |= demand.client_paced;
	total->read_in_part |= demand.read_in_part;
}

/* A CTE can scan the ones before it. */
static void
visit_ctes(PxWeave *weave, const List *init_plans, double loops)
{
	for (int i = list_length(init_plans) - 1; i >= 0; i--)
	{
		const SubPlan *init = list_nth(init_plans, i);
		PxDemand demand = weave->cte_demands[init->plan_id];

		demand.loops = loops;
		if (init->subLinkType == CTE_SUBLINK)
			visit_subplan(weave, init->plan_id, NIL, demand);
	}
}

static void
visit_loop(PxWeave *weave, NestLoop *loop, PxDemand demand)
{
	Plan *plan = &loop->join.plan;
	PxDemand outer_demand = px_demand_on_child(plan, plan->lefttree, demand);
	List *params = NIL;
	List *args = NIL;
	PxDriver *driver;
	Cost before_inner;
	ListCell *lc;

	foreach(lc, loop->nestParams)
	{
		params = lappend_int(params, lfirst_node(NestLoopParam, lc)->paramno);
		args = lappend(args, lfirst_node(NestLoopParam, lc)->paramval);
	}
	driver = make_driver(weave->driver, params);

	visit(weave, &plan->lefttree, outer_demand);
	before_inner = weave->remote_cost;
	visit_inner(weave, driver, &plan->righttree,
				px_demand_on_child(plan, plan->righttree, demand));
	if (driver->scans == NIL)
		return;

	/* The loop's own cost counts rows from every partition, pruned or not. */
	if (IsA(plan->righttree, Append))
		weave->remote_cost =
			before_inner + (plan->total_cost - plan->lefttree->total_cost) * demand.loops;
	plan->righttree =
		px_serve(driver, plan->righttree,
				 loop->join.jointype == JOIN_SEMI || loop->join.jointype == JOIN_ANTI);
	plan->lefttree = px_put_read_ahead_above(plan->lefttree);
	px_feed(weave, plan->lefttree, driver, params, args, NULL, outer_demand);
}

static const char *
reason_for_skipping(const PxWeave *weave, const PxScan *scan)
{
	Bitmapset *params = px_exec_params_of((Node *) scan->plan->fdw_exprs);

	if (scan->rel->obstacle != NULL)
		return scan->rel->obstacle;
	for (const PxDriver *driver = weave->driver; driver != NULL; driver = driver->outer)
	{
		if (bms_overlap(params, driver->derived))
			return PX_KEY_FROM_SUBQUERY;
	}
	return scan->rel->pull_reason;
}

static void
visit_scan(PxWeave *weave, PxScan *scan, PxDemand demand)
{
	PxNotePlan *note;

	if (scan->leaf != NULL)
	{
		px_claim_scan(weave, scan, demand);
		return;
	}
	weave->remote_cost += scan->rel->surcharge;
	if (!px_explain_skipped)
		return;
	note = px_make_node(PxNotePlan);
	note->scan_id = scan->plan->scan.plan.plan_node_id;
	note->reason = (Node *) makeString(pstrdup(reason_for_skipping(weave, scan)));
	weave->notes = lappend(weave->notes, note);
}

static void
visit(PxWeave *weave, Plan **link, PxDemand demand)
{
	Plan *plan = *link;
	List *init_plans = plan->initPlan;
	List *subplans;
	PxScan *scan = px_find_scan(plan);
	bool owns_batches = false;
	ListCell *lc;

	check_stack_depth();
	if (IsA(plan, NestLoop))
		px_hoist_subqueries(weave->statement, (NestLoop *) plan);
	subplans = px_subplans_in((Node *) px_node_expressions(plan));
	foreach(lc, init_plans)
		visit_init_plan(weave, lfirst(lc), demand.loops);

	if (scan != NULL)
		visit_scan(weave, scan, demand);
	else if (IsA(plan, CteScan))
		note_cte_scan(weave, ((CteScan *) plan)->ctePlanId, demand);
	else if (IsA(plan, NestLoop))
		visit_loop(weave, (NestLoop *) plan, demand);
	else
	{
		foreach(lc, px_child_links(plan))
			visit(weave, lfirst(lc),
				  px_demand_on_child(plan, *(Plan **) lfirst(lc), demand));
	}

	foreach(lc, subplans)
	{
		const SubPlan *subplan = lfirst(lc);
		double calls = (IsA(plan, Agg) ? plan->lefttree : plan)->plan_rows;

		visit_subplan(weave, subplan->plan_id, subplan->parParam,
					  px_demand_of_subplan(subplan, demand.loops * calls));
		owns_batches |= weave->subplan_drivers[subplan->plan_id]->scans != NIL;
	}
	if (owns_batches)
		*link = px_feed_subplans(weave, plan, demand);
	visit_ctes(weave, init_plans, demand.loops);
}

/* Declines the leaves of SubPlans that stand where nothing could feed them. */
static void
check_subplans(PxWeave *weave)
{
	int count = list_length(weave->statement->subplans);

	for (int id = count; id >= 1; id--)
		visit_subplan(weave, id, NIL, (PxDemand){.may_stop = true, .loops = 1});
	for (int id = 1; id <= count; id++)
	{
		const PxDriver *driver = weave->subplan_drivers[id];

		if (driver != NULL && !driver->is_fed)
			px_decline_driver(driver, PX_NO_DRIVER);
	}
}

/*
 * Time spent on the shards is no reason to compile expressions here, and where
 * it is most of the time, compiling has little to gain.
 */
static void
reconsider_jit(PlannedStmt *statement, Cost remote_cost)
{
	Cost local_cost = Max(statement->planTree->total_cost - remote_cost, 0.01);

	if (local_cost <= Max(jit_above_cost, remote_cost) && jit_above_cost > 0)
		statement->jitFlags = PGJIT_NONE;
	if (local_cost <= jit_optimize_above_cost)
		statement->jitFlags &= ~PGJIT_OPT3;
	if (local_cost <= jit_inline_above_cost)
		statement->jitFlags &= ~PGJIT_INLINE;
}

/* Sets must_replan, and what to do differently, if the plan is not to be used. */
void
px_weave(PlannedStmt *statement)
{
	Size slots = list_length(statement->subplans) + 1;
	PxWeave weave = {.statement = statement};

	if (px_scope->scans != NULL)
	{
		weave.meddles = px_statement_meddles(statement);
		weave.subplan_drivers = palloc0(slots * sizeof(PxDriver *));
		weave.cte_demands = palloc0(slots * sizeof(PxDemand));
		visit(&weave, &statement->planTree,
			  px_demand_of_client(statement, px_scope->cursor_options));
		check_subplans(&weave);
	}

	if (px_scope->nrewrites > 0 &&
		(px_scope->must_replan ||
		 bms_num_members(weave.batched_rewrites) < px_scope->nrewrites))
	{
		px_scope->may_rewrite = false;
		px_scope->must_replan = true;
	}
	if (statement->parallelModeNeeded && weave.needs_subtransactions)
	{
		px_scope->cursor_options &= ~CURSOR_OPT_PARALLEL_OK;
		px_scope->must_replan = true;
	}

	if (weave.remote_cost > 0)
		reconsider_jit(statement, weave.remote_cost);
	if (weave.notes != NIL)
		statement->subplans = lappend(statement->subplans, px_make_notes(weave.notes));
}
