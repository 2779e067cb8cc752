/*
 * trip.c
 *	  Sends a pipeline down each connection that has requests, and reads them all.
 *
 * A plain trip sends its requests bare.  A speculative one sends
 *
 *	  SAVEPOINT, settings, first request,
 *		  { SAVEPOINT, next request, RELEASE }...
 *	  settings back, RELEASE
 *
 * so that a request can fail without harm to the remote transaction.  A failure
 * skips the rest of the pipeline, and rolling back takes a second round trip.  It
 * undoes that request alone: an answer whose locks had been given up could not be
 * kept, since a TRUNCATE could then commit, whatever our snapshot.
 *
 * Nothing is in flight when px_run_trip() returns.  If it is left by an error, the
 * abort callbacks wind the pipelines up.  postgres_fdw cannot do so, and would lose
 * the remote transaction.  Callbacks run newest first, and ours are registered when
 * it has already made a connection, so they precede its own.  The executor's memory
 * may be gone by then, hence trip_memory.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "remote/pipeline.h"
#include "remote/trip.h"

#define OUTER_SAVEPOINT "SAVEPOINT pxrescan"
#define INNER_SAVEPOINT "SAVEPOINT pxrescan_next"

/*
 * JIT compilation would take longer than the batch.  Read-only, so that a function
 * that is wrongly declared stable cannot write for a key that stock would not send.
 * That setting alone ends with a released savepoint.
 */
#define SETTINGS_SQL                                                                     \
	"SELECT pg_catalog.current_setting('statement_timeout'), "                           \
	"pg_catalog.set_config('jit', 'off', true), "                                        \
	"pg_catalog.set_config('array_nulls', 'on', true), "                                 \
	"pg_catalog.set_config('transaction_read_only', 'on', true)"

#define RESTORE_SQL                                                                      \
	"SELECT pg_catalog.set_config('jit', NULL, true), "                                  \
	"pg_catalog.set_config('array_nulls', NULL, true)"

#define CLEANUP_LIMIT_MS 30000 /* as long as postgres_fdw waits */

/* One connection's part of a trip. */
typedef struct Leg
{
	PxConnection *connection;
	PxPipeline *pipeline;
	List *requests;
	bool is_speculative;
	int savepoints; /* of ours that the server holds, 0 to 2 */
	int timeout_ms; /* the server's statement_timeout */
} Leg;

static MemoryContext trip_memory; /* reset after each trip */
static List *legs;
static WaitEventSet *wait_set;

static void
note_savepoint(void *leg, const PGresult *result)
{
	((Leg *) leg)->savepoints++;
}

static void
note_inner_release(void *leg, const PGresult *result)
{
	((Leg *) leg)->savepoints = 1;
}

static void
note_outer_release(void *leg, const PGresult *result)
{
	((Leg *) leg)->savepoints = 0;
}

static void
note_timeout(void *leg, const PGresult *result)
{
	if (PQntuples(result) > 0)
		parse_int(PQgetvalue(result, 0, 0), &((Leg *) leg)->timeout_ms, GUC_UNIT_MS,
				  NULL);
}

static void
queue_ending(Leg *leg)
{
	px_queue_command(leg->pipeline, RESTORE_SQL, NULL);
	px_queue_command(leg->pipeline, "RELEASE " OUTER_SAVEPOINT, note_outer_release);
}

static void
queue_speculation(Leg *leg, bool time_the_link)
{
	PxPipeline *pipeline = leg->pipeline;
	ListCell *lc;

	Assert(px_takes_batches(leg->connection));
	px_queue_command(pipeline, OUTER_SAVEPOINT, note_savepoint);
	if (time_the_link)
		px_queue_flush(pipeline);
	px_queue_command(pipeline, SETTINGS_SQL, note_timeout);
	px_queue_request(pipeline, linitial(leg->requests));
	for_each_from(lc, leg->requests, 1)
	{
		px_queue_command(pipeline, INNER_SAVEPOINT, note_savepoint);
		px_queue_request(pipeline, lfirst(lc));
		px_queue_command(pipeline, "RELEASE " INNER_SAVEPOINT, note_inner_release);
	}
	queue_ending(leg);
}

