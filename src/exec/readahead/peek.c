/*
 * peek.c
 *	  Goes through the buffered rows on behalf of one feed.
 *
 * It remembers how far it has got, so that each row is looked at once.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"

#include "exec/readahead/pacer.h"
#include "exec/readahead/peek.h"
#include "exec/store/key.h"

/* What computes one feed's parameters from a row. */
typedef struct Setter
{
	const PxFeedPlan *plan;
	PxSandbox *sandbox;
	PxSandboxed args;
	PxSandboxed guard;
	List *guards; /* the plan's guard, if it has one */
	Bitmapset *arg_reads;
	Bitmapset *guard_reads;
	bool use_guard;
} Setter;

struct PxPeek
{
	const PxBuffer *buffer;
	TupleTableSlot *slot;
	Setter own;
	Setter onward;	/* for a relay */
	uint64 refills; /* the buffer's count, when next_row was set */
	int first_row;
	int next_row;
};

static Setter
make_setter(const PxFeedPlan *plan, PxSandbox *sandbox)
{
	return (Setter){
		.plan = plan,
		.sandbox = sandbox,
		.guards = plan->guard ? list_make1(plan->guard) : NIL,
		.arg_reads = px_exec_params_of((Node *) plan->args),
		.guard_reads = px_exec_params_of((Node *) plan->guard),
	};
}

static bool
begin_setter(Setter *setter, const EState *estate)
{
	setter->use_guard =
		setter->guards != NIL && px_params_are_ready(setter->guard_reads, estate);
	return px_params_are_ready(setter->arg_reads, estate);
}

/* Returns false, and sets nothing, if the row fails the guard. */
static bool
set_params(Setter *setter, TupleTableSlot *row, ExprContext *econtext)
{
	List *args;
	ListCell *id;
	ListCell *arg;

	CHECK_FOR_INTERRUPTS();
	econtext->ecxt_outertuple = row;
	if (setter->use_guard &&
		!px_sandboxed_test(setter->sandbox, &setter->guard, setter->guards, econtext))
		return false;

	args = px_sandboxed_exprs(setter->sandbox, &setter->args, setter->plan->args);
	forboth(id, setter->plan->params, arg, args)
	{
		ParamExecData *param = &econtext->ecxt_param_exec_vals[lfirst_int(id)];

		param->value = ExecEvalExpr(lfirst(arg), econtext, &param->isnull);
	}
	return true;
}

/* Makes a peek in the query's memory context, which must be current. */
PxPeek *
px_create_peek(const PxFeedPlan *plan, const PxBuffer *buffer, PxSandbox *sandbox)
{
	PxPeek *peek = palloc(sizeof(PxPeek));

	*peek = (PxPeek){
		.buffer = buffer,
		.slot = ExecInitExtraTupleSlot(
			buffer->child->state, ExecGetResultType(buffer->child), &TTSOpsMinimalTuple),
		.own = make_setter(plan, sandbox),
	};
	if (plan->onward != NULL)
		peek->onward = make_setter(plan->onward, sandbox);
	return peek;
}

/*
 * Prepares to go on from the last row looked at or, with start_again, from the current
 * one.  Returns false if looking would set off an InitPlan.
 */
bool
px_begin_peek(PxPeek *peek, bool skip_current_row, bool start_again)
{
	const PxBuffer *buffer = peek->buffer;
	const EState *estate = buffer->child->state;
	const Plan *through = peek->own.plan->through;

	if (start_again || peek->refills != buffer->refills)
		peek->next_row = 0;
	peek->refills = buffer->refills;
	peek->next_row = Max(peek->next_row, buffer->position + skip_current_row);
	peek->first_row = peek->next_row;
	return begin_setter(&peek->own, estate) &&
		   (through == NULL || (px_params_are_ready(through->extParam, estate) &&
								begin_setter(&peek->onward, estate)));
}

/*
 * Sets the feed's parameters for the next row that passes the guard, or returns false.
 * Call it in the sandbox, and in the context's per-tuple memory, which it resets.  After
 * an error it goes on from the row that follows.
 */
bool
px_peek_next(PxPeek *peek, ExprContext *econtext)
{
	Assert(peek->refills == peek->buffer->refills);
	while (peek->next_row < peek->buffer->nrows)
	{
		ResetExprContext(econtext);
		ExecStoreMinimalTuple(peek->buffer->rows[peek->next_row++].tuple, peek->slot,
							  false);
		if (set_params(&peek->own, peek->slot, econtext))
			return true;
	}
	return false;
}

/*
 * For a relay: sets the rescan's parameters from a row of the plan that it goes
 * through.
 */
bool
px_peek_onward(PxPeek *peek, TupleTableSlot *row, ExprContext *econtext)
{
	return set_params(&peek->onward, row, econtext);
}

/* The driving rows to come, for each that has been looked at since px_begin_peek(). */
double
px_rows_beyond_peek(const PxPeek *peek)
{
	return px_rows_to_come(peek->buffer, peek->next_row) /
		   (peek->next_row - peek->first_row + 1);
}
