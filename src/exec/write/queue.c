/*
 * queue.c
 *	  Collects a statement's writes, sends them, and keeps their results in their order.
 *
 * All that is queued goes as one shipment if it can.  If not, as when a row would have to
 * wait for a lock, its halves go in turn.  In the end such a row goes with none for
 * another table, and may wait.
 *
 * A row that moves is queued twice: as a departure, which deletes it, and as an arrival.
 * The departures of a block are sent first, to learn which rows were still there.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "exec/write/queue.h"
#include "remote/error.h"

#define SMALLEST_BLOCK ((Size) 64 * 1024)
#define LARGEST_BLOCK ((Size) 8 * 1024 * 1024)

/* Rows that can go as a COPY are collected in a file, until they take so many bytes. */
#define LARGEST_COPY ((Size) 256 * 1024 * 1024)

/* For each of a block, its text, its results, and the rows that await those. */
Size
px_write_budget(void)
{
	return Min(Max((Size) work_mem * 1024 / 4, SMALLEST_BLOCK), LARGEST_BLOCK);
}

static void
begin_results(PxWriteQueue *queue)
{
	MemoryContext caller = MemoryContextSwitchTo(queue->sender.estate->es_query_cxt);

	px_spool_init(&queue->results, px_write_budget(), 0);
	queue->next_result = 0;
	MemoryContextSwitchTo(caller);
}

/* Makes an empty queue, which lasts for the query.  The sender is to have no backlog. */
PxWriteQueue *
px_create_write_queue(PxSender sender)
{
	MemoryContext caller = MemoryContextSwitchTo(sender.estate->es_query_cxt);
	PxWriteQueue *queue = palloc(sizeof(PxWriteQueue));

	sender.backlog = px_create_backlog();
	*queue = (PxWriteQueue){sender, .could_copy = true};
	MemoryContextSwitchTo(caller);
	begin_results(queue);
	return queue;
}

/*
 * Copies what the write is to send, and leaves garbage in the current memory context.
 * The slots are as for px_pack_write().
 */
void
px_queue_write(PxWriteQueue *queue, PxQueuedRow write, TupleTableSlot *row,
			   TupleTableSlot *plan_row)
{
	PxBacklog *backlog = queue->sender.backlog;

	if (px_size_of_last_block(backlog) >= px_write_budget() && !write.is_arrival)
		px_end_block(backlog);
	px_add_to_backlog(backlog, write, px_pack_write(write.target, row, plan_row));
	queue->could_copy &= px_could_copy(write.target);
	queue->rows_sent += !write.is_arrival;
}

/* Is it time to send, given what else the caller keeps for the rows? */
bool
px_write_queue_is_full(const PxWriteQueue *queue, int64 other_bytes)
{
	const PxBacklog *backlog = queue->sender.backlog;
	Size budget = px_write_budget();

	/* An allocation can take twice what was asked for. */
	if (2 * other_bytes >= (int64) budget)
		return true;
	if (px_size_of_last_block(backlog) < budget)
		return false;
	return !queue->could_copy || !px_may_spill() ||
		   px_count_blocks(backlog) * budget >= LARGEST_COPY;
}

static void
send_rows(PxSender *sender, List *rows)
{
	int half = list_length(rows) / 2;
	PxRemoteError *error;

	if (rows == NIL || px_try_shipment(sender, (PxShipment){rows}, &error))
		return;
	send_rows(sender, list_truncate(list_copy(rows), half));
	send_rows(sender, list_copy_tail(rows, half));
	if (error != NULL)
		px_raise_error(error);
}

/* A record holds the target, or NULL if the row was not written, and what it returned. */
static void
keep_result(PxWriteQueue *queue, const PxQueuedRow *row)
{
	const PxTarget *target = row->is_written ? row->target : NULL;
	uint32 size = target && row->returned ? VARSIZE(row->returned) - VARHDRSZ : 0;
	char *record = px_spool_add(&queue->results, 0, sizeof(PxTarget *) + size);

	memcpy(record, (const void *) &target, sizeof(PxTarget *));
	if (size > 0)
		memcpy(record + sizeof(PxTarget *), VARDATA(row->returned), size);
}

static void
send_block(PxWriteQueue *queue, int block)
{
	MemoryContext memory = AllocSetContextCreate(
		CurrentMemoryContext, "pxrescan written block", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	List *rows = px_read_block(queue->sender.backlog, block);
	List *others = NIL;
	List *arrivals = NIL;
	ListCell *lc;

	foreach(lc, rows)
	{
		if (!((PxQueuedRow *) lfirst(lc))->is_arrival)
			others = lappend(others, lfirst(lc));
	}
	send_rows(&queue->sender, others);
	foreach(lc, rows)
	{
		PxQueuedRow *row = lfirst(lc);

		queue->ndeparted += row->target->is_departure && row->is_written;
		if (row->is_arrival &&
			((PxQueuedRow *) list_nth(rows, row->position - 1))->is_written)
			arrivals = lappend(arrivals, row);
	}
	send_rows(&queue->sender, arrivals);
	foreach(lc, rows)
	{
		if (((PxQueuedRow *) lfirst(lc))->target->needs_results)
			keep_result(queue, lfirst(lc));
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
}

static void
send_blocks(PxWriteQueue *queue, int first, int end)
{
	int middle = (first + end) / 2;
	PxRemoteError *error = NULL;

	if (end - first == 1)
	{
		send_block(queue, first);
		return;
	}
	if (end == first ||
		(queue->could_copy &&
		 px_try_shipment(&queue->sender, (PxShipment){NIL, first, end}, &error)))
		return;
	send_blocks(queue, first, middle);
	send_blocks(queue, middle, end);
	if (error != NULL)
		px_raise_error(error);
}

/*
 * Sends all that is queued.  Returns how many rows were written to targets that need no
 * results.  The results of the others are kept until the next call.
 */
int64
px_send_writes(PxWriteQueue *queue)
{
	if (queue->results.size > 0)
	{
		px_spool_free(&queue->results);
		begin_results(queue);
	}
	queue->sender.nwritten = 0;
	send_blocks(queue, 0, px_count_blocks(queue->sender.backlog));
	px_empty_backlog(queue->sender.backlog);
	queue->could_copy = true;
	return queue->sender.nwritten;
}

/* Converts the next of those results, in the current memory context. */
PxWriteResult
px_next_write_result(PxWriteQueue *queue)
{
	PxWriteResult result = {0};
	const char *record;
	uint32 size;

	if (queue->next_result >= queue->results.size)
		elog(ERROR, "row does not match any write that was sent");
	record = px_spool_read(&queue->results, &queue->next_result, queue->results.size,
						   &(uint32){0}, &size);
	memcpy((void *) &result.target, record, sizeof(PxTarget *));
	if (size > sizeof(PxTarget *))
		result.returned = px_unpack_result(result.target, record + sizeof(PxTarget *));
	return result;
}

/* Removes its files. */
void
px_end_write_queue(PxWriteQueue *queue)
{
	px_empty_backlog(queue->sender.backlog);
	px_spool_free(&queue->results);
}
