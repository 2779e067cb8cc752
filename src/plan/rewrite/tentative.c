/*
 * tentative.c
 *	  Makes a plan in such a way that failing to leaves no trace.
 *
 * Stock parses and plans a function's body only when it is called.  Doing so for a call
 * that may never be made must raise no error, and keep no lock that the plan does not
 * need.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/resowner.h"

#include "plan/rewrite/tentative.h"

/*
 * Runs "plan" in a subtransaction.  Returns NULL if it does, or if it raises any error
 * but a cancel, or in parallel mode, which forbids subtransactions.
 */
PlannedStmt *
px_plan_tentatively(PlannedStmt *(*plan)(void *arg), void *arg)
{
	MemoryContext memory = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	PlannedStmt *volatile statement = NULL;
	ErrorData *volatile error = NULL;

	if (IsInParallelMode())
		return NULL;
	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(memory);
	PG_TRY();
	{
		statement = plan(arg);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(memory);
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();

	if (statement != NULL)
		ReleaseCurrentSubTransaction();
	else
		RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(memory);
	CurrentResourceOwner = owner;
	if (error != NULL && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	return statement;
}
