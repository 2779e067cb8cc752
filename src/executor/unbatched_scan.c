/*
 * unbatched_scan.c
 *	  Runs a ForeignScan's own query, which takes no batch of keys.
 *
 * Only here can the query be a statement that writes.
 */
#include "postgres.h"

#include <math.h>

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "utils/plancache.h"

#include "executor/activity.h"
#include "executor/unbatched_scan.h"
#include "fdw_private.h"
#include "remote/describe.h"
#include "remote/row.h"
#include "remote/shared_cursor.h"
#include "remote/stamp.h"
#include "remote/values.h"

/*
 * ------------------------------------------------------------
 * Runs a ForeignScan's own query.
 * ------------------------------------------------------------
 */

/* Each fetch of rare rows lets the shard search so many times further than the last. */
#define SEARCH_GROWTH 8

/* Makes one in the current memory context. */
PxPlainScan *
px_create_plain_scan(PxFdwScan *scan, int eflags)
{
	PxPlainScan *plain = palloc(sizeof(PxPlainScan));
	List *exprs = px_scan_plan(scan)->fdw_exprs;
	List *positions = NIL;

	*plain =
		(PxPlainScan){.scan = scan, .is_rescanned = (eflags & EXEC_FLAG_REWIND) != 0};
	for (int i = 0; i < list_length(exprs); i++)
		positions = lappend_int(positions, i);
	px_init_params(&plain->params, exprs, positions);
	plain->param_states = ExecInitExprList(exprs, &scan->node->ss.ps);
	return plain;
}

/* Passes on what the planner knows.  Without it, no row is taken to be certain. */
void
px_advise_plain_scan(PxPlainScan *plain, const PxScanPlan *plan)
{
	plain->plan = plan;
	plain->locks = plan->locks;
	plain->bound_states = ExecInitExprList(plan->most_rows, NULL);
}

/*
 * Says that the scan locks its rows, and that none is filtered out on its way to the
 * LIMIT, which may be NULL.  It then fetches only as many as that and the client still
 * want.
 */
void
px_ration_plain_scan(PxPlainScan *plain, const LimitState *limit)
{
	Assert(plain->locks);
	plain->is_rationed = true;
	plain->limit = limit;
}

/* Is its query a statement that writes? */
bool
px_plain_scan_writes(const PxPlainScan *plain)
{
	return px_scan_plan(plain->scan)->operation != CMD_SELECT ||
		   (plain->plan != NULL && plain->plan->writes);
}

/* May its query have to wait for rows that others have locked? */
bool
px_plain_scan_contends(const PxPlainScan *plain)
{
	return plain->locks || px_plain_scan_writes(plain);
}

/*
 * Says that all of the scan's tables are about to be checked.  It may then go behind the
 * checks: a read leaves no trace, and a write or a lock is undone unless they all pass.
 */
void
px_vouch_for_scan(PxPlainScan *plain)
{
	plain->is_repeatable = px_scan_plan(plain->scan)->operation == CMD_SELECT;
}

/* Says that the scan's own query is not to be run until the premise has been checked. */
void
px_defer_premise(PxPlainScan *plain, PxPremisePlan *premise)
{
	Assert(plain->plan->stock_query != NULL && plain->stream == NULL);
	plain->unchecked = lappend(plain->unchecked, premise);
}

/* Chooses between the scan's own query and stock's, once and for all. */
static void
settle_premises(PxPlainScan *plain, bool do_hold)
{
	MemoryContext caller =
		MemoryContextSwitchTo(plain->scan->node->ss.ps.state->es_query_cxt);
	List *filters = NIL;
	ListCell *lc;

	foreach(lc, do_hold ? plain->unchecked : NIL)
		plain->scan->uses_time_zone |= ((PxPremisePlan *) lfirst(lc))->uses_time_zone;
	foreach(lc, do_hold ? NIL : plain->plan->own_filters)
		filters = lappend(filters, list_nth(px_scan_plan(plain->scan)->fdw_recheck_quals,
											lfirst_int(lc)));
	plain->filters = ExecInitQual(filters, NULL);
	plain->is_as_stock = !do_hold;
	plain->unchecked = NIL;
	MemoryContextSwitchTo(caller);
}

/* Would the scan's own query have returned the row? */
bool
px_passes_filters(const PxPlainScan *plain, TupleTableSlot *slot)
{
	ExprContext *econtext = plain->scan->node->ss.ps.ps_ExprContext;

	econtext->ecxt_scantuple = slot;
	return ExecQual(plain->filters, econtext);
}

/* Must it be refilled before it can give its next row? */
bool
px_plain_scan_is_dry(const PxPlainScan *plain)
{
	return plain->stream == NULL || px_stream_is_dry(plain->stream);
}

/* Could it be refilled now, though it has not been asked for a row? */
bool
px_can_fetch_early(const PxPlainScan *plain)
{
	if (plain->stream != NULL)
		return px_stream_has_room(plain->stream);
	return px_params_are_ready(plain->params.reads, plain->scan->node->ss.ps.state);
}

