/*
 * subxact.c
 *	  Runs work whose error is not to end the transaction.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "subxact.h"

/*
 * ------------------------------------------------------------
 * Runs work whose error is not to end the transaction.
 * ------------------------------------------------------------
 */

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

/*
 * ------------------------------------------------------------
 * Runs work in a subtransaction, with evaluation state that nothing else uses.
 *
 * Rolling back releases locks and buffers, but not what a function keeps in its
 * FmgrInfo.  A SQL function that failed would be resumed at its next call, in an
 * executor that is gone.  So whatever the work evaluates with is built in the
 * sandbox's memory, and is all thrown away after an error.
 * ------------------------------------------------------------
 */

struct PxSandbox
{
	MemoryContext memory;
	uint64 generation; /* from 1; counts resets of the memory */
};

/* It lasts as long as the current memory context. */
PxSandbox *
px_create_sandbox(void)
{
	PxSandbox *sandbox = palloc(sizeof(PxSandbox));

	sandbox->memory = AllocSetContextCreate(CurrentMemoryContext, "pxrescan sandbox",
											ALLOCSET_SMALL_SIZES);
	sandbox->generation = 1;
	return sandbox;
}

/* Could the error have come from the values that were worked on? */
static bool
is_about_values(int sqlstate)
{
	switch (ERRCODE_TO_CATEGORY(sqlstate))
	{
		case ERRCODE_CONNECTION_EXCEPTION:
		case ERRCODE_TRANSACTION_ROLLBACK:
		case ERRCODE_INSUFFICIENT_RESOURCES:
		case ERRCODE_OPERATOR_INTERVENTION:
		case ERRCODE_SYSTEM_ERROR:
			return false;
		default:
			return true;
	}
}

/*
 * Returns false if the work raised an error.  One that has nothing to do with its
 * values, such as a cancel, is raised again.
 */
bool
px_try(PxSandbox *sandbox, void (*work)(void *arg), void *arg)
{
	ErrorData *error = px_catch_error(work, arg, NULL);

	if (error == NULL)
		return true;
	if (!is_about_values(error->sqlerrcode))
		ReThrowError(error);
	FreeErrorData(error);
	MemoryContextReset(sandbox->memory);
	sandbox->generation++;
	return false;
}

/* Returns the state kept at "place".  It is built at first, and after each error. */
void *
px_sandboxed_state(PxSandbox *sandbox, PxSandboxed *place, void *(*build)(void *arg),
				   void *arg)
{
	if (place->generation != sandbox->generation)
	{
		MemoryContext caller = MemoryContextSwitchTo(sandbox->memory);

		place->state = build(arg);
		place->generation = sandbox->generation;
		MemoryContextSwitchTo(caller);
	}
	return place->state;
}

/* The expressions have no parent node, so that they are never JIT-compiled. */
static void *
build_exprs(void *exprs)
{
	return ExecInitExprList(exprs, NULL);
}

/* The same, for an ExprState for each of the expressions. */
List *
px_sandboxed_exprs(PxSandbox *sandbox, PxSandboxed *place, List *exprs)
{
	return px_sandboxed_state(sandbox, place, build_exprs, exprs);
}

static void *
build_qual(void *quals)
{
	return ExecInitQual(quals, NULL);
}

/* Are all the conditions true?  Their state is kept at "place". */
bool
px_sandboxed_test(PxSandbox *sandbox, PxSandboxed *place, List *quals,
				  ExprContext *econtext)
{
	return ExecQual(px_sandboxed_state(sandbox, place, build_qual, quals), econtext);
}
