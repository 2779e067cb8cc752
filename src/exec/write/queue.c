/*
 * queue.c
 *	  Collects a statement's writes, and sends them in pipelines.
 *
 * Each row is a statement, so a shard fires its triggers and checks its
 * constraints between rows just as on stock.  A server gets its rows in their order.
 *
 * A batch goes to all of its servers at once, but may not wait for a lock there: it would
 * hold later rows while it waited for an earlier one, and deadlock with writers that one
 * machine would only make wait.  If it has to, or if a row fails, it is undone, and its
 * halves go in turn.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "exec/fetch/snapshot.h"
#include "exec/write/queue.h"
#include "exec/write/backlog.h"
#include "remote/trip.h"
#include "remote/values.h"
#include "stats.h"

#define SMALLEST_BUDGET ((Size) 64 * 1024)
#define LARGEST_BATCH ((Size) 2 * 1024 * 1024)

/* What a backlog adds to each row. */
#define ROW_OVERHEAD 80

struct PxWriteQueue
{
	PxBacklog *writes;
	PxBacklog *results;
	int64 size;	 /* of the writes */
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
	HeapTuple returned;
} Request;

/* For each of the writes, a batch, their results, and the rows that await those. */
Size
px_write_budget(void)
{
	return Max((Size) work_mem * 1024 / 4, SMALLEST_BUDGET);
}

/* Makes an empty queue, which lasts for the query. */
PxWriteQueue *
px_create_write_queue(const ModifyTableState *state)
{
	MemoryContext memory = state->ps.state->es_query_cxt;
	MemoryContext caller = MemoryContextSwitchTo(memory);
	PxWriteQueue *queue = palloc(sizeof(PxWriteQueue));

	*queue = (PxWriteQueue){
		.writes = px_create_backlog(px_write_budget()),
		.results = px_create_backlog(px_write_budget()),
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
	px_add_to_backlog(queue->writes, (PxKeptRow){write.number, write.target, params});
	queue->size += params->t_len + ROW_OVERHEAD;
	MemoryContextSwitchTo(caller);
}

/* Is it time to send, given what else the caller keeps for this round? */
bool
px_write_queue_is_full(const PxWriteQueue *queue, int64 other_bytes)
{
	/* An allocation can take twice what was asked for. */
	return Max(queue->size, other_bytes) >= (int64) px_write_budget() / 2;
}

/* A remote rule may return several rows for one, and then the first counts. */
static void
receive_row(void *arg, const PGresult *result, int row)
{
	Request *request = arg;
	MemoryContext caller = MemoryContextSwitchTo(request->queue->batch_memory);

	if (row == 0 && request->request.reply.nrows == 0 && request->target->needs_results)
		request->returned = px_pack_result(request->target->modify, result, row);
	MemoryContextSwitchTo(caller);
}

static void
add_to_batch(PxWriteQueue *queue, const PxKeptRow *row)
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

/* Returns false if there are no more writes. */
static bool
fill_batch(PxWriteQueue *queue)
{
	Size limit = Min(px_write_budget(), LARGEST_BATCH);
	int modes = px_set_transmission_modes();
	MemoryContext caller = MemoryContextSwitchTo(queue->batch_memory);
	const PxKeptRow *row;

	while (MemoryContextMemAllocated(queue->batch_memory, false) < limit &&
		   (row = px_take_from_backlog(queue->writes)) != NULL)
		add_to_batch(queue, row);
	MemoryContextSwitchTo(caller);
	px_reset_transmission_modes(modes);
	return queue->batch != NIL;
}

/*
 * Returns the number of rows written whose results nobody will ask for.  A result's tag
 * is its target if the row was written, and otherwise NULL.
 */
static int64
settle_batch(const PxWriteQueue *queue, const List *servers)
{
	int64 unreported = 0;
	const ListCell *lc;

	foreach(lc, servers)
		px_counters_for(lfirst_oid(lc))->write_batches++;
	foreach(lc, queue->batch)
	{
		const Request *request = lfirst(lc);
		bool is_written =
			px_was_written(request->target->modify, &request->request.reply);

		px_counters_for(request->request.scan->serverid)->rows_written += is_written;
		if (!request->target->needs_results)
			unreported += is_written;
		else
			px_add_to_backlog(queue->results,
							  (PxKeptRow){request->number,
										  is_written ? request->target : NULL,
										  is_written ? request->returned : NULL});
	}
	return unreported;
}

/* Returns the round trips taken. */
static int
send_in_order(List *requests)
{
	int half = list_length(requests) / 2;
	int round_trips;

	if (!px_spans_connections(requests))
		return px_run_trip(PX_TRIP_PLAIN, requests);
	if (px_try_tentatively(requests))
		return 1;
	round_trips = 2 + send_in_order(list_truncate(list_copy(requests), half));
	return round_trips + send_in_order(list_copy_tail(requests, half));
}

static int64
send_batch(PxWriteQueue *queue)
{
	const PxModify *first = ((Request *) linitial(queue->batch))->target->modify;
	MemoryContext caller = MemoryContextSwitchTo(queue->batch_memory);
	ErrorContextCallback context = {error_context_stack, px_explain_shared_ctid,
									unconstify(PxModify *, first)};
	List *servers = NIL;
	int64 unreported;
	ListCell *lc;

	foreach(lc, queue->batch)
		servers =
			list_append_unique_oid(servers, ((PxRequest *) lfirst(lc))->scan->serverid);
	foreach(lc, servers)
		px_before_write(lfirst_oid(lc), first->estate);
	error_context_stack = &context;
	queue->totals.round_trips += send_in_order(queue->batch);
	error_context_stack = context.previous;
	unreported = settle_batch(queue, servers);
	MemoryContextSwitchTo(caller);

	queue->totals.rows_sent += list_length(queue->batch);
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

	px_empty_backlog(queue->results);
	while (fill_batch(queue))
	{
		unreported += send_batch(queue);
		CHECK_FOR_INTERRUPTS();
	}
	px_empty_backlog(queue->writes);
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
	const PxKeptRow *result = px_take_from_backlog(queue->results);

	if (result == NULL || (result->tag != NULL && result->tag != target))
		elog(ERROR, "row does not match the write that was sent for it");
	if (result->tag == NULL)
		slot = NULL;
	else if (result->tuple != NULL)
		px_store_result(target->modify, result->tuple, slot);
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
	px_empty_backlog(queue->writes);
	px_empty_backlog(queue->results);
}
