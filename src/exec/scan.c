/*
 * scan.c
 *	  Takes over postgres_fdw's scans, and hands its writes on to write/.
 *
 * postgres_fdw starts a remote transaction when it begins a scan.  So a scan that is
 * taken over is "deferred": nothing is sent until it needs a row, and a server that no
 * scan needs is not contacted.  If the connection then proves unfit, postgres_fdw begins
 * the scan after all, and the callbacks here only pass it on.
 */
#include "postgres.h"

#include "foreign/foreign.h"
#include "tcop/pquery.h"
#include "utils/rel.h"

#include "compat.h"
#include "exclude.h"
#include "exec/scan.h"
#include "exec/write/copy.h"
#include "exec/write/node.h"
#include "fdw/deparsed.h"
#include "fdw/handler.h"
#include "fdw/private.h"
#include "remote/ending.h"
#include "settings.h"

/* The node's fdw_state. */
typedef struct TakenScan
{
	PxFdwScan *scan; /* first, for px_scan_at() */
	PxPlainScan *plain;
	PxGang *gang; /* NULL if it fetches alone */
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

static void
refill(const TakenScan *taken)
{
	if (taken->gang != NULL)
		px_refill_with_gang(taken->gang, taken->plain);
	else
	{
		PxRefill own = px_plan_refill(taken->plain, PX_CERTAIN, (Size) work_mem * 1024);

		px_refill_plain_scan(taken->plain, &own, 1);
	}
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
		refill(taken);
	return px_next_plain_row(taken->plain);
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
	const Bitmapset *relids = ((ForeignScan *) node->ss.ps.plan)->fs_relids;
	int relid = -1;

	while ((relid = bms_next_member(relids, relid)) >= 0)
	{
		const RangeTblEntry *rte = exec_rt_fetch(relid, node->ss.ps.state);

		if (rte->rtekind == RTE_RELATION && px_table_is_excluded(rte->relid))
			return true;
	}
	return false;
}

/* Fetching further ahead would lock more rows.  An Append drives asynchronous scans. */
static bool
can_take_over(const ForeignScanState *node)
{
	const ForeignScan *plan = (ForeignScan *) node->ss.ps.plan;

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
	return ActivePortal != NULL && ActivePortal->status == PORTAL_DEFINED &&
		   ActivePortal->name[0] != '\0';
}

static void
begin_scan(ForeignScanState *node, int eflags)
{
	bool is_run = !(eflags & EXEC_FLAG_EXPLAIN_ONLY);
	TakenScan *taken;

	if (!can_take_over(node))
	{
		if (is_run)
			px_leave_to_stock(((ForeignScan *) node->ss.ps.plan)->fs_server);
		px_stock_routine()->BeginForeignScan(node, eflags);
		return;
	}

	taken = palloc0(sizeof(TakenScan));
	taken->scan = px_scan_at(node);
	taken->plain = px_create_plain_scan(taken->scan);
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

static void
leave_table_to_stock(Relation table)
{
	px_leave_to_stock(GetForeignServerIdByRelId(RelationGetRelid(table)));
}

static void
begin_modify(ModifyTableState *state, ResultRelInfo *target, List *private, int index,
			 int eflags)
{
	bool is_run = !(eflags & EXEC_FLAG_EXPLAIN_ONLY);

	if (is_run)
		leave_table_to_stock(target->ri_RelationDesc);
	px_stock_routine()->BeginForeignModify(state, target, private, index, eflags);
	if (is_run)
		px_offer_to_write_node(state, target);
}

/* COPY has no plan.  A row that an UPDATE moves to this table is left to stock. */
static void
begin_insert(ModifyTableState *state, ResultRelInfo *target)
{
	leave_table_to_stock(target->ri_RelationDesc);
	px_stock_routine()->BeginForeignInsert(state, target);
	if (state->ps.plan == NULL)
		px_offer_to_copy(state, target);
	else if (state->operation == CMD_INSERT)
		px_offer_to_write_node(state, target);
}

static void
end_insert(EState *estate, ResultRelInfo *target)
{
	px_finish_copy(estate);
	px_stock_routine()->EndForeignInsert(estate, target);
}

static void
begin_direct_modify(ForeignScanState *node, int eflags)
{
	if (!(eflags & EXEC_FLAG_EXPLAIN_ONLY))
		px_leave_to_stock(((ForeignScan *) node->ss.ps.plan)->fs_server);
	px_stock_routine()->BeginDirectModify(node, eflags);
}

/* Core passes the tables of one server at a time. */
static void
truncate_tables(List *tables, DropBehavior behavior, bool restart_sequences)
{
	leave_table_to_stock(linitial(tables));
	px_stock_routine()->ExecForeignTruncate(tables, behavior, restart_sequences);
}

static void
edit_routine(FdwRoutine *routine)
{
	routine->BeginForeignScan = begin_scan;
	routine->BeginForeignModify = begin_modify;
	routine->BeginForeignInsert = begin_insert;
	routine->EndForeignInsert = end_insert;
	routine->BeginDirectModify = begin_direct_modify;
	routine->ExecForeignTruncate = truncate_tables;
}

/* To be called once, when the library is loaded. */
void
px_hook_scans(void)
{
	px_mark_taken_scans(end_scan);
	px_wrap_handler(edit_routine);
}
