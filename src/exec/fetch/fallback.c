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
#include "remote/row.h"

struct PxFallback
{
	PxFdwScan *scan;
	const FdwRoutine *routine;
	char *server_name;
	ExprState *quals; /* NULL unless the keyed query sends more than stock's does */
	bool is_open;
	PxStream *table; /* if not NULL, its rows come in place of stock's */
	PxRowLayout table_layout;
};

/* The conditions that stock's query leaves to be applied here. */
List *
px_unsent_quals(const PxAccessPlan *access, const ForeignScan *plan)
{
	return list_copy_tail(plan->fdw_recheck_quals, access->nsent);
}

/* Prepares, in the current memory context, to run the scan with these callbacks. */
PxFallback *
px_create_fallback(const PxLeafPlan *plan, PxFdwScan *scan, const FdwRoutine *routine)
{
	PxFallback *fallback = palloc(sizeof(PxFallback));

	*fallback = (PxFallback){
		.scan = scan,
		.routine = routine,
		.server_name = GetForeignServer(scan->serverid)->servername,
		.quals = ExecInitQual(px_unsent_quals(plan->access, px_scan_plan(scan)), NULL),
	};
	return fallback;
}

/*
 * Has the rows come from a stream of the whole table, with these columns, until it is
 * replaced by another or by NULL.  The fallback closes it then.
 */
void
px_read_table_from(PxFallback *fallback, PxStream *table, List *attrs)
{
	if (fallback->table != NULL)
		px_close_stream(fallback->table);
	fallback->table = table;
	fallback->table_layout.attrs = attrs;
}

static TupleTableSlot *
next_table_row(const PxFallback *fallback)
{
	TupleTableSlot *slot = fallback->scan->node->ss.ss_ScanTupleSlot;
	PxRefill refill = {fallback->table, PX_CERTAIN, PX_CERTAIN,
					   (Size) work_mem * 1024 / 4};
	const char *packed;

	if (px_stream_is_dry(fallback->table))
		px_refill_streams(&refill, 1, NIL);
	packed = px_next_stream_row(fallback->table);
	return packed ? px_return_row(fallback->scan, &fallback->table_layout, packed, slot)
				  : ExecClearTuple(slot);
}

/* The next row that stock's query returns, whatever the key.  Its slot is the scan's. */
TupleTableSlot *
px_next_stock_row(PxFallback *fallback)
{
	ScanState *node = &fallback->scan->node->ss;
	ErrorContextCallback context = {error_context_stack, px_name_server_in_error,
									fallback->server_name};
	TupleTableSlot *slot;

	fallback->is_open |= fallback->table == NULL;
	error_context_stack = &context;
	slot = fallback->table != NULL
			   ? next_table_row(fallback)
			   : fallback->routine->IterateForeignScan(fallback->scan->node);
	error_context_stack = context.previous;

	/* Core fills this in only for a row that it is given. */
	if (!TupIsNull(slot) && node->ss_currentRelation != NULL)
		slot->tts_tableOid = RelationGetRelid(node->ss_currentRelation);
	return slot;
}

/*
 * Returns the scan's slot, empty after the last row, and adds to *nfetched the rows that
 * it fetched and one for their end.  Call it in the scan's per-tuple memory, which it
 * resets.
 */
TupleTableSlot *
px_next_fallback_row(PxFallback *fallback, int64 *nfetched)
{
	ExprContext *econtext = fallback->scan->node->ss.ps.ps_ExprContext;

	for (;;)
	{
		TupleTableSlot *slot = px_next_stock_row(fallback);

		++*nfetched;
		if (TupIsNull(slot) || fallback->quals == NULL)
			return slot;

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

/* Has the next row come from a new run of the query, as if a parameter had changed. */
void
px_restart_fallback(PxFallback *fallback)
{
	PlanState *node = &fallback->scan->node->ss.ps;
	Bitmapset *changed = node->chgParam;

	node->chgParam = bms_make_singleton(0);
	px_rescan_fallback(fallback);
	bms_free(node->chgParam);
	node->chgParam = changed;
}
