/*
 * spool.c
 *	  Keeps tagged records in memory, or in a temporary file once they outgrow it.
 *
 * A tuplestore would do, but that it cannot seek to a remembered position.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "exec/spool.h"

typedef struct Header
{
	uint32 tag;
	uint32 size;
} Header;

void
px_spool_init(PxSpool *spool, Size budget)
{
	*spool = (PxSpool){.budget = Min(budget, MaxAllocSize / 2)};
	initStringInfo(&spool->memory);
}

static void
spill(PxSpool *spool)
{
	MemoryContext caller =
		MemoryContextSwitchTo(GetMemoryChunkContext(spool->memory.data));

	spool->file = BufFileCreateTemp(false);
	BufFileWrite(spool->file, spool->memory.data, spool->memory.len);
	pfree(spool->memory.data);
	initStringInfo(&spool->memory);
	MemoryContextSwitchTo(caller);
}

void
px_spool_write(PxSpool *spool, uint32 tag, const char *data, uint32 size)
{
	Header header = {tag, size};

	spool->size += (int64) sizeof(Header) + size;
	if (spool->file == NULL && (Size) spool->size > spool->budget)
		spill(spool);
	if (spool->file != NULL)
	{
		BufFileWrite(spool->file, &header, sizeof(Header));
		BufFileWrite(spool->file, unconstify(char *, data), size);
		return;
	}
	appendBinaryStringInfoNT(&spool->memory, (char *) &header, sizeof(Header));
	appendBinaryStringInfoNT(&spool->memory, data, (int) size);
}

static void
read_file(PxSpool *spool, void *to, Size size)
{
	if (BufFileRead(spool->file, to, size) != size)
		ereport(ERROR, (errcode_for_file_access(),
						errmsg("could not read pulled rows from temporary file")));
}

/* Advances the position.  The record's bytes are good until the next read. */
const char *
px_spool_read(PxSpool *spool, int64 *position, uint32 *tag, uint32 *size)
{
	Header header;
	const char *data;

	if (spool->file == NULL)
	{
		memcpy(&header, spool->memory.data + *position, sizeof(Header));
		data = spool->memory.data + *position + sizeof(Header);
	}
	else
	{
		if (BufFileSeek(spool->file, 0, *position, SEEK_SET) != 0)
			ereport(ERROR, (errcode_for_file_access(),
							errmsg("could not seek in temporary file of pulled rows")));
		read_file(spool, &header, sizeof(Header));
		resetStringInfo(&spool->memory);
		enlargeStringInfo(&spool->memory, (int) header.size);
		read_file(spool, spool->memory.data, header.size);
		data = spool->memory.data;
	}
	*position += (int64) sizeof(Header) + header.size;
	*tag = header.tag;
	*size = header.size;
	return data;
}

void
px_spool_free(PxSpool *spool)
{
	if (spool->file != NULL)
		BufFileClose(spool->file);
	pfree(spool->memory.data);
}
