/*
 * leg.c
 *	  Decides what goes into one connection's pipeline, and what a failure there means.
 *
 * It opens with whatever is owed: START TRANSACTION, postgres_fdw's savepoints, and
 * overdue CLOSEs.  Then come any checks, in a savepoint of their own.  A plain trip then
 * sends its requests bare.  The others send
 *
 *	  SAVEPOINT, [settings], first request,
 *		  { SAVEPOINT, next request, RELEASE }...
 *	  [settings back], RELEASE
 *
 * so that a request can fail without harm to the remote transaction.  A failure
 * skips the rest of the pipeline, and rolling back takes a second round trip.  It
 * undoes that request alone: an answer whose locks had been given up could not be
 * kept, since a TRUNCATE could then commit, whatever our snapshot.
 *
 * Writes go bare too, since a savepoint would cost the shard a subtransaction id.
 *
 * postgres_fdw's entry is marked as changing from when a command that alters the depth
 * is queued until it is acknowledged, just as postgres_fdw marks it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"

#include "remote/error.h"
#include "remote/leg.h"
#include "remote/pipeline.h"
#include "remote/xact.h"

#define OUTER_SAVEPOINT "SAVEPOINT pxrescan"
#define INNER_SAVEPOINT "SAVEPOINT pxrescan_next"

typedef struct Statement
{
	const char *sql;
	const char *name;
} Statement;

struct PxLeg
{
	PxConnection *connection;
	PxPipeline *pipeline;
	List *requests;
	List *statements; /* that it has prepared */
	PxTripKind kind;
	int depth;		  /* that the queued commands lead to */
	bool is_changing; /* and they have not been acknowledged */
	bool is_first;	  /* one of them starts the transaction */
	bool is_stale;	  /* the connection had died while it was idle */
	int savepoints;	  /* of ours that the server holds, 0 to 2 */
};

/* Makes a leg in the current memory context, which must outlast an abort. */
PxLeg *
px_create_leg(PxConnection *connection)
{
	PxLeg *leg = palloc(sizeof(PxLeg));

	*leg = (PxLeg){.connection = connection,
				   .pipeline = px_create_pipeline(connection, leg)};
	return leg;
}

/* The connection that it was made for. */
PxConnection *
px_leg_connection(const PxLeg *leg)
{
	return leg->connection;
}

/* Adds a request, before the leg is started. */
void
px_add_to_leg(PxLeg *leg, PxRequest *request)
{
	leg->requests = lappend(leg->requests, request);
}

static void
note_depth(void *arg, const PGresult *result)
{
	PxLeg *leg = arg;

	leg->is_changing = false;
	px_set_entry_depth(leg->connection->entry, leg->depth, false);
}

static void
note_savepoint(void *leg, const PGresult *result)
{
	((PxLeg *) leg)->savepoints++;
}

static void
note_inner_release(void *leg, const PGresult *result)
{
	((PxLeg *) leg)->savepoints = 1;
}

static void
note_outer_release(void *leg, const PGresult *result)
{
	((PxLeg *) leg)->savepoints = 0;
}

static void
note_timeout(void *leg, const PGresult *result)
{
	if (PQntuples(result) > 0)
		px_note_timeout(((PxLeg *) leg)->connection, PQgetvalue(result, 0, 0));
}

/* Queues commands that take the remote transaction to that depth. */
static void
change_depth(PxLeg *leg, const List *commands, int depth)
{
	PxFdwEntry *entry = leg->connection->entry;
	const ListCell *lc;

	/* At depth 0, postgres_fdw would close the connection at any invalidation. */
	px_set_entry_depth(entry, Max(px_read_entry(entry).depth, 1), true);
	leg->depth = depth;
	leg->is_changing = true;
	foreach(lc, commands)
		px_queue_command(leg->pipeline, lfirst(lc),
						 lnext(commands, lc) ? NULL : note_depth);
}

static int
level_of_requests(const PxLeg *leg)
{
	int level = 1;
	ListCell *lc;

	foreach(lc, leg->requests)
		level = Max(level, px_level_of_scan(((PxRequest *) lfirst(lc))->scan));
	return level;
}

