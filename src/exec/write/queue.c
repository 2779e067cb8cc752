/*
 * queue.c
 *	  Collects a statement's writes, and sends them in pipelines.
 *
 * Each row is a statement, so a shard fires its triggers and checks its
 * constraints between rows just as on stock.  A server gets its rows in their order.
 *
 * Servers are written to one after another, by OID.  Two statements that wrote side by
 * side could each wait on one server for a row that the other holds, and no server could
 * see the deadlock.  The order holds within a "round": all that is sent together.  So
 * writes that may be for several servers spill to disk rather than end the round early.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "exec/write/queue.h"
#include "exec/write/sorter.h"
#include "remote/trip.h"
#include "remote/values.h"
#include "stats.h"

#define SMALLEST_BUDGET ((Size) 64 * 1024)
#define LARGEST_BATCH ((Size) 2 * 1024 * 1024)
#define LARGEST_ROUND ((int64) 1024 * 1024 * 1024)

/* What a sort adds to each row. */
#define ROW_OVERHEAD 80

struct PxWriteQueue
{
	PxSorter *writes;
	PxSorter *results;
	int64 size; /* of the writes */
	int64 round_size;
	List *batch; /* the requests of one trip */
	MemoryContext batch_memory;
	MemoryContext row_memory;
	PxWriteTotals totals;
};

/* One row of a batch. */
typedef struct Request
{
	PxRequest request; /* first, so that a list of these is a list of requests */
	PxWriteQueue *queue;
	PxTarget *target;
	int64 number;
} Request;

/* For each of the writes, a batch, their results, and the rows that await those. */
Size
px_write_budget(void)
{
	return Max((Size) work_mem * 1024 / 4, SMALLEST_BUDGET);
}

static int64
size_of_round(const ModifyTableState *state)
{
	/* An allocation can take twice what was asked for. */
	int64 in_memory = (int64) px_write_budget() / 2;

	if (state->mt_nrels == 1 &&
		state->resultRelInfo->ri_RelationDesc->rd_rel->relkind == RELKIND_FOREIGN_TABLE)
		return in_memory;
	if (temp_file_limit < 0)
		return Max(in_memory, LARGEST_ROUND);
	return Max(in_memory, Min((int64) temp_file_limit * 1024 / 8, LARGEST_ROUND));
}

