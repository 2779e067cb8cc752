/*
 * spool.c
 *	  Keeps tagged records in memory, or in a temporary file once they outgrow it.
 *
 * A tuplestore cannot seek to a remembered position.  A BufFile can, but then
 * reads a whole block, where a key wants a few dozen bytes.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "commands/tablespace.h"
#include "executor/instrument.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#include "exec/store/spool.h"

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
	appendBinaryStringInfoNT(&spool->window, (char *) &header, sizeof(Header));
	enlargeStringInfo(&spool->window, (int) size);
	spool->window.len += (int) size;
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
