/*
 * outer_rows.c
 *	  Buffers the outer rows of a PxReadAhead, and decides how far to read ahead.
 *
 * Rows that are certain to be asked for can always be read.  Those that only may be are
 * read if that cannot be noticed, in steps that start small and grow.
 */
#include "postgres.h"

#include "access/relscan.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "executor/activity.h"
#include "executor/cache.h"
#include "executor/outer_rows.h"
#include "settings.h"

/*
 * ------------------------------------------------------------
 * Holds a plan's next rows, within work_mem, and steps through them in order.
 * ------------------------------------------------------------
 */

#define FIRST_CAPACITY 16

/* More rows than fit in this would make no batch larger. */
#define LARGEST_BUFFER ((Size) 16 * 1024 * 1024)

/* Makes an empty buffer for the child's rows, in the current memory context. */
PxBuffer *
px_create_buffer(const PxReadAheadPlan *plan, PlanState *child)
{
	PxBuffer *buffer = palloc(sizeof(PxBuffer));

	*buffer = (PxBuffer){
		.plan = plan,
		.child = child,
		.memory = AllocSetContextCreate(CurrentMemoryContext, "pxrescan outer rows",
										ALLOCSET_DEFAULT_SIZES),
		.rows = palloc(FIRST_CAPACITY * sizeof(PxOuterRow)),
		.capacity = FIRST_CAPACITY,
	};
	return buffer;
}

/* Frees the rows. */
void
px_empty_buffer(PxBuffer *buffer)
{
	MemoryContextReset(buffer->memory);
	buffer->nrows = buffer->position = 0;
	buffer->refills++;
}

/* Prepares for the child's rows to come again.  It does not rescan the child. */
void
px_rescan_buffer(PxBuffer *buffer)
{
	px_empty_buffer(buffer);
	buffer->rows_read = 0;
	buffer->exhausted = false;
}

/* Makes the next row current, or returns false if there is none in the buffer. */
bool
px_advance_in_buffer(PxBuffer *buffer)
{
	if (buffer->position + 1 >= buffer->nrows)
		return false;
	buffer->position++;
	return true;
}

/* Of the row that a table's scan has just returned. */
static ItemPointerData
tid_of_row(const PlanState *scan)
{
	if (IsA(scan, IndexOnlyScanState))
		return ((const IndexOnlyScanState *) scan)->ioss_ScanDesc->xs_heaptid;
	return ((const ScanState *) scan)->ss_ScanTupleSlot->tts_tid;
}

/* Returns the bytes that the row takes. */
static Size
add_row(PxBuffer *buffer, TupleTableSlot *slot)
{
	PxOuterRow *row;
	MemoryContext caller;

	if (buffer->nrows == buffer->capacity)
	{
		buffer->capacity *= 2;
		buffer->rows = repalloc_huge(buffer->rows, buffer->capacity * sizeof(PxOuterRow));
	}
	row = &buffer->rows[buffer->nrows++];
	caller = MemoryContextSwitchTo(buffer->memory);
	row->tuple = ExecCopySlotMinimalTuple(slot);
	MemoryContextSwitchTo(caller);
	if (buffer->plan->poses_as_scan)
		row->tid = tid_of_row(buffer->child);

	/* Allow for the allocator's header and rounding, and for the array. */
	return row->tuple->t_len * 3 / 2 + 32;
}

/* Replaces the rows with at most so many of the child's next.  The first is current. */
void
px_refill_buffer(PxBuffer *buffer, int64 most_rows)
{
	Size budget = Min(px_work_mem(), LARGEST_BUFFER);
	Size bytes = 0;

	Assert(most_rows > 0);
	px_empty_buffer(buffer);
	buffer->is_past_last = false;
	while (buffer->nrows < most_rows && bytes < budget && !buffer->is_past_last)
	{
		TupleTableSlot *slot = ExecProcNode(buffer->child);

		buffer->is_past_last = buffer->exhausted = TupIsNull(slot);
		if (!buffer->is_past_last)
			bytes += add_row(buffer, slot);
	}
	buffer->rows_read += buffer->nrows;
}

/*
 * Leaves in the buffer just the row before the current one, or none.  The child, which
 * has gone further, is first brought back.
 */
void
px_step_back(PxBuffer *buffer)
{
	int ahead = buffer->nrows > 0
					? buffer->nrows - 1 - buffer->position + buffer->is_past_last
					: 0;

	Assert(ScanDirectionIsBackward(buffer->child->state->es_direction));
	while (ahead-- > 0)
		ExecProcNode(buffer->child);
	px_refill_buffer(buffer, 1);
	buffer->exhausted = false;
}

/*
 * ------------------------------------------------------------
 * Decides how far to read ahead, within what the planner has allowed.
 * ------------------------------------------------------------
 */

