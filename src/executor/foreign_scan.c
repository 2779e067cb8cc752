/*
 * foreign_scan.c
 *	  Runs the foreign scans of the servers that pxrescan handles.
 *
 * Nothing is sent until a scan needs a row, so a server that no scan needs is not
 * contacted.  A scan may be a write: an UPDATE or DELETE of one table beneath a
 * ModifyTable, which is "direct", or a whole statement that has no ModifyTable.
 */
#include "postgres.h"

#include "foreign/foreign.h"
#include "utils/rel.h"

#include "compat.h"
#include "executor/activity.h"
#include "executor/explain.h"
#include "executor/foreign_scan.h"
#include "executor/lock.h"
#include "executor/modify.h"
#include "executor/rescan.h"
#include "executor/snapshot.h"
#include "executor/write.h"
#include "fdw_private.h"
#include "handler.h"
#include "remote/owner.h"
#include "remote/stamp.h"
#include "settings.h"

/* The node's fdw_state. */
typedef struct TakenScan
{
	PxFdwScan *scan; /* first, for px_scan_at() */
	PxUnbatchedScan *unbatched;
	int64 ncounted;		  /* of the rows that it has written */
	PxPrefetch *prefetch; /* NULL if it is in no Append's */
	List *independents; /* the statement's PxUnbatchedScans that are sure to start, if it
						   is one */
} TakenScan;

static bool
is_direct_write(const ForeignScanState *node)
{
	return ((ForeignScan *) node->ss.ps.plan)->operation != CMD_SELECT;
}

/* A caller that stops after some rows of RETURNING expects to be told of just those. */
static void
count_written(const ForeignScanState *node, bool were_returned, int64 nrows)
{
	EState *estate = node->ss.ps.state;
	const PlannedStmt *statement = estate->es_plannedstmt;

	if (is_direct_write(node)
			? px_direct_write_sets_count((ForeignScan *) node->ss.ps.plan)
			: statement->commandType != CMD_SELECT && statement->canSetTag &&
				  statement->hasReturning == were_returned)
		estate->es_processed += nrows;
}

static TupleTableSlot *
next_row(const TakenScan *taken)
{
	if (px_unbatched_scan_is_empty(taken->unbatched))
	{
		if (!taken->unbatched->writes)
			px_before_read(taken->scan);
		px_refill_with_others(taken->unbatched, taken->prefetch, taken->independents,
							  NIL);
	}
	return px_next_unbatched_row(taken->unbatched);
}

/* Returns how many of the rows that a write has written have yet to be counted. */
static int64
take_uncounted(TakenScan *taken)
{
	int64 nrows = px_rows_written(taken->unbatched->cursor) - taken->ncounted;

	taken->ncounted += nrows;
	return nrows;
}

static TupleTableSlot *
iterate_scan(ForeignScanState *node)
{
	TakenScan *taken = node->fdw_state;
	TupleTableSlot *slot = next_row(taken);

	while (taken->unbatched->is_as_stock && !TupIsNull(slot) &&
		   !px_passes_filters(taken->unbatched, slot))
	{
		InstrCountFiltered1(node, 1);
		ExecClearTuple(slot);
		ResetExprContext(node->ss.ps.ps_ExprContext);
		CHECK_FOR_INTERRUPTS();
		slot = next_row(taken);
	}
	if (!taken->unbatched->writes)
		return slot;
	count_written(node, false, take_uncounted(taken));
	count_written(node, true, !TupIsNull(slot));
	return slot;
}

/*
 * Core expects no rows, but those that have come back are still tested against the bound.
 */
static TupleTableSlot *
run_direct_write(ForeignScanState *node)
{
	TakenScan *taken = node->fdw_state;
	TupleTableSlot *slot;
	int64 nrows;

	while (slot = next_row(taken), !TupIsNull(slot))
	{
		px_check_bound(node->resultRelInfo, slot, node->ss.ps.state);
		ExecClearTuple(slot);
		ResetExprContext(node->ss.ps.ps_ExprContext);
		CHECK_FOR_INTERRUPTS();
	}
	nrows = take_uncounted(taken);
	count_written(node, false, nrows);
	if (node->ss.ps.instrument != NULL)
		InstrUpdateTupleCount(node->ss.ps.instrument, (double) nrows);
	return slot;
}