static void
start_leg(Leg *leg, PxTripKind kind)
{
	ListCell *lc;

	leg->is_speculative = kind != PX_TRIP_PLAIN;
	if (leg->is_speculative)
		queue_speculation(leg, kind == PX_TRIP_SURVEY);
	foreach(lc, leg->is_speculative ? NIL : leg->requests)
		px_queue_request(leg->pipeline, lfirst(lc));
	px_queue_sync(leg->pipeline);
}

static void
start_rollback(Leg *leg)
{
	Assert(leg->savepoints == 1 || leg->savepoints == 2);
	px_clear_failure(leg->pipeline);
	px_queue_command(leg->pipeline,
					 leg->savepoints == 1 ? "ROLLBACK TO " OUTER_SAVEPOINT
										  : "ROLLBACK TO " INNER_SAVEPOINT,
					 NULL);
	queue_ending(leg);
	px_queue_sync(leg->pipeline);
}

/* Is the failure the request's own, so that other keys, or fewer, might succeed? */
static bool
is_tolerable(const Leg *leg, const PxFailure *failure)
{
	int code = px_sqlstate_of(failure->error);

	if (!leg->is_speculative || !failure->of_request)
		return false;

	/* An operator's cancel and the server's timeout share a code. */
	if (code == ERRCODE_QUERY_CANCELED)
	{
		const char *message = PQresultErrorField(failure->error, PG_DIAG_MESSAGE_PRIMARY);

		if (message != NULL && strstr(message, "user request") != NULL)
			return false;
		if (message != NULL && strstr(message, "statement timeout") != NULL)
			return true;
		return leg->timeout_ms > 0 && failure->elapsed_us >= leg->timeout_ms * 1e3;
	}
	switch (ERRCODE_TO_CATEGORY(code))
	{
		case ERRCODE_CONNECTION_EXCEPTION:
		case ERRCODE_TRANSACTION_ROLLBACK:
		case ERRCODE_OPERATOR_INTERVENTION:
			return false;
		default:
			return code != ERRCODE_LOCK_NOT_AVAILABLE;
	}
}

static void
advance_or_raise(Leg *leg)
{
	bool is_lost = px_advance_pipeline(leg->pipeline) == PX_PIPELINE_LOST;
	const PxFailure *failure = px_pipeline_failure(leg->pipeline);

	if (failure != NULL && !is_tolerable(leg, failure))
		px_raise_failure(leg->pipeline);
	if (is_lost)
	{
		px_clear_failure(leg->pipeline);
		px_raise_failure(leg->pipeline);
	}
}

static void
drop_wait_set(void)
{
	if (wait_set != NULL)
		FreeWaitEventSet(wait_set);
	wait_set = NULL;
}

/* Returns false if there is nothing to wait for. */
static bool
build_wait_set(void)
{
	ListCell *lc;

	foreach(lc, legs)
	{
		Leg *leg = lfirst(lc);
		uint32 events = px_pipeline_events(leg->pipeline);

		if (events == 0)
			continue;
		if (wait_set == NULL)
		{
			wait_set = px_create_wait_set(list_length(legs) + 2);
			AddWaitEventToSet(wait_set, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, NULL);
			if (IsUnderPostmaster)
				AddWaitEventToSet(wait_set, WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, NULL,
								  NULL);
		}
		AddWaitEventToSet(wait_set, events, PQsocket(px_pgconn(leg->connection)), NULL,
						  leg);
	}
	return wait_set != NULL;
}

static void
finish_legs(void)
{
	ListCell *lc;

	foreach(lc, legs)
		advance_or_raise(lfirst(lc));
	while (wait_set != NULL || build_wait_set())
	{
		WaitEvent events[16];
		int nevents =
			WaitEventSetWait(wait_set, -1, events, lengthof(events), px_wait_event());

		for (int i = 0; i < nevents; i++)
		{
			Leg *leg = events[i].user_data;
			uint32 awaited;

			if (leg == NULL)
			{
				ResetLatch(MyLatch);
				continue;
			}
			awaited = px_pipeline_events(leg->pipeline);
			advance_or_raise(leg);
			if (px_pipeline_events(leg->pipeline) != awaited)
				drop_wait_set();
		}
		CHECK_FOR_INTERRUPTS();
	}
}

