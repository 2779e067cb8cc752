/*
 * round_trip.c
 *	  Starts an exchange on each connection that has requests, and waits for them all.
 *
 * There is one trip at a time.  It has ended when its function returns, unless it is a
 * "background" trip.  That one is in flight while other code runs, until its rows are
 * needed or another trip is to begin.
 *
 * If a trip is left by an error, px_abandon_trip() winds the exchanges up during abort.
 * The executor's memory may be gone by then, hence trip_memory.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "remote/deadlock.h"
#include "remote/error.h"
#include "remote/pipeline.h"
#include "remote/round_trip.h"
#include "stats.h"

#define CLEANUP_LIMIT_MS 30000 /* as long as postgres_fdw waits */
#define GRACE_MS 500

/*
 * Each savepoint that has locked or written takes a subtransaction id.  More than 64 in
 * one transaction slow down every snapshot on that server.
 */
#define MOST_SAVEPOINTS 8

/* What the tentative trips of one statement have come to. */
typedef struct Savepoints
{
	TimestampTz started_at;
	CommandId command;
	int nkept;
	bool has_undone;
} Savepoints;

/* A trip that nobody is waiting for yet. */
typedef struct Background
{
	const List *requests; /* NIL if there is none */
	int level;			  /* of the transaction's nesting, when it began */
	ResourceOwner owner;  /* of any files that its rows go to */
	void (*on_end)(void *arg);
	void *arg;
} Background;

static Background background;
static MemoryContext trip_memory; /* reset after each trip */
static List *exchanges;
static WaitEventSet *wait_set;

static void
drop_wait_set(void)
{
	if (wait_set != NULL)
		FreeWaitEventSet(wait_set);
	wait_set = NULL;
}

static bool
any_is_busy(void)
{
	ListCell *lc;

	foreach(lc, exchanges)
	{
		if (px_exchange_events(lfirst(lc)) != 0)
			return true;
	}
	return false;
}

static void
build_wait_set(void)
{
	ListCell *lc;

	wait_set = px_create_wait_set(list_length(exchanges));
	foreach(lc, exchanges)
	{
		PxExchange *exchange = lfirst(lc);

		if (px_exchange_events(exchange) != 0)
			AddWaitEventToSet(wait_set, px_exchange_events(exchange),
							  PQsocket(px_exchange_connection(exchange)->conn), NULL,
							  exchange);
	}
}

static void
watch_for_deadlock(PxDeadlockWatch *watch)
{
	List *waiting = NIL;
	ListCell *lc;

	foreach(lc, exchanges)
	{
		if (px_exchange_events(lfirst(lc)) != 0)
			waiting = lappend(waiting, px_exchange_connection(lfirst(lc)));
	}
	px_look_for_deadlock(watch, waiting);
	list_free(waiting);
}

static void
finish_exchanges(void)
{
	PxDeadlockWatch watch = {0};
	TimestampTz began = GetCurrentTimestamp();
	ListCell *lc;

	foreach(lc, exchanges)
		px_advance_exchange(lfirst(lc));
	while (any_is_busy())
	{
		WaitEvent events[16];
		int nevents;

		if (wait_set == NULL)
			build_wait_set();
		nevents = WaitEventSetWait(wait_set, px_time_until_look(&watch), events,
								   lengthof(events), px_wait_event());
		if (nevents == 0)
			watch_for_deadlock(&watch);
		for (int i = 0; i < nevents; i++)
		{
			PxExchange *exchange = events[i].user_data;
			uint32 awaited;

			if (exchange == NULL)
			{
				ResetLatch(MyLatch);
				continue;
			}
			watch.next_look = 0;
			awaited = px_exchange_events(exchange);
			if (awaited != 0)
				px_advance_exchange(exchange);

			/*
			 * The set is rebuilt if an exchange now waits for other events.  One that has
			 * finished is left in it, until its socket wakes us for nothing.
			 */
			if (awaited == 0 || (px_exchange_events(exchange) != awaited &&
								 px_exchange_events(exchange) != 0))
				drop_wait_set();
		}
		CHECK_FOR_INTERRUPTS();
	}
	drop_wait_set();
	px_traffic.waits++;
	px_traffic.wait_us += GetCurrentTimestamp() - began;
}

