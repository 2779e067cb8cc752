/*
 * sorter.c
 *	  A tuplesort of rows that differ in their columns, by server and then by number.
 *
 * Writes are sent server by server, and their results are wanted in the order of the
 * statement's rows.  A sort does either within one budget, however many servers there
 * are.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "fmgr.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"

#include "exec/write/sorter.h"

/* What a tuplesort takes before it has any row.  That is not charged to the budget. */
#define EMPTY_SORT_KB 32

enum
{
	COLUMN_SERVER,
	COLUMN_NUMBER,
	COLUMN_TAG,
	COLUMN_TUPLE,
	NCOLUMNS
};

struct PxSorter
{
	MemoryContext memory;
	Size budget;
	Tuplesortstate *sort; /* NULL while it is empty */
	bool is_sorted;
	TupleTableSlot *in;
	TupleTableSlot *out;
	PxSortedRow row;
	HeapTupleData tuple;
	MemoryContext row_memory;
};

/* Makes an empty sorter in the current memory context.  It spills beyond its budget. */
PxSorter *
px_create_sorter(Size budget)
{
	PxSorter *sorter = palloc(sizeof(PxSorter));
	TupleDesc tupdesc = CreateTemplateTupleDesc(NCOLUMNS);

	for (int i = 0; i < NCOLUMNS; i++)
		TupleDescInitEntry(tupdesc, (AttrNumber) (i + 1), NULL,
						   i == COLUMN_TUPLE ? RECORDOID : INT8OID, -1, 0);
	*sorter = (PxSorter){.memory = CurrentMemoryContext,
						 .budget = budget,
						 .in = MakeSingleTupleTableSlot(tupdesc, &TTSOpsVirtual),
						 .out = MakeSingleTupleTableSlot(tupdesc, &TTSOpsMinimalTuple)};
	sorter->row_memory = AllocSetContextCreate(
		CurrentMemoryContext, "pxrescan sorted row", ALLOCSET_SMALL_SIZES);
	return sorter;
}

static void
begin_sort(PxSorter *sorter)
{
	AttrNumber keys[] = {COLUMN_SERVER + 1, COLUMN_NUMBER + 1};
	Oid operators[] = {Int8LessOperator, Int8LessOperator};
	Oid collations[] = {InvalidOid, InvalidOid};
	bool nulls_first[] = {false, false};
	MemoryContext caller = MemoryContextSwitchTo(sorter->memory);

	sorter->sort = tuplesort_begin_heap(
		sorter->in->tts_tupleDescriptor, lengthof(keys), keys, operators, collations,
		nulls_first, (int) (sorter->budget / 1024) + EMPTY_SORT_KB, NULL, 0);
	MemoryContextSwitchTo(caller);
}

/* Copies the row's tuple, which heap_form_tuple() made.  Reading must not have begun. */
void
px_add_to_sorter(PxSorter *sorter, PxSortedRow row)
{
	TupleTableSlot *slot = ExecClearTuple(sorter->in);

	Assert(!sorter->is_sorted);
	if (sorter->sort == NULL)
		begin_sort(sorter);
	slot->tts_values[COLUMN_SERVER] = Int64GetDatum(row.serverid);
	slot->tts_values[COLUMN_NUMBER] = Int64GetDatum(row.number);
	slot->tts_values[COLUMN_TAG] = Int64GetDatum((intptr_t) row.tag);
	slot->tts_values[COLUMN_TUPLE] =
		PointerGetDatum(row.tuple ? row.tuple->t_data : NULL);
	memset(slot->tts_isnull, false, NCOLUMNS * sizeof(bool));
	slot->tts_isnull[COLUMN_TUPLE] = row.tuple == NULL;
	tuplesort_puttupleslot(sorter->sort, ExecStoreVirtualTuple(slot));
}

static void
unpack_row(PxSorter *sorter)
{
	TupleTableSlot *slot = sorter->out;
	const Datum *values = slot->tts_values;
	MemoryContext caller;

	slot_getallattrs(slot);
	sorter->row = (PxSortedRow){
		.serverid = (Oid) DatumGetInt64(values[COLUMN_SERVER]),
		.number = DatumGetInt64(values[COLUMN_NUMBER]),
		.tag = (void *) (intptr_t) DatumGetInt64(values[COLUMN_TAG]),
	};
	if (slot->tts_isnull[COLUMN_TUPLE])
		return;
	MemoryContextReset(sorter->row_memory);
	caller = MemoryContextSwitchTo(sorter->row_memory);
	sorter->tuple.t_data = DatumGetHeapTupleHeader(values[COLUMN_TUPLE]);
	sorter->tuple.t_len = HeapTupleHeaderGetDatumLength(sorter->tuple.t_data);
	sorter->row.tuple = &sorter->tuple;
	MemoryContextSwitchTo(caller);
}

/* Moves past the row that px_peek_in_sorter() returned, which is then no longer good. */
void
px_advance_in_sorter(PxSorter *sorter)
{
	Assert(sorter->is_sorted);
	if (tuplesort_gettupleslot(sorter->sort, true, false, sorter->out, NULL))
		unpack_row(sorter);
}

/* Returns the least row that has not been moved past, or NULL. */
const PxSortedRow *
px_peek_in_sorter(PxSorter *sorter)
{
	if (sorter->sort != NULL && !sorter->is_sorted)
	{
		tuplesort_performsort(sorter->sort);
		sorter->is_sorted = true;
		px_advance_in_sorter(sorter);
	}
	return TTS_EMPTY(sorter->out) ? NULL : &sorter->row;
}

/* Frees its rows and files.  It can then be filled again. */
void
px_empty_sorter(PxSorter *sorter)
{
	ExecClearTuple(sorter->out);
	if (sorter->sort != NULL)
		tuplesort_end(sorter->sort);
	sorter->sort = NULL;
	sorter->is_sorted = false;
}
