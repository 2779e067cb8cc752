/*
 * cursor.c
 *	  Reads a remote cursor in few round trips, and yet stops where stock would.
 *
 * Stock fetches a "block" of fetch_size rows at a time, and meets a remote error only in
 * a block that it needs.  One round trip here brings a "window" of rows:
 *
 * - If they are certain to be needed, the windows grow quickly, and rows_per_fetch() says
 *	 how they are divided.
 * - If not, it is a FETCH for each block, in a savepoint.  An error is held until its
 *	 block is reached.  The first window is one block, and each is twice the last.
 *
 * A query needs no cursor if its rows are certain, and it is marked is_one_piece or locks
 * them.
 *
 * A stream that reads through a shared cursor is a job there.  Its rows also arrive when
 * a later job is fetched, and an error is raised as soon as it is met.
 *
 * Statements that wrote or locked on several servers side by side could deadlock with one
 * another where no server could see it.  So such a trip is tentative: if any request
 * would have to wait, all are undone, and the caller is to send them in order.
 *
 * A window's rows are meant to fit in half of the budget, since a stream holds two at
 * most.  If they prove wider than those before, they go to a temporary file.  Under a low
 * temp_file_limit a window is one block, which stays in memory as stock's does.
 */
#include "postgres.h"

#include "utils/guc.h"
#include "utils/memutils.h"

#include "executor/cursor.h"
#include "executor/spool.h"
#include "fdw_private.h"
#include "remote/error.h"
#include "remote/round_trip.h"
#include "remote/row.h"
#include "remote/shared_cursor.h"
#include "remote/xact.h"
#include "settings.h"
#include "stats.h"

/* Before any row has shown how wide they are, no more are asked for than this. */
#define FIRST_WINDOW_ROWS 2000
#define CERTAIN_GROWTH 8

/* With windows of this size the waits no longer show, and the shard needs no file. */
#define LARGEST_WINDOW ((Size) 1024 * 1024)

/* Of temp_file_limit, what each row of a window is allowed in case it proves wide. */
#define FILE_KB_PER_ROW 256

/* postgres_fdw's default fetch_size. */
#define SMALL_FETCH 100

typedef struct Window
{
	PxSpool rows;
	int64 position;
} Window;

struct PxStream
{
	MemoryContext memory; /* holds this struct too */
	PxFdwScan *scan;
	PxStreamQuery query;
	int block;			  /* postgres_fdw's fetch_size */
	uint32 cursor;		  /* its number, once it has been declared */
	PxJob *job;			  /* in place of that, or NULL */
	Size job_budget;	  /* for each of its windows */
	List *windows;		  /* the first is being read */
	bool may_be_binary;	  /* as its first row has shown */
	bool is_at_end;		  /* the cursor has no more rows to give */
	PxRemoteError *error; /* which follows the last window */

	int64 nfetched;
	int64 nreturned;
	int64 nwritten;
	int64 last_window;	  /* rows asked for */
	double bytes_per_row; /* in that window */
	bool has_first_row;	  /* no window has been dropped */
	MemoryContextCallback on_delete;
};

/* A portal that has failed does not end its scans, but their memory is freed. */
static void
give_up_cursor(void *arg)
{
	px_note_overdue_cursor(((PxStream *) arg)->cursor);
}