/* Brings the remote transaction to where stock's scans would have it by now. */
static void
queue_beginning(PxLeg *leg)
{
	int excess = px_take_excess_level(leg->connection);
	int depth = px_read_entry(leg->connection->entry).depth;
	int level = level_of_requests(leg);
	List *commands = NIL;

	leg->is_first = depth == 0;
	if (depth == 0)
		commands = list_make1(IsolationIsSerializable()
								  ? "START TRANSACTION ISOLATION LEVEL SERIALIZABLE"
								  : "START TRANSACTION ISOLATION LEVEL REPEATABLE READ");
	for (int next = Max(depth, 1) + 1; next <= level; next++)
		commands = lappend(commands, psprintf("SAVEPOINT s%d", next));
	if (excess == depth && depth > level &&
		!px_was_used_by_stock(leg->connection->serverid))
		commands = list_make1(psprintf("RELEASE SAVEPOINT s%d", level + 1));
	if (commands == NIL)
		return;
	change_depth(leg, commands, level);

	/* Otherwise abort could not tell a server that is busy from one that is gone. */
	px_queue_flush(leg->pipeline);
}

static void
queue_closes(PxLeg *leg)
{
	ListCell *lc;

	foreach(lc, px_take_overdue_cursors(leg->connection))
		px_queue_command(leg->pipeline, lfirst(lc), NULL);
}

/*
 * JIT compilation would take longer than the batch.  Read-only, so that a function
 * that is wrongly declared stable cannot write for a key that stock would not send.
 * That setting alone ends with a released savepoint.
 */
static void
queue_settings(PxLeg *leg)
{
	px_queue_command(leg->pipeline, "SET TRANSACTION READ ONLY", NULL);
	px_queue_command(leg->pipeline, "SET LOCAL jit = off", NULL);
	px_queue_command(leg->pipeline, "SET LOCAL array_nulls = on", NULL);
}

static void
queue_release(PxLeg *leg)
{
	if (leg->kind >= PX_TRIP_SPECULATIVE)
	{
		px_queue_command(leg->pipeline, "SET LOCAL jit TO DEFAULT", NULL);
		px_queue_command(leg->pipeline, "SET LOCAL array_nulls TO DEFAULT", NULL);
	}
	px_queue_command(leg->pipeline, "RELEASE " OUTER_SAVEPOINT, note_outer_release);
}

/* Returns the user's zone if the scan needs it and the session has another; else NULL. */
static const char *
zone_for(const PxFdwScan *scan, const PxConnection *connection)
{
	const char *zone = pg_get_timezone_name(session_timezone);

	return scan->uses_time_zone && strcmp(zone, connection->zone) != 0 ? zone : NULL;
}

static void
queue_zone(PxPipeline *pipeline, const char *zone)
{
	px_queue_command(pipeline,
					 psprintf("SET LOCAL timezone = %s", quote_literal_cstr(zone)), NULL);
}

/*
 * postgres_fdw keeps its sessions in UTC, and other queries rely on that.  So the user's
 * zone is set just for a request that needs it.  A rollback sets it back too.
 */
static void
queue_in_zone(PxPipeline *pipeline, const PxConnection *connection, PxRequest *request)
{
	const char *zone = zone_for(request->scan, connection);

	if (zone != NULL)
		queue_zone(pipeline, zone);
	px_queue_request(pipeline, request);
	if (zone != NULL)
		queue_zone(pipeline, connection->zone);
}

/* Returns the leg's other requests. */
static List *
queue_checks(PxLeg *leg)
{
	List *others = NIL;
	ListCell *lc;

	foreach(lc, leg->requests)
	{
		if (!((PxRequest *) lfirst(lc))->is_check)
			others = lappend(others, lfirst(lc));
	}
	if (list_length(others) == list_length(leg->requests))
		return others;
	px_queue_command(leg->pipeline, OUTER_SAVEPOINT, note_savepoint);
	foreach(lc, leg->requests)
	{
		if (((PxRequest *) lfirst(lc))->is_check)
			px_queue_request(leg->pipeline, lfirst(lc));
	}
	px_queue_command(leg->pipeline, "RELEASE " OUTER_SAVEPOINT, note_outer_release);
	return others;
}

static void
queue_in_savepoints(PxLeg *leg, const List *requests)
{
	PxPipeline *pipeline = leg->pipeline;
	ListCell *lc;

	Assert(leg->connection->takes_batches);
	px_queue_command(pipeline, OUTER_SAVEPOINT, note_savepoint);
	if (leg->kind == PX_TRIP_SURVEY)
		px_queue_flush(pipeline);
	if (leg->kind >= PX_TRIP_SPECULATIVE)
		queue_settings(leg);
	queue_in_zone(pipeline, leg->connection, linitial(requests));
	for_each_from(lc, requests, 1)
	{
		px_queue_command(pipeline, INNER_SAVEPOINT, note_savepoint);
		queue_in_zone(pipeline, leg->connection, lfirst(lc));
		px_queue_command(pipeline, "RELEASE " INNER_SAVEPOINT, note_inner_release);
	}
	queue_release(leg);
}