/* Returns the memory context to switch back to. */
static MemoryContext
begin_trip(void)
{
	Assert(exchanges == NIL);
	if (trip_memory == NULL)
		trip_memory = AllocSetContextCreate(TopMemoryContext, "pxrescan trip",
											ALLOCSET_DEFAULT_SIZES);
	return MemoryContextSwitchTo(trip_memory);
}

static void
end_trip(void)
{
	ListCell *lc;

	foreach(lc, exchanges)
		px_end_exchange(lfirst(lc));
	exchanges = NIL;
	MemoryContextReset(trip_memory);
}

static PxExchange *
exchange_for(PxConnection *connection)
{
	ListCell *lc;

	foreach(lc, exchanges)
	{
		if (px_exchange_connection(lfirst(lc)) == connection)
			return lfirst(lc);
	}
	exchanges = lappend(exchanges, px_create_exchange(connection));
	return llast(exchanges);
}

static void
connect_for(const List *requests)
{
	List *scans = NIL;
	const ListCell *lc;

	foreach(lc, requests)
	{
		if (scans == NIL || llast(scans) != ((PxRequest *) lfirst(lc))->scan)
			scans = lappend(scans, ((PxRequest *) lfirst(lc))->scan);
	}
	px_connect_all(scans);
	list_free(scans);
}

/* The requests could write what another statement is not to see, or begin a savepoint. */
static void
declare_cursors_before(const List *requests)
{
	const ListCell *lc;

	foreach(lc, requests)
	{
		const PxRequest *request = lfirst(lc);
		const ForeignScanState *node = request->writes ? NULL : request->scan->node;
		dlist_head *cursors = &request->scan->connection->undeclared;

		while (!dlist_is_empty(cursors))
		{
			PxUndeclared *oldest = dlist_head_element(PxUndeclared, link, cursors);

			if (node != NULL && oldest->estate == node->ss.ps.state)
				break;
			oldest->declare(oldest);
		}
	}
}

/* Connecting reads the catalogs, so it is all done before any exchange is made. */
static void
start_exchanges(PxTripKind kind, const List *requests)
{
	MemoryContext caller;
	const ListCell *lc;

	px_finish_background_trip();
	connect_for(requests);
	declare_cursors_before(requests);
	caller = begin_trip();
	foreach(lc, requests)
		px_add_to_exchange(exchange_for(((PxRequest *) lfirst(lc))->scan->connection),
						   lfirst(lc));
	foreach(lc, exchanges)
		px_start_exchange(lfirst(lc), kind);
	MemoryContextSwitchTo(caller);
}

/* A write to a shard's own foreign table gives its transaction no id. */
static void
note_counted_writes(const List *requests)
{
	const ListCell *lc;

	foreach(lc, requests)
	{
		const PxRequest *request = lfirst(lc);

		if (request->writes && request->reply.ncounted > 0)
			request->scan->connection->xact.may_have_written = true;
	}
}

/* Returns the number of round trips on the busiest connection. */
static int
finish_trip(PxTripKind kind, const List *requests)
{
	bool must_roll_back = false;
	int for_copies = 0;
	List *to_resend = NIL;
	ListCell *lc;

	finish_exchanges();
	foreach(lc, exchanges)
		must_roll_back |= px_start_rollback(lfirst(lc));
	if (must_roll_back)
		finish_exchanges();
	foreach(lc, exchanges)
	{
		for_copies = Max(for_copies, px_round_trips_of_copies(lfirst(lc)));
		to_resend = list_concat(to_resend, px_requests_to_resend(lfirst(lc)));
	}
	end_trip();

	note_counted_writes(requests);
	px_traffic.waits += for_copies;

	/* A connection that has just been opened is never taken to be stale. */
	return 1 + for_copies + must_roll_back + px_run_trip(kind, to_resend);
}

