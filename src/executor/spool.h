/*
 * spool.h
 *	  Keeps tagged records in memory or in a temporary file, and indexes them by hash.
 */
#ifndef PX_SPOOL_H
#define PX_SPOOL_H

#include "access/htup.h"
#include "lib/stringinfo.h"
#include "storage/fd.h"

/* However many scans divide work_mem, each has this much for its rows. */
#define PX_SMALLEST_SHARE_KB 16

/* Only spool.c writes these. */
typedef struct PxSpool
{
	Size budget; /* for the window */
	int64 size;
	StringInfoData window; /* the bytes in memory; without a file, all of them */
	int64 window_start;
	File file;	   /* negative until the budget is outgrown */
	int64 written; /* bytes in the file; the rest are in the window */
} PxSpool;

extern bool px_may_spill(void);
extern void px_spool_init(PxSpool *spool, Size budget, int64 expected_size);
extern int64 px_spooled_size(uint32 size);
extern char *px_spool_add(PxSpool *spool, uint32 tag, uint32 size);
extern const char *px_spool_read(PxSpool *spool, int64 *position, int64 end, uint32 *tag,
								 uint32 *size);
extern void px_spool_free(PxSpool *spool);
extern HeapTuple px_tuple_from_record(const char *data, uint32 size);

typedef struct PxIndex PxIndex;

extern PxIndex *px_create_index(MemoryContext parent, Size budget, int sort_kilobytes);
extern void px_index_add(PxIndex *index, uint32 hash, const char *data, uint32 size);
extern void px_finish_index(PxIndex *index);
extern void px_index_seek(PxIndex *index, uint32 hash);
extern const char *px_index_next(PxIndex *index, uint32 *size);
extern Size px_index_memory(const PxIndex *index);
extern void px_free_index(PxIndex *index);

#endif /* PX_SPOOL_H */
