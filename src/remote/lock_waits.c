/*
 * lock_waits.c
 *	  Shares which remote backends serve which local ones, and the shards' lock waits.
 *
 * A backend that waits for a local lock runs none of our code, so each publishes its
 * remote backends as soon as it knows them.  The waits on a shard are published by a
 * backend that is waiting there, since another may have no user mapping for it.
 *
 * Whatever does not fit is left out.  That can hide a deadlock, but not invent one.
 *
 * One lock covers it all.  Only the backend that owns a slot writes to it, and may do so
 * under a shared lock; everything else takes the exclusive one.  A backend without shared
 * memory publishes nothing, and is never a victim.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/timestamp.h"

#include "remote/lock_waits.h"

#define MAX_SERVANTS 32768
#define MAX_WAITS 8192
#define MAX_READINGS 256

typedef struct Reading
{
	int64 instance;
	TimestampTz began;
} Reading;

typedef struct SharedWaits
{
	uint64 nvictims;
	int nservants; /* that have ever been in use */
	int nwaits;
	Reading readings[MAX_READINGS];
	PxWait waits[MAX_WAITS];

	/* A slot's owner may change its process while holding the lock only shared. */
	PxServant servants[MAX_SERVANTS];
} SharedWaits;

static SharedWaits *shared; /* may be NULL */
static LWLock *shared_lock;

static void
adopt_block(void *address, LWLock *lock)
{
	shared = address;
	shared_lock = lock;
}

const PxSharedBlock px_waits_block = {sizeof(SharedWaits), adopt_block};

static void
free_own_slots(int code, Datum arg)
{
	/* A FATAL error may have come while it was held. */
	if (!LWLockHeldByMe(shared_lock))
		LWLockAcquire(shared_lock, LW_EXCLUSIVE);
	for (int i = 0; i < shared->nservants; i++)
	{
		if (shared->servants[i].owner == MyProcPid)
			shared->servants[i] = (PxServant){0};
	}
	LWLockRelease(shared_lock);

	/* The connections are closed later, when the memory may have been detached. */
	shared = NULL;
}

/* Takes a free slot, and returns its number from 1 on; or 0 if all are taken. */
static int
claim_slot(void)
{
	static bool has_claimed;
	int i = 0;

	if (!has_claimed)
		before_shmem_exit(free_own_slots, (Datum) 0);
	has_claimed = true;
	LWLockAcquire(shared_lock, LW_EXCLUSIVE);
	while (i < MAX_SERVANTS && shared->servants[i].owner != 0)
		i++;
	if (i < MAX_SERVANTS)
	{
		shared->servants[i].owner = MyProcPid;
		shared->nservants = Max(shared->nservants, i + 1);
	}
	LWLockRelease(shared_lock);
	return i < MAX_SERVANTS ? i + 1 : 0;
}

/*
 * Says which remote backend serves a connection, or with a pid of 0 that none does.
 * *slot is to be 0 at first, and to be kept for the connection.
 */
void
px_publish_backend(int *slot, PxProcess backend)
{
	if (shared == NULL)
		return;
	if (*slot == 0 && backend.pid != 0)
		*slot = claim_slot();
	if (*slot == 0)
		return;
	LWLockAcquire(shared_lock, LW_SHARED);
	Assert(shared->servants[*slot - 1].owner == MyProcPid);
	shared->servants[*slot - 1].process = backend;
	LWLockRelease(shared_lock);
}

/*
 * Should this backend read the instance's waits?  Not if another has begun to within the
 * interval, so that a crowd of waiters does not open a crowd of connections.
 */
bool
px_claim_reading(int64 instance, int interval_ms)
{
	TimestampTz now = GetCurrentTimestamp();
	Reading *reading;
	bool is_due;

	if (shared == NULL)
		return false;
	LWLockAcquire(shared_lock, LW_EXCLUSIVE);
	reading = &shared->readings[0];
	for (int i = 1; i < MAX_READINGS && reading->instance != instance; i++)
	{
		Reading *other = &shared->readings[i];

		if (other->instance == instance || other->began < reading->began)
			reading = other;
	}
	is_due = reading->instance != instance || now < reading->began ||
			 TimestampDifferenceExceeds(reading->began, now, interval_ms);
	if (is_due)
		*reading = (Reading){instance, now};
	LWLockRelease(shared_lock);
	return is_due;
}

/* Replaces all that is known of an instance's waits. */
void
px_publish_waits(int64 instance, PxWait *waits, int count)
{
	TimestampTz now = GetCurrentTimestamp();
	int nkept = 0;

	Assert(shared != NULL);
	LWLockAcquire(shared_lock, LW_EXCLUSIVE);
	for (int i = 0; i < shared->nwaits; i++)
	{
		const PxWait *old = &shared->waits[i];

		/* The victim's cancel may not have arrived yet. */
		for (int j = 0; j < count && old->is_given_up; j++)
			waits[j].is_given_up |= px_same_wait(old, &waits[j]);
		if (old->waiter.instance != instance && old->expires > now)
			shared->waits[nkept++] = *old;
	}
	count = Min(count, MAX_WAITS - nkept);
	memcpy(&shared->waits[nkept], waits, count * sizeof(PxWait));
	shared->nwaits = nkept + count;
	LWLockRelease(shared_lock);
}

/* Copies, into the current memory context, the servants and the waits that go on. */
PxWaits
px_copy_waits(void)
{
	TimestampTz now = GetCurrentTimestamp();
	PxWaits copy = {0};

	if (shared == NULL)
		return copy;
	LWLockAcquire(shared_lock, LW_EXCLUSIVE);
	copy.nvictims = shared->nvictims;
	copy.servants = palloc(shared->nservants * sizeof(PxServant));
	for (int i = 0; i < shared->nservants; i++)
	{
		if (shared->servants[i].process.pid != 0)
			copy.servants[copy.nservants++] = shared->servants[i];
	}
	copy.waits = palloc(shared->nwaits * sizeof(PxWait));
	for (int i = 0; i < shared->nwaits; i++)
	{
		if (!shared->waits[i].is_given_up && shared->waits[i].expires > now)
			copy.waits[copy.nwaits++] = shared->waits[i];
	}
	LWLockRelease(shared_lock);
	return copy;
}

static void
give_up_waits_of(PxProcess waiter)
{
	Assert(LWLockHeldByMeInMode(shared_lock, LW_EXCLUSIVE));
	for (int i = 0; i < shared->nwaits; i++)
		shared->waits[i].is_given_up |= px_same_process(shared->waits[i].waiter, waiter);
}

/*
 * Takes this backend's waits out of everyone's search, so that its deadlock has no second
 * victim.  Returns false if another has done that since the copy was made.
 */
bool
px_become_victim(const PxWaits *seen)
{
	bool is_first;

	Assert(shared != NULL);
	LWLockAcquire(shared_lock, LW_EXCLUSIVE);
	is_first = shared->nvictims == seen->nvictims;
	shared->nvictims += is_first;
	for (int i = 0; i < seen->nservants && is_first; i++)
	{
		if (seen->servants[i].owner == MyProcPid)
			give_up_waits_of(seen->servants[i].process);
	}
	LWLockRelease(shared_lock);
	return is_first;
}
