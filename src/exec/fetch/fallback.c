/*
 * fallback.c
 *	  Gets a key's rows as stock does: its SQL, and the other conditions applied here.
 *
 * Whatever went wrong with a batch, this gives stock's rows or raises stock's error.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "utils/rel.h"

#include "exec/fetch/fallback.h"
#include "remote/error.h"

struct PxFallback
{
	PxFdwScan *scan;
	const FdwRoutine *routine;
	char *server_name;
	ExprState *quals; /* NULL unless the keyed query sends more than stock's does */
	bool is_open;
};

/* Prepares, in the current memory context, to run the scan with these callbacks. */
PxFallback *
px_create_fallback(const PxLeafPlan *plan, PxFdwScan *scan, const FdwRoutine *routine)
{
	PxFallback *fallback = palloc(sizeof(PxFallback));

	*fallback = (PxFallback){
		.scan = scan,
		.routine = routine,
		.server_name = GetForeignServer(scan->serverid)->servername,
		.quals = ExecInitQual(
			list_copy_tail(px_scan_plan(scan)->fdw_recheck_quals, plan->access->nsent),
			NULL),
	};
	return fallback;
}

static TupleTableSlot *
iterate_stock(const PxFallback *fallback)
{
	ErrorContextCallback context = {error_context_stack, px_name_server_in_error,
									fallback->server_name};
	TupleTableSlot *slot;

	error_context_stack = &context;
	slot = fallback->routine->IterateForeignScan(fallback->scan->node);
	error_context_stack = context.previous;
	return slot;
}

/*
 * Returns the scan's slot, empty after the last row, and adds the rows that it fetched
 * to *nfetched.  Call it in the scan's per-tuple memory, which it resets.
 */
TupleTableSlot *
px_next_fallback_row(PxFallback *fallback, int64 *nfetched)
{
	ScanState *node = &fallback->scan->node->ss;
	ExprContext *econtext = node->ps.ps_ExprContext;

	fallback->is_open = true;
	for (;;)
	{
		TupleTableSlot *slot = iterate_stock(fallback);

		++*nfetched;
		if (TupIsNull(slot) || fallback->quals == NULL)
			return slot;

		/* Core fills this in only for a row that it is given. */
		slot->tts_tableOid = RelationGetRelid(node->ss_currentRelation);
		econtext->ecxt_scantuple = slot;
		if (ExecQual(fallback->quals, econtext))
			return slot;
		ResetExprContext(econtext);
		CHECK_FOR_INTERRUPTS();
	}
}

/*
 * To be called at each rescan of the node.  postgres_fdw closes its cursor if any
 * parameter has changed, and otherwise rewinds it.  "fallback" may be NULL.
 */
void
px_rescan_fallback(PxFallback *fallback)
{
	if (fallback == NULL || !fallback->is_open)
		return;
	fallback->routine->ReScanForeignScan(fallback->scan->node);
	fallback->is_open = fallback->scan->node->ss.ps.chgParam == NULL;
}
