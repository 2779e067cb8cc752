/*
 * driver.c
 *	  Pairs each keyed foreign scan with what drives it, and judges whether that
 *	  driver's rows may be read ahead.
 */
#include "postgres.h"

#include <math.h>

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"

#include "plan/analyze/hazard.h"
#include "plan/finish/driver.h"
#include "plan/finish/feed.h"
#include "plan/finish/splice.h"
#include "plan/scope/reasons.h"
#include "settings.h"

/* Allows for a LIMIT's need being underestimated, at the price of a few keys. */
#define NEED_MARGIN 1.5

static bool
only_returns_columns(const Plan *plan)
{
	return !(px_expression_hazards((Node *) plan->targetlist) &
			 (PX_HAZARD_FAILS | PX_HAZARD_VOLATILE));
}

static void
apply_demand(PxLeafPlan *leaf, const Plan *plan, PxDemand demand)
{
	leaf->scan_id = plan->plan_node_id;
	leaf->read_in_part = demand.read_in_part;
	if (demand.first_row_only && plan->qual == NIL)
	{
		leaf->bound = 1;
		leaf->exists_only = demand.no_columns && only_returns_columns(plan);
	}
}

/*
 * The scan goes to the innermost driver that any of its parameters comes from,
 * so none can change without that driver's inner plan being rescanned.
 */
void
px_claim_scan(PxWeave *weave, PxScan *scan, PxDemand demand)
{
	Plan *plan = &scan->plan->scan.plan;
	Bitmapset *params = px_exec_params_of((Node *) scan->plan->fdw_exprs);
	PxDriver *driver = weave->driver;

	while (driver != NULL && !bms_overlap(params, driver->params) &&
		   !bms_overlap(params, driver->derived))
		driver = driver->outer;
	if (driver == NULL || bms_overlap(params, driver->derived))
	{
		px_decline(scan, driver ? PX_KEY_FROM_SUBQUERY : PX_NO_DRIVER);
		return;
	}
	if (scan->leaf->compared_locally && scan->leaf->table_sql == NULL)
	{
		px_decline(scan, PX_NOT_SHIPPABLE);
		return;
	}

	if (driver->scans == NIL)
	{
		/* A slot of no type is one that parallel query does not try to copy. */
		driver->link_param = list_length(weave->statement->paramExecTypes);
		weave->statement->paramExecTypes =
			lappend_oid(weave->statement->paramExecTypes, InvalidOid);
	}
	driver->scans = lappend(driver->scans, scan);
	scan->link_param = driver->link_param;
	apply_demand(scan->leaf, plan, demand);
	plan->async_capable = false;

	/* Routing a key computes what the partition's conditions compare with. */
	if (scan->is_partition && weave->statement->parallelModeNeeded)
		weave->needs_subtransactions |=
			(px_expression_hazards((Node *) scan->plan->fdw_recheck_quals) &
			 PX_HAZARD_FAILS) != 0;
	weave->remote_cost += plan->total_cost * demand.loops;
	if (scan->rewrite > 0)
		weave->batched_rewrites = bms_add_member(weave->batched_rewrites, scan->rewrite);
}

void
px_decline_driver(const PxDriver *driver, const char *reason)
{
	ListCell *lc;

	foreach(lc, driver->scans)
		px_decline(lfirst(lc), reason);
}

/* Returns the inner plan with a PxRescan on top. */
Plan *
px_serve(const PxDriver *driver, Plan *inner, bool is_semi_join)
{
	PxRescanPlan *rescan = px_make_node(PxRescanPlan);
	bool broadcast = is_semi_join && px_enable_bc2host;
	bool partitioned = false;
	ListCell *lc;

	foreach(lc, driver->scans)
	{
		const PxScan *scan = lfirst(lc);

		rescan->leaves = lappend(rescan->leaves, scan->leaf);
		broadcast &= scan->leaf->exists_only;
		partitioned |= scan->is_partition;
	}
	rescan->link_param = driver->link_param;
	if (broadcast)
		rescan->mode = PX_MODE_BC2HOST;
	else
		rescan->mode = partitioned ? PX_MODE_PX_BATCH_RESCAN : PX_MODE_BATCH_JOIN;
	if (!broadcast && !(partitioned ? px_enable_px_batch_rescan : px_enable_batch_join))
		px_decline_driver(driver, PX_MODE_DISABLED);

	/* It would only cache what is cached already. */
	if (IsA(inner, Memoize) && px_find_scan(inner->lefttree) != NULL)
		inner = inner->lefttree;
	return px_put_rescan_above(inner, rescan);
}

static bool
drives_plain_join(const PxDriver *driver)
{
	ListCell *lc;

	foreach(lc, driver->scans)
	{
		if (!((PxScan *) lfirst(lc))->leaf->plain_join)
			return false;
	}
	return true;
}

