/*
 * shmem.c
 *	  Gets the one block of memory that all backends share.
 *
 * A library that is loaded at server start reserves it there.  Otherwise it is a dynamic
 * segment, which the first backend to load the library creates, and which lasts until the
 * server stops.  That can fail, and must not keep anyone from connecting.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"

#include "compat.h"
#include "shmem.h"
#include "subxact.h"

static const PxSharedBlock *wanted;
static shmem_request_hook_type next_shmem_request;
static shmem_startup_hook_type next_shmem_startup;

static void
request_space(void)
{
	if (next_shmem_request != NULL)
		next_shmem_request();
	RequestAddinShmemSpace(wanted->size);
}

static void
attach_reserved(void)
{
	void *address;
	bool found;

	if (next_shmem_startup != NULL)
		next_shmem_startup();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	address = ShmemInitStruct(wanted->name, wanted->size, &found);
	if (!found)
		wanted->initialize(address);
	LWLockRelease(AddinShmemInitLock);
	wanted->on_attach(address);
}

static void
attach_segment(void *arg)
{
	wanted->on_attach(px_named_segment(wanted->name, wanted->size, wanted->initialize));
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
				  errmsg("could not attach to shared memory \"%s\": %s", wanted->name,
						 error->message),
				  errdetail("This connection's pxrescan_stats will cover only itself.")));
	FreeErrorData(error);
}

/*
 * To be called once, when the library is loaded.  The block's on_attach is called now,
 * or later in server start; or never, if this process has to do without.
 */
void
px_attach_shared_block(const PxSharedBlock *block)
{
	MemoryContext caller = CurrentMemoryContext;

	wanted = block;
	if (process_shared_preload_libraries_in_progress)
	{
		px_request_shmem(request_space, next_shmem_request);
		next_shmem_startup = shmem_startup_hook;
		shmem_startup_hook = attach_reserved;
		return;
	}

	/* These either reach no foreign server, or may not begin a subtransaction. */
	if (!IsUnderPostmaster || !OidIsValid(MyDatabaseId) || IsParallelWorker() ||
		!px_can_catch_errors())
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
