/*
 * cursor.c
 *	  Reads a remote cursor in few round trips, and yet stops where stock would.
 *
 * Stock fetches a "block" of fetch_size rows at a time, and meets a remote error only in
 * a block that it needs.  One round trip here brings a "fetch" of rows:
 *
 * - If they are certain to be needed, the fetches grow quickly, and rows_in_command()
 *   says how they are divided.
 *
 * - If not, it is a FETCH for each block, in a savepoint.  An error is held until its
 *   block is reached.  The first fetch is one block, and each is twice the last.
 *
 * Once a scan of certain rows has proved long, each fetch is asked for in a background
 * trip, so that the shard finds its rows while those of the last are being used.
 *
 * A query needs no cursor if its rows are certain, and it is marked is_one_piece or locks
 * them.
 *
 * A cursor that reads through a shared cursor is a job there.  Its rows also arrive when
 * a later job is fetched, and an error is raised as soon as it is met.
 *
 * Statements that wrote or locked on several servers side by side could deadlock with one
 * another where no server could see it.  So such a trip is tentative: if any request
 * would have to wait, all are undone, and the caller is to send them in order.
 *
 * A fetch's rows are meant to fit in half of the budget, since a cursor holds two at
 * most.  If they prove wider than those before, they go to a temporary file.  Under a low
 * temp_file_limit a fetch is one block, which stays in memory as stock's does.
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
#include "remote/shard_stats.h"
#include "remote/shared_cursor.h"
#include "remote/xact.h"
#include "settings.h"
#include "stats.h"

/* Before any row has shown how wide they are, no more are asked for than this. */
#define FIRST_FETCH_ROWS 2000
#define CERTAIN_GROWTH 8

/* With fetches of so many bytes the waits no longer show, so they grow no further. */
#define AMPLE_FETCH (768.0 * 1024)

/* Of temp_file_limit, what each row of a fetch is allowed in case it proves wide. */
#define FILE_KB_PER_ROW 256

/* postgres_fdw's default fetch_size. */
#define SMALL_FETCH 100

typedef struct Fetch
{
	PxSpool rows;
	int64 position;
} Fetch;

struct PxCursor
{
	MemoryContext memory; /* holds this struct too */
	PxFdwScan *scan;
	PxCursorQuery query;
	int block;						/* postgres_fdw's fetch_size */
	uint32 number;					/* the remote one's, once it has been declared */
	PxJob *job;						/* in place of that, or NULL */
	Size job_budget;				/* for each of its fetches */
	List *fetches;					/* the first is being read */
	bool may_be_binary;				/* as the first row must show, once there is one */
	bool is_at_end;					/* the remote cursor has no more rows to give */
	PxRemoteError *error;			/* which follows the last fetch */
	struct Requests *in_background; /* for the last fetch, if that has yet to arrive */

	int64 nfetched;
	int64 nreturned;
	int64 nwritten;
	int64 last_fetch;	  /* rows asked for */
	double bytes_per_row; /* in that fetch */
	bool has_first_row;	  /* no fetch has been dropped */
	MemoryContextCallback on_delete;
};

/* A portal that has failed does not end its scans, but their memory is freed. */
static void
give_up_cursor(void *arg)
{
	px_note_overdue_cursor(((PxCursor *) arg)->number);
}

static TupleDesc
tuple_desc_of(const PxFdwScan *scan)
{
	return scan->node->ss.ss_ScanTupleSlot->tts_tupleDescriptor;
}

