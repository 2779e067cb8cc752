/*
 * scan.c
 *	  Takes over postgres_fdw's scans.
 *
 * postgres_fdw starts a remote transaction when it begins a scan.  So a scan that is
 * taken over is "deferred": nothing is sent until it needs a row, and a server that no
 * scan needs is not contacted.  If the connection then proves unfit, postgres_fdw begins
 * the scan after all, and the callbacks here only pass it on.
 */
#include "postgres.h"

#include "foreign/foreign.h"
#include "utils/rel.h"

#include "compat.h"
#include "exclude.h"
#include "exec/fetch/snapshot.h"
#include "exec/recheck.h"
#include "exec/scan.h"
#include "exec/support/activity.h"
#include "exec/writing.h"
#include "fdw/deparsed.h"
#include "fdw/handler.h"
#include "fdw/private.h"
#include "remote/ending.h"
#include "remote/stamp.h"
#include "settings.h"

/* The node's fdw_state. */
typedef struct TakenScan
{
	PxFdwScan *scan; /* first, for px_scan_at() */
	PxPlainScan *plain;
	PxGang *gang;  /* NULL if it is in no Append's */
	List *company; /* the statement's PxPlainScans that are sure to start, if it is one */
} TakenScan;

/* Calls one of postgres_fdw's callbacks, for a scan that it has begun after all. */
#define WITH_STOCK_STATE(node, call)                                                     \
	do                                                                                   \
	{                                                                                    \
		TakenScan *own = (node)->fdw_state;                                              \
                                                                                         \
		(node)->fdw_state = own->scan->stock_state;                                      \
		(call);                                                                          \
		(node)->fdw_state = own;                                                         \
	} while (0)

/* A caller that stops after some rows of RETURNING expects to be told of just those. */
static void
count_written(EState *estate, bool were_returned, int64 nrows)
{
	const PlannedStmt *statement = estate->es_plannedstmt;

	if (statement->commandType != CMD_SELECT && statement->canSetTag &&
		statement->hasReturning == were_returned)
		estate->es_processed += nrows;
}

static void
run_write(const TakenScan *taken)
{
	PxFdwScan *scan = taken->scan;
	EState *estate = scan->node->ss.ps.state;
	PxRefill own = px_plan_refill(taken->plain, PX_CERTAIN, (Size) work_mem * 1024);

	px_leave_to_stock(scan->serverid);
	px_join_commit(linitial_oid(px_tables_of_scan(scan->node)), scan->userid, true);
	px_before_write(scan->serverid, estate);
	px_note_remote_write();
	px_refill_plain_scan(taken->plain, &own, 1, NIL);
	count_written(estate, false, px_rows_written(taken->plain->stream));
}

static void
refill(const TakenScan *taken, const List *checks)
{
	if (px_plain_scan_writes(taken->plain))
		run_write(taken);
	else
		px_refill_with_others(taken->plain, taken->gang, taken->company, checks);
}

static TupleTableSlot *
iterate_scan(ForeignScanState *node)
{
	const TakenScan *taken = node->fdw_state;
	TupleTableSlot *slot;

	if (taken->scan->kind == PX_SCAN_DEFERRED && taken->plain->stream == NULL)
		px_connect(taken->scan);
	if (taken->scan->kind != PX_SCAN_DEFERRED && taken->plain->stream == NULL)
	{
		WITH_STOCK_STATE(node, slot = px_stock_routine()->IterateForeignScan(node));
		return slot;
	}
	if (px_plain_scan_is_dry(taken->plain))
	{
		px_before_read(taken->scan);
		refill(taken, NIL);
	}
	slot = px_next_plain_row(taken->plain);
	if (px_plain_scan_writes(taken->plain) && !TupIsNull(slot))
		count_written(node->ss.ps.state, true, 1);
	return slot;
}

static void
rescan_scan(ForeignScanState *node)
{
	const TakenScan *taken = node->fdw_state;

	px_rescan_plain_scan(taken->plain);
	if (taken->scan->kind != PX_SCAN_DEFERRED)
		WITH_STOCK_STATE(node, px_stock_routine()->ReScanForeignScan(node));
}

static void
end_scan(ForeignScanState *node)
{
	const TakenScan *taken = node->fdw_state;

	px_close_plain_scan(taken->plain);
	if (taken->scan->kind != PX_SCAN_DEFERRED)
		WITH_STOCK_STATE(node, px_stock_routine()->EndForeignScan(node));
}

static void
explain_scan(ForeignScanState *node, ExplainState *es)
{
	const TakenScan *taken = node->fdw_state;

	WITH_STOCK_STATE(node, px_stock_routine()->ExplainForeignScan(node, es));
	if (taken->scan->kind != PX_SCAN_DEFERRED || taken->plain->plan == NULL)
		return;
	ExplainPropertyBool("Pipelined", true, es);
	if (es->analyze)
		ExplainPropertyInteger("Fetch Trips", NULL, taken->plain->round_trips, es);
}

