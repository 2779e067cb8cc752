/*
 * backlog.c
 *	  A tuplestore of rows that differ in their columns.
 *
 * A statement's writes are for partitions that each have their own, and so are their
 * results.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "fmgr.h"
#include "utils/memutils.h"
#include "utils/tuplestore.h"

#include "exec/write/backlog.h"

enum
{
	COLUMN_NUMBER,
	COLUMN_TAG,
	COLUMN_TUPLE,
	NCOLUMNS
};

struct PxBacklog
{
	Tuplestorestate *rows;
	TupleTableSlot *slot;
	PxKeptRow row;
	HeapTupleData tuple;
	MemoryContext row_memory;
};

/* Makes an empty one in the current memory context.  It spills beyond its budget. */
PxBacklog *
px_create_backlog(Size budget)
{
	PxBacklog *backlog = palloc(sizeof(PxBacklog));
	TupleDesc tupdesc = CreateTemplateTupleDesc(NCOLUMNS);

	for (int i = 0; i < NCOLUMNS; i++)
		TupleDescInitEntry(tupdesc, (AttrNumber) (i + 1), NULL,
						   i == COLUMN_TUPLE ? RECORDOID : INT8OID, -1, 0);
	*backlog =
		(PxBacklog){.rows = tuplestore_begin_heap(false, false, (int) (budget / 1024)),
					.slot = MakeSingleTupleTableSlot(tupdesc, &TTSOpsMinimalTuple)};
	backlog->row_memory = AllocSetContextCreate(CurrentMemoryContext, "pxrescan kept row",
												ALLOCSET_SMALL_SIZES);
	return backlog;
}

/* Copies the row's tuple, which heap_form_tuple() made. */
void
px_add_to_backlog(PxBacklog *backlog, PxKeptRow row)
{
	Datum values[NCOLUMNS] = {Int64GetDatum(row.number),
							  Int64GetDatum((intptr_t) row.tag),
							  PointerGetDatum(row.tuple ? row.tuple->t_data : NULL)};
	bool nulls[NCOLUMNS] = {[COLUMN_TUPLE] = row.tuple == NULL};

	tuplestore_putvalues(backlog->rows, backlog->slot->tts_tupleDescriptor, values,
						 nulls);
}

/* Returns the next row, which is good until the backlog is next used, or NULL. */
const PxKeptRow *
px_take_from_backlog(PxBacklog *backlog)
{
	TupleTableSlot *slot = backlog->slot;
	const Datum *values = slot->tts_values;
	MemoryContext caller;

	ExecClearTuple(slot);
	MemoryContextReset(backlog->row_memory);
	caller = MemoryContextSwitchTo(backlog->row_memory);
	if (tuplestore_gettupleslot(backlog->rows, true, false, slot))
	{
		slot_getallattrs(slot);
		backlog->row = (PxKeptRow){DatumGetInt64(values[COLUMN_NUMBER]),
								   (void *) (intptr_t) DatumGetInt64(values[COLUMN_TAG])};
	}
	if (!TTS_EMPTY(slot) && !slot->tts_isnull[COLUMN_TUPLE])
	{
		backlog->tuple.t_data = DatumGetHeapTupleHeader(values[COLUMN_TUPLE]);
		backlog->tuple.t_len = HeapTupleHeaderGetDatumLength(backlog->tuple.t_data);
		backlog->row.tuple = &backlog->tuple;
	}
	MemoryContextSwitchTo(caller);
	return TTS_EMPTY(slot) ? NULL : &backlog->row;
}

/* Frees its rows and files.  It can then be filled again. */
void
px_empty_backlog(PxBacklog *backlog)
{
	ExecClearTuple(backlog->slot);
	tuplestore_clear(backlog->rows);
}