/* Makes an empty queue, which lasts for the query. */
PxWriteQueue *
px_create_write_queue(const ModifyTableState *state)
{
	MemoryContext memory = state->ps.state->es_query_cxt;
	MemoryContext caller = MemoryContextSwitchTo(memory);
	PxWriteQueue *queue = palloc(sizeof(PxWriteQueue));

	*queue = (PxWriteQueue){
		.writes = px_create_sorter(px_write_budget()),
		.results = px_create_sorter(px_write_budget()),
		.round_size = size_of_round(state),
	};
	queue->batch_memory =
		AllocSetContextCreate(memory, "pxrescan write batch", ALLOCSET_SMALL_SIZES);
	queue->row_memory =
		AllocSetContextCreate(memory, "pxrescan written row", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(caller);
	return queue;
}

/* Returns the memory context to switch back to.  What the last row took is freed. */
static MemoryContext
begin_row(const PxWriteQueue *queue)
{
	MemoryContextReset(queue->row_memory);
	return MemoryContextSwitchTo(queue->row_memory);
}

/* Copies what the write is to send.  Its target must be ours. */
void
px_queue_write(PxWriteQueue *queue, PxWrite write)
{
	const PxModify *modify = write.target->modify;
	MemoryContext caller;
	HeapTuple params;

	caller = begin_row(queue);
	params = px_pack_write_params(modify, write.row, write.plan_row);
	px_add_to_sorter(queue->writes, (PxSortedRow){modify->scan->serverid, write.number,
												  write.target, params});
	queue->size += params->t_len + ROW_OVERHEAD;
	MemoryContextSwitchTo(caller);
}

/* Is it time to send, given what else the caller keeps for this round? */
bool
px_write_queue_is_full(const PxWriteQueue *queue, int64 other_bytes)
{
	return Max(queue->size, other_bytes) >= queue->round_size;
}

/* A result's tag is its target if the row was written, and otherwise NULL. */
static void
keep_result(const Request *request, bool is_written, HeapTuple returned)
{
	px_add_to_sorter(request->queue->results,
					 (PxSortedRow){.number = request->number,
								   .tag = is_written ? request->target : NULL,
								   .tuple = returned});
}

/* Like postgres_fdw, it ignores all but the first row that a statement returns. */
static void
receive_row(void *arg, const PGresult *result, int row)
{
	const Request *request = arg;
	MemoryContext caller = begin_row(request->queue);

	if (row == 0 && request->request.reply.nrows == 0 && request->target->needs_results)
		keep_result(request, true, px_pack_result(request->target->modify, result, row));
	MemoryContextSwitchTo(caller);
}

static void
add_to_batch(PxWriteQueue *queue, const PxSortedRow *row)
{
	Request *request = palloc(sizeof(Request));
	PxTarget *target = row->tag;

	*request = (Request){
		.request = px_make_write_request(target->modify, row->tuple),
		.queue = queue,
		.target = target,
		.number = row->number,
	};
	request->request.on_row = receive_row;
	request->request.arg = request;
	queue->batch = lappend(queue->batch, request);
}

/* Returns false if there are no more writes.  A batch is for one connection. */
static bool
fill_batch(PxWriteQueue *queue)
{
	const PxSortedRow *row = px_peek_in_sorter(queue->writes);
	Size limit = Min(px_write_budget(), LARGEST_BATCH);
	const PxConnection *connection;
	MemoryContext caller;
	int modes;

	if (row == NULL)
		return false;
	connection = ((PxTarget *) row->tag)->modify->scan->connection;
	modes = px_set_transmission_modes();
	caller = MemoryContextSwitchTo(queue->batch_memory);
	do
	{
		add_to_batch(queue, row);
		px_advance_in_sorter(queue->writes);
		row = px_peek_in_sorter(queue->writes);
	} while (row != NULL &&
			 ((PxTarget *) row->tag)->modify->scan->connection == connection &&
			 MemoryContextMemAllocated(queue->batch_memory, false) < limit);
	MemoryContextSwitchTo(caller);
	px_reset_transmission_modes(modes);
	return true;
}

/* Returns the number of rows written whose results nobody will ask for. */
static int64
settle_batch(const PxWriteQueue *queue, PxCounters *counters)
{
	int64 unreported = 0;
	ListCell *lc;

	foreach(lc, queue->batch)
	{
		const Request *request = lfirst(lc);
		const PxReply *reply = &request->request.reply;
		bool is_written = px_was_written(request->target->modify, reply);

		counters->rows_written += is_written;
		if (!request->target->needs_results)
			unreported += is_written;
		else if (reply->nrows == 0)
			keep_result(request, is_written, NULL);
	}
	return unreported;
}

static int64
send_batch(PxWriteQueue *queue)
{
	const PxTarget *first = ((Request *) linitial(queue->batch))->target;
	PxCounters *counters = px_counters_for(first->modify->scan->serverid);
	int64 unreported;

	px_run_writes(first->modify, queue->batch);
	unreported = settle_batch(queue, counters);
	counters->write_batches++;
	queue->totals.rows_sent += list_length(queue->batch);
	queue->totals.round_trips++;
	queue->batch = NIL;
	MemoryContextReset(queue->batch_memory);
	return unreported;
}

/*
 * Sends all that is queued, and raises the first error.  Returns how many rows were
 * written to targets that need no results.  The results of the others are kept until the
 * next call.
 */
int64
px_send_writes(PxWriteQueue *queue)
{
	int64 unreported = 0;

	px_empty_sorter(queue->results);
	while (fill_batch(queue))
	{
		unreported += send_batch(queue);
		CHECK_FOR_INTERRUPTS();
	}
	px_empty_sorter(queue->writes);
	queue->size = 0;
	return unreported;
}

/* For an error's context: the number of the first write not known to be done, or 0. */
int64
px_write_in_progress(const PxWriteQueue *queue)
{
	ListCell *lc;

	foreach(lc, queue->batch)
	{
		const Request *request = lfirst(lc);

		if (request->request.reply.outcome != PX_SUCCEEDED)
			return request->number;
	}
	return 0;
}

/*
 * Returns what postgres_fdw would have for the next write that needs a result: the slot
 * with any returned row in it, or NULL if no row was written.
 */
TupleTableSlot *
px_next_write_result(PxWriteQueue *queue, const PxTarget *target, TupleTableSlot *slot)
{
	const PxSortedRow *result = px_peek_in_sorter(queue->results);

	if (result == NULL || (result->tag != NULL && result->tag != target))
		elog(ERROR, "row does not match the write that was sent for it");
	if (result->tag == NULL)
		slot = NULL;
	else if (result->tuple != NULL)
		px_store_result(target->modify, result->tuple, slot);
	px_advance_in_sorter(queue->results);
	return slot;
}

/* What has been sent so far. */
PxWriteTotals
px_write_totals(const PxWriteQueue *queue)
{
	return queue->totals;
}

/* Removes its files. */
void
px_end_write_queue(PxWriteQueue *queue)
{
	px_empty_sorter(queue->writes);
	px_empty_sorter(queue->results);
}
