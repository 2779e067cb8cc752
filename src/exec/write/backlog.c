/*
 * backlog.c
 *	  The rows that a statement has yet to send.
 *
 * They are kept in blocks, each of which fits in memory.  The last block is there, and
 * the others are in a temporary file.  Within a block each target's rows lie together, so
 * that a COPY can read its own from block after block, at its own server's pace.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/memutils.h"

#include "exec/store/spool.h"
#include "exec/write/backlog.h"

#define NO_ROWS (-1)

/* One target's rows. */
typedef struct PxLane
{
	PxTarget *target;
	StringInfo last; /* those in the last block; NULL if there are none */
	int64 *starts;	 /* in the file, for each other block; or NO_ROWS */
} PxLane;

struct PxBacklog
{
	MemoryContext memory; /* of all that follows; reset when it is emptied */
	List *lanes;
	PxSpool file; /* unset until a block has been ended */
	int nended;
	int nrows; /* in the last block */
	Size size; /* of that */
};

/* Makes an empty one, in the current memory context. */
PxBacklog *
px_create_backlog(void)
{
	PxBacklog *backlog = palloc0(sizeof(PxBacklog));

	backlog->memory = AllocSetContextCreate(CurrentMemoryContext, "pxrescan backlog",
											ALLOCSET_DEFAULT_SIZES);
	return backlog;
}

static Size
size_of_row(const PxQueuedRow *row)
{
	return MAXALIGN(sizeof(PxQueuedRow)) +
		   MAXALIGN(HeapTupleHeaderGetDatumLength(px_params_of_row(row)));
}

static void
add_lane(PxBacklog *backlog, PxTarget *target)
{
	PxLane *lane = palloc(sizeof(PxLane));

	*lane = (PxLane){target, .starts = palloc(backlog->nended * sizeof(int64))};
	for (int block = 0; block < backlog->nended; block++)
		lane->starts[block] = NO_ROWS;
	backlog->lanes = lappend(backlog->lanes, lane);
	target->lane = lane;
}

/* Adds a row to the last block, with a copy of its parameters. */
void
px_add_to_backlog(PxBacklog *backlog, PxQueuedRow row, HeapTuple params)
{
	MemoryContext caller = MemoryContextSwitchTo(backlog->memory);
	Size size = MAXALIGN(sizeof(PxQueuedRow)) + MAXALIGN(params->t_len);
	StringInfo rows;
	PxQueuedRow *added;

	if (row.target->lane == NULL)
		add_lane(backlog, row.target);
	if (row.target->lane->last == NULL)
		row.target->lane->last = makeStringInfo();
	MemoryContextSwitchTo(caller);

	rows = row.target->lane->last;
	enlargeStringInfo(rows, (int) size);
	added = memset(rows->data + rows->len, 0, size);
	added->target = row.target;
	added->line = row.line;
	added->position = backlog->nrows++;
	added->is_arrival = row.is_arrival;
	memcpy(px_params_of_row(added), params->t_data, params->t_len);
	Assert(size_of_row(added) == size);
	rows->len += (int) size;
	backlog->size += size;
}

/* In bytes. */
Size
px_size_of_last_block(const PxBacklog *backlog)
{
	return backlog->size;
}

/* Those that have any rows. */
int
px_count_blocks(const PxBacklog *backlog)
{
	return backlog->nended + (backlog->nrows > 0);
}

/* Moves the last block to the file, and begins another. */
void
px_end_block(PxBacklog *backlog)
{
	MemoryContext caller = MemoryContextSwitchTo(backlog->memory);
	int block = backlog->nended++;
	ListCell *lc;

	Assert(backlog->nrows > 0);
	if (block == 0)
		px_spool_init(&backlog->file, BLCKSZ, 0);
	foreach(lc, backlog->lanes)
	{
		PxLane *lane = lfirst(lc);

		lane->starts = repalloc(lane->starts, backlog->nended * sizeof(int64));
		lane->starts[block] = lane->last != NULL ? backlog->file.size : NO_ROWS;
		if (lane->last == NULL)
			continue;
		memcpy(px_spool_add(&backlog->file, 0, lane->last->len), lane->last->data,
			   lane->last->len);
		pfree(lane->last->data);
		pfree(lane->last);
		lane->last = NULL;
	}
	backlog->nrows = 0;
	backlog->size = 0;
	MemoryContextSwitchTo(caller);
}

static bool
has_rows_in(const PxBacklog *backlog, const PxLane *lane, int block)
{
	return block < backlog->nended ? lane->starts[block] != NO_ROWS : lane->last != NULL;
}

/* The targets that have rows in the blocks from "first" up to "end". */
List *
px_targets_in_blocks(const PxBacklog *backlog, int first, int end)
{
	List *targets = NIL;
	ListCell *lc;

	foreach(lc, backlog->lanes)
	{
		const PxLane *lane = lfirst(lc);
		int block = first;

		while (block < end && !has_rows_in(backlog, lane, block))
			block++;
		if (block < end)
			targets = lappend(targets, lane->target);
	}
	return targets;
}

/*
 * A target's PxQueuedRows in one block.  Any that must be read from the file are put in
 * the current memory context.
 */
List *
px_read_rows_of(PxBacklog *backlog, const PxTarget *target, int block)
{
	const PxLane *lane = target->lane;
	List *rows = NIL;
	char *data;
	uint32 size;

	if (!has_rows_in(backlog, lane, block))
		return NIL;
	if (block == backlog->nended)
	{
		data = lane->last->data;
		size = lane->last->len;
	}
	else
	{
		int64 position = lane->starts[block];
		MemoryContext caller = MemoryContextSwitchTo(backlog->memory);
		const char *read =
			px_spool_read(&backlog->file, &position, position, &(uint32){0}, &size);

		MemoryContextSwitchTo(caller);
		data = memcpy(palloc(size), read, size);
	}
	for (char *row = data; row < data + size; row += size_of_row((PxQueuedRow *) row))
		rows = lappend(rows, row);
	return rows;
}

/* The same for all the targets, in the order in which the rows came. */
List *
px_read_block(PxBacklog *backlog, int block)
{
	List *by_target = NIL;
	List *in_order;
	ListCell *lc;

	foreach(lc, backlog->lanes)
		by_target = list_concat(
			by_target, px_read_rows_of(backlog, ((PxLane *) lfirst(lc))->target, block));
	in_order = list_copy(by_target);
	foreach(lc, by_target)
		lfirst(list_nth_cell(in_order, ((PxQueuedRow *) lfirst(lc))->position)) =
			lfirst(lc);
	list_free(by_target);
	return in_order;
}

/* Frees its rows and its file.  It can then be filled again. */
void
px_empty_backlog(PxBacklog *backlog)
{
	ListCell *lc;

	foreach(lc, backlog->lanes)
		((PxLane *) lfirst(lc))->target->lane = NULL;
	if (backlog->nended > 0)
		px_spool_free(&backlog->file);
	MemoryContextReset(backlog->memory);
	*backlog = (PxBacklog){backlog->memory};
}