/* Sends the requests, after whatever the connection is owed.  It reads no catalog. */
void
px_start_leg(PxLeg *leg, PxTripKind kind)
{
	const PxConnection *connection = leg->connection;
	List *requests;
	ListCell *lc;

	leg->kind = kind;
	if (connection->entry != NULL)
		queue_beginning(leg);
	queue_closes(leg);
	if (connection->takes_batches &&
		(connection->timeout_ms == PX_TIMEOUT_UNKNOWN || kind == PX_TRIP_SURVEY))
		px_queue_command(leg->pipeline, "SHOW statement_timeout", note_timeout);
	requests = queue_checks(leg);
	if (kind != PX_TRIP_PLAIN && requests != NIL)
		queue_in_savepoints(leg, requests);
	foreach(lc, kind == PX_TRIP_PLAIN ? requests : NIL)
		queue_in_zone(leg->pipeline, connection, lfirst(lc));
	px_queue_sync(leg->pipeline);
}

/* Returns the name under which the leg has prepared the SQL, doing so if it has not. */
static const char *
prepare_once(PxLeg *leg, const char *sql)
{
	static uint64 last_number;
	Statement *statement;
	ListCell *lc;

	foreach(lc, leg->statements)
	{
		if (((Statement *) lfirst(lc))->sql == sql)
			return ((Statement *) lfirst(lc))->name;
	}
	statement = palloc(sizeof(Statement));
	*statement =
		(Statement){sql, psprintf("pxrescan_write_" UINT64_FORMAT, ++last_number)};
	leg->statements = lappend(leg->statements, statement);
	px_queue_prepare(leg->pipeline, statement->name, sql);
	return statement->name;
}

/*
 * Sends writes that postgres_fdw has begun, so the remote transaction is as deep as it
 * should be.  A failure leaves their statements prepared, and postgres_fdw drops them
 * with its own when the transaction ends.
 */
void
px_start_writes(PxLeg *leg, const List *requests)
{
	const ListCell *lc;

	Assert(leg->requests == NIL && leg->connection->takes_batches);
	leg->kind = PX_TRIP_PLAIN;
	queue_closes(leg);
	foreach(lc, requests)
	{
		PxRequest *request = lfirst(lc);

		px_queue_prepared(leg->pipeline, prepare_once(leg, request->sql), request);
	}
	foreach(lc, leg->statements)
		px_queue_command(leg->pipeline,
						 psprintf("DEALLOCATE %s", ((Statement *) lfirst(lc))->name),
						 NULL);
	px_queue_sync(leg->pipeline);
}

static void
queue_ending(PxLeg *leg, bool commit)
{
	int depth = px_read_entry(leg->connection->entry).depth;
	List *commands = NIL;

	Assert(depth == GetCurrentTransactionNestLevel());
	if (depth == 1)
		commands = list_make1(commit ? "COMMIT TRANSACTION" : "ABORT TRANSACTION");
	if (depth > 1 && !commit)
	{
		px_note_rollback(leg->connection->entry);
		commands = list_make1(psprintf("ROLLBACK TO SAVEPOINT s%d", depth));
	}
	if (depth > 1)
		commands = lappend(commands, psprintf("RELEASE SAVEPOINT s%d", depth));
	change_depth(leg, commands, depth - 1);
}

/* Sends the errand's commands.  To end a level, the entry must have been verified. */
void
px_start_errand(PxLeg *leg, PxErrand errand)
{
	Assert(leg->requests == NIL);
	leg->kind = PX_TRIP_PLAIN;
	if (errand == PX_CLOSE_CURSORS)
		queue_closes(leg);
	else if (errand == PX_VERIFY_COMMIT)
		px_queue_command(leg->pipeline, "SET CONSTRAINTS ALL IMMEDIATE", NULL);
	else
		queue_ending(leg, errand == PX_COMMIT_LEVEL);
	px_queue_sync(leg->pipeline);
}

/* The socket events to wait for before advancing again; 0 once it is done. */
uint32
px_leg_events(const PxLeg *leg)
{
	return px_pipeline_events(leg->pipeline);
}

