/*
 * recovery.h
 *	  Finishes the prepared transactions that a failure has left on the shards.
 */
#ifndef PX_REMOTE_RECOVERY_H
#define PX_REMOTE_RECOVERY_H

#include "remote/gid.h"
#include "remote/side.h"
#include "shmem.h"

extern const PxSharedBlock px_recovery_block;

extern bool px_is_left_behind(PxSide *side, const PxGid *gid);
extern void px_keep_watch_on(const PxConnection *connection);
extern void px_request_recovery(const PxConnection *connection);
extern void px_recover_without_worker(void);
extern void px_recover_beside(const PxConnection *connection, const List *awaited);

#endif /* PX_REMOTE_RECOVERY_H */