static void
forget_legs(void)
{
	ListCell *lc;

	foreach(lc, legs)
		px_clear_failure(((Leg *) lfirst(lc))->pipeline);
	legs = NIL;
	MemoryContextReset(trip_memory);
}

/* Leaves the connection free of our pipeline and savepoints, or returns false. */
static bool
wind_up(Leg *leg, TimestampTz deadline)
{
	if (!px_drain_pipeline(leg->pipeline, deadline))
		return false;

	/* A cancel that was slow to arrive can hit the rollback. */
	for (int attempt = 0; attempt < 3 && leg->savepoints > 0; attempt++)
	{
		start_rollback(leg);
		if (!px_drain_pipeline(leg->pipeline, deadline))
			return false;
	}
	return leg->savepoints == 0;
}

static void
abandon_trip(void)
{
	TimestampTz deadline;
	ListCell *lc;

	if (legs == NIL)
		return;
	drop_wait_set();
	deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), CLEANUP_LIMIT_MS);
	foreach(lc, legs)
		px_interrupt_pipeline(((Leg *) lfirst(lc))->pipeline, deadline);
	foreach(lc, legs)
	{
		if (!wind_up(lfirst(lc), deadline))
			px_break_connection(((Leg *) lfirst(lc))->connection);
	}
	forget_legs();
}

static void
on_transaction_event(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_ABORT || event == XACT_EVENT_PARALLEL_ABORT)
		abandon_trip();
}

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId id, SubTransactionId parent,
						void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		abandon_trip();
}

static void
initialize(void)
{
	trip_memory =
		AllocSetContextCreate(TopMemoryContext, "pxrescan trip", ALLOCSET_SMALL_SIZES);
	RegisterXactCallback(on_transaction_event, NULL);
	RegisterSubXactCallback(on_subtransaction_event, NULL);
}

static Leg *
leg_for(PxConnection *connection)
{
	Leg *leg;
	ListCell *lc;

	foreach(lc, legs)
	{
		if (((Leg *) lfirst(lc))->connection == connection)
			return lfirst(lc);
	}
	leg = palloc(sizeof(Leg));
	*leg =
		(Leg){.connection = connection, .pipeline = px_create_pipeline(connection, leg)};
	legs = lappend(legs, leg);
	return leg;
}

/* Finding a connection can run user-defined code, so all are found before any leg. */
static void
make_legs(const List *requests)
{
	List *connections = NIL;
	MemoryContext caller;
	const ListCell *request;
	const ListCell *connection;

	foreach(request, requests)
		connections =
			lappend(connections, px_connection_of(((PxRequest *) lfirst(request))->scan));
	if (trip_memory == NULL)
		initialize();

	Assert(legs == NIL);
	caller = MemoryContextSwitchTo(trip_memory);
	forboth(request, requests, connection, connections)
	{
		Leg *leg = leg_for(lfirst(connection));

		leg->requests = lappend(leg->requests, lfirst(request));
	}
	MemoryContextSwitchTo(caller);
}

/*
 * Runs the requests, those on one connection in list order, and fills in their
 * replies.  Returns the number of round trips on the busiest connection.
 */
int
px_run_trip(PxTripKind kind, const List *requests)
{
	int round_trips = 1;
	ListCell *lc;

	if (requests == NIL)
		return 0;
	make_legs(requests);
	foreach(lc, legs)
		start_leg(lfirst(lc), kind);
	finish_legs();

	foreach(lc, legs)
	{
		if (((Leg *) lfirst(lc))->savepoints == 0)
			continue;
		start_rollback(lfirst(lc));
		round_trips = 2;
	}
	finish_legs();
	forget_legs();
	return round_trips;
}
