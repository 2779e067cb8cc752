/*
 * shmem.h
 *	  Memory that all backends share, however the library was loaded.
 */
#ifndef PX_SHMEM_H
#define PX_SHMEM_H

#include "storage/lwlock.h"

/* One file's part of that memory.  It begins as zeros, and has a lock of its own. */
typedef struct PxSharedBlock
{
	Size size;
	void (*on_attach)(void *address, LWLock *lock);
} PxSharedBlock;

extern void px_share_blocks(const PxSharedBlock *const *blocks, int count);
extern void px_attach_shared_memory(void);

#endif /* PX_SHMEM_H */