/* An operator's cancel and the server's statement_timeout share a code. */
static bool
is_timeout(const PxLeg *leg, const PxFailure *failure)
{
	const char *message = PQresultErrorField(failure->error, PG_DIAG_MESSAGE_PRIMARY);
	int timeout_ms = leg->connection->timeout_ms;

	if (message != NULL && strstr(message, "user request") != NULL)
		return false;
	if (message != NULL && strstr(message, "statement timeout") != NULL)
		return true;
	return timeout_ms > 0 && failure->elapsed_us >= timeout_ms * 1e3;
}

/* May the trip go on, with the request rolled back? */
static bool
is_tolerable(const PxLeg *leg, const PxFailure *failure)
{
	int code = px_sqlstate_of(failure->error);

	if (failure->request == NULL ||
		(leg->kind == PX_TRIP_PLAIN && !failure->request->is_check))
		return false;
	if (code == ERRCODE_QUERY_CANCELED)
		return is_timeout(leg, failure);
	switch (ERRCODE_TO_CATEGORY(code))
	{
		case ERRCODE_CONNECTION_EXCEPTION:
		case ERRCODE_TRANSACTION_ROLLBACK:
		case ERRCODE_OPERATOR_INTERVENTION:
			return false;
		default:
			return true;
	}
}

/*
 * Handles what has arrived, and raises any error that ends the trip.
 *
 * Like postgres_fdw, it allows for a connection that has died while idle, if that shows
 * before the transaction has started.
 */
void
px_advance_leg(PxLeg *leg)
{
	PxPipelineStatus status = px_advance_pipeline(leg->pipeline);
	const PxFailure *failure = px_pipeline_failure(leg->pipeline);

	if (leg->is_first && leg->is_changing && status != PX_PIPELINE_IDLE)
	{
		leg->is_stale = status == PX_PIPELINE_LOST;
		return;
	}
	if (failure != NULL && !is_tolerable(leg, failure))
		px_raise_failure(leg->pipeline);
	if (status == PX_PIPELINE_LOST)
	{
		px_clear_failure(leg->pipeline);
		px_raise_failure(leg->pipeline);
	}
}

/* If a request has failed in its savepoint, begins to undo it and returns true. */
bool
px_start_rollback(PxLeg *leg)
{
	if (leg->savepoints == 0)
		return false;
	Assert(leg->savepoints <= 2);
	if (leg->kind == PX_TRIP_EARLY)
		px_keep_failure(leg->pipeline);
	px_clear_failure(leg->pipeline);
	px_queue_command(leg->pipeline,
					 leg->savepoints == 1 ? "ROLLBACK TO " OUTER_SAVEPOINT
										  : "ROLLBACK TO " INNER_SAVEPOINT,
					 NULL);
	queue_release(leg);
	px_queue_sync(leg->pipeline);
	return true;
}

/* Returns them all if the connection proved stale.  It is replaced at its next use. */
List *
px_requests_to_resend(const PxLeg *leg)
{
	if (!leg->is_stale)
		return NIL;
	px_outdate_entry(leg->connection->entry);
	return leg->requests;
}

/*
 * For abort: has the server stop work.  px_wind_up_leg() must follow.  A change of depth
 * is given until "grace" to be acknowledged, where stock would give up at once.
 */
void
px_interrupt_leg(PxLeg *leg, TimestampTz grace, TimestampTz deadline)
{
	px_detach_requests(leg->pipeline);
	if (leg->is_changing)
		px_drain_pipeline(leg->pipeline, grace, &leg->is_changing);
	if (!leg->is_changing)
	{
		px_cancel_pipeline(leg->pipeline, deadline);
		return;
	}
	px_break_connection(leg->connection);

	/* Nothing is lost with a transaction that never started, so ours may yet commit. */
	if (leg->is_first)
		px_outdate_entry(leg->connection->entry);
}

/*
 * For abort: leaves the connection free of our pipeline and savepoints, or else broken.
 * It raises no error.
 */
void
px_wind_up_leg(PxLeg *leg, TimestampTz deadline)
{
	bool is_idle = px_drain_pipeline(leg->pipeline, deadline, NULL);

	/* A cancel that was slow to arrive can hit the rollback. */
	for (int attempt = 0; attempt < 3 && is_idle && px_start_rollback(leg); attempt++)
		is_idle = px_drain_pipeline(leg->pipeline, deadline, NULL);
	if (!is_idle || leg->savepoints > 0)
		px_break_connection(leg->connection);
}

/* Frees what is not in its memory context. */
void
px_end_leg(PxLeg *leg)
{
	px_clear_failure(leg->pipeline);
}