/* Prepares to run the query, which is copied but for its SQL.  It contacts no server. */
PxStream *
px_open_stream(PxFdwScan *scan, const PxStreamQuery *query)
{
	MemoryContext memory = AllocSetContextCreate(
		scan->node->ss.ps.state->es_query_cxt, "pxrescan stream", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	PxStream *stream = palloc(sizeof(PxStream));

	*stream = (PxStream){
		.memory = memory,
		.scan = scan,
		.query = *query,
		.block = px_scan_fetch_size(px_scan_plan(scan)),
		.bytes_per_row = (double) px_spooled_size(scan->node->ss.ps.plan->plan_width),
		.has_first_row = true,
		.on_delete = {.func = give_up_cursor, .arg = stream},
	};
	MemoryContextRegisterResetCallback(memory, &stream->on_delete);
	stream->query.params = palloc(query->nparams * sizeof(char *));
	for (int i = 0; i < query->nparams; i++)
		stream->query.params[i] = query->params[i] ? pstrdup(query->params[i]) : NULL;
	MemoryContextSwitchTo(caller);
	return stream;
}

static bool
is_read(const Window *window)
{
	return window->position == window->rows.size;
}

static bool
has_more_to_fetch(const PxStream *stream)
{
	return !stream->is_at_end && stream->error == NULL &&
		   (stream->job == NULL || !px_job_has_ended(stream->job));
}

/* Must it be refilled before it can give its next row? */
bool
px_stream_is_dry(const PxStream *stream)
{
	return has_more_to_fetch(stream) && stream->nreturned == stream->nfetched;
}

/* Could it take another window now? */
bool
px_stream_has_room(const PxStream *stream)
{
	return has_more_to_fetch(stream) &&
		   (list_length(stream->windows) < 2 || is_read(linitial(stream->windows)));
}

static Size
room_for_window(const PxRefill *refill)
{
	return Min(refill->budget / 2, LARGEST_WINDOW);
}

static int64
rows_for_window(const PxRefill *refill)
{
	const PxStream *stream = refill->stream;
	PxDemand demand = refill->row_demand;
	double bytes = (double) room_for_window(refill) * 3 / 4;
	int64 bound = stream->query.bound;
	int64 fitting = (int64) (bytes / stream->bytes_per_row);
	bool may_grow =
		px_enable_pipelining && !(stream->query.locks && demand == PX_POSSIBLE);
	int64 rows = stream->block;

	if (may_grow && stream->last_window > 0)
		rows = stream->last_window * (demand == PX_CERTAIN ? CERTAIN_GROWTH : 2);
	else if (may_grow && (demand == PX_CERTAIN || bound > 0))
		rows = Max(FIRST_WINDOW_ROWS, stream->block);

	rows = Max(Min(rows, fitting), 1);
	if (!px_may_spill())
		rows = Min(rows, Max(temp_file_limit / FILE_KB_PER_ROW, stream->block));
	if (demand == PX_POSSIBLE)
		rows = Max(rows / stream->block, 1) * stream->block;
	if (refill->most_rows > 0)
		rows = Min(rows, refill->most_rows);
	return bound > 0 ? Min(rows, bound - stream->nfetched) : rows;
}

static void
drop_first_window(PxStream *stream)
{
	Window *window = linitial(stream->windows);

	stream->has_first_row &= window->rows.size == 0;
	px_spool_free(&window->rows);
	pfree(window);
	stream->windows = list_delete_first(stream->windows);
}

static void
add_window(PxStream *stream, Size budget)
{
	MemoryContext caller = MemoryContextSwitchTo(stream->memory);
	Window *window = palloc0(sizeof(Window));

	while (stream->windows != NIL && is_read(linitial(stream->windows)))
		drop_first_window(stream);
	px_spool_init(&window->rows, budget, 0);
	stream->windows = lappend(stream->windows, window);
	MemoryContextSwitchTo(caller);
}

static void
receive_row(void *arg, const PGresult *result, int row)
{
	PxStream *stream = arg;
	Window *window = llast(stream->windows);
	int size = (int) px_packed_size(result, row, 0, stream->query.ncolumns);

	if (stream->nfetched == 0 && window->rows.size == 0)
		stream->may_be_binary = px_could_be_binary(
			result, stream->scan->node->ss.ss_ScanTupleSlot->tts_tupleDescriptor,
			stream->query.attrs);
	px_pack_row(result, row, 0, stream->query.ncolumns,
				px_spool_add(&window->rows, 0, size));
}

static void
receive_row_of_job(void *arg, const PGresult *result, int row)
{
	PxStream *stream = arg;

	if (stream->windows == NIL || ((Window *) llast(stream->windows))->position > 0)
		add_window(stream, stream->job_budget);
	receive_row(stream, result, row);
	stream->nfetched++;
}

/* One stream's requests in a trip. */
typedef struct Order
{
	PxStream *stream;
	uint32 cursor;
	PxRequest *declare; /* NULL if the cursor exists */
	List *fetches;
	int64 rows;		 /* in all */
	int64 per_fetch; /* but for the last */
} Order;

static PxRequest *
make_request(PxStream *stream, const char *sql, PxDelivery delivery)
{
	PxRequest *request = palloc(sizeof(PxRequest));

	*request = (PxRequest){.scan = stream->scan,
						   .sql = sql,
						   .shown_sql = stream->query.sql,
						   .is_stocks = stream->query.is_stocks,
						   .writes = stream->query.writes,
						   .delivery = delivery,
						   .on_row = receive_row,
						   .arg = stream};
	return request;
}

static PxRequest *
make_first_request(PxStream *stream, const char *sql)
{
	PxRequest *request = make_request(stream, sql, PX_ROW_BY_ROW);

	request->nparams = stream->query.nparams;
	request->params = stream->query.params;
	return request;
}

/* With the bound, the shard can sort fewer rows, or choose a plan that starts fast. */
const char *
px_bounded_sql(const PxStreamQuery *query)
{
	return query->bound > 0 && !query->has_limit
			   ? psprintf("%s LIMIT " INT64_FORMAT, query->sql, query->bound)
			   : query->sql;
}

static PxRequest *
make_declare(PxStream *stream, uint32 cursor)
{
	return make_first_request(stream,
							  psprintf("DECLARE " PX_CURSOR_NAME "%s CURSOR FOR\n%s",
									   cursor, stream->query.scrolls ? " SCROLL" : "",
									   px_bounded_sql(&stream->query)));
}

/*
 * libpq is to hold all the rows only if they are few, narrow, and no more than stock's.
 */
static PxRequest *
make_fetch(PxStream *stream, uint32 cursor, int64 nrows)
{
	PxDelivery delivery = PX_IN_CHUNKS;
	PxRequest *fetch;

	if (stream->last_window == 0 || stream->bytes_per_row > BLCKSZ)
		delivery = PX_ROW_BY_ROW;
	else if (nrows <= Min(stream->block, SMALL_FETCH))
		delivery = PX_ALL_AT_ONCE;
	fetch = make_request(
		stream, psprintf("FETCH " INT64_FORMAT " FROM " PX_CURSOR_NAME, nrows, cursor),
		delivery);
	fetch->is_binary = stream->nfetched > 0 && stream->may_be_binary &&
					   px_enable_pipelining &&
					   stream->scan->connection->session.takes_batches;
	return fetch;
}

/*
 * A statement_timeout on the shard was set with stock's FETCHes in mind.
 *
 * A shard sends nothing until it has found all of a FETCH's rows, so small ones let it
 * work while we store the last.  Those past the cursor's end are wasted, which only a
 * long scan makes up for.
 */
static int64
rows_per_fetch(const PxRefill *refill, int64 window_rows)
{
	const PxStream *stream = refill->stream;

	if (refill->row_demand == PX_POSSIBLE ||
		stream->scan->connection->session.timeout_ms != 0)
		return stream->block;
	return stream->nfetched >= window_rows ? SMALL_FETCH : window_rows;
}

/* A cursor that was declared ahead of a write is lost if that is rolled back. */
static bool
needs_cursor(const PxStream *stream)
{
	return has_more_to_fetch(stream) && stream->nfetched == 0 &&
		   !px_cursor_exists(stream->cursor);
}

/* Returns an order that declares the stream's cursor, if it needs one. */
static Order
begin_order(PxStream *stream)
{
	Order order = {.stream = stream, .cursor = stream->cursor};

	if (needs_cursor(stream))
	{
		order.cursor = px_new_cursor_number();
		order.declare = make_declare(stream, order.cursor);
	}
	return order;
}

/* Will the refill run the stream's query to its end, in one request? */
bool
px_is_taken_whole(const PxRefill *refill)
{
	const PxStream *stream = refill->stream;
	const PxStreamQuery *query = &stream->query;
	bool is_small = query->bound > 0 && query->bound <= stream->block &&
					(refill->most_rows == 0 || refill->most_rows >= query->bound);

	if (query->writes)
		return true;
	if (!needs_cursor(stream) || query->scrolls || !px_may_spill() ||
		!px_enable_pipelining)
		return false;
	if (refill->row_demand == PX_POSSIBLE)
		return query->locks && is_small;
	return query->locks || query->is_one_piece;
}

/*
 * Rows that are asked for in vain cost nearly as much as real ones, so the estimate
 * counts.
 */
static Order
make_order_of_job(const PxRefill *refill, bool is_first)
{
	PxStream *stream = refill->stream;
	double nfetched = (double) stream->nfetched;
	double likely =
		Max(1.25 * stream->scan->node->ss.ps.plan->plan_rows - nfetched, nfetched);
	PxRead *read = palloc(sizeof(PxRead));

	*read = (PxRead){
		.request = *make_first_request(stream, px_bounded_sql(&stream->query)),
		.expected_rows = Min(likely, (double) rows_for_window(refill)),
		.needs_row = is_first,
	};
	read->request.is_read = true;
	read->request.on_row = receive_row_of_job;
	if (stream->job == NULL)
	{
		read->request.sql = MemoryContextStrdup(stream->memory, read->request.sql);
		stream->job = px_create_job(&read->request);
	}
	stream->job_budget = room_for_window(refill);
	read->job = stream->job;
	return (Order){stream, .fetches = list_make1(read), .rows = rows_for_window(refill)};
}

static Order
make_order(const PxRefill *refill, bool is_first)
{
	PxStream *stream = refill->stream;
	Order order = {.stream = stream};

	Assert(px_stream_has_room(stream));
	if (px_reads_through_cursor(stream->scan))
		return make_order_of_job(refill, is_first);
	if (px_is_taken_whole(refill))
	{
		add_window(stream, px_may_spill() ? room_for_window(refill) : MaxAllocSize);
		order.rows = order.per_fetch = PG_INT64_MAX;
		order.fetches =
			list_make1(make_first_request(stream, px_bounded_sql(&stream->query)));
		return order;
	}
	order = begin_order(stream);
	order.rows = rows_for_window(refill);
	add_window(stream, px_may_spill() || order.rows > stream->block
						   ? room_for_window(refill)
						   : MaxAllocSize);
	order.per_fetch = rows_per_fetch(refill, order.rows);
	for (int64 left = order.rows; left > 0; left -= order.per_fetch)
		order.fetches = lappend(
			order.fetches, make_fetch(stream, order.cursor, Min(left, order.per_fetch)));
	return order;
}

/*
 * An error that stock might never meet must leave the remote transaction whole.  So must
 * one in a local savepoint that the server may not have been told of.
 */
static bool
must_hold_error(const PxRefill *refill, const Order *order)
{
	return refill->scan_demand == PX_POSSIBLE ||
		   (refill->row_demand == PX_POSSIBLE && list_length(order->fetches) > 1) ||
		   px_is_in_later_savepoint(refill->stream->scan);
}

static void
count_pull(const Order *order, int64 nrows)
{
	PxCounters *counters = px_counters_for(order->stream->scan->serverid);

	counters->planned_pulls += order->stream->last_window == 0;
	counters->rows_pulled += nrows;
}

static void
note_declaration(const Order *order)
{
	PxStream *stream = order->stream;

	if (order->declare != NULL && order->declare->reply.outcome == PX_SUCCEEDED)
	{
		stream->cursor = order->cursor;
		px_note_open_cursor(stream->scan->connection, stream->cursor);
	}
	else if (order->declare != NULL)
		stream->error = order->declare->reply.error;
}

static void
take_delivery_of_job(const Order *order)
{
	PxStream *stream = order->stream;
	const PxReply *reply = &((PxRequest *) linitial(order->fetches))->reply;

	if (stream->query.is_pull && reply->outcome == PX_SUCCEEDED)
		count_pull(order, reply->nrows);
	stream->last_window = order->rows;
	stream->is_at_end =
		stream->query.bound > 0 && stream->nfetched >= stream->query.bound;
}

static void
take_delivery(const Order *order)
{
	PxStream *stream = order->stream;
	int64 left = order->rows;
	int64 nrows = 0;
	ListCell *lc;

	note_declaration(order);

	/* The rows of a request that fails do not count.  A FETCH has then sent none. */
	foreach(lc, order->fetches)
	{
		const PxReply *reply = &((PxRequest *) lfirst(lc))->reply;

		if (reply->outcome == PX_FAILED)
			stream->error = reply->error;
		if (reply->outcome != PX_SUCCEEDED)
			break;
		nrows += reply->nrows;
		stream->nwritten = reply->ncounted;
		stream->is_at_end |= reply->nrows < Min(left, order->per_fetch);
		left -= order->per_fetch;
	}
	if (stream->query.is_pull)
		count_pull(order, nrows);
	stream->nfetched += nrows;
	stream->is_at_end |=
		stream->query.bound > 0 && stream->nfetched >= stream->query.bound;
	if (nrows == 0)
		return;
	stream->last_window = order->rows;
	stream->bytes_per_row =
		(double) ((Window *) llast(stream->windows))->rows.size / (double) nrows;
}

static void
connect_streams(const PxRefill *refills, int count)
{
	List *scans = NIL;

	for (int i = 0; i < count; i++)
		scans = lappend(scans, refills[i].stream->scan);
	px_connect_all(scans);
}

static bool
contends(const PxStream *stream)
{
	return stream->query.writes || stream->query.locks;
}

static void
drop_all_windows(PxStream *stream)
{
	while (stream->windows != NIL)
		drop_first_window(stream);
}

static void
forget_order(const Order *order)
{
	Assert(order->stream->nfetched == 0);
	drop_all_windows(order->stream);
	order->stream->has_first_row = true;
}

/*
 * Fetches a window for each of the streams, in one trip.  Each must have room.  If the
 * first is dry, it is no longer afterwards, unless the trip was undone or one of the
 * "checks" fails: those are requests that go ahead.  If any of the streams writes or
 * locks, so must all, and several must all be taken whole.  Returns the round trips
 * taken.
 */
int
px_refill_streams(const PxRefill *refills, int count, const List *checks)
{
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "pxrescan refill",
												 ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	Order *orders = palloc(count * sizeof(Order));
	PxTripKind kind = PX_TRIP_PLAIN;
	List *requests = list_copy(checks);
	bool is_undone = false;
	int round_trips = 1;

	connect_streams(refills, count);
	for (int i = 0; i < count; i++)
	{
		Assert(contends(refills[i].stream) == contends(refills[0].stream));
		orders[i] = make_order(&refills[i], i == 0);
		if (orders[i].declare != NULL)
			requests = lappend(requests, orders[i].declare);
		requests = list_concat(requests, orders[i].fetches);
		if (must_hold_error(&refills[i], &orders[i]))
			kind = PX_TRIP_EARLY;
	}
	if (contends(refills[0].stream) && px_spans_connections(requests))
		is_undone = !px_try_tentatively(requests);
	else
		round_trips = px_run_reads(kind, requests);
	for (int i = 0; i < count; i++)
	{
		if (is_undone)
			forget_order(&orders[i]);
		else if (orders[i].stream->job != NULL)
			take_delivery_of_job(&orders[i]);
		else
			take_delivery(&orders[i]);
	}
	Assert(checks != NIL || is_undone || !px_stream_is_dry(refills[0].stream));
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
	return round_trips + is_undone;
}

/*
 * Declares the cursors of those streams that have none, so that they see no later write.
 * An error is held until a row is wanted.  The list may have NULL members.
 */
void
px_declare_streams(const List *streams)
{
	List *orders = NIL;
	List *requests = NIL;
	const ListCell *lc;

	foreach(lc, streams)
	{
		if (lfirst(lc) == NULL || !needs_cursor(lfirst(lc)))
			continue;
		orders = lappend(orders, palloc(sizeof(Order)));
		*(Order *) llast(orders) = begin_order(lfirst(lc));
		requests = lappend(requests, ((Order *) llast(orders))->declare);
	}
	if (requests == NIL)
		return;
	px_run_trip(PX_TRIP_EARLY, requests);
	foreach(lc, orders)
		note_declaration(lfirst(lc));

	/* One that failed has held up those after it. */
	px_declare_streams(streams);
}

/*
 * Returns a packed row that is good until the stream is next used, or NULL after the
 * last.  It must not be dry.  An error that was held is raised when its turn comes.
 */
const char *
px_next_stream_row(PxStream *stream)
{
	Window *window;
	uint32 tag;
	uint32 size;

	Assert(!px_stream_is_dry(stream));
	if (stream->nreturned == stream->nfetched)
	{
		if (stream->error != NULL)
			px_raise_error(stream->error);

		/* Stock finds the end of a full block with another FETCH, which replaces it. */
		while (stream->windows != NIL && stream->nreturned >= stream->block)
			drop_first_window(stream);
		return NULL;
	}
	while (is_read(linitial(stream->windows)))
		drop_first_window(stream);
	window = linitial(stream->windows);
	stream->nreturned++;
	return px_spool_read(&window->rows, &window->position, window->rows.size, &tag,
						 &size);
}

/* The count in the command tag of a statement that writes, once it has been run. */
int64
px_rows_written(const PxStream *stream)
{
	Assert(stream->query.writes && stream->is_at_end);
	return stream->nwritten;
}

/* A cursor that is rewound still sees no later write.  Before 15, any can be. */
static bool
rewind_cursor(PxStream *stream)
{
	if (stream->error != NULL || !px_cursor_exists(stream->cursor) ||
		!(stream->query.scrolls || stream->scan->connection->session.major < 15))
		return false;
	px_run_trip(
		PX_TRIP_PLAIN,
		list_make1(make_request(
			stream, psprintf("MOVE BACKWARD ALL IN " PX_CURSOR_NAME, stream->cursor),
			PX_ALL_AT_ONCE)));
	drop_all_windows(stream);
	stream->nfetched = stream->nreturned = 0;
	stream->is_at_end = false;
	stream->has_first_row = true;
	return true;
}

/*
 * Goes back to the first row and returns true, if stock would still have its first block
 * in hand or would rewind.  Otherwise stock runs the query again, and the stream is to be
 * closed.
 */
bool
px_rewind_stream(PxStream *stream)
{
	ListCell *lc;

	if (stream->nreturned > stream->block || !stream->has_first_row)
		return rewind_cursor(stream);
	foreach(lc, stream->windows)
		((Window *) lfirst(lc))->position = 0;
	stream->nreturned = 0;
	return true;
}

/* Frees the stream.  Its cursor is closed with the connection's next trip. */
void
px_close_stream(PxStream *stream)
{
	if (stream->job != NULL)
		px_abandon_job(stream->job);
	drop_all_windows(stream);
	MemoryContextDelete(stream->memory);
}
