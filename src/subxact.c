/*
 * subxact.c
 *	  Runs work whose error is not to end the transaction.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/resowner.h"

#include "subxact.h"

/* Parallel mode forbids subtransactions. */
bool
px_can_catch_errors(void)
{
	return !IsInParallelMode();
}

/*
 * Runs the work in a subtransaction, and returns its error or NULL.  It is rolled back
 * after an error, or if "keep" is given and is then false.  The work and the error use
 * the current memory context.
 */
ErrorData *
px_catch_error(void (*work)(void *arg), void *arg, const bool *keep)
{
	MemoryContext memory = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	Assert(px_can_catch_errors());
	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(memory);
	PG_TRY();
	{
		work(arg);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(memory);
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();

	if (error == NULL && (keep == NULL || *keep))
		ReleaseCurrentSubTransaction();
	else
		RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(memory);
	CurrentResourceOwner = owner;
	return error;
}
