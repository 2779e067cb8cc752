/*
 * snapshot.h
 *	  Has a statement read each server as of one moment, whoever writes meanwhile.
 */
#ifndef PX_SNAPSHOT_H
#define PX_SNAPSHOT_H

#include "executor/execdesc.h"

#include "executor/batched_scan.h"
#include "executor/unbatched_scan.h"
#include "nodes.h"

/* The foreign scans of one statement. */
typedef struct PxSnapshot PxSnapshot;

extern void px_watch_snapshots(void);
extern PxSnapshot *px_create_snapshot(EState *estate, List *unbatched_scans,
									  List *batched_scans);
extern void px_take_snapshot(PxSnapshot *snapshot);
extern void px_drop_snapshot(PxSnapshot *snapshot);
extern void px_before_write(Oid serverid, const EState *writer);
extern void px_before_read(PxFdwScan *scan);

typedef struct PxStatement PxStatement;

extern bool px_may_be_paused(const QueryDesc *query, int eflags);
extern PxStatement *px_begin_statement(const QueryDesc *query, int eflags, bool may_write,
									   const List *unbatched_scans,
									   const List *batched_scans);
extern void px_finish_statement(PxStatement *statement, const QueryDesc *query,
								uint64 count);

#endif /* PX_SNAPSHOT_H */