static const char **
print_params(const PxPlainScan *plain, ExprContext *econtext)
{
	const char **values = palloc(plain->params.count * sizeof(char *));
	StringInfoData image;
	int level;

	if (plain->params.count == 0)
		return values;
	initStringInfo(&image);
	px_compute_image(&image, &plain->params, plain->param_states, econtext);
	level = px_set_transmission_modes();
	px_print_image(&plain->params, image.data, values);
	px_reset_transmission_modes(level);
	return values;
}

/*
 * A shared cursor is declared with its queries' LIMITs, so only a constant one is sent.
 */
static int64
constant_bound(const PxScanPlan *plan)
{
	ExprContext econtext = {.type = T_ExprContext,
							.ecxt_per_tuple_memory = CurrentMemoryContext};
	ListCell *lc;

	foreach(lc, plan != NULL ? plan->most_rows : NIL)
	{
		if (!IsA(lfirst(lc), Const))
			return -1;
	}
	return plan != NULL
			   ? px_compute_limit(ExecInitExprList(plan->most_rows, NULL), &econtext)
			   : -1;
}

/* Offers a node's own query to its shared cursor.  "plan" may be NULL. */
void
px_offer_plain_query(PxFdwScan *scan, const PxScanPlan *plan)
{
	const ForeignScan *node = px_scan_plan(scan);
	PxStreamQuery query = {.sql = px_scan_sql(node),
						   .bound = constant_bound(plan),
						   .has_limit = plan != NULL && plan->has_limit};
	List *types = NIL;
	ListCell *lc;

	foreach(lc, node->fdw_exprs)
		types = lappend_oid(types, exprType(lfirst(lc)));
	px_offer_query(scan->shared, px_bounded_sql(&query), list_length(px_scan_attrs(node)),
				   types, true);
}

/* Stock's query has some of the same parameters.  The bound is not for its rows. */
static void
change_to_stock_query(PxStreamQuery *query, const PxQueryPlan *stock)
{
	const char **own = query->params;
	ListCell *lc;

	query->sql = strVal(stock->sql);
	query->nparams = list_length(stock->params);
	query->params = palloc(query->nparams * sizeof(char *));
	foreach(lc, stock->params)
		query->params[foreach_current_index(lc)] = own[lfirst_int(lc)];
	query->attrs = stock->attrs;
	query->ncolumns = list_length(stock->attrs);
	query->bound = -1;
}

static void
open_stream(PxPlainScan *plain, const List *bound_states)
{
	const ForeignScan *plan = px_scan_plan(plain->scan);
	ExprContext *econtext = plain->scan->node->ss.ps.ps_ExprContext;
	PxStreamQuery query = {
		.sql = px_scan_sql(plan),
		.nparams = plain->params.count,
		.params = print_params(plain, econtext),
		.ncolumns = list_length(px_scan_attrs(plan)),
		.attrs = px_scan_attrs(plan),
		.bound = plain->scan->shared != NULL ? constant_bound(plain->plan)
											 : px_compute_limit(bound_states, econtext),
		.has_limit = plain->plan != NULL && plain->plan->has_limit,
		.is_one_piece = plain->plan != NULL && plain->plan->is_one_piece,
		.scrolls = plain->plan != NULL && plain->plan->expects_write &&
				   plain->is_rescanned && !plain->locks,
		.writes = px_plain_scan_writes(plain),
		.locks = plain->locks,
		.is_stocks = true,
		.is_pull = plain->plan != NULL && !px_plain_scan_contends(plain),
	};

	if (plain->unchecked != NIL)
		settle_premises(plain, false);
	if (plain->is_as_stock)
		change_to_stock_query(&query, plain->plan->stock_query);
	plain->stream = px_open_stream(plain->scan, &query);
	plain->nrefills = 0;
}

/*
 * Returns the scan's stream, for px_declare_streams(), or NULL if it can have none now.
 * Its LIMIT may have yet to be computed, and could fail.
 */
PxStream *
px_open_ahead_of_write(PxPlainScan *plain)
{
	if (px_plain_scan_writes(plain))
		return NULL;
	if (plain->stream == NULL && px_can_fetch_early(plain))
		open_stream(plain, NIL);
	return plain->stream;
}

static PxDemand
demand_for_rows(const PxPlainScan *plain)
{
	const PxScanPlan *plan = plain->plan;

	if (plan == NULL ||
		(plan->is_paced && px_rows_still_wanted(plain->scan->node->ss.ps.state) >= 0))
		return PX_POSSIBLE;
	return plan->demand;
}

/*
 * A shard answers a FETCH only once it has found all the rows, and may read its whole
 * table in search of a block of rare ones.  So at first no more are asked for than are
 * likely to be wanted, or than one of stock's blocks would hold.  Returns 0 once that is
 * a block.
 */
static int64
rare_rows_to_ask_for(const PxPlainScan *plain)
{
	double block = px_scan_fetch_size(px_scan_plan(plain->scan));
	double wanted = (double) Max(plain->plan->expected_rows,
								 px_rows_still_wanted(plain->scan->node->ss.ps.state));
	double rows = ceil(Max(wanted, block * pow(SEARCH_GROWTH, Min(plain->nrefills, 20)) /
									   plain->plan->rarity));

	return rows < block ? (int64) rows : 0;
}

