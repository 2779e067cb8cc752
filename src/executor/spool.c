/*
 * spool.c
 *	  Keeps tagged records in memory or in a temporary file, and indexes them by hash.
 *
 * A tuplestore cannot seek to a remembered position.  A BufFile can, but then
 * reads a whole block, where a key wants a few dozen bytes.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "commands/tablespace.h"
#include "executor/instrument.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"
#include "utils/wait_event.h"

#include "executor/spool.h"

/*
 * ------------------------------------------------------------
 * Keeps tagged records in memory, or in a temporary file once they outgrow it.
 * ------------------------------------------------------------
 */

/* The most that is read or written at once, but for a larger record. */
#define TRANSFER_SIZE (4 * BLCKSZ)

typedef struct Header
{
	uint32 tag;
	uint32 size;
} Header;

/* May rows for which stock needs no temporary file go to one?  Not if that could fail. */
bool
px_may_spill(void)
{
	return temp_file_limit < 0;
}

/*
 * Makes an empty spool in the current memory context.  Records that are expected
 * to outgrow the budget do not fill it first.
 */
void
px_spool_init(PxSpool *spool, Size budget, int64 expected_size)
{
	if ((Size) expected_size >= budget)
		budget = Min(budget, TRANSFER_SIZE);
	*spool = (PxSpool){.budget = Min(budget, MaxAllocSize / 2), .file = -1};
	initStringInfo(&spool->window);
}

/* The room that a record of that size takes. */
int64
px_spooled_size(uint32 size)
{
	return (int64) sizeof(Header) + size;
}

static int64
blocks_in(int64 bytes)
{
	return (bytes + BLCKSZ - 1) / BLCKSZ;
}

/* Moves the window's bytes to the file. */
static void
write_window(PxSpool *spool)
{
	StringInfo window = &spool->window;
	bool is_first = spool->file < 0;

	Assert(spool->window_start == spool->written);
	if (is_first)
	{
		PrepareTempTablespaces();
		spool->file = OpenTemporaryFile(false);
	}
	if (FileWrite(spool->file, window->data, window->len, spool->written,
				  WAIT_EVENT_BUFFILE_WRITE) != window->len)
		ereport(ERROR, (errcode_for_file_access(),
						errmsg("could not write remote rows to file \"%s\": %m",
							   FilePathName(spool->file))));
	pgBufferUsage.temp_blks_written += blocks_in(spool->size) - blocks_in(spool->written);
	spool->window_start = spool->written = spool->size;

	if (is_first)
	{
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(window->data));

		pfree(window->data);
		initStringInfo(window);
		MemoryContextSwitchTo(caller);
		spool->budget = Min(spool->budget, TRANSFER_SIZE);
	}
	resetStringInfo(window);
}

/* Returns the room for a new record, to fill at once. */
char *
px_spool_add(PxSpool *spool, uint32 tag, uint32 size)
{
	Header header = {tag, size};

	/* The window may hold what was last read. */
	if (spool->written == spool->size)
	{
		resetStringInfo(&spool->window);
		spool->window_start = spool->written;
	}

	/* A StringInfo keeps a byte spare, and would double for it. */
	if (spool->window.len > 0 &&
		spool->window.len + sizeof(Header) + size >= spool->budget)
		write_window(spool);
	if (spool->window.len + px_spooled_size(size) >= spool->window.maxlen)
		enlargeStringInfo(&spool->window, (int) px_spooled_size(size));
	memcpy(spool->window.data + spool->window.len, &header, sizeof(Header));
	spool->window.len += (int) px_spooled_size(size);
	spool->size += px_spooled_size(size);
	return spool->window.data + spool->window.len - size;
}

static void
read_window(PxSpool *spool, int64 position, int64 needed, int64 end)
{
	StringInfo window = &spool->window;
	int size = (int) Max(needed, Min(end - position, (int64) spool->budget));
	int nread;

	if (spool->written < spool->size)
		write_window(spool);
	resetStringInfo(window);
	enlargeStringInfo(window, size);
	nread = (int) FileRead(spool->file, window->data, size, position,
						   WAIT_EVENT_BUFFILE_READ);
	if (nread < 0)
		ereport(ERROR, (errcode_for_file_access(),
						errmsg("could not read remote rows from file \"%s\": %m",
							   FilePathName(spool->file))));
	if (nread < size)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("file \"%s\" of remote rows is shorter than was written",
							   FilePathName(spool->file))));
	pgBufferUsage.temp_blks_read += blocks_in(size);
	spool->window_start = position;
	window->len = size;
}

static inline const char *
bytes_at(PxSpool *spool, int64 position, int64 size, int64 end)
{
	if (position < spool->window_start ||
		position + size > spool->window_start + spool->window.len)
		read_window(spool, position, size, end);
	return spool->window.data + (position - spool->window_start);
}

/*
 * Advances the position.  The caller means to go on to "end", and nothing beyond
 * it is read from the file.  The record's bytes are good until the next read.
 */
const char *
px_spool_read(PxSpool *spool, int64 *position, int64 end, uint32 *tag, uint32 *size)
{
	Header header;
	const char *data;

	memcpy(&header, bytes_at(spool, *position, sizeof(Header), end), sizeof(Header));
	*position += (int64) sizeof(Header);
	data = bytes_at(spool, *position, header.size, end);
	*position += header.size;
	*tag = header.tag;
	*size = header.size;
	return data;
}

/* Frees its memory, and removes its file. */
void
px_spool_free(PxSpool *spool)
{
	if (spool->file >= 0)
		FileClose(spool->file);
	pfree(spool->window.data);
}

/* Makes a tuple of a record that holds a tuple's t_data, with its TID as t_ctid. */
HeapTuple
px_tuple_from_record(const char *data, uint32 size)
{
	HeapTuple tuple = palloc(HEAPTUPLESIZE + size);

	tuple->t_data = memcpy((char *) tuple + HEAPTUPLESIZE, data, size);
	tuple->t_len = size;
	tuple->t_self = tuple->t_data->t_ctid;
	tuple->t_tableOid = InvalidOid;
	return tuple;
}

/*
 * ------------------------------------------------------------
 * Sorts records by hash into a spool, so that one hash's can be read together.
 *
 * Records keep their order within a hash.  A directory gives where each range of
 * hashes begins.  Half of the budget is for the spool, and a quarter for the directory.
 * ------------------------------------------------------------
 */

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
