/*
 * unbatched_scan.c
 *	  Runs a ForeignScan's own query, which takes no batch of keys. * Its cursor is opened
 *when the first row is wanted, and its parameters are computed then. A rescan that
 *changes any closes it.  Only here can the query be a statement that writes, and that is
 *always run to its end in one request.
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
 * Opens the query's cursor, says how much to fetch, and returns its rows.
 * ------------------------------------------------------------
 */

/* Each fetch of rare rows lets the shard search so many times further than the last. */
#define SEARCH_GROWTH 8

/* Makes one in the current memory context. */
PxUnbatchedScan *
px_create_unbatched_scan(PxFdwScan *scan, int eflags)
{
	PxUnbatchedScan *unbatched = palloc(sizeof(PxUnbatchedScan));
	List *exprs = px_scan_plan(scan)->fdw_exprs;
	List *positions = NIL;

	*unbatched = (PxUnbatchedScan){.scan = scan,
								   .is_rescanned = (eflags & EXEC_FLAG_REWIND) != 0,
								   .writes = px_scan_plan(scan)->operation != CMD_SELECT};
	for (int i = 0; i < list_length(exprs); i++)
		positions = lappend_int(positions, i);
	px_init_params(&unbatched->params, exprs, positions);
	unbatched->param_states = ExecInitExprList(exprs, &scan->node->ss.ps);
	return unbatched;
}

/* Passes on what the planner knows.  Without it, no row is taken to be certain. */
void
px_advise_unbatched_scan(PxUnbatchedScan *unbatched, const PxScanPlan *plan)
{
	unbatched->plan = plan;
	unbatched->locks = plan->locks;
	unbatched->writes |= plan->writes;
	unbatched->bound_states = ExecInitExprList(plan->most_rows, NULL);
}

/*
 * Says that the scan locks its rows, and that none is filtered out on its way to the
 * LIMIT, which may be NULL.  It then fetches only as many as that and the client still
 * want.
 */
void
px_limit_unbatched_scan(PxUnbatchedScan *unbatched, const LimitState *limit)
{
	Assert(unbatched->locks);
	unbatched->is_rationed = true;
	unbatched->limit = limit;
}

/* May its query have to wait for rows that others have locked? */
bool
px_unbatched_scan_contends(const PxUnbatchedScan *unbatched)
{
	return unbatched->locks || unbatched->writes;
}

/*
 * Says that all of the scan's tables are about to be checked.  It may then go behind the
 * checks: a read leaves no trace, and a write or a lock is undone unless they all pass.
 */
void
px_vouch_for_scan(PxUnbatchedScan *unbatched)
{
	unbatched->is_repeatable = px_scan_plan(unbatched->scan)->operation == CMD_SELECT;
}

/*
 * Says that the scan's own query is not to be run until the assumption has been checked.
 */
void
px_defer_assumption(PxUnbatchedScan *unbatched, PxAssumptionPlan *assumption)
{
	Assert(unbatched->plan->stock_query != NULL && unbatched->cursor == NULL);
	unbatched->unchecked = lappend(unbatched->unchecked, assumption);
}

/* Chooses between the scan's own query and stock's, once and for all. */
static void
settle_assumptions(PxUnbatchedScan *unbatched, bool do_hold)
{
	MemoryContext caller =
		MemoryContextSwitchTo(unbatched->scan->node->ss.ps.state->es_query_cxt);
	List *filters = NIL;
	ListCell *lc;

	foreach(lc, do_hold ? unbatched->unchecked : NIL)
		unbatched->scan->uses_time_zone |=
			((PxAssumptionPlan *) lfirst(lc))->uses_time_zone;
	foreach(lc, do_hold ? NIL : unbatched->plan->own_filters)
		filters =
			lappend(filters, list_nth(px_scan_plan(unbatched->scan)->fdw_recheck_quals,
									  lfirst_int(lc)));
	unbatched->filters = ExecInitQual(filters, NULL);
	unbatched->is_as_stock = !do_hold;
	unbatched->unchecked = NIL;
	MemoryContextSwitchTo(caller);
}

/* Would the scan's own query have returned the row? */
bool
px_passes_filters(const PxUnbatchedScan *unbatched, TupleTableSlot *slot)
{
	ExprContext *econtext = unbatched->scan->node->ss.ps.ps_ExprContext;

	econtext->ecxt_scantuple = slot;
	return ExecQual(unbatched->filters, econtext);
}

/* Must it be refilled before it can give its next row? */
bool
px_unbatched_scan_is_empty(const PxUnbatchedScan *unbatched)
{
	return unbatched->cursor == NULL || px_cursor_is_empty(unbatched->cursor);
}