static bool
reads_excluded_table(const ForeignScanState *node)
{
	ListCell *lc;

	foreach(lc, px_tables_of_scan(node))
	{
		if (px_table_is_excluded(lfirst_oid(lc)))
			return true;
	}
	return false;
}

/* Fetching further ahead would lock more rows.  An Append drives asynchronous scans. */
static bool
can_take_over(const ForeignScanState *node)
{
	const ForeignScan *plan = (ForeignScan *) node->ss.ps.plan;

	/* postgres_fdw's scan could not run a subtree that writes. */
	if (strncmp(px_scan_sql(plan), "UPDATE ", 7) == 0 ||
		strncmp(px_scan_sql(plan), "DELETE ", 7) == 0)
		return true;
	return px_enabled && px_enable_pipelining && px_fdw_is_recognised() &&
		   !node->ss.ps.async_capable && !px_may_lock_rows(px_scan_sql(plan)) &&
		   !px_server_is_excluded(plan->fs_server) && !reads_excluded_table(node);
}

/*
 * A cursor may first be fetched from in a later savepoint.  To join the remote
 * transaction at the right level then, we must know postgres_fdw's entry beforehand.
 */
static bool
must_connect_now(PxFdwScan *scan)
{
	const PxConnection *connection = px_known_connection(scan);

	if (connection != NULL && connection->entry != NULL)
		return !connection->takes_batches;
	return px_starting_portal() == PX_CURSOR_PORTAL;
}

static void
begin_as_stock(ForeignScanState *node, int eflags)
{
	bool is_run = !(eflags & EXEC_FLAG_EXPLAIN_ONLY);

	if (is_run)
		px_leave_to_stock(((ForeignScan *) node->ss.ps.plan)->fs_server);
	px_stock_routine()->BeginForeignScan(node, eflags);
	if (!is_run || !px_enabled)
		return;
	px_join_commit(linitial_oid(px_tables_of_scan(node)), px_user_of_scan(node), false);
	px_before_read(px_scan_at(node));
}

static void
begin_scan(ForeignScanState *node, int eflags)
{
	bool is_run = !(eflags & EXEC_FLAG_EXPLAIN_ONLY);
	TakenScan *taken;

	if (px_enabled)
		px_begin_recheck(node);
	if (!can_take_over(node))
	{
		begin_as_stock(node, eflags);
		return;
	}

	taken = palloc0(sizeof(TakenScan));
	taken->scan = px_scan_at(node);
	taken->plain = px_create_plain_scan(taken->scan, eflags);
	node->fdw_state = taken;

	/* Each node has its own copy of the routine. */
	node->fdwroutine->IterateForeignScan = iterate_scan;
	node->fdwroutine->ReScanForeignScan = rescan_scan;
	node->fdwroutine->EndForeignScan = end_scan;
	node->fdwroutine->ExplainForeignScan = explain_scan;
	if (is_run && must_connect_now(taken->scan))
		px_connect(taken->scan);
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

	if (taken != NULL && taken->plain->plan == NULL)
		px_advise_plain_scan(taken->plain, plan);
}

/* Has the scans beneath the node fetch together.  They must have been advised. */
void
px_form_gang(PlanState *append, const PxGangPlan *plan)
{
	PxGang *gang = px_create_gang(append, plan);

	for (int member = 0; member < px_gang_size(gang); member++)
	{
		TakenScan *taken = taken_at(px_gang_member_scan(gang, member));

		if (taken == NULL || taken->plain->plan == NULL)
			continue;
		taken->gang = gang;
		px_enlist(gang, member, taken->plain);
	}
}

/*
 * Has the scans, which are all sure to start, be asked as soon as the first of them is.
 */
void
px_form_company(List *plain_scans)
{
	ListCell *lc;

	foreach(lc, plain_scans)
		taken_at(&((PxPlainScan *) lfirst(lc))->scan->node->ss.ps)->company = plain_scans;
}

/* The node's plain scan, or NULL unless it is a scan that has been taken over. */
PxPlainScan *
px_plain_scan_at(const PlanState *node)
{
	const TakenScan *taken = taken_at(node);

	return taken != NULL ? taken->plain : NULL;
}

/*
 * Before the plan is run, fetches the first rows of a repeatable scan behind these
 * PxChecks, some of which must be due.  If the scan cannot be fetched from yet, nothing
 * is sent.
 */
void
px_prime_scan(const PlanState *node, const List *checks)
{
	const TakenScan *taken = taken_at(node);
	List *requests;

	Assert(taken->plain->is_repeatable);
	if (!px_can_fetch_early(taken->plain) || px_connect(taken->scan) == NULL ||
		taken->scan->kind != PX_SCAN_DEFERRED)
		return;
	requests = px_request_checks(checks);
	refill(taken, requests);
	px_conclude_checks(requests);
}

static void
edit_routine(FdwRoutine *routine)
{
	routine->BeginForeignScan = begin_scan;
	px_wrap_writes(routine);
}

/* To be called once, when the library is loaded. */
void
px_hook_scans(void)
{
	px_mark_taken_scans(end_scan);
	px_wrap_handler(edit_routine);
}
