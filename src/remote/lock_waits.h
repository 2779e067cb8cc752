/*
 * lock_waits.h
 *	  What all backends know of who waits for whom on the shards.
 */
#ifndef PX_LOCK_WAITS_H
#define PX_LOCK_WAITS_H

#include "datatype/timestamp.h"

#include "shmem.h"

/* A backend of a shard, or of this server if the instance is 0. */
typedef struct PxProcess
{
	int64 instance; /* as PX_INSTANCE_SQL gives it */
	int pid;		/* 0 for a prepared transaction */
} PxProcess;

/* A remote backend, and the local one that it serves. */
typedef struct PxServant
{
	PxProcess process;
	int owner; /* 0 if the slot is free */
} PxServant;

/* One process waits for a lock that another on its instance holds, or is ahead for. */
typedef struct PxWait
{
	PxProcess waiter;
	int blocker;
	int64 identity;		 /* tells it from the waiter's earlier and later waits */
	TimestampTz read_at; /* it was still going on at this time or later */
	TimestampTz expires; /* nobody is reading its instance, if that passes */
	bool is_given_up;	 /* its waiter's owner is the victim of a deadlock */
} PxWait;

/* A copy of it all, as of one moment. */
typedef struct PxWaits
{
	PxServant *servants;
	int nservants;
	PxWait *waits;
	int nwaits;
	uint64 nvictims; /* since the server started */
} PxWaits;

extern const PxSharedBlock px_waits_block;

extern void px_publish_backend(int *slot, PxProcess backend);
extern bool px_claim_reading(int64 instance, int interval_ms);
extern void px_publish_waits(int64 instance, PxWait *waits, int count);
extern PxWaits px_copy_waits(void);
extern bool px_become_victim(const PxWaits *seen);

static inline bool
px_same_process(PxProcess a, PxProcess b)
{
	return a.instance == b.instance && a.pid == b.pid;
}

static inline bool
px_same_wait(const PxWait *a, const PxWait *b)
{
	return px_same_process(a->waiter, b->waiter) && a->identity == b->identity;
}

#endif /* PX_LOCK_WAITS_H */