/* Enough that a batch is rarely cut short by the buffer's end, though keys repeat. */
#define ROWS_PER_KEY 32
#define MIN_BUFFER_ROWS 4096
#define FIRST_STEP 16
#define STEP_GROWTH 4

/* At most this many outer rows are expected for each that has been read. */
#define MOST_GROWTH 8

struct PxReadLimit
{
	const PxBuffer *buffer;
	ExprContext *econtext;
	List *least_rows; /* of ExprState */
	List *most_rows;
	int64 rows_returned; /* since the last rescan, less steps backward */
	int64 step;			 /* rows to read when they may not be needed */
	bool is_at_end;		 /* the consumer has been told that there are no more */
};

/* Makes a read limit for the buffer, in the current memory context. */
PxReadLimit *
px_create_read_limit(const PxBuffer *buffer)
{
	PxReadLimit *read_limit = palloc(sizeof(PxReadLimit));

	*read_limit = (PxReadLimit){
		.buffer = buffer,
		.econtext = CreateExprContext(buffer->child->state),
		.least_rows = ExecInitExprList(buffer->plan->least_rows, NULL),
		.most_rows = ExecInitExprList(buffer->plan->most_rows, NULL),
	};
	px_rescan_read_limit(read_limit);
	return read_limit;
}

/* Prepares for the rows to be asked for again. */
void
px_rescan_read_limit(PxReadLimit *read_limit)
{
	int expected = read_limit->buffer->plan->expected_rows;

	/* A consumer that took every row last time will probably do so again. */
	if (!read_limit->is_at_end)
		read_limit->step = expected > 0 ? expected : FIRST_STEP;
	read_limit->rows_returned = 0;
	read_limit->is_at_end = false;
}

/* -1 if it wants them all. */
static int64
rows_wanted_by_client(const PxBuffer *buffer)
{
	return buffer->plan->pacing == PX_NOT_PACED
			   ? -1
			   : px_rows_still_wanted(buffer->child->state);
}

static int64
certain_rows(const PxReadLimit *read_limit, int64 wanted)
{
	const PxReadAheadPlan *plan = read_limit->buffer->plan;
	int64 limit = px_compute_limit(read_limit->least_rows, read_limit->econtext);
	int64 rows = limit >= 0 ? limit - read_limit->rows_returned : PG_INT64_MAX;

	if (plan->demand == PX_POSSIBLE && plan->least_rows == NIL)
		return 1;
	if (wanted >= 0)
		return plan->pacing == PX_PACED_ROW_FOR_ROW ? Min(rows, wanted) : 1;
	return rows;
}

/*
 * How far the next refill may read.  most_keys is the size of the
 * largest batch that they feed, or 0 if they feed none.
 */
int64
px_next_step(PxReadLimit *read_limit, int most_keys)
{
	PxLookahead lookahead = read_limit->buffer->plan->lookahead;
	int64 wanted = rows_wanted_by_client(read_limit->buffer);
	int64 bound = px_compute_limit(read_limit->most_rows, read_limit->econtext);
	int64 most =
		most_keys > 0 ? Max((int64) most_keys * ROWS_PER_KEY, MIN_BUFFER_ROWS) : 1;
	int64 rows = Max(certain_rows(read_limit, wanted), 1);

	ResetExprContext(read_limit->econtext);

	/* A Limit would have told a Sort beneath, but cannot reach it through our node. */
	if (bound >= 0)
	{
		most = Min(most, bound - read_limit->rows_returned);
		if (read_limit->rows_returned == 0)
			ExecSetTupleBound(bound, read_limit->buffer->child);
	}
	if (rows < most && (lookahead == PX_LOOK_FREELY ||
						(lookahead == PX_LOOK_UNLESS_PACED && wanted < 0)))
	{
		rows = Min(Max(Max(rows, wanted), read_limit->step), most);
		read_limit->step = rows * STEP_GROWTH;
	}
	return Max(1, Min(rows, most));
}

/* The consumer has been given a row, in that direction. */
void
px_note_returned_row(PxReadLimit *read_limit, bool forward)
{
	/* The first step back from the end returns the last row again. */
	if (forward)
		read_limit->rows_returned++;
	else if (!read_limit->is_at_end)
		read_limit->rows_returned--;
	read_limit->is_at_end = false;
}

/* The consumer has been told that there is no row in that direction. */
void
px_note_end_of_rows(PxReadLimit *read_limit, bool forward)
{
	read_limit->is_at_end = forward;
	if (!forward)
		read_limit->rows_returned = 0;
}

/*
 * The outer rows that will be wanted, from this one in the buffer on.  The planner's
 * estimate is believed only as far as the rows so far bear it out.
 */