/* Prepares to run the query, which is copied but for its SQL.  It contacts no server. */
PxCursor *
px_open_cursor(PxFdwScan *scan, const PxCursorQuery *query)
{
	MemoryContext memory = AllocSetContextCreate(
		scan->node->ss.ps.state->es_query_cxt, "pxrescan cursor", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	PxCursor *cursor = palloc(sizeof(PxCursor));

	*cursor = (PxCursor){
		.memory = memory,
		.scan = scan,
		.query = *query,
		.block = px_scan_fetch_size(px_scan_plan(scan)),
		.bytes_per_row = (double) px_spooled_size(scan->node->ss.ps.plan->plan_width),
		.may_be_binary =
			px_enable_pipelining && px_gains_by_binary(tuple_desc_of(scan), query->attrs),
		.has_first_row = true,
		.on_delete = {.func = give_up_cursor, .arg = cursor},
	};
	MemoryContextRegisterResetCallback(memory, &cursor->on_delete);
	cursor->query.params = palloc(query->nparams * sizeof(char *));
	for (int i = 0; i < query->nparams; i++)
		cursor->query.params[i] = query->params[i] ? pstrdup(query->params[i]) : NULL;
	MemoryContextSwitchTo(caller);
	return cursor;
}

static bool
is_read(const Fetch *fetch)
{
	return fetch->position == fetch->rows.size;
}

static bool
has_more_to_fetch(const PxCursor *cursor)
{
	return !cursor->is_at_end && cursor->error == NULL &&
		   (cursor->job == NULL || !px_job_has_ended(cursor->job));
}

/* Must it be refilled before it can give its next row? */
bool
px_cursor_is_empty(const PxCursor *cursor)
{
	return has_more_to_fetch(cursor) && cursor->nreturned == cursor->nfetched;
}

/* Could it take another fetch now? */
bool
px_cursor_has_room(const PxCursor *cursor)
{
	return has_more_to_fetch(cursor) && cursor->in_background == NULL &&
		   (list_length(cursor->fetches) < 2 || is_read(linitial(cursor->fetches)));
}

static Size
room_for_fetch(const PxRefill *refill)
{
	return refill->budget / 2;
}

/* The rows that are likely to be left.  A scan that has outrun its estimate goes on. */
static double
likely_rows(const PxCursor *cursor)
{
	double nfetched = (double) cursor->nfetched;

	return Max(1.25 * cursor->scan->node->ss.ps.plan->plan_rows - nfetched, nfetched);
}

/* Where the budget allows, wide rows take no more round trips than stock's blocks do. */
static int64
rows_for_fetch(const PxRefill *refill)
{
	const PxCursor *cursor = refill->cursor;
	PxDemand demand = refill->row_demand;
	double ample = Max(AMPLE_FETCH, (cursor->block + 1.0) * cursor->bytes_per_row);
	double bytes = Min((double) room_for_fetch(refill) * 3 / 4, ample);
	int64 bound = cursor->query.bound;
	int64 fitting = (int64) (bytes / cursor->bytes_per_row);
	bool may_grow =
		px_enable_pipelining && !(cursor->query.locks && demand == PX_POSSIBLE);
	int64 rows = cursor->block;

	if (may_grow && cursor->last_fetch > 0 && demand == PX_CERTAIN)
		rows = Max(cursor->last_fetch, FIRST_FETCH_ROWS) * CERTAIN_GROWTH;
	else if (may_grow && cursor->last_fetch > 0)
		rows = cursor->last_fetch * 2;
	else if (may_grow && (demand == PX_CERTAIN || bound > 0))
		rows = Max(FIRST_FETCH_ROWS, cursor->block);

	rows = Max(Min(rows, fitting), 1);
	if (!px_may_spill())
		rows = Min(rows, Max(temp_file_limit / FILE_KB_PER_ROW, cursor->block));
	if (demand == PX_POSSIBLE)
		rows = Max(rows / cursor->block, 1) * cursor->block;
	if (refill->most_rows > 0)
		rows = Min(rows, refill->most_rows);
	return bound > 0 ? Min(rows, bound - cursor->nfetched) : rows;
}

static void
drop_first_fetch(PxCursor *cursor)
{
	Fetch *fetch = linitial(cursor->fetches);

	cursor->has_first_row &= fetch->rows.size == 0;
	px_spool_free(&fetch->rows);
	pfree(fetch);
	cursor->fetches = list_delete_first(cursor->fetches);
}

static void
add_fetch(PxCursor *cursor, Size budget)
{
	MemoryContext caller = MemoryContextSwitchTo(cursor->memory);
	Fetch *fetch = palloc0(sizeof(Fetch));

	while (cursor->fetches != NIL && is_read(linitial(cursor->fetches)))
		drop_first_fetch(cursor);
	px_spool_init(&fetch->rows, budget, 0);
	cursor->fetches = lappend(cursor->fetches, fetch);
	MemoryContextSwitchTo(caller);
}

static void
receive_row(void *arg, const PGresult *result, int row)
{
	PxCursor *cursor = arg;
	Fetch *fetch = llast(cursor->fetches);
	int size = (int) px_packed_size(result, row, 0, cursor->query.ncolumns);

	if (cursor->nfetched == 0 && fetch->rows.size == 0 && cursor->may_be_binary)
		cursor->may_be_binary =
			px_could_be_binary(result, tuple_desc_of(cursor->scan), cursor->query.attrs);
	px_pack_row(result, row, 0, cursor->query.ncolumns,
				px_spool_add(&fetch->rows, 0, size));
}

static void
receive_row_of_job(void *arg, const PGresult *result, int row)
{
	PxCursor *cursor = arg;

	if (cursor->fetches == NIL || ((Fetch *) llast(cursor->fetches))->position > 0)
		add_fetch(cursor, cursor->job_budget);
	receive_row(cursor, result, row);
	cursor->nfetched++;
}

/* One cursor's requests in a trip. */
typedef struct Requests
{
	PxCursor *cursor;
	uint32 number;
	PxRequest *declare; /* NULL if the remote cursor exists */
	List *fetches;
	List *counts; /* of the rows that each asks for; NIL if one is to bring them all */
	int64 rows;	  /* in all */
} Requests;

static PxRequest *
make_request(PxCursor *cursor, const char *sql, PxDelivery delivery)
{
	PxRequest *request = palloc(sizeof(PxRequest));

	*request = (PxRequest){.scan = cursor->scan,
						   .sql = sql,
						   .shown_sql = cursor->query.sql,
						   .is_stocks = cursor->query.is_stocks,
						   .writes = cursor->query.writes,
						   .delivery = delivery,
						   .on_row = receive_row,
						   .arg = cursor};
	return request;
}

static PxRequest *
make_first_request(PxCursor *cursor, const char *sql)
{
	PxRequest *request = make_request(cursor, sql, PX_ROW_BY_ROW);

	request->nparams = cursor->query.nparams;
	request->params = cursor->query.params;
	return request;
}

/* With the bound, the shard can sort fewer rows, or choose a plan that starts fast. */
const char *
px_bounded_sql(const PxCursorQuery *query)
{
	return query->bound > 0 && !query->has_limit
			   ? psprintf("%s LIMIT " INT64_FORMAT, query->sql, query->bound)
			   : query->sql;
}

static PxRequest *
make_declare(PxCursor *cursor, uint32 number)
{
	return make_first_request(cursor,
							  psprintf("DECLARE " PX_CURSOR_NAME "%s CURSOR FOR\n%s",
									   number, cursor->query.scrolls ? " SCROLL" : "",
									   px_bounded_sql(&cursor->query)));
}

/*
 * libpq is to hold all the rows only if they are few, narrow, and no more than stock's.
 */
static PxRequest *
make_fetch_command(PxCursor *cursor, uint32 number, int64 nrows)
{
	PxDelivery delivery = PX_IN_CHUNKS;
	PxRequest *fetch;

	if (cursor->last_fetch == 0 || cursor->bytes_per_row > BLCKSZ)
		delivery = PX_ROW_BY_ROW;
	else if (nrows <= Min(cursor->block, SMALL_FETCH))
		delivery = PX_ALL_AT_ONCE;
	fetch = make_request(
		cursor, psprintf("FETCH " INT64_FORMAT " FROM " PX_CURSOR_NAME, nrows, number),
		delivery);
	fetch->is_binary = cursor->nfetched > 0 && cursor->may_be_binary &&
					   cursor->scan->connection->session.takes_batches;
	return fetch;
}

/*
 * The size of a fetch's next FETCH, when "done" of its rows have been asked for.  A
 * statement_timeout on the shard was set with stock's FETCHes in mind.
 *
 * A shard sends nothing until it has found all of a FETCH's rows, so small ones let it
 * work while we store the last.  Those past the cursor's end are wasted, so the rows that
 * are not likely to be there go in one.
 */
static int
rows_in_command(const PxRefill *refill, int64 done, int64 fetch_rows)
{
	const PxCursor *cursor = refill->cursor;
	int64 rows = fetch_rows - done;

	if (refill->row_demand == PX_POSSIBLE ||
		cursor->scan->connection->session.timeout_ms != 0)
		rows = Min(rows, cursor->block);
	else if (cursor->nfetched > 0 && (double) done < likely_rows(cursor))
		rows = Min(rows, SMALL_FETCH);
	return (int) Min(rows, INT_MAX);
}

/*
 * A first fetch comes as text.  If a second is expected in any case, and could be binary,
 * most of the rows are better left to that.
 */
static bool
only_shows_types(const PxRefill *refill, int64 fetch_rows)
{
	const PxCursor *cursor = refill->cursor;

	return cursor->nfetched == 0 && cursor->may_be_binary && cursor->query.bound < 0 &&
		   refill->row_demand == PX_CERTAIN && refill->most_rows == 0 &&
		   cursor->scan->node->ss.ps.plan->plan_rows > (double) fetch_rows;
}

/* A cursor that was declared ahead of a write is lost if that is rolled back. */
static bool
needs_cursor(const PxCursor *cursor)
{
	return has_more_to_fetch(cursor) && cursor->nfetched == 0 &&
		   !px_cursor_exists(cursor->number);
}

/* Begins with a DECLARE, if there is no remote cursor yet. */
static Requests
begin_requests(PxCursor *cursor)
{
	Requests asked = {.cursor = cursor, .number = cursor->number};

	if (needs_cursor(cursor))
	{
		asked.number = px_new_cursor_number();
		asked.declare = make_declare(cursor, asked.number);
	}
	return asked;
}

/* Will the refill run the cursor's query to its end, in one request? */
bool
px_is_taken_whole(const PxRefill *refill)
{
	const PxCursor *cursor = refill->cursor;
	const PxCursorQuery *query = &cursor->query;
	bool is_small = query->bound > 0 && query->bound <= cursor->block &&
					(refill->most_rows == 0 || refill->most_rows >= query->bound);

	if (query->writes)
		return true;
	if (!needs_cursor(cursor) || query->scrolls || !px_may_spill() ||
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
static Requests
make_requests_of_job(const PxRefill *refill, bool is_first)
{
	PxCursor *cursor = refill->cursor;
	PxRead *read = palloc(sizeof(PxRead));

	*read = (PxRead){
		.request = *make_first_request(cursor, px_bounded_sql(&cursor->query)),
		.expected_rows = Min(likely_rows(cursor), (double) rows_for_fetch(refill)),
		.needs_row = is_first,
	};
	read->request.is_read = true;
	read->request.on_row = receive_row_of_job;
	if (cursor->job == NULL)
	{
		read->request.sql = MemoryContextStrdup(cursor->memory, read->request.sql);
		cursor->job = px_create_job(&read->request);
	}
	cursor->job_budget = room_for_fetch(refill);
	read->job = cursor->job;
	return (Requests){cursor, .fetches = list_make1(read),
					  .rows = rows_for_fetch(refill)};
}

static Requests
make_requests(const PxRefill *refill, bool is_first)
{
	PxCursor *cursor = refill->cursor;
	Requests asked = {.cursor = cursor};

	Assert(px_cursor_has_room(cursor));
	if (px_reads_through_cursor(cursor->scan))
		return make_requests_of_job(refill, is_first);
	if (px_is_taken_whole(refill))
	{
		add_fetch(cursor, px_may_spill() ? room_for_fetch(refill) : MaxAllocSize);
		asked.rows = PG_INT64_MAX;
		asked.fetches =
			list_make1(make_first_request(cursor, px_bounded_sql(&cursor->query)));
		return asked;
	}
	asked = begin_requests(cursor);
	asked.rows = rows_for_fetch(refill);
	if (only_shows_types(refill, asked.rows))
		asked.rows = Min(asked.rows, SMALL_FETCH);
	add_fetch(cursor, px_may_spill() || asked.rows > cursor->block
						  ? room_for_fetch(refill)
						  : MaxAllocSize);
	for (int64 done = 0; done < asked.rows; done += llast_int(asked.counts))
	{
		asked.counts =
			lappend_int(asked.counts, rows_in_command(refill, done, asked.rows));
		asked.fetches =
			lappend(asked.fetches,
					make_fetch_command(cursor, asked.number, llast_int(asked.counts)));
	}
	return asked;
}

/*
 * An error that stock might never meet must leave the remote transaction whole.  So must
 * one in a local savepoint that the server may not have been told of.
 */
static bool
must_hold_error(const PxRefill *refill, const Requests *asked)
{
	return refill->scan_demand == PX_POSSIBLE ||
		   (refill->row_demand == PX_POSSIBLE && list_length(asked->fetches) > 1) ||
		   px_is_in_later_savepoint(refill->cursor->scan);
}

static void
count_pull(const Requests *asked, int64 nrows)
{
	PxCounters *counters = px_counters_for(asked->cursor->scan->serverid);

	counters->planned_pulls += asked->cursor->last_fetch == 0;
	counters->rows_pulled += nrows;
}

static void
note_declaration(const Requests *asked)
{
	PxCursor *cursor = asked->cursor;

	if (asked->declare != NULL && asked->declare->reply.outcome == PX_SUCCEEDED)
	{
		cursor->number = asked->number;
		px_note_open_cursor(cursor->scan->connection, cursor->number);
	}
	else if (asked->declare != NULL)
		cursor->error = asked->declare->reply.error;
}

static void
take_delivery_of_job(const Requests *asked)
{
	PxCursor *cursor = asked->cursor;
	const PxReply *reply = &((PxRequest *) linitial(asked->fetches))->reply;

	if (cursor->query.is_pull && reply->outcome == PX_SUCCEEDED)
		count_pull(asked, reply->nrows);
	cursor->last_fetch = asked->rows;
	cursor->is_at_end =
		cursor->query.bound > 0 && cursor->nfetched >= cursor->query.bound;
}

static void
take_delivery(const Requests *asked)
{
	PxCursor *cursor = asked->cursor;
	int64 nrows = 0;
	ListCell *lc;

	note_declaration(asked);

	/* The rows of a request that fails do not count.  A FETCH has then sent none. */
	foreach(lc, asked->fetches)
	{
		const PxReply *reply = &((PxRequest *) lfirst(lc))->reply;

		if (reply->outcome == PX_FAILED)
			cursor->error = reply->error;
		if (reply->outcome != PX_SUCCEEDED)
			break;
		nrows += reply->nrows;
		cursor->nwritten = reply->ncounted;
		cursor->is_at_end |=
			asked->counts == NIL ||
			reply->nrows < list_nth_int(asked->counts, foreach_current_index(lc));
	}
	if (cursor->query.is_pull)
		count_pull(asked, nrows);
	cursor->nfetched += nrows;
	cursor->is_at_end |=
		cursor->query.bound > 0 && cursor->nfetched >= cursor->query.bound;
	if (nrows == 0)
		return;
	cursor->last_fetch = asked->rows;
	cursor->bytes_per_row =
		(double) ((Fetch *) llast(cursor->fetches))->rows.size / (double) nrows;
}

static void
connect_cursors(const PxRefill *refills, int count)
{
	List *scans = NIL;

	for (int i = 0; i < count; i++)
		scans = lappend(scans, refills[i].cursor->scan);
	px_connect_all(scans);
}

static bool
contends(const PxCursor *cursor)
{
	return cursor->query.writes || cursor->query.locks;
}

static void
drop_all_fetches(PxCursor *cursor)
{
	while (cursor->fetches != NIL)
		drop_first_fetch(cursor);
}

static void
forget_requests(const Requests *asked)
{
	Assert(asked->cursor->nfetched == 0);
	drop_all_fetches(asked->cursor);
	asked->cursor->has_first_row = true;
}

static int
fetch_now(const PxRefill *refills, int count, const List *checks)
{
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "pxrescan refill",
												 ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	Requests *asked = palloc(count * sizeof(Requests));
	PxTripKind kind = PX_TRIP_PLAIN;
	List *requests = list_copy(checks);
	bool is_undone = false;
	int round_trips = 1;

	connect_cursors(refills, count);
	for (int i = 0; i < count; i++)
	{
		Assert(contends(refills[i].cursor) == contends(refills[0].cursor));
		asked[i] = make_requests(&refills[i], i == 0);
		if (asked[i].declare != NULL)
			requests = lappend(requests, asked[i].declare);
		requests = list_concat(requests, asked[i].fetches);
		if (must_hold_error(&refills[i], &asked[i]))
			kind = PX_TRIP_EARLY;
	}
	if (contends(refills[0].cursor) && px_spans_connections(requests))
		is_undone = !px_try_tentatively(requests);
	else
		round_trips = px_run_reads(kind, requests);
	for (int i = 0; i < count; i++)
	{
		if (is_undone)
			forget_requests(&asked[i]);
		else if (asked[i].cursor->job != NULL)
			take_delivery_of_job(&asked[i]);
		else
			take_delivery(&asked[i]);
	}
	Assert(checks != NIL || is_undone || !px_cursor_is_empty(refills[0].cursor));
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
	return round_trips + is_undone;
}

/*
 * Whoever waits for the trip is given its error, since the remote transaction has failed.
 * The cursor keeps that too, in case it is caught.
 */
static void
take_delivery_from_background(void *arg)
{
	PxCursor *cursor = arg;
	Requests *asked = cursor->in_background;

	cursor->in_background = NULL;
	px_take_statistics(NIL, asked->fetches);
	take_delivery(asked);
	MemoryContextDelete(GetMemoryChunkContext(asked));
	if (cursor->error != NULL)
		px_raise_error(cursor->error);
}

/*
 * A shard with a statement_timeout is left out: its FETCH cannot end while the rows lie
 * unread, so the time that we spend on other work would count against it.
 */
static bool
may_fetch_in_background(const PxRefill *refill)
{
	const PxCursor *cursor = refill->cursor;
	const PxSession *session = &cursor->scan->connection->session;

	return px_enable_pipelining && refill->row_demand == PX_CERTAIN &&
		   refill->scan_demand == PX_CERTAIN && px_cursor_has_room(cursor) &&
		   cursor->job == NULL && !contends(cursor) && session->takes_batches &&
		   session->timeout_ms == 0 && !px_is_in_later_savepoint(cursor->scan);
}

/* Returns the round trips that it has begun. */
static int
fetch_in_background(const PxRefill *refill)
{
	PxCursor *cursor = refill->cursor;
	MemoryContext caller;
	Requests *asked;
	ListCell *lc;

	if (!may_fetch_in_background(refill))
		return 0;
	caller = MemoryContextSwitchTo(
		AllocSetContextCreate(cursor->memory, "pxrescan refill", ALLOCSET_DEFAULT_SIZES));
	asked = palloc(sizeof(Requests));
	*asked = make_requests(refill, true);
	Assert(asked->declare == NULL);
	foreach(lc, asked->fetches)
		((PxRequest *) lfirst(lc))->keeps_error = true;
	px_start_background_trip(asked->fetches, take_delivery_from_background, cursor);
	cursor->in_background = asked;
	MemoryContextSwitchTo(caller);
	return 1;
}

/*
 * Waits for the cursor's background fetch, if it has one.  Those rows are lost if an
 * error interrupted an earlier wait for them and was then caught.
 */
static void
await_background(const PxCursor *cursor)
{
	if (cursor->in_background != NULL)
		px_finish_background_trip();
	if (cursor->in_background != NULL)
		ereport(ERROR, (errcode(ERRCODE_IN_FAILED_SQL_TRANSACTION),
						errmsg("a query on server \"%s\" was interrupted",
							   NameStr(cursor->scan->connection->server_name))));
}

/*
 * Makes a fetch for each of the cursors, in one trip.  Each must have room, unless it is
 * the first and was found empty.  That one is then no longer empty, unless the trip was
 * undone or one of the "checks" fails: those are requests that go ahead.  If its rows are
 * on their way or have come, the others get none.  If any of the cursors writes or locks,
 * so must all, and several must all be taken whole.  Returns the round trips begun.
 */
int
px_refill_cursors(const PxRefill *refills, int count, const List *checks)
{
	const PxCursor *first = refills[0].cursor;
	bool is_long = first->nreturned > 0;
	int round_trips;

	/* A trip that the caller has made since it looked may have brought the rows. */
	if (first->in_background != NULL || (checks == NIL && !px_cursor_is_empty(first)))
	{
		Assert(checks == NIL);
		await_background(first);
		return fetch_in_background(&refills[0]);
	}
	round_trips = fetch_now(refills, count, checks);
	return round_trips + (is_long && count == 1 ? fetch_in_background(&refills[0]) : 0);
}

/*
 * Declares those of the cursors that are not yet, so that they see no later write.
 * An error is held until a row is wanted.  The list may have NULL members.
 */
void
px_declare_cursors(const List *cursors)
{
	List *asked = NIL;
	List *requests = NIL;
	const ListCell *lc;

	foreach(lc, cursors)
	{
		if (lfirst(lc) == NULL || !needs_cursor(lfirst(lc)))
			continue;
		asked = lappend(asked, palloc(sizeof(Requests)));
		*(Requests *) llast(asked) = begin_requests(lfirst(lc));
		requests = lappend(requests, ((Requests *) llast(asked))->declare);
	}
	if (requests == NIL)
		return;
	px_run_trip(PX_TRIP_EARLY, requests);
	foreach(lc, asked)
		note_declaration(lfirst(lc));

	/* One that failed has held up those after it. */
	px_declare_cursors(cursors);
}

/*
 * Returns a packed row that is good until the cursor is next used, or NULL after the
 * last.  It must not be empty.  An error that was held is raised when its turn comes.
 */
const char *
px_next_cursor_row(PxCursor *cursor)
{
	Fetch *fetch;
	uint32 tag;
	uint32 size;

	Assert(!px_cursor_is_empty(cursor));
	if (cursor->nreturned == cursor->nfetched)
	{
		if (cursor->error != NULL)
			px_raise_error(cursor->error);

		/* Stock finds the end of a full block with another FETCH, which replaces it. */
		while (cursor->fetches != NIL && cursor->nreturned >= cursor->block)
			drop_first_fetch(cursor);
		return NULL;
	}
	while (is_read(linitial(cursor->fetches)))
		drop_first_fetch(cursor);
	fetch = linitial(cursor->fetches);
	cursor->nreturned++;
	return px_spool_read(&fetch->rows, &fetch->position, fetch->rows.size, &tag, &size);
}

/* The count in the command tag of a statement that writes, once it has been run. */
int64
px_rows_written(const PxCursor *cursor)
{
	Assert(cursor->query.writes && cursor->is_at_end);
	return cursor->nwritten;
}

/* A cursor that is rewound still sees no later write.  Before 15, any can be. */
static bool
rewind_cursor(PxCursor *cursor)
{
	if (cursor->error != NULL || !px_cursor_exists(cursor->number) ||
		!(cursor->query.scrolls || cursor->scan->connection->session.major < 15))
		return false;
	px_run_trip(
		PX_TRIP_PLAIN,
		list_make1(make_request(
			cursor, psprintf("MOVE BACKWARD ALL IN " PX_CURSOR_NAME, cursor->number),
			PX_ALL_AT_ONCE)));
	drop_all_fetches(cursor);
	cursor->nfetched = cursor->nreturned = 0;
	cursor->is_at_end = false;
	cursor->has_first_row = true;
	return true;
}

/*
 * Goes back to the first row and returns true, if stock would still have its first block
 * in hand or would rewind.  Otherwise stock runs the query again, and the cursor is to be
 * closed.
 */
bool
px_rewind_cursor(PxCursor *cursor)
{
	ListCell *lc;

	await_background(cursor);
	if (cursor->nreturned > cursor->block || !cursor->has_first_row)
		return rewind_cursor(cursor);
	foreach(lc, cursor->fetches)
		((Fetch *) lfirst(lc))->position = 0;
	cursor->nreturned = 0;
	return true;
}

/* Frees the cursor.  The remote one is closed with the connection's next trip. */
void
px_close_cursor(PxCursor *cursor)
{
	if (cursor->in_background != NULL)
		px_finish_background_trip();
	if (cursor->job != NULL)
		px_abandon_job(cursor->job);
	drop_all_fetches(cursor);
	MemoryContextDelete(cursor->memory);
}
