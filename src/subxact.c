/*
 * subxact.c
 *	  Runs work whose error is not to end the transaction.
 *
 * The work runs in a subtransaction, which parallel mode forbids, so callers must know
 * that px_can_catch_errors().  Whether or not it fails, the caller gets back its memory
 * context and resource owner.  px_catch_error() returns any error, even a cancel.
 * px_try_in_subxact() swallows only those that the work's values could have caused.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "utils/memutils.h"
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

/*
 * ------------------------------------------------------------
 * Runs work in a subtransaction, with evaluation state that nothing else uses.
 *
 * Rolling back releases locks and buffers, but not what a function keeps in its FmgrInfo.
 * A SQL function that failed would be resumed at its next call, in an executor that is
 * gone.  So whatever the work evaluates with is built in the subtransaction state's
 * memory, and is all thrown away after an error.
 * ------------------------------------------------------------
 */

struct PxSubxactState
{
	MemoryContext memory;
	uint64 generation; /* from 1; counts resets of the memory */
};

/* It lasts as long as the current memory context. */
PxSubxactState *
px_create_subxact_state(void)
{
	PxSubxactState *subxact = palloc(sizeof(PxSubxactState));

	subxact->memory = AllocSetContextCreate(
		CurrentMemoryContext, "pxrescan subtransaction state", ALLOCSET_SMALL_SIZES);
	subxact->generation = 1;
	return subxact;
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
px_try_in_subxact(PxSubxactState *subxact, void (*work)(void *arg), void *arg)
{
	ErrorData *error = px_catch_error(work, arg, NULL);

	if (error == NULL)
		return true;
	if (!is_about_values(error->sqlerrcode))
		ReThrowError(error);
	FreeErrorData(error);
	MemoryContextReset(subxact->memory);
	subxact->generation++;
	return false;
}

/* Returns the state kept at "place".  It is built at first, and after each error. */
void *
px_subxact_object(PxSubxactState *subxact, PxSubxactSlot *place,
				  void *(*build)(void *arg), void *arg)
{
	if (place->generation != subxact->generation)
	{
		MemoryContext caller = MemoryContextSwitchTo(subxact->memory);

		place->state = build(arg);
		place->generation = subxact->generation;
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

/* Returns an ExprState for each of the expressions, kept as by px_subxact_object(). */
List *
px_subxact_exprs(PxSubxactState *subxact, PxSubxactSlot *place, List *exprs)
{
	return px_subxact_object(subxact, place, build_exprs, exprs);
}

static void *
build_qual(void *quals)
{
	return ExecInitQual(quals, NULL);
}

/* Are all the conditions true?  Their state is kept at "place". */
bool
px_subxact_test(PxSubxactState *subxact, PxSubxactSlot *place, List *quals,
				ExprContext *econtext)
{
	return ExecQual(px_subxact_object(subxact, place, build_qual, quals), econtext);
}
