/*
 * shards.h
 *	  Runs commands on the remote tables of a sharded table.
 */
#ifndef PX_ADMIN_SHARDS_H
#define PX_ADMIN_SHARDS_H

#include "remote/remote_scan.h"

extern List *px_foreign_partitions_of(Oid table, LOCKMODE mode);
extern PxFdwScan *px_claim_table(Oid table);
extern void px_require_ownership(Oid table);
extern void px_run_on_shards(const List *partitions, const char *command);

#endif /* PX_ADMIN_SHARDS_H */
