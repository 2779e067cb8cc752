/*
 * shared_cache.h
 *	  What backends have learned about remote tables, for one another.
 */
#ifndef PX_SHARED_CACHE_H
#define PX_SHARED_CACHE_H

#include "lib/stringinfo.h"

#include "shmem.h"

typedef struct PxTableKey
{
	Oid relid;
	Oid userid; /* so that nothing crosses from one role or user mapping to another */
} PxTableKey;

/* A table has one record of each kind. */
typedef enum PxRecordKind
{
	PX_RECORD_OF_FACTS,
	PX_RECORD_OF_STATISTICS
} PxRecordKind;

/* "relid" is InvalidOid if any table may have changed. */
typedef void (*PxDeclarationCallback)(Oid relid);

extern const PxSharedBlock px_cache_block;

extern uint64 px_hash_declaration(const PxTableKey *table);
extern void px_watch_declarations(PxDeclarationCallback callback);
extern void px_share_record(PxRecordKind kind, const PxTableKey *table,
							uint64 declaration, const StringInfoData *record,
							uint64 *version);
extern char *px_read_newer_record(PxRecordKind kind, const PxTableKey *table,
								  uint64 *version);
extern uint64 px_latest_version(void);
extern void px_empty_shared_cache(void);
extern bool px_was_emptied_since(uint64 version);

#endif /* PX_SHARED_CACHE_H */