/* If RETURNING reads no column, the server only counts the rows. */
static TupleTableSlot *
iterate_direct_write(ForeignScanState *node)
{
	TakenScan *taken = node->fdw_state;
	ResultRelInfo *table = node->resultRelInfo;
	TupleTableSlot *slot;

	if (table->ri_projectReturning == NULL)
		return run_direct_write(node);
	slot = next_row(taken);
	if (!TupIsNull(slot))
		px_check_bound(table, slot, node->ss.ps.state);
	else if (!px_direct_write_returns_rows(px_scan_plan(taken->scan)) &&
			 taken->ncounted < px_rows_written(taken->unbatched->cursor))
		ExecStoreAllNullTuple(slot);
	else
		return slot;
	taken->ncounted++;
	count_written(node, true, 1);
	table->ri_projectReturning->pi_exprContext->ecxt_scantuple = slot;
	return slot;
}

static void
rescan_scan(ForeignScanState *node)
{
	const TakenScan *taken = node->fdw_state;

	px_rescan_unbatched_scan(taken->unbatched);
}

static void
end_scan(ForeignScanState *node)
{
	const TakenScan *taken = node->fdw_state;

	px_close_unbatched_scan(taken->unbatched);
}

static void
explain_scan(ForeignScanState *node, ExplainState *es)
{
	const TakenScan *taken = node->fdw_state;
	const PxBatchedScan *batched = px_batched_scan_at(&node->ss.ps);

	px_stock_routine()->ExplainForeignScan(node, es);
	px_explain_remote_plan(taken->scan,
						   batched != NULL ? strVal(batched->plan->access->keyed->sql)
										   : px_scan_sql(px_scan_plan(taken->scan)),
						   es);
	if (taken->unbatched->plan == NULL)
		return;
	ExplainPropertyBool("Pipelined", true, es);
	if (es->analyze)
		ExplainPropertyInteger("Fetch Trips", NULL, taken->unbatched->round_trips, es);
}

static void
explain_direct_write(ForeignScanState *node, ExplainState *es)
{
	const TakenScan *taken = node->fdw_state;

	px_stock_routine()->ExplainDirectModify(node, es);
	px_explain_remote_plan(taken->scan, px_scan_sql(px_scan_plan(taken->scan)), es);
}

/* Returns false, having done nothing, if the node's server is postgres_fdw's. */
static bool
take_over(ForeignScanState *node, int eflags)
{
	Oid serverid = ((ForeignScan *) node->ss.ps.plan)->fs_server;
	FdwRoutine *routine = node->fdwroutine; /* each node has its own copy */
	TakenScan *taken;

	if (!((eflags & EXEC_FLAG_EXPLAIN_ONLY) ? px_handles_server(serverid)
											: px_claim_server(serverid)))
		return false;
	taken = palloc0(sizeof(TakenScan));
	taken->scan = px_create_scan(node);
	taken->unbatched = px_create_unbatched_scan(taken->scan, eflags);
	node->fdw_state = taken;
	routine->IterateForeignScan = iterate_scan;
	routine->IterateDirectModify = iterate_direct_write;
	routine->ReScanForeignScan = rescan_scan;
	routine->EndForeignScan = routine->EndDirectModify = end_scan;
	routine->ExplainForeignScan = explain_scan;
	routine->ExplainDirectModify = explain_direct_write;
	return true;
}

static void
begin_scan(ForeignScanState *node, int eflags)
{
	if (px_enabled)
		px_begin_recheck(node);
	if (!take_over(node, eflags))
		px_stock_routine()->BeginForeignScan(node, eflags);
}

static void
begin_direct_write(ForeignScanState *node, int eflags)
{
	const ForeignScan *plan = (ForeignScan *) node->ss.ps.plan;

	if (!take_over(node, eflags))
		px_stock_routine()->BeginDirectModify(node, eflags);
	else if (plan->scan.scanrelid == 0)
		px_refuse_outdated_plan(plan->fs_server);
	else if (!(eflags & EXEC_FLAG_EXPLAIN_ONLY))
		px_prepare_bound(node->resultRelInfo, plan->operation, node->ss.ps.state);
}

static TakenScan *
taken_at(const PlanState *node)
{
	const ForeignScanState *scan = (const ForeignScanState *) node;

	return IsA(node, ForeignScanState) && scan->fdwroutine->EndForeignScan == end_scan
			   ? scan->fdw_state
			   : NULL;
}

