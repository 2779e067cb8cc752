/*
 * buffer.c
 *	  Holds a plan's next rows, within work_mem, and steps through them in order.
 */
#include "postgres.h"

#include "access/relscan.h"
#include "executor/executor.h"
#include "utils/memutils.h"

#include "exec/readahead/buffer.h"
#include "settings.h"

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
		.memory = AllocSetContextCreate(CurrentMemoryContext, "pxrescan driving rows",
										ALLOCSET_DEFAULT_SIZES),
		.rows = palloc(FIRST_CAPACITY * sizeof(PxDrivingRow)),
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
	PxDrivingRow *row;
	MemoryContext caller;

	if (buffer->nrows == buffer->capacity)
	{
		buffer->capacity *= 2;
		buffer->rows =
			repalloc_huge(buffer->rows, buffer->capacity * sizeof(PxDrivingRow));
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
