/*
 * pacer.c
 *	  Decides how far to read ahead, within what the planner has allowed.
 *
 * Rows that are certain to be asked for can always be read.  Those that only may be
 * are read if that cannot be noticed, in strides that start small and grow.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "exec/readahead/pacer.h"
#include "exec/support/activity.h"
#include "exec/support/limit.h"

/* Enough that a batch is rarely cut short by the buffer's end, though keys repeat. */
#define ROWS_PER_KEY 32
#define MIN_BUFFER_ROWS 4096
#define FIRST_STRIDE 16
#define STRIDE_GROWTH 4

/* At most this many driving rows are expected for each that has been read. */
#define MOST_GROWTH 8

struct PxPacer
{
	const PxBuffer *buffer;
	ExprContext *econtext;
	List *least_rows; /* of ExprState */
	List *most_rows;
	int64 rows_returned; /* since the last rescan, less steps backward */
	int64 stride;		 /* rows to read when they may not be needed */
	bool is_at_end;		 /* the consumer has been told that there are no more */
};

/* Makes a pacer for the buffer, in the current memory context. */
PxPacer *
px_create_pacer(const PxBuffer *buffer)
{
	PxPacer *pacer = palloc(sizeof(PxPacer));

	*pacer = (PxPacer){
		.buffer = buffer,
		.econtext = CreateExprContext(buffer->child->state),
		.least_rows = ExecInitExprList(buffer->plan->least_rows, NULL),
		.most_rows = ExecInitExprList(buffer->plan->most_rows, NULL),
	};
	px_rescan_pacer(pacer);
	return pacer;
}

/* Prepares for the rows to be asked for again. */
void
px_rescan_pacer(PxPacer *pacer)
{
	int expected = pacer->buffer->plan->expected_rows;

	/* A consumer that took every row last time will probably do so again. */
	if (!pacer->is_at_end)
		pacer->stride = expected > 0 ? expected : FIRST_STRIDE;
	pacer->rows_returned = 0;
	pacer->is_at_end = false;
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
certain_rows(const PxPacer *pacer, int64 wanted)
{
	const PxReadAheadPlan *plan = pacer->buffer->plan;
	int64 limit = px_compute_limit(pacer->least_rows, pacer->econtext);
	int64 rows = limit >= 0 ? limit - pacer->rows_returned : PG_INT64_MAX;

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
px_next_stride(PxPacer *pacer, int most_keys)
{
	PxLookahead lookahead = pacer->buffer->plan->lookahead;
	int64 wanted = rows_wanted_by_client(pacer->buffer);
	int64 bound = px_compute_limit(pacer->most_rows, pacer->econtext);
	int64 most =
		most_keys > 0 ? Max((int64) most_keys * ROWS_PER_KEY, MIN_BUFFER_ROWS) : 1;
	int64 rows = Max(certain_rows(pacer, wanted), 1);

	ResetExprContext(pacer->econtext);

	/* A Limit would have told a Sort beneath, but cannot reach it through our node. */
	if (bound >= 0)
	{
		most = Min(most, bound - pacer->rows_returned);
		if (pacer->rows_returned == 0)
			ExecSetTupleBound(bound, pacer->buffer->child);
	}
	if (rows < most && (lookahead == PX_LOOK_FREELY ||
						(lookahead == PX_LOOK_UNLESS_PACED && wanted < 0)))
	{
		rows = Min(Max(Max(rows, wanted), pacer->stride), most);
		pacer->stride = rows * STRIDE_GROWTH;
	}
	return Max(1, Min(rows, most));
}

/* The consumer has been given a row, in that direction. */
void
px_note_returned_row(PxPacer *pacer, bool forward)
{
	/* The first step back from the end returns the last row again. */
	if (forward)
		pacer->rows_returned++;
	else if (!pacer->is_at_end)
		pacer->rows_returned--;
	pacer->is_at_end = false;
}

/* The consumer has been told that there is no row in that direction. */
void
px_note_end_of_rows(PxPacer *pacer, bool forward)
{
	pacer->is_at_end = forward;
	if (!forward)
		pacer->rows_returned = 0;
}

/*
 * The driving rows that will be wanted, from this one in the buffer on.  The
 * planner's estimate is believed only as far as the rows so far bear it out.
 */
double
px_rows_to_come(const PxBuffer *buffer, int next_row)
{
	double read = (double) buffer->rows_read;
	double expected = Min(buffer->child->plan->plan_rows, read * MOST_GROWTH);

	if (buffer->plan->demand == PX_POSSIBLE)
		return 0;
	if (buffer->exhausted || rows_wanted_by_client(buffer) >= 0)
		expected = read;
	return buffer->nrows - next_row + Max(expected - read, 0);
}
