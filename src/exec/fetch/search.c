/*
 * search.c
 *	  Keeps the rows of stock's scan, and looks through them all for each key.
 *
 * This is what stock does with a join condition that cannot be hashed: a nested loop
 * over a Materialize. As there, no row is fetched until some key has got that far.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/rel.h"
#include "utils/tuplestore.h"

#include "exec/fetch/search.h"
#include "exec/store/spool.h"
#include "remote/row.h"

struct PxSearch
{
	ScanState *node;
	PxFallback *source;
	int kilobytes;
	ExprState *row_quals; /* those that are the same for every key */
	ExprState *key_quals;
	TupleTableSlot *slot;
	TupleTableSlot *tid_slot; /* NULL unless the scan has system columns */

	Tuplestorestate *rows; /* NULL until it is first needed */
	Tuplestorestate *tids; /* one for each, as a tuplestore drops them */
	bool is_complete;
};

/* Does stock's own query hold no key? */
bool
px_can_search(const PxAccessPlan *access)
{
	ListCell *lc;

	foreach(lc, access->conditions)
	{
		if (((PxConditionPlan *) lfirst(lc))->place != PX_LOCAL)
			return false;
	}
	return true;
}

/*
 * Prepares, in the current memory context, to read the fallback.  It contacts no
 * server.
 */
PxSearch *
px_create_search(const PxLeafPlan *plan, PxFdwScan *scan, PxFallback *source,
				 int nsharers)
{
	ScanState *node = &scan->node->ss;
	PxSearch *search = palloc(sizeof(PxSearch));
	List *quals = px_unsent_quals(plan->access, px_scan_plan(scan));
	int nfirst = 0;

	while (nfirst < list_length(quals) &&
		   bms_is_empty(px_exec_params_of(list_nth(quals, nfirst))))
		nfirst++;

	*search = (PxSearch){
		.node = node,
		.source = source,
		.kilobytes = Max(work_mem / nsharers, PX_SMALLEST_SHARE_KB),
		.row_quals = ExecInitQual(list_truncate(list_copy(quals), nfirst), NULL),
		.key_quals = ExecInitQual(list_copy_tail(quals, nfirst), NULL),
		.slot = ExecInitExtraTupleSlot(node->ps.state,
									   node->ss_ScanTupleSlot->tts_tupleDescriptor,
									   &TTSOpsMinimalTuple),
	};
	search->slot->tts_tableOid = RelationGetRelid(node->ss_currentRelation);
	if (px_scan_plan(scan)->fsSystemCol)
	{
		TupleDesc tupdesc = CreateTemplateTupleDesc(1);

		TupleDescInitEntry(tupdesc, 1, NULL, TIDOID, -1, 0);
		search->tid_slot =
			ExecInitExtraTupleSlot(node->ps.state, tupdesc, &TTSOpsMinimalTuple);
	}
	return search;
}

/* Has it begun to read the table?  "search" may be NULL. */
bool
px_search_has_begun(const PxSearch *search)
{
	return search != NULL && search->rows != NULL;
}

/* Goes back to the first row, for a new key. */
void
px_start_search(PxSearch *search)
{
	if (search->rows == NULL)
	{
		MemoryContext caller =
			MemoryContextSwitchTo(search->node->ps.state->es_query_cxt);

		search->rows = tuplestore_begin_heap(false, false, search->kilobytes);
		search->tids = tuplestore_begin_heap(false, false, search->kilobytes);
		search->is_complete = false;
		px_restart_fallback(search->source);
		MemoryContextSwitchTo(caller);
	}
	tuplestore_rescan(search->rows);
	tuplestore_rescan(search->tids);
}

static void
keep_row(const PxSearch *search, TupleTableSlot *slot)
{
	Datum tid = PointerGetDatum(&slot->tts_tid);
	bool isnull = false;

	tuplestore_puttupleslot(search->rows, slot);
	if (search->tid_slot != NULL)
		tuplestore_putvalues(search->tids, search->tid_slot->tts_tupleDescriptor, &tid,
							 &isnull);
}

/* A row that is read from a file must outlast the per-tuple memory. */
static bool
read_kept_row(const PxSearch *search)
{
	MemoryContext caller = MemoryContextSwitchTo(search->node->ps.state->es_query_cxt);
	bool found = tuplestore_gettupleslot(search->rows, true, false, search->slot);
	bool isnull;

	if (search->tid_slot != NULL &&
		tuplestore_gettupleslot(search->tids, true, false, search->tid_slot))
		search->slot->tts_tid =
			*(ItemPointer) DatumGetPointer(slot_getattr(search->tid_slot, 1, &isnull));
	MemoryContextSwitchTo(caller);
	return found;
}

static TupleTableSlot *
next_row(PxSearch *search, ExprContext *econtext, int64 *nfetched)
{
	if (!tuplestore_ateof(search->rows) && read_kept_row(search))
		return search->slot;

	while (!search->is_complete)
	{
		ResetExprContext(econtext);
		econtext->ecxt_scantuple = px_next_stock_row(search->source);
		search->is_complete = TupIsNull(econtext->ecxt_scantuple);
		*nfetched += !search->is_complete;
		if (!search->is_complete && ExecQual(search->row_quals, econtext))
		{
			keep_row(search, econtext->ecxt_scantuple);
			return econtext->ecxt_scantuple;
		}
		CHECK_FOR_INTERRUPTS();
	}
	return NULL;
}

static TupleTableSlot *
in_scan_slot(const PxSearch *search, TupleTableSlot *row)
{
	TupleTableSlot *slot = search->node->ss_ScanTupleSlot;

	if (row != slot)
	{
		ExecStoreHeapTuple(px_form_tuple(row), slot, false);
		slot->tts_tableOid = row->tts_tableOid;
	}
	return slot;
}

/*
 * Returns the scan's slot, empty after the key's last row, and adds the rows that it
 * fetched to *nfetched.  Call it in the scan's per-tuple memory, which it resets.
 */
TupleTableSlot *
px_next_searched_row(PxSearch *search, int64 *nfetched)
{
	ExprContext *econtext = search->node->ps.ps_ExprContext;
	TupleTableSlot *slot;

	while ((slot = next_row(search, econtext, nfetched)) != NULL)
	{
		/* A kept row lacks some system columns. */
		econtext->ecxt_scantuple = search->tid_slot ? in_scan_slot(search, slot) : slot;
		if (ExecQual(search->key_quals, econtext))
			return in_scan_slot(search, econtext->ecxt_scantuple);
		ResetExprContext(econtext);
		CHECK_FOR_INTERRUPTS();
	}
	return ExecClearTuple(search->node->ss_ScanTupleSlot);
}

/* Frees the rows, if there are any.  "search" may be NULL. */
void
px_end_search(PxSearch *search)
{
	if (!px_search_has_begun(search))
		return;
	ExecClearTuple(search->slot);
	if (search->tid_slot != NULL)
		ExecClearTuple(search->tid_slot);
	tuplestore_end(search->rows);
	tuplestore_end(search->tids);
	search->rows = NULL;
}
