/*
 * spool.h
 *	  Records that are written once and then read from any position.
 */
#ifndef PX_SPOOL_H
#define PX_SPOOL_H

#include "lib/stringinfo.h"
#include "storage/buffile.h"

typedef struct PxSpool
{
	Size budget;
	int64 size;
	StringInfoData memory; /* all of the records, or with a file the last one read */
	BufFile *file;
} PxSpool;

extern void px_spool_init(PxSpool *spool, Size budget);
extern void px_spool_write(PxSpool *spool, uint32 tag, const char *data, uint32 size);
extern const char *px_spool_read(PxSpool *spool, int64 *position, uint32 *tag,
								 uint32 *size);
extern void px_spool_free(PxSpool *spool);

#endif /* PX_SPOOL_H */