static double
rows_to_come(const PxBuffer *buffer, int next_row)
{
	double read = (double) buffer->rows_read;
	double expected = Min(buffer->child->plan->plan_rows, read * MOST_GROWTH);

	if (buffer->plan->demand == PX_POSSIBLE)
		return 0;
	if (buffer->exhausted || rows_wanted_by_client(buffer) >= 0)
		expected = read;
	return buffer->nrows - next_row + Max(expected - read, 0);
}

/*
 * ------------------------------------------------------------
 * Goes through the buffered rows on behalf of one key source.
 *
 * It remembers how far it has got, so that each row is looked at once.
 * ------------------------------------------------------------
 */

/* What computes one key source's parameters from a row. */
typedef struct Setter
{
	const PxKeySourcePlan *plan;
	PxSubxactState *subxact;
	PxSubxactSlot args;
	PxSubxactSlot guard;
	List *guards; /* the plan's guard, if it has one */
	Bitmapset *arg_reads;
	Bitmapset *guard_reads;
	bool use_guard;
} Setter;

struct PxBufferScan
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
make_setter(const PxKeySourcePlan *plan, PxSubxactState *subxact)
{
	return (Setter){
		.plan = plan,
		.subxact = subxact,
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
		!px_subxact_test(setter->subxact, &setter->guard, setter->guards, econtext))
		return false;

	args = px_subxact_exprs(setter->subxact, &setter->args, setter->plan->args);
	forboth(id, setter->plan->params, arg, args)
	{
		ParamExecData *param = &econtext->ecxt_param_exec_vals[lfirst_int(id)];

		param->value = ExecEvalExpr(lfirst(arg), econtext, &param->isnull);
	}
	return true;
}

/* Makes a buffer scan in the query's memory context, which must be current. */
PxBufferScan *
px_create_buffer_scan(const PxKeySourcePlan *plan, const PxBuffer *buffer,
					  PxSubxactState *subxact)
{
	PxBufferScan *buffer_scan = palloc(sizeof(PxBufferScan));

	*buffer_scan = (PxBufferScan){
		.buffer = buffer,
		.slot = ExecInitExtraTupleSlot(
			buffer->child->state, ExecGetResultType(buffer->child), &TTSOpsMinimalTuple),
		.own = make_setter(plan, subxact),
	};
	if (plan->onward != NULL)
		buffer_scan->onward = make_setter(plan->onward, subxact);
	return buffer_scan;
}

/*
 * Prepares to go on from the last row looked at or, with start_again, from the current
 * one.  Returns false if looking would set off an InitPlan.
 */
bool
px_begin_buffer_scan(PxBufferScan *buffer_scan, bool skip_current_row, bool start_again)
{
	const PxBuffer *buffer = buffer_scan->buffer;
	const EState *estate = buffer->child->state;
	const Plan *through = buffer_scan->own.plan->through;

	if (start_again || buffer_scan->refills != buffer->refills)
		buffer_scan->next_row = 0;
	buffer_scan->refills = buffer->refills;
	buffer_scan->next_row =
		Max(buffer_scan->next_row, buffer->position + skip_current_row);
	buffer_scan->first_row = buffer_scan->next_row;
	return begin_setter(&buffer_scan->own, estate) &&
		   (through == NULL || (px_params_are_ready(through->extParam, estate) &&
								begin_setter(&buffer_scan->onward, estate)));
}

/*
 * Sets the key source's parameters for the next row that passes the guard, or returns
 * false.  Call it in a subtransaction, and in the context's per-tuple memory, which it
 * resets.  After an error it goes on from the row that follows.
 */
bool
px_buffer_scan_next(PxBufferScan *buffer_scan, ExprContext *econtext)
{
	Assert(buffer_scan->refills == buffer_scan->buffer->refills);
	while (buffer_scan->next_row < buffer_scan->buffer->nrows)
	{
		ResetExprContext(econtext);
		ExecStoreMinimalTuple(buffer_scan->buffer->rows[buffer_scan->next_row++].tuple,
							  buffer_scan->slot, false);
		if (set_params(&buffer_scan->own, buffer_scan->slot, econtext))
			return true;
	}
	return false;
}

/*
 * For a relay: sets the rescan's parameters from a row of the plan that it goes
 * through.
 */
bool
px_buffer_scan_onward(PxBufferScan *buffer_scan, TupleTableSlot *row,
					  ExprContext *econtext)
{
	return set_params(&buffer_scan->onward, row, econtext);
}

/*
 * The outer rows to come, for each that has been looked at since px_begin_buffer_scan().
 */
double
px_rows_beyond_buffer_scan(const PxBufferScan *buffer_scan)
{
	return rows_to_come(buffer_scan->buffer, buffer_scan->next_row) /
		   (buffer_scan->next_row - buffer_scan->first_row + 1);
}