/*
 * Prepares the scan for a refill, which px_refill_plain_scan() is to make.  It must be
 * dry, or able to be fetched from early.
 */
PxRefill
px_plan_refill(PxPlainScan *plain, PxDemand scan_demand, Size budget)
{
	PxRefill refill = {NULL, demand_for_rows(plain), scan_demand, budget};

	if (plain->stream == NULL)
		open_stream(plain, plain->bound_states);
	refill.stream = plain->stream;
	if (plain->is_rationed)
		refill.most_rows = px_rows_wanted(
			plain->limit, plain->plan->is_paced ? plain->scan->node->ss.ps.state : NULL);
	else if (refill.row_demand == PX_POSSIBLE && plain->plan != NULL &&
			 plain->plan->rarity > 0 && !plain->is_as_stock)
		refill.most_rows = rare_rows_to_ask_for(plain);
	plain->nrefills++;
	return refill;
}

/*
 * Makes the refills in one trip.  The first is this scan's own.  See
 * px_refill_streams().
 */
void
px_refill_plain_scan(PxPlainScan *plain, const PxRefill *refills, int count,
					 const List *checks)
{
	Assert(refills[0].stream == plain->stream);
	plain->round_trips += px_refill_streams(refills, count, checks);
}

/* Returns the scan's slot, empty after the last row.  It must not be dry. */
TupleTableSlot *
px_next_plain_row(PxPlainScan *plain)
{
	TupleTableSlot *slot = plain->scan->node->ss.ss_ScanTupleSlot;
	const char *packed = px_next_stream_row(plain->stream);
	PxRowLayout layout = {.attrs = plain->is_as_stock
									   ? plain->plan->stock_query->attrs
									   : px_scan_attrs(px_scan_plan(plain->scan))};

	return packed ? px_return_row(plain->scan, &layout, packed, slot)
				  : ExecClearTuple(slot);
}

/* To be called at each rescan of the node. */
void
px_rescan_plain_scan(PxPlainScan *plain)
{
	if (plain->stream != NULL &&
		(plain->scan->node->ss.ps.chgParam != NULL || !px_rewind_stream(plain->stream)))
		px_close_plain_scan(plain);
}

/* Frees its rows.  The next that is wanted runs the query afresh. */
void
px_close_plain_scan(PxPlainScan *plain)
{
	if (plain->stream != NULL)
		px_close_stream(plain->stream);
	plain->stream = NULL;
}

/*
 * ------------------------------------------------------------
 * Checks a scan's premises only if the scan is reached.
 *
 * A query that stops early may need one partition of hundreds, and to survey them all as
 * it starts would take far longer than the query.  So a partition that is not known yet
 * is surveyed just before it is first read.  By then the plan cannot be replaced.  If a
 * premise fails, the scan runs stock's query instead, and applies its other filters here.
 * ------------------------------------------------------------
 */

/*
 * May the premises of a scan of that table wait?  The scan may be NULL.  A table that is
 * known is better checked at once, in the plan's first trip.  A shared cursor must be
 * told all its queries beforehand.
 */
bool
px_can_defer_premises(const PxPlainScan *plain, Oid table)
{
	return plain != NULL && plain->plan != NULL && plain->plan->stock_query != NULL &&
		   plain->scan->shared == NULL &&
		   px_find_facts(table, plain->scan->userid) == NULL;
}

static bool
all_hold(const List *plain_scans, const List *surveys)
{
	const ListCell *plain;
	const ListCell *survey;
	List *zones = NIL;

	forboth(plain, plain_scans, survey, surveys)
	{
		const PxSurvey *found = lfirst(survey);
		ListCell *lc;

		foreach(lc, ((PxPlainScan *) lfirst(plain))->unchecked)
		{
			if (!px_premise_holds(&found->table, lfirst(lc)))
			{
				/* A plan that is made now will know better. */
				ResetPlanCache();
				return false;
			}
			zones = px_ask_for_zones(zones, found->scan, lfirst(lc));
		}
	}
	return px_zones_are_known(zones);
}

/* To be called for PxPlainScans that are about to be fetched from, in one trip. */
void
px_check_deferred_premises(const List *plain_scans)
{
	List *waiting = NIL;
	List *surveys = NIL;
	const ListCell *lc;
	bool do_hold;

	foreach(lc, plain_scans)
	{
		PxPlainScan *plain = lfirst(lc);

		if (plain->unchecked == NIL)
			continue;
		waiting = lappend(waiting, plain);
		surveys = lappend(
			surveys, px_make_survey(plain->scan,
									((PxPremisePlan *) linitial(plain->unchecked))->table,
									NULL, 0));
	}
	if (waiting == NIL)
		return;
	px_run_checked_surveys(surveys);
	do_hold = all_hold(waiting, surveys);
	foreach(lc, waiting)
		settle_premises(lfirst(lc), do_hold);
}
