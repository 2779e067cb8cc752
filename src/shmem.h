/*
 * shmem.h
 *	  Memory that all backends share, however the library was loaded.
 */
#ifndef PX_SHMEM_H
#define PX_SHMEM_H

typedef struct PxSharedBlock
{
	const char *name;
	Size size;
	void (*initialize)(void *address); /* in one process, before any other sees it */
	void (*on_attach)(void *address);
} PxSharedBlock;

extern void px_attach_shared_block(const PxSharedBlock *block);

#endif /* PX_SHMEM_H */