/* Could it be refilled now, though it has not been asked for a row? */
bool
px_can_fetch_early(const PxUnbatchedScan *unbatched)
{
	if (unbatched->cursor != NULL)
		return px_cursor_has_room(unbatched->cursor);
	return px_params_are_ready(unbatched->params.reads,
							   unbatched->scan->node->ss.ps.state);
}

static const char **
print_params(const PxUnbatchedScan *unbatched, ExprContext *econtext)
{
	const char **values = palloc(unbatched->params.count * sizeof(char *));
	StringInfoData key_bytes;
	int level;

	if (unbatched->params.count == 0)
		return values;
	initStringInfo(&key_bytes);
	px_compute_key_bytes(&key_bytes, &unbatched->params, unbatched->param_states,
						 econtext);
	level = px_set_transmission_modes();
	px_print_key_bytes(&unbatched->params, key_bytes.data, values);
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
px_offer_unbatched_query(PxFdwScan *scan, const PxScanPlan *plan)
{
	const ForeignScan *node = px_scan_plan(scan);
	PxCursorQuery query = {.sql = px_scan_sql(node),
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
change_to_stock_query(PxCursorQuery *query, const PxQueryPlan *stock)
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
open_cursor(PxUnbatchedScan *unbatched, const List *bound_states)
{
	const ForeignScan *plan = px_scan_plan(unbatched->scan);
	ExprContext *econtext = unbatched->scan->node->ss.ps.ps_ExprContext;
	PxCursorQuery query = {
		.sql = px_scan_sql(plan),
		.nparams = unbatched->params.count,
		.params = print_params(unbatched, econtext),
		.ncolumns = list_length(px_scan_attrs(plan)),
		.attrs = px_scan_attrs(plan),
		.bound = unbatched->scan->shared != NULL
					 ? constant_bound(unbatched->plan)
					 : px_compute_limit(bound_states, econtext),
		.has_limit = unbatched->plan != NULL && unbatched->plan->has_limit,
		.is_one_piece = unbatched->plan != NULL && unbatched->plan->is_one_piece,
		.scrolls = unbatched->plan != NULL && unbatched->plan->expects_write &&
				   unbatched->is_rescanned && !unbatched->locks,
		.writes = unbatched->writes,
		.locks = unbatched->locks,
		.is_stocks = true,
		.is_pull = unbatched->plan != NULL && !px_unbatched_scan_contends(unbatched),
	};

	if (unbatched->unchecked != NIL)
		settle_assumptions(unbatched, false);
	if (unbatched->is_as_stock)
		change_to_stock_query(&query, unbatched->plan->stock_query);
	unbatched->layout.attrs = unconstify(List *, query.attrs);
	unbatched->cursor = px_open_cursor(unbatched->scan, &query);
	unbatched->nrefills = 0;
}

/*
 * Returns the scan's cursor, for px_declare_cursors(), or NULL if it can have none now.
 * Its LIMIT may have yet to be computed, and could fail.
 */
PxCursor *
px_open_ahead_of_write(PxUnbatchedScan *unbatched)
{
	if (unbatched->writes)
		return NULL;
	if (unbatched->cursor == NULL && px_can_fetch_early(unbatched))
		open_cursor(unbatched, NIL);
	return unbatched->cursor;
}

static PxDemand
demand_for_rows(const PxUnbatchedScan *unbatched)
{
	const PxScanPlan *plan = unbatched->plan;

	if (plan == NULL ||
		(plan->is_paced && px_rows_still_wanted(unbatched->scan->node->ss.ps.state) >= 0))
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
rare_rows_to_ask_for(const PxUnbatchedScan *unbatched)
{
	double block = px_scan_fetch_size(px_scan_plan(unbatched->scan));
	double wanted =
		(double) Max(unbatched->plan->expected_rows,
					 px_rows_still_wanted(unbatched->scan->node->ss.ps.state));
	double rows =
		ceil(Max(wanted, block * pow(SEARCH_GROWTH, Min(unbatched->nrefills, 20)) /
							 unbatched->plan->rarity));

	return rows < block ? (int64) rows : 0;
}

/*
 * Prepares the scan for a refill, which px_refill_unbatched_scan() is to make.  It must
 * be empty, or able to be fetched from early.
 */
PxRefill
px_plan_refill(PxUnbatchedScan *unbatched, PxDemand scan_demand, Size budget)
{
	PxRefill refill = {NULL, demand_for_rows(unbatched), scan_demand, budget};

	if (unbatched->cursor == NULL)
		open_cursor(unbatched, unbatched->bound_states);
	refill.cursor = unbatched->cursor;
	if (unbatched->is_rationed)
		refill.most_rows = px_rows_wanted(
			unbatched->limit,
			unbatched->plan->is_paced ? unbatched->scan->node->ss.ps.state : NULL);
	else if (refill.row_demand == PX_POSSIBLE && unbatched->plan != NULL &&
			 unbatched->plan->rarity > 0 && !unbatched->is_as_stock)
		refill.most_rows = rare_rows_to_ask_for(unbatched);
	unbatched->nrefills++;
	return refill;
}

/*
 * Makes the refills in one trip.  The first is this scan's own.  See px_refill_cursors().
 */
void
px_refill_unbatched_scan(PxUnbatchedScan *unbatched, const PxRefill *refills, int count,
						 const List *checks)
{
	Assert(refills[0].cursor == unbatched->cursor);
	unbatched->round_trips += px_refill_cursors(refills, count, checks);
}

/* Returns the scan's slot, empty after the last row.  It must not be empty. */
TupleTableSlot *
px_next_unbatched_row(PxUnbatchedScan *unbatched)
{
	TupleTableSlot *slot = unbatched->scan->node->ss.ss_ScanTupleSlot;
	const char *packed = px_next_cursor_row(unbatched->cursor);

	return packed ? px_return_row(unbatched->scan, &unbatched->layout, packed, slot)
				  : ExecClearTuple(slot);
}

/* To be called at each rescan of the node. */
void
px_rescan_unbatched_scan(PxUnbatchedScan *unbatched)
{
	if (unbatched->cursor != NULL && (unbatched->scan->node->ss.ps.chgParam != NULL ||
									  !px_rewind_cursor(unbatched->cursor)))
		px_close_unbatched_scan(unbatched);
}

/* Frees its rows.  The next that is wanted runs the query afresh. */
void
px_close_unbatched_scan(PxUnbatchedScan *unbatched)
{
	if (unbatched->cursor != NULL)
		px_close_cursor(unbatched->cursor);
	unbatched->cursor = NULL;
}

/*
 * ------------------------------------------------------------
 * Checks a scan's assumptions only if the scan is reached.
 *
 * A query that stops early may need one partition of hundreds, and to describe them all
 * as it starts would take far longer than the query.  So a partition that is not known
 * yet is described just before it is first read.  By then the plan cannot be replaced.
 * If an assumption fails, the scan runs stock's query instead, and applies its other
 * filters here.
 * ------------------------------------------------------------
 */

/*
 * May the assumptions of a scan of that table wait?  The scan may be NULL.  A table that
 * is known is better checked at once, in the plan's first trip.  A shared cursor must be
 * told all its queries beforehand.
 */
bool
px_can_defer_assumptions(const PxUnbatchedScan *unbatched, Oid table)
{
	return unbatched != NULL && unbatched->plan != NULL &&
		   unbatched->plan->stock_query != NULL && unbatched->scan->shared == NULL &&
		   px_find_facts(table, unbatched->scan->userid) == NULL;
}

static bool
all_hold(const List *unbatched_scans, const List *descriptions)
{
	const ListCell *unbatched;
	const ListCell *description;
	List *zones = NIL;

	forboth(unbatched, unbatched_scans, description, descriptions)
	{
		const PxDescription *found = lfirst(description);
		ListCell *lc;

		foreach(lc, ((PxUnbatchedScan *) lfirst(unbatched))->unchecked)
		{
			if (!px_assumption_holds(&found->table, lfirst(lc)))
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

/* To be called for PxUnbatchedScans that are about to be fetched from, in one trip. */
void
px_check_deferred_assumptions(const List *unbatched_scans)
{
	List *waiting = NIL;
	List *descriptions = NIL;
	const ListCell *lc;
	bool do_hold;

	foreach(lc, unbatched_scans)
	{
		PxUnbatchedScan *unbatched = lfirst(lc);

		if (unbatched->unchecked == NIL)
			continue;
		waiting = lappend(waiting, unbatched);
		descriptions = lappend(
			descriptions,
			px_make_description(
				unbatched->scan,
				((PxAssumptionPlan *) linitial(unbatched->unchecked))->table, NULL, 0));
	}
	if (waiting == NIL)
		return;
	px_run_checked_descriptions(descriptions);
	do_hold = all_hold(waiting, descriptions);
	foreach(lc, waiting)
		settle_assumptions(lfirst(lc), do_hold);
}