/*
 * Runs the requests, those on one connection in list order, and fills in their replies.
 * Returns the number of round trips on the busiest connection.
 */
int
px_run_trip(PxTripKind kind, const List *requests)
{
	if (requests == NIL)
		return 0;
	start_exchanges(kind, requests);
	return finish_trip(kind, requests);
}

/*
 * Sends the requests in a plain trip, and returns at once.  They must last until
 * px_finish_background_trip(), which must come before the current subtransaction commits.
 * That calls "on_end", unless an error has had the trip abandoned.
 */
void
px_start_background_trip(const List *requests, void (*on_end)(void *arg), void *arg)
{
	start_exchanges(PX_TRIP_PLAIN, requests);
	background = (Background){requests, GetCurrentTransactionNestLevel(),
							  CurrentResourceOwner, on_end, arg};
}

/* Waits for the background trip, if there is one. */
void
px_finish_background_trip(void)
{
	Background trip = background;
	ResourceOwner caller = CurrentResourceOwner;
	ListCell *lc;

	if (trip.requests == NIL)
		return;
	Assert(trip.level <= GetCurrentTransactionNestLevel());
	background.requests = NIL;
	foreach(lc, exchanges)
		px_begin_to_wait(lfirst(lc));
	CurrentResourceOwner = trip.owner;
	finish_trip(PX_TRIP_PLAIN, trip.requests);
	CurrentResourceOwner = caller;
	trip.on_end(trip.arg);
}

static void
wind_up_exchanges(TimestampTz deadline)
{
	ListCell *lc;

	foreach(lc, exchanges)
		px_wind_up_exchange(lfirst(lc), deadline);
	end_trip();
}

static TimestampTz
cleanup_deadline(void)
{
	return TimestampTzPlusMilliseconds(GetCurrentTimestamp(), CLEANUP_LIMIT_MS);
}

static void
start_commands(const List *commands)
{
	MemoryContext caller;
	const ListCell *lc;

	px_finish_background_trip();
	caller = begin_trip();
	foreach(lc, commands)
	{
		PxCommand *command = lfirst(lc);

		exchanges = lappend(exchanges, px_create_exchange(command->connection));
		px_start_command(llast(exchanges), command);
	}
	MemoryContextSwitchTo(caller);
}

/* Describes a command, in the current memory context. */
PxCommand *
px_make_command(PxConnection *connection, const char *sql, int depth)
{
	PxCommand *command = palloc(sizeof(PxCommand));

	*command = (PxCommand){connection, sql, depth};
	return command;
}

/*
 * Runs commands on different connections at once, and waits for them all.  Returns the
 * first that has failed, or NULL.
 */
const PxCommand *
px_try_commands(const List *commands)
{
	const ListCell *lc;

	if (commands == NIL)
		return NULL;
	start_commands(commands);
	finish_exchanges();
	foreach(lc, exchanges)
		px_conclude_command(lfirst(lc));
	end_trip();
	foreach(lc, commands)
	{
		if (!((PxCommand *) lfirst(lc))->has_succeeded)
			return lfirst(lc);
	}
	return NULL;
}

/* The same, but a failure is raised. */
static void
run_commands(const List *commands)
{
	const PxCommand *failed = px_try_commands(commands);

	if (failed != NULL)
		px_raise_error(failed->error);
}

/*
 * The same for a transaction that is past failing.  The wait has a limit and cannot be
 * cancelled, and the connection of a command that fails is lost.
 */
