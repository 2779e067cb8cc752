/*
 * repeats.c
 *	  Finds a row that an upsert or a MERGE has come to a second time.
 *
 * One machine raises an error then.  A shard can tell only within one of its statements,
 * and a table's rows may take several.  So what identifies each row is sorted here, with
 * its number and whether it was written.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/sortsupport.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"

#include "exec/write/repeats.h"

struct PxRepeats
{
	int nkeys; /* which the number and the flag follow */
	SortSupport orders;
	Tuplesortstate *sort;
	TupleTableSlot *slot;
	int64 nrows;
};

/* For rows that these expressions identify, whose types can be sorted. */
PxRepeats *
px_create_repeats(const List *identity)
{
	PxRepeats *repeats = palloc(sizeof(PxRepeats));
	int nkeys = list_length(identity);
	TupleDesc tupdesc = CreateTemplateTupleDesc(nkeys + 2);
	AttrNumber *columns = palloc((nkeys + 1) * sizeof(AttrNumber));
	Oid *operators = palloc((nkeys + 1) * sizeof(Oid));
	Oid *collations = palloc0((nkeys + 1) * sizeof(Oid));

	*repeats = (PxRepeats){nkeys, palloc0(nkeys * sizeof(SortSupportData))};
	for (int i = 0; i <= nkeys; i++)
	{
		const Node *key = i < nkeys ? list_nth(identity, i) : NULL;
		Oid type = key != NULL ? exprType(key) : INT8OID;

		columns[i] = (AttrNumber) (i + 1);
		operators[i] = lookup_type_cache(type, TYPECACHE_LT_OPR)->lt_opr;
		TupleDescInitEntry(tupdesc, columns[i], NULL, type, -1, 0);
		if (key == NULL)
			continue;
		repeats->orders[i].ssup_cxt = CurrentMemoryContext;
		repeats->orders[i].ssup_collation = collations[i] = exprCollation(key);
		PrepareSortSupportFromOrderingOp(operators[i], &repeats->orders[i]);
	}
	TupleDescInitEntry(tupdesc, (AttrNumber) (nkeys + 2), NULL, BOOLOID, -1, 0);
	repeats->sort =
		tuplesort_begin_heap(tupdesc, nkeys + 1, columns, operators, collations,
							 palloc0((nkeys + 1) * sizeof(bool)), work_mem, NULL, 0);
	repeats->slot = MakeSingleTupleTableSlot(tupdesc, &TTSOpsMinimalTuple);
	return repeats;
}

/* Notes a row, given the states of those expressions.  A null is like no other. */
void
px_note_identity(PxRepeats *repeats, const List *identity, ExprContext *econtext,
				 bool is_written)
{
	TupleTableSlot *slot = ExecClearTuple(repeats->slot);
	int nkeys = repeats->nkeys;

	for (int i = 0; i < nkeys; i++)
	{
		slot->tts_values[i] = ExecEvalExprSwitchContext(list_nth(identity, i), econtext,
														&slot->tts_isnull[i]);
		if (slot->tts_isnull[i])
			return;
	}
	slot->tts_values[nkeys] = Int64GetDatum(repeats->nrows++);
	slot->tts_values[nkeys + 1] = BoolGetDatum(is_written);
	slot->tts_isnull[nkeys] = slot->tts_isnull[nkeys + 1] = false;
	tuplesort_puttupleslot(repeats->sort, ExecStoreVirtualTuple(slot));
}

static bool
is_same_row(const PxRepeats *repeats, TupleTableSlot *a, TupleTableSlot *b)
{
	for (int i = 0; i < repeats->nkeys; i++)
	{
		if (ApplySortComparator(a->tts_values[i], false, b->tts_values[i], false,
								&repeats->orders[i]) != 0)
			return false;
	}
	return true;
}

/* Has any row been noted again after it was written?  No more can then be noted. */
bool
px_has_repeat(PxRepeats *repeats)
{
	TupleTableSlot *row = repeats->slot;
	TupleTableSlot *written =
		MakeSingleTupleTableSlot(row->tts_tupleDescriptor, &TTSOpsMinimalTuple);

	tuplesort_performsort(repeats->sort);
	while (tuplesort_gettupleslot(repeats->sort, true, false, row, NULL))
	{
		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(row);
		if (!TTS_EMPTY(written) && is_same_row(repeats, written, row))
			return true;
		if (DatumGetBool(row->tts_values[repeats->nkeys + 1]))
			slot_getallattrs(ExecCopySlot(written, row));
	}
	return false;
}

/* Removes its files. */
void
px_end_repeats(PxRepeats *repeats)
{
	tuplesort_end(repeats->sort);
}