/* Gives the node the planner's advice, if it is a scan that has been taken over. */
void
px_advise_scan(PlanState *node, const PxScanPlan *plan)
{
	const TakenScan *taken = taken_at(node);

	if (taken != NULL && taken->unbatched->plan == NULL)
		px_advise_unbatched_scan(taken->unbatched, plan);
}

/* Has the scans beneath the node fetch together.  They must have been advised. */
void
px_form_prefetch_group(PlanState *append, const PxPrefetchPlan *plan)
{
	PxPrefetch *prefetch = px_create_prefetch(append, plan);

	for (int member = 0; member < px_prefetch_size(prefetch); member++)
	{
		TakenScan *taken = taken_at(px_prefetch_member_scan(prefetch, member));

		if (taken == NULL || taken->unbatched->plan == NULL)
			continue;
		taken->prefetch = prefetch;
		px_enlist(prefetch, member, taken->unbatched);
	}
}

/*
 * Has the scans, which are all sure to start, be asked as soon as the first of them is.
 */
void
px_set_independent_scans(List *unbatched_scans)
{
	ListCell *lc;

	foreach(lc, unbatched_scans)
		taken_at(&((PxUnbatchedScan *) lfirst(lc))->scan->node->ss.ps)->independents =
			unbatched_scans;
}

/* Goes down through the nodes that pass every row on, to those that lock rows. */
static void
limit_scans(PlanState *node, const LimitState *limit)
{
	const TakenScan *taken;

	if (node == NULL || node->qual != NULL)
		return;
	taken = taken_at(node);
	if (taken != NULL && taken->unbatched->locks)
		px_limit_unbatched_scan(taken->unbatched, limit);
	else if (px_is_custom_scan(node->plan, PX_LOCK_NAME))
		px_limit_lock(node, limit);
	else if (IsA(node, SubqueryScanState))
		limit_scans(((SubqueryScanState *) node)->subplan, limit);
	else if (IsA(node, AppendState))
	{
		for (int i = 0; i < ((AppendState *) node)->as_nplans; i++)
			limit_scans(((AppendState *) node)->appendplans[i], limit);
	}
	else if (IsA(node, MergeAppendState) && ((MergeAppendState *) node)->ms_nplans == 1)
		limit_scans(((MergeAppendState *) node)->mergeplans[0], limit);
	else if (IsA(node, LockRowsState) || IsA(node, ResultState))
		limit_scans(outerPlanState(node), limit);
}

/*
 * Has whatever locks rows for the node take no more than are wanted of it.  To be called
 * for each node of a plan, from the bottom up, once its scans have been advised.
 */
void
px_limit_locks(PlanState *node)
{
	if (IsA(node, LockRowsState))
		limit_scans(node, NULL);
	else if (IsA(node, LimitState) && ((Limit *) node->plan)->limitCount != NULL)
		limit_scans(outerPlanState(node), (LimitState *) node);
}

/* The node's unbatched scan, or NULL unless it is a scan that has been taken over. */
PxUnbatchedScan *
px_unbatched_scan_at(const PlanState *node)
{
	const TakenScan *taken = taken_at(node);

	return taken != NULL ? taken->unbatched : NULL;
}

/*
 * Before the plan is run, fetches the first rows of a repeatable scan behind these
 * PxChecks, some of which must be due.  If the scan cannot be fetched from yet, nothing
 * is sent.
 */
void
px_prefetch_scan(const PlanState *node, const List *checks)
{
	const TakenScan *taken = taken_at(node);
	List *requests;

	Assert(taken->unbatched->is_repeatable);
	if (!px_can_fetch_early(taken->unbatched))
		return;
	requests = px_request_checks(checks);
	px_refill_with_others(taken->unbatched, taken->prefetch, taken->independents,
						  requests);
	px_conclude_checks(requests);
}

static void
edit_routine(FdwRoutine *routine)
{
	routine->BeginForeignScan = begin_scan;
	routine->BeginDirectModify = begin_direct_write;
	routine->RefetchForeignRow = px_refetch_row;
	px_wrap_writes(routine);
}

/* To be called once, when the library is loaded. */
void
px_hook_scans(void)
{
	px_mark_own_scans(end_scan);
	px_wrap_handler(edit_routine);
}
