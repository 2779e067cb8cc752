/*
 * shmem.c
 *	  Gets the memory that all backends share, and divides it into blocks.
 *
 * A library that is loaded at server start reserves it there.  Otherwise it is a dynamic
 * segment, which the first backend to load the library creates, and which lasts until the
 * server stops.  That can fail, and must not keep anyone from connecting.
 *
 * So each file that owns a block must also work when it has not got one.  Every backend
 * lists the same blocks in the same order, which is what fixes their offsets.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "storage/shmem.h"

#include "compat.h"
#include "shmem.h"
#include "subxact.h"

/* An old library may be running beside this one, so a new layout needs a new name. */
#define MEMORY_NAME "pxrescan 2.0"

static const PxSharedBlock *const *wanted;
static int nwanted;
static bool is_attached;
static shmem_request_hook_type next_shmem_request;
static shmem_startup_hook_type next_shmem_startup;

/* The locks come first, and then the blocks. */
static Size
offset_of_block(int number)
{
	Size offset = nwanted * sizeof(LWLockPadded);

	for (int i = 0; i < number; i++)
		offset += MAXALIGN(wanted[i]->size);
	return offset;
}

static Size
total_size(void)
{
	return offset_of_block(nwanted);
}

static void
initialize_memory(void *address)
{
	LWLockPadded *locks = address;
	int tranche = LWLockNewTrancheId();

	memset(address, 0, total_size());
	for (int i = 0; i < nwanted; i++)
		LWLockInitialize(&locks[i].lock, tranche);
}

static void
hand_out_blocks(void *address)
{
	LWLockPadded *locks = address;

	LWLockRegisterTranche(locks[0].lock.tranche, "pxrescan");
	for (int i = 0; i < nwanted; i++)
		wanted[i]->on_attach((char *) address + offset_of_block(i), &locks[i].lock);
	is_attached = true;
}

static void
request_space(void)
{
	if (next_shmem_request != NULL)
		next_shmem_request();
	RequestAddinShmemSpace(total_size());
}

static void
attach_reserved(void)
{
	void *address;
	bool found;

	if (next_shmem_startup != NULL)
		next_shmem_startup();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	address = ShmemInitStruct(MEMORY_NAME, total_size(), &found);
	if (!found)
		initialize_memory(address);
	LWLockRelease(AddinShmemInitLock);
	hand_out_blocks(address);
}

static void
attach_segment(void *arg)
{
	hand_out_blocks(px_named_segment(MEMORY_NAME, total_size(), initialize_memory));
}

/* A failure is only logged, unless it is a cancel. */
static void
attach_dynamic(void)
{
	ErrorData *error = px_catch_error(attach_segment, NULL, NULL);

	if (error == NULL)
		return;
	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	ereport(LOG, (errcode(error->sqlerrcode),
				  errmsg("could not attach to shared memory \"%s\": %s", MEMORY_NAME,
						 error->message),
				  errdetail("This connection's pxrescan_stats will cover only itself, "
							"and its deadlocks across servers will not be found.")));
	FreeErrorData(error);
}

/*
 * Attaches, if this process can and has not.  A background worker must call this once it
 * has a database, since it loads the library before that.
 */
void
px_attach_shared_memory(void)
{
	MemoryContext caller = CurrentMemoryContext;

	/* These either reach no foreign server, or may not begin a subtransaction. */
	if (is_attached || !IsUnderPostmaster || !OidIsValid(MyDatabaseId) ||
		IsParallelWorker() || !px_can_catch_errors())
		return;
	if (IsTransactionState())
		attach_dynamic();
	else if (!IsTransactionOrTransactionBlock())
	{
		StartTransactionCommand();
		attach_dynamic();
		CommitTransactionCommand();
		MemoryContextSwitchTo(caller);
	}
}

/*
 * To be called once, when the library is loaded.  Each block's on_attach is called now,
 * or later in server start; or never, if this process has to do without.  A cancel can
 * make it fail.
 */
void
px_share_blocks(const PxSharedBlock *const *blocks, int count)
{
	wanted = blocks;
	nwanted = count;
	if (!process_shared_preload_libraries_in_progress)
	{
		px_attach_shared_memory();
		return;
	}
	px_request_shmem(request_space, next_shmem_request);
	next_shmem_startup = shmem_startup_hook;
	shmem_startup_hook = attach_reserved;
}