void
px_run_cleanup(const List *commands)
{
	const ListCell *lc;

	if (commands == NIL)
		return;
	start_commands(commands);
	wind_up_exchanges(cleanup_deadline());
	foreach(lc, commands)
	{
		if (!((PxCommand *) lfirst(lc))->has_succeeded)
			px_lose_connection(((PxCommand *) lfirst(lc))->connection);
	}
}

/* Takes back all that the requests did in the last trip, which was tentative. */
static void
undo_trip(const List *requests)
{
	List *connections = NIL;
	List *commands = NIL;
	const ListCell *lc;

	foreach(lc, requests)
	{
		PxRequest *request = lfirst(lc);

		connections = list_append_unique_ptr(connections, request->scan->connection);
		if (!request->is_check)
			request->reply =
				(PxReply){.outcome = PX_NOT_RUN, .error = request->reply.error};
	}
	foreach(lc, connections)
	{
		PxConnection *connection = lfirst(lc);
		int depth = connection->xact.depth;

		if (depth > connection->xact.live_depth)
			commands = lappend(commands,
							   px_make_command(connection, px_rollback_to(depth), depth));
	}
	run_commands(commands);
}

/* To be called first of all during abort. */
void
px_abandon_trip(void)
{
	TimestampTz grace;
	TimestampTz deadline;
	ListCell *lc;

	/*
	 * An outer level's background trip can go on.  Had the failed subtransaction used any
	 * server, it would have finished that trip first, so it has nothing to roll back.
	 */
	if (background.requests != NIL &&
		background.level < GetCurrentTransactionNestLevel() &&
		!in_error_recursion_trouble())
		return;
	background.requests = NIL;
	if (exchanges == NIL)
		return;
	drop_wait_set();
	grace = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), GRACE_MS);
	deadline = cleanup_deadline();
	foreach(lc, exchanges)
		px_interrupt_exchange(lfirst(lc), grace, deadline);
	wind_up_exchanges(deadline);
}

/* Are the requests for more than one connection? */
bool
px_spans_connections(const List *requests)
{
	const ListCell *lc;

	foreach(lc, requests)
	{
		if (((PxRequest *) lfirst(lc))->scan->connection !=
			((PxRequest *) linitial(requests))->scan->connection)
			return true;
	}
	return false;
}

/* The count starts afresh with each statement. */
static Savepoints *
savepoints_of_statement(void)
{
	static Savepoints savepoints;

	if (savepoints.started_at != GetCurrentStatementStartTimestamp() ||
		savepoints.command != GetCurrentCommandId(false))
		savepoints =
			(Savepoints){GetCurrentStatementStartTimestamp(), GetCurrentCommandId(false)};
	return &savepoints;
}

/*
 * Runs the requests in a tentative trip, and returns the round trips taken.  Returns 0,
 * with nothing done, if one fails or would have to wait for a lock, or if a server cannot
 * be sent such a trip.
 *
 * Once a statement has kept its share of savepoints, and has met no other writer, its
 * trips are plain ones.  A deadlock that they lead to is found like any other.
 */
int
px_try_tentatively(const List *requests)
{
	Savepoints *savepoints = savepoints_of_statement();
	bool is_plain = savepoints->nkept >= MOST_SAVEPOINTS && !savepoints->has_undone;
	bool has_succeeded = true;
	int round_trips;
	const ListCell *lc;

	connect_for(requests);
	foreach(lc, requests)
	{
		const PxRequest *request = lfirst(lc);

		if (!request->scan->connection->session.takes_batches)
			return 0;
		is_plain &= !request->is_check;
	}
	round_trips = px_run_trip(is_plain ? PX_TRIP_PLAIN : PX_TRIP_TENTATIVE, requests);
	foreach(lc, is_plain ? NIL : requests)
		has_succeeded &= ((PxRequest *) lfirst(lc))->reply.outcome == PX_SUCCEEDED;
	if (has_succeeded)
	{
		savepoints->nkept++;
		return round_trips;
	}
	savepoints->has_undone = true;
	undo_trip(requests);
	return 0;
}
