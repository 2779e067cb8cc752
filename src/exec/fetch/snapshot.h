/*
 * snapshot.h
 *	  Keeps a running statement's scans from seeing the writes that come after its start.
 */
#ifndef PX_SNAPSHOT_H
#define PX_SNAPSHOT_H

#include "exec/fetch/leaf.h"
#include "exec/fetch/plain.h"

/* The foreign scans of one statement. */
typedef struct PxSnapshot PxSnapshot;

extern void px_watch_snapshots(void);
extern PxSnapshot *px_create_snapshot(EState *estate, List *plain_scans, List *leaves);
extern void px_take_snapshot(PxSnapshot *snapshot);
extern void px_drop_snapshot(PxSnapshot *snapshot);
extern void px_before_write(Oid serverid, const EState *writer);
extern void px_before_read(PxFdwScan *scan);

#endif /* PX_SNAPSHOT_H */
