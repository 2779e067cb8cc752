/*
 * index.c
 *	  Sorts records by hash into a spool, so that one hash's can be read together.
 *
 * Records keep their order within a hash.  A directory gives where each range of
 * hashes begins.  Half of the budget is for the spool, and a quarter for the directory.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"

#include "exec/store/index.h"
#include "exec/store/spool.h"

#define HASH_BITS 31 /* so that hash and record number make a positive int8 */
#define MAX_DIRECTORY_BITS 26

struct PxIndex
{
	MemoryContext memory; /* holds this struct too */
	Size budget;

	/* until it is finished */
	Tuplesortstate *sort; /* of (hash and record number, record) */
	TupleTableSlot *slot;
	uint32 count;
	int64 bytes;

	PxSpool records;
	int64 *directory;
	int shift; /* from a hash to its place in the directory */

	/* the scan of one hash */
	uint32 hash;
	int64 position;
	int64 end;
};

/*
 * Makes an empty index under the parent context.  Its sort is in the current context,
 * which must last until px_finish_index().
 */
PxIndex *
px_create_index(MemoryContext parent, Size budget, int sort_kilobytes)
{
	MemoryContext memory =
		AllocSetContextCreate(parent, "pxrescan pulled rows", ALLOCSET_START_SMALL_SIZES);
	PxIndex *index = MemoryContextAlloc(memory, sizeof(PxIndex));
	TupleDesc tupdesc = CreateTemplateTupleDesc(2);
	AttrNumber column = 1;
	Oid less = Int8LessOperator;
	Oid collation = InvalidOid;
	bool nulls_first = false;

	TupleDescInitEntry(tupdesc, 1, NULL, INT8OID, -1, 0);
	TupleDescInitEntry(tupdesc, 2, NULL, BYTEAOID, -1, 0);
	*index = (PxIndex){
		.memory = memory,
		.budget = budget,
		.sort = tuplesort_begin_heap(tupdesc, 1, &column, &less, &collation, &nulls_first,
									 sort_kilobytes, NULL, 0),
		.slot = MakeSingleTupleTableSlot(tupdesc, &TTSOpsVirtual),
	};
	return index;
}

/* Copies the record.  It leaves garbage in the current memory context. */
void
px_index_add(PxIndex *index, uint32 hash, const char *data, uint32 size)
{
	TupleTableSlot *slot = index->slot;

	Assert(index->sort != NULL);
	ExecClearTuple(slot);
	slot->tts_values[0] =
		Int64GetDatum((int64) (hash >> (32 - HASH_BITS)) << 32 | index->count++);
	slot->tts_values[1] = PointerGetDatum(cstring_to_text_with_len(data, (int) size));
	slot->tts_isnull[0] = slot->tts_isnull[1] = false;
	tuplesort_puttupleslot(index->sort, ExecStoreVirtualTuple(slot));
	index->bytes += px_spooled_size(size);
}

/* Nothing can be added after this, and nothing sought before. */
void
px_finish_index(PxIndex *index)
{
	TupleTableSlot *slot =
		MakeSingleTupleTableSlot(index->slot->tts_tupleDescriptor, &TTSOpsMinimalTuple);
	Size entries = Min((Size) index->count + 1, index->budget / 4 / sizeof(int64));
	int bits = Min(pg_leftmost_one_pos64(entries), MAX_DIRECTORY_BITS);
	MemoryContext caller = MemoryContextSwitchTo(index->memory);
	int64 filled = 0;

	px_spool_init(&index->records, index->budget / 2, index->bytes);
	index->directory = palloc(((1 << bits) + 1) * sizeof(int64));
	index->shift = HASH_BITS - bits;
	MemoryContextSwitchTo(caller);

	tuplesort_performsort(index->sort);
	while (tuplesort_gettupleslot(index->sort, true, false, slot, NULL))
	{
		uint32 hash;
		const char *record;

		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(slot);
		hash = (uint32) (DatumGetInt64(slot->tts_values[0]) >> 32);
		record = DatumGetPointer(slot->tts_values[1]);
		while (filled <= hash >> index->shift)
			index->directory[filled++] = index->records.size;
		memcpy(px_spool_add(&index->records, hash, VARSIZE_ANY_EXHDR(record)),
			   VARDATA_ANY(record), VARSIZE_ANY_EXHDR(record));
	}
	while (filled <= 1 << bits)
		index->directory[filled++] = index->records.size;
	tuplesort_end(index->sort);
	index->sort = NULL;
}

/* Begins a scan of the records that have the hash, and of a few that nearly do. */
void
px_index_seek(PxIndex *index, uint32 hash)
{
	Assert(index->sort == NULL);
	index->hash = hash >> (32 - HASH_BITS);
	index->position = index->directory[index->hash >> index->shift];
	index->end = index->directory[(index->hash >> index->shift) + 1];
}

/* Returns NULL after the scan's last record.  A record is good until the next call. */
const char *
px_index_next(PxIndex *index, uint32 *size)
{
	while (index->position < index->end)
	{
		uint32 hash;
		const char *record =
			px_spool_read(&index->records, &index->position, index->end, &hash, size);

		CHECK_FOR_INTERRUPTS();
		if (hash == index->hash)
			return record;
	}
	return NULL;
}

/* The bytes that a finished index holds in memory. */
Size
px_index_memory(const PxIndex *index)
{
	return MemoryContextMemAllocated(index->memory, true);
}

/* Frees a finished index, and removes its file. */
void
px_free_index(PxIndex *index)
{
	Assert(index->sort == NULL);
	px_spool_free(&index->records);
	MemoryContextDelete(index->memory);
}