/* Says how far the read-ahead may go, or returns why it may not go at all. */
static const char *
set_pace(const PxWeave *weave, Plan *read_ahead, const PxDriver *driver, PxDemand demand)
{
	PxReadAheadPlan *plan = px_private(PxReadAheadPlan, read_ahead);
	Plan *child = read_ahead->lefttree;
	int hazards = px_driving_hazards(weave->statement, child, drives_plain_join(driver));
	bool is_cursor = (px_scope->cursor_options & CURSOR_OPT_FAST_PLAN) != 0;

	plan->may_stop = demand.may_stop;
	plan->client_paced = demand.client_paced;
	plan->row_for_row = demand.row_for_row;
	plan->limit = demand.limit;
	plan->limit_is_certain = demand.limit_is_certain;
	plan->limit_is_bound = demand.limit_is_bound && read_ahead->qual == NIL;
	plan->harmless = !(hazards & PX_HAZARD_FAILS);
	plan->steady = !(hazards & PX_HAZARD_MUTABLE);
	plan->expected_need =
		(int64) Min(ceil(demand.fraction * child->plan_rows * NEED_MARGIN), INT_MAX);

	if (hazards & PX_HAZARD_VOLATILE)
		return PX_VOLATILE;
	if (!plan->steady && weave->meddles)
		return PX_MEDDLING;
	if (!plan->harmless && demand.may_stop && !demand.limit_is_certain)
		return PX_MAY_STOP;

	/* A filter's last rows would go one a trip, where stock may hash an EXISTS. */
	if (!plan->harmless && demand.may_stop && read_ahead->qual != NIL &&
		driver->is_exists)
		return PX_MAY_STOP;
	if (!plan->harmless && demand.client_paced && is_cursor && !demand.row_for_row)
		return PX_MAY_STOP;
	return NULL;
}

static List *
keys_of(const PxDriver *driver)
{
	List *keys = NIL;
	ListCell *lc;

	foreach(lc, driver->scans)
	{
		const PxScan *scan = lfirst(lc);
		ListCell *position;

		foreach(position, scan->leaf->key_params)
			keys = lappend(keys, list_nth(scan->plan->fdw_exprs, lfirst_int(position)));
	}
	return keys;
}

static bool
may_hide_rows(const PlannedStmt *statement)
{
	ListCell *lc;

	foreach(lc, statement->rtable)
	{
		if (lfirst_node(RangeTblEntry, lc)->security_barrier)
			return true;
	}
	return px_scope->has_policies;
}

/* Rows that a policy or a barrier hides are in the cache too, and must stay there. */
static List *
sources_of(const PxWeave *weave, const Plan *child, const PxDriver *driver,
		   const PxFeedPlan *feed)
{
	Bitmapset *links = NULL;

	if (may_hide_rows(weave->statement) || feed->guard != NULL ||
		!bms_is_subset(px_exec_params_of((Node *) keys_of(driver)), driver->params))
		return NIL;
	for (const PxDriver *outer = weave->driver; outer != NULL; outer = outer->outer)
	{
		if (outer->scans != NIL)
			links = bms_add_member(links, outer->link_param);
	}
	return px_trace_sources(child, feed->args, links);
}

/* The same subquery may stand twice in an expression, under different guards. */
static bool
merge_with_known_feed(const PxReadAheadPlan *plan, const PxFeedPlan *feed)
{
	ListCell *lc;

	foreach(lc, plan->feeds)
	{
		PxFeedPlan *known = lfirst(lc);

		if (known->link_param != feed->link_param)
			continue;
		known->guard = known->guard && feed->guard
						   ? make_orclause(list_make2(known->guard, feed->guard))
						   : NULL;
		return true;
	}
	return false;
}

/* Has the read-ahead predict the driver's parameters, or declines its scans. */
void
px_feed(PxWeave *weave, Plan *read_ahead, PxDriver *driver, List *params, List *args,
		Expr *guard, PxDemand demand)
{
	PxReadAheadPlan *plan = px_private(PxReadAheadPlan, read_ahead);
	PxFeedPlan *feed = px_make_node(PxFeedPlan);
	const char *obstacle = set_pace(weave, read_ahead, driver, demand);

	if (contain_subplans((Node *) args) || contain_volatile_functions((Node *) args))
		obstacle = PX_KEY_FROM_SUBQUERY;
	if (obstacle != NULL)
		px_decline_driver(driver, obstacle);

	feed->params = params;
	feed->args = args;
	feed->guard = guard;
	feed->link_param = driver->link_param;
	feed->cannot_fail =
		!(px_expression_hazards((Node *) list_make2(args, keys_of(driver))) &
		  PX_HAZARD_FAILS);
	feed->sources = sources_of(weave, read_ahead->lefttree, driver, feed);
	weave->needs_subtransactions |=
		!feed->cannot_fail || guard != NULL || feed->sources != NIL;
	driver->is_fed = true;
	if (!merge_with_known_feed(plan, feed))
		plan->feeds = lappend(plan->feeds, feed);
}
