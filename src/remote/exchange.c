/*
 * exchange.c
 *	  One connection's part of a round trip: what is sent, and what a failure means.
 *
 * It opens with whatever is owed: a new session's settings, START TRANSACTION, the
 * savepoints of the local nesting levels, lock_timeout and overdue CLOSEs.  Then come any
 * checks, in a savepoint of their own.  A plain trip then sends its requests bare, and a
 * tentative one in a savepoint that it leaves in force.  The others send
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
 * A request for statistics comes last, also in a savepoint, where its failure holds up
 * nothing.
 *
 * Each COPY follows the pipeline, unless something has failed.
 *
 * Even a read can write, through a view.  So an exchange that is not read-only ends by
 * asking whether the remote transaction has an id, until it is known to have one.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/proc.h"
#include "utils/builtins.h"
#include "utils/guc.h"

#include "remote/error.h"
#include "remote/exchange.h"
#include "remote/lock_waits.h"
#include "remote/pipeline.h"
#include "remote/recovery.h"
#include "remote/values.h"
#include "remote/xact.h"

/*
 * ------------------------------------------------------------
 * Learns which remote backend serves a connection, and tells those who need to know.
 *
 * The question goes with a connection's first request.  A pooler may choose another
 * backend for each transaction, so behind one it goes with the first of each.
 * ------------------------------------------------------------
 */

/* Is PX_SESSION_SQL to go with the connection's next request? */
static bool
must_ask_about_session(const PxConnection *connection)
{
	return connection->session.timeout_ms == PX_TIMEOUT_UNKNOWN ||
		   (!connection->session.is_direct && connection->xact.depth == 0);
}

/* Takes the answer, perhaps during abort.  It raises no error. */
static void
take_session_info(PxConnection *connection, const PGresult *result)
{
	PxSession *session = &connection->session;
	PxProcess backend;

	if (PQntuples(result) != 1 || PQnfields(result) != 4)
		return;
	backend = (PxProcess){.instance = strtoll(PQgetvalue(result, 0, 3), NULL, 10),
						  .pid = (int) strtol(PQgetvalue(result, 0, 0), NULL, 10)};
	px_publish_backend(&connection->wait_slot, backend);

	/* A pooler makes up the process id that it gives at start-up. */
	session->is_direct = backend.pid == session->pid;
	if (!parse_int(PQgetvalue(result, 0, 1), &session->timeout_ms, GUC_UNIT_MS, NULL))
		session->timeout_ms = PX_TIMEOUT_UNKNOWN;
	session->allows_prepare = strcmp(PQgetvalue(result, 0, 2), "0") != 0;
	if (session->allows_prepare && session->instance != backend.instance)
		px_keep_watch_on(connection);
	session->instance = backend.instance;
}

/*
 * ------------------------------------------------------------
 * Decides what goes into one connection's pipeline, and what a failure there means.
 * ------------------------------------------------------------
 */

#define OUTER_SAVEPOINT "SAVEPOINT pxrescan"
#define INNER_SAVEPOINT "SAVEPOINT pxrescan_next"

/* The savepoint that stands for a local nesting level. */
#define LEVEL_SAVEPOINT "SAVEPOINT s%d"

struct PxExchange
{
	PxConnection *connection;
	PxPipeline *pipeline;
	List *requests;
	PxRequest *extra; /* NULL if there is none */
	List *copies;	  /* the COPY requests, which are not in "requests" */
	int ncopies_begun;
	PxCommand *command; /* in their place */
	PxTripKind kind;
	int depth;		  /* that the queued commands lead to */
	bool is_changing; /* and they have not been acknowledged */
	bool may_resend;  /* they are the first since the connection lay idle */
	bool is_stale;	  /* and it had died meanwhile */
	int savepoints;	  /* of ours that the server holds, 0 to 2 */
};

/* Makes an exchange in the current memory context, which must outlast an abort. */
PxExchange *
px_create_exchange(PxConnection *connection)
{
	PxExchange *exchange = palloc(sizeof(PxExchange));

	*exchange = (PxExchange){.connection = connection,
							 .pipeline = px_create_pipeline(connection, exchange)};
	return exchange;
}

/* The connection that it was made for. */
PxConnection *
px_exchange_connection(const PxExchange *exchange)
{
	return exchange->connection;
}

/* Adds a request, before the exchange is started. */
void
px_add_to_exchange(PxExchange *exchange, PxRequest *request)
{
	Assert(!request->is_extra || exchange->extra == NULL);
	if (request->is_extra)
		exchange->extra = request;
	else if (request->on_copy != NULL)
		exchange->copies = lappend(exchange->copies, request);
	else
		exchange->requests = lappend(exchange->requests, request);
}

static void
note_depth(void *arg, const PGresult *result)
{
	PxExchange *exchange = arg;
	PxRemoteXact *xact = &exchange->connection->xact;

	exchange->is_changing = false;
	xact->depth = xact->live_depth = exchange->depth;
}

static void
note_tentative_savepoint(void *exchange, const PGresult *result)
{
	((PxExchange *) exchange)->connection->xact.depth++;
}

static void
note_savepoint(void *exchange, const PGresult *result)
{
	((PxExchange *) exchange)->savepoints++;
}

static void
note_inner_release(void *exchange, const PGresult *result)
{
	((PxExchange *) exchange)->savepoints = 1;
}

static void
note_outer_release(void *exchange, const PGresult *result)
{
	((PxExchange *) exchange)->savepoints = 0;
}

static void
note_configuration(void *exchange, const PGresult *result)
{
	((PxExchange *) exchange)->connection->session.is_configured = true;
}

static void
note_session(void *exchange, const PGresult *result)
{
	take_session_info(((PxExchange *) exchange)->connection, result);
}

static void
note_transaction_id(void *exchange, const PGresult *result)
{
	if (PQntuples(result) != 1 || !PQgetisnull(result, 0, 0))
		((PxExchange *) exchange)->connection->xact.may_have_written = true;
}

static int
level_of_requests(const PxExchange *exchange)
{
	int level = 1;
	ListCell *lc;

	foreach(lc, list_concat_copy(exchange->requests, exchange->copies))
		level = Max(level, px_level_of_scan(((PxRequest *) lfirst(lc))->scan));
	return level;
}

/* The settings have a transaction of their own, or a rollback would undo them. */
static void
queue_session_settings(PxExchange *exchange)
{
	static const char *const settings[] = {
		"SET search_path = pg_catalog", ("SET timezone = '" PX_SESSION_ZONE "'"),
		"SET datestyle = ISO",			"SET intervalstyle = postgres",
		"SET extra_float_digits = 3",
	};

	px_queue_command(exchange->pipeline, "BEGIN", NULL);
	for (Size i = 0; i < lengthof(settings); i++)
		px_queue_command(exchange->pipeline, settings[i], NULL);
	px_queue_command(exchange->pipeline, "COMMIT", note_configuration);
}

/* For one that has only read, and is about to be replaced by another. */
static void
forget_transaction(PxConnection *connection)
{
	if (connection->nstatements == 0)
		px_note_lost_locks();
	px_forget_cursors(connection);
	connection->xact = (PxRemoteXact){.is_in_use = true};
}

/* Brings the remote transaction to the nesting level of the requests. */
static void
queue_beginning(PxExchange *exchange)
{
	PxConnection *connection = exchange->connection;
	PxRemoteXact *xact = &connection->xact;
	List *commands = NIL;
	ListCell *lc;

	exchange->may_resend = xact->depth == 0 && connection->session.is_configured;
	if (px_must_restart(connection))
	{
		forget_transaction(connection);
		commands = list_make1("COMMIT TRANSACTION");
	}
	exchange->depth = Max(xact->live_depth, level_of_requests(exchange));
	Assert(xact->depth >= xact->live_depth);
	if (xact->depth == 0)
	{
		commands =
			lappend(commands, unconstify(char *, px_start_command_for(connection)));
		xact->snapshot = connection->wanted_snapshot;
	}
	else if (xact->depth > xact->live_depth)
		commands = list_make1(psprintf("RELEASE " LEVEL_SAVEPOINT, xact->live_depth + 1));
	for (int level = Max(xact->live_depth, 1) + 1; level <= exchange->depth; level++)
		commands = lappend(commands, psprintf(LEVEL_SAVEPOINT, level));
	if (commands == NIL)
		return;

	exchange->is_changing = true;
	if (!connection->session.is_configured)
		queue_session_settings(exchange);
	foreach(lc, commands)
		px_queue_command(exchange->pipeline, lfirst(lc),
						 lnext(commands, lc) ? NULL : note_depth);

	/* Otherwise abort could not tell a server that is busy from one that is gone. */
	px_queue_flush(exchange->pipeline);
}

static const char *
set_lock_timeout(int timeout_ms)
{
	return timeout_ms > 0 ? psprintf("SET LOCAL lock_timeout = %d", timeout_ms)
						  : "SET LOCAL lock_timeout TO DEFAULT";
}

static void
queue_lock_timeout(PxExchange *exchange, int timeout_ms)
{
	px_queue_command(exchange->pipeline, set_lock_timeout(timeout_ms), NULL);
}

static void
pass_on_lock_timeout(PxExchange *exchange)
{
	PxRemoteXact *xact = &exchange->connection->xact;

	if (xact->lock_timeout_ms == LockTimeout ||
		!exchange->connection->session.takes_batches)
		return;
	queue_lock_timeout(exchange, LockTimeout);
	xact->lock_timeout_ms = LockTimeout;
	xact->has_set_lock_timeout = true;
}

static void
queue_closes(PxExchange *exchange)
{
	ListCell *lc;

	foreach(lc, px_take_overdue_cursors(exchange->connection))
		px_queue_command(exchange->pipeline, lfirst(lc), NULL);
}

/*
 * JIT compilation would take longer than the batch.  Read-only, so that a function
 * that is wrongly declared stable cannot write for a key that stock would not send.
 * Releasing the savepoint ends READ ONLY, but queue_release() must reset the other two.
 */
static void
queue_settings(PxExchange *exchange)
{
	px_queue_command(exchange->pipeline, "SET TRANSACTION READ ONLY", NULL);
	px_queue_command(exchange->pipeline, "SET LOCAL jit = off", NULL);
	px_queue_command(exchange->pipeline, "SET LOCAL array_nulls = on", NULL);
}

static void
queue_release(PxExchange *exchange)
{
	if (exchange->kind >= PX_TRIP_SPECULATIVE)
	{
		px_queue_command(exchange->pipeline, "SET LOCAL jit TO DEFAULT", NULL);
		px_queue_command(exchange->pipeline, "SET LOCAL array_nulls TO DEFAULT", NULL);
	}
	px_queue_command(exchange->pipeline, "RELEASE " OUTER_SAVEPOINT, note_outer_release);
}

static void
queue_zone(PxPipeline *pipeline, const char *zone)
{
	px_queue_command(pipeline,
					 psprintf("SET LOCAL timezone = %s", quote_literal_cstr(zone)), NULL);
}

/*
 * Up to version 17 a nested loop that cannot be avoided is given a huge cost, which would
 * have the query compiled.  A speculative trip has that off throughout.
 */
static void
queue_loops(PxExchange *exchange, const char *value)
{
	px_queue_command(exchange->pipeline,
					 psprintf("SET LOCAL enable_nestloop TO %s", value), NULL);
	if (exchange->kind < PX_TRIP_SPECULATIVE)
		px_queue_command(exchange->pipeline, psprintf("SET LOCAL jit TO %s", value),
						 NULL);
}

/*
 * Other queries rely on the session's settings, so the user's time zone, for one, is set
 * just for a request that needs it.  A rollback sets it back too.
 */
static void
queue_request(PxExchange *exchange, PxRequest *request)
{
	const PxFdwScan *scan = request->scan;
	const char *zone = scan->uses_time_zone ? px_zone_to_set() : NULL;
	bool avoids_loops =
		scan->avoids_loops && scan->shared == NULL && exchange->kind != PX_TRIP_DESCRIBE;

	if (zone != NULL)
		queue_zone(exchange->pipeline, zone);
	if (avoids_loops)
		queue_loops(exchange, "off");
	if (request->has_null_elements)
		px_queue_command(exchange->pipeline, "SET LOCAL array_nulls = on", NULL);
	px_queue_request(exchange->pipeline, request);
	if (request->has_null_elements)
		px_queue_command(exchange->pipeline, "SET LOCAL array_nulls TO DEFAULT", NULL);
	if (avoids_loops)
		queue_loops(exchange, "DEFAULT");
	if (zone != NULL)
		queue_zone(exchange->pipeline, PX_SESSION_ZONE);
}

/* Returns the exchange's other requests. */
static List *
queue_checks(PxExchange *exchange)
{
	List *others = NIL;
	ListCell *lc;

	foreach(lc, exchange->requests)
	{
		if (!((PxRequest *) lfirst(lc))->is_check)
			others = lappend(others, lfirst(lc));
	}
	if (list_length(others) == list_length(exchange->requests))
		return others;
	px_queue_command(exchange->pipeline, OUTER_SAVEPOINT, note_savepoint);
	foreach(lc, exchange->requests)
	{
		if (((PxRequest *) lfirst(lc))->is_check)
			px_queue_request(exchange->pipeline, lfirst(lc));
	}
	px_queue_command(exchange->pipeline, "RELEASE " OUTER_SAVEPOINT, note_outer_release);
	return others;
}

static void
queue_in_savepoints(PxExchange *exchange, const List *requests)
{
	PxPipeline *pipeline = exchange->pipeline;
	ListCell *lc;

	px_queue_command(pipeline, OUTER_SAVEPOINT, note_savepoint);
	if (exchange->kind == PX_TRIP_DESCRIBE)
		px_queue_flush(pipeline);
	if (exchange->kind >= PX_TRIP_SPECULATIVE)
		queue_settings(exchange);
	queue_request(exchange, linitial(requests));
	for_each_from(lc, requests, 1)
	{
		px_queue_command(pipeline, INNER_SAVEPOINT, note_savepoint);
		queue_request(exchange, lfirst(lc));
		px_queue_command(pipeline, "RELEASE " INNER_SAVEPOINT, note_inner_release);
	}
	queue_release(exchange);
}

/* The savepoint is one deeper than any that is live, so the next trip releases it. */
static void
queue_tentatively(PxExchange *exchange, const List *requests)
{
	const ListCell *lc;

	px_queue_command(exchange->pipeline, psprintf(LEVEL_SAVEPOINT, exchange->depth + 1),
					 note_tentative_savepoint);
	queue_lock_timeout(exchange, 1);
	foreach(lc, requests)
		queue_request(exchange, lfirst(lc));
	queue_lock_timeout(exchange, LockTimeout);
}

static void
queue_plainly(PxExchange *exchange, const List *requests)
{
	const ListCell *lc;

	foreach(lc, requests)
	{
		exchange->connection->xact.may_have_written |= ((PxRequest *) lfirst(lc))->writes;
		queue_request(exchange, lfirst(lc));
	}
}

static void
queue_extra(PxExchange *exchange)
{
	px_queue_command(exchange->pipeline, OUTER_SAVEPOINT, note_savepoint);
	px_queue_command(exchange->pipeline, "SET LOCAL jit = off", NULL);
	px_queue_request(exchange->pipeline, exchange->extra);
	px_queue_command(exchange->pipeline, "SET LOCAL jit TO DEFAULT", NULL);
	px_queue_command(exchange->pipeline, "RELEASE " OUTER_SAVEPOINT, note_outer_release);
}

static void
end_pipeline(PxExchange *exchange)
{
	if (exchange->kind < PX_TRIP_SPECULATIVE &&
		!exchange->connection->xact.may_have_written)
		px_queue_command(exchange->pipeline, "SELECT txid_current_if_assigned()",
						 note_transaction_id);
	px_queue_sync(exchange->pipeline);
}

/*
 * Sends the requests, after whatever the connection is owed.  It reads no catalog.  A
 * server that takes no batches gets nothing that postgres_fdw would not send.
 */
void
px_start_exchange(PxExchange *exchange, PxTripKind kind)
{
	PxConnection *connection = exchange->connection;
	const PxSession *session = &connection->session;
	List *requests;

	Assert(session->takes_batches || kind == PX_TRIP_PLAIN || kind == PX_TRIP_EARLY);
	Assert(exchange->extra == NULL || exchange->copies == NIL);
	exchange->kind = session->takes_batches ? kind : PX_TRIP_PLAIN;
	queue_beginning(exchange);
	connection->xact.may_have_written |=
		!session->takes_batches || exchange->copies != NIL;
	pass_on_lock_timeout(exchange);
	queue_closes(exchange);
	if (session->takes_batches &&
		(must_ask_about_session(connection) || kind == PX_TRIP_DESCRIBE))
	{
		/* The answer is needed while the requests wait for locks. */
		px_queue_command(exchange->pipeline, PX_SESSION_SQL, note_session);
		px_queue_flush(exchange->pipeline);
	}
	requests = queue_checks(exchange);
	if (exchange->kind == PX_TRIP_TENTATIVE &&
		(requests != NIL || exchange->copies != NIL))
		queue_tentatively(exchange, requests);
	else if (exchange->kind == PX_TRIP_PLAIN || requests == NIL)
		queue_plainly(exchange, requests);
	else
		queue_in_savepoints(exchange, requests);
	if (exchange->extra != NULL)
		queue_extra(exchange);
	end_pipeline(exchange);
}

static void
note_command(void *arg, const PGresult *result)
{
	PxExchange *exchange = arg;
	PxRemoteXact *xact = &exchange->connection->xact;

	exchange->is_changing = false;
	xact->depth = exchange->depth;
	xact->live_depth = Min(xact->live_depth, xact->depth);
	if (exchange->command == NULL)
		return;
	exchange->command->has_succeeded = true;
	if (PQntuples(result) > 0)
		strlcpy(exchange->command->answer, PQgetvalue(result, 0, 0),
				sizeof(exchange->command->answer));
}

/* Sends a command, in an exchange that has no requests. */
void
px_start_command(PxExchange *exchange, PxCommand *command)
{
	ListCell *lc;

	Assert(exchange->requests == NIL && exchange->connection->xact.depth > 0);
	exchange->command = command;
	exchange->depth = command->depth;
	exchange->is_changing = command->depth != exchange->connection->xact.depth;
	foreach(lc, command->preamble)
		px_queue_command(exchange->pipeline, lfirst(lc), NULL);
	if (command->is_recurring)
		px_queue_recurring_command(exchange->pipeline, command->sql, note_command);
	else
		px_queue_command(exchange->pipeline, command->sql, note_command);
	px_queue_sync(exchange->pipeline);
}

/*
 * Once the exchange is done: puts any failure in its command, in the current memory
 * context.
 */
void
px_conclude_command(PxExchange *exchange)
{
	if (exchange->command->has_succeeded)
		return;
	exchange->command->error = px_describe_failure(exchange->pipeline);
	if (px_advance_pipeline(exchange->pipeline) == PX_PIPELINE_LOST)
		px_lose_connection(exchange->connection);
}

/* Says that nobody has been waiting for the server until now. */
void
px_begin_to_wait(PxExchange *exchange)
{
	px_restart_wait_clock(exchange->pipeline);
}

/* The socket events to wait for before advancing again; 0 once it is done. */
uint32
px_exchange_events(const PxExchange *exchange)
{
	return px_pipeline_events(exchange->pipeline);
}

/* An operator's cancel and the server's statement_timeout share a code. */
static bool
is_timeout(const PxExchange *exchange, const PxFailure *failure)
{
	const char *message = PQresultErrorField(failure->error, PG_DIAG_MESSAGE_PRIMARY);
	int timeout_ms = exchange->connection->session.timeout_ms;

	if (message != NULL && strstr(message, "user request") != NULL)
		return false;
	if (message != NULL && strstr(message, "statement timeout") != NULL)
		return true;
	return timeout_ms > 0 && failure->elapsed_us >= timeout_ms * 1e3;
}

/* May the trip go on, with the request rolled back? */
static bool
is_tolerable(const PxExchange *exchange, const PxFailure *failure)
{
	int code = px_sqlstate_of(failure->error);

	if (failure->request == NULL || failure->request->is_vital ||
		(exchange->kind == PX_TRIP_PLAIN && !failure->request->is_check &&
		 !failure->request->is_extra && !failure->request->keeps_error))
		return false;
	if (code == ERRCODE_QUERY_CANCELED)
		return exchange->kind != PX_TRIP_TENTATIVE && is_timeout(exchange, failure);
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

static void
start_next_copy(PxExchange *exchange)
{
	PxRequest *request = list_nth(exchange->copies, exchange->ncopies_begun++);
	const char *sql = request->sql;

	if (exchange->kind == PX_TRIP_TENTATIVE)
		sql = psprintf("%s; %s; %s", set_lock_timeout(1), sql,
					   set_lock_timeout(LockTimeout));
	px_start_copy(exchange->pipeline, request, sql);
}

/*
 * Handles what has arrived, and raises any error that ends the trip.
 *
 * Like postgres_fdw, it allows for a connection that has died while idle, if that shows
 * before the transaction has started.
 */
void
px_advance_exchange(PxExchange *exchange)
{
	PxPipelineStatus status = px_advance_pipeline(exchange->pipeline);
	const PxFailure *failure = px_pipeline_failure(exchange->pipeline);

	if (exchange->command != NULL)
		return;
	if (exchange->may_resend && exchange->is_changing && status != PX_PIPELINE_IDLE)
	{
		exchange->is_stale = status == PX_PIPELINE_LOST;
		return;
	}
	if (failure != NULL && !is_tolerable(exchange, failure))
		px_raise_error(px_describe_failure(exchange->pipeline));
	if (failure != NULL)
		exchange->copies = list_truncate(exchange->copies, exchange->ncopies_begun);
	if (status == PX_PIPELINE_IDLE &&
		exchange->ncopies_begun < list_length(exchange->copies))
	{
		start_next_copy(exchange);
		status = px_advance_pipeline(exchange->pipeline);
	}
	if (status == PX_PIPELINE_LOST)
	{
		px_clear_failure(exchange->pipeline);
		px_raise_error(px_describe_failure(exchange->pipeline));
	}
}

/*
 * Keeps the error of a request that has failed, if that is wanted.  If it failed in its
 * savepoint, begins to undo it and returns true.
 */
bool
px_start_rollback(PxExchange *exchange)
{
	const PxFailure *failure = px_pipeline_failure(exchange->pipeline);

	if (failure != NULL && failure->request != NULL &&
		(exchange->kind == PX_TRIP_EARLY || failure->request->keeps_error))
		px_keep_failure(exchange->pipeline);
	if (exchange->savepoints == 0)
		return false;
	Assert(exchange->savepoints <= 2);
	px_clear_failure(exchange->pipeline);
	px_queue_command(exchange->pipeline,
					 exchange->savepoints == 1 ? "ROLLBACK TO " OUTER_SAVEPOINT
											   : "ROLLBACK TO " INNER_SAVEPOINT,
					 NULL);
	queue_release(exchange);
	end_pipeline(exchange);
	return true;
}

/*
 * If the connection had died while idle, returns the requests to be sent again.  It is
 * replaced at its next use.
 */
List *
px_requests_to_resend(const PxExchange *exchange)
{
	if (!exchange->is_stale)
		return NIL;
	px_close_connection(exchange->connection);
	return list_concat_copy(exchange->requests, exchange->copies);
}

/* The round trips that its COPYs have taken, besides the pipeline's one. */
int
px_round_trips_of_copies(const PxExchange *exchange)
{
	return exchange->ncopies_begun * PX_ROUND_TRIPS_OF_COPY;
}

/*
 * For abort: has the server stop work.  px_wind_up_exchange() must follow.  A change of
 * depth is given until "grace" to be acknowledged, where stock would give up at once.
 */
void
px_interrupt_exchange(PxExchange *exchange, TimestampTz grace, TimestampTz deadline)
{
	px_detach_requests(exchange->pipeline);
	exchange->command = NULL;
	if (exchange->connection->conn == NULL)
		return;
	if (exchange->is_changing)
		px_drain_pipeline(exchange->pipeline, grace, &exchange->is_changing);
	if (exchange->is_changing)
		px_lose_connection(exchange->connection);
	else
		px_cancel_pipeline(exchange->pipeline, deadline);
}

/*
 * For abort: leaves the connection free of our pipeline and savepoints, or else lost.
 * It raises no error.
 */
void
px_wind_up_exchange(PxExchange *exchange, TimestampTz deadline)
{
	bool is_idle = exchange->connection->conn != NULL &&
				   px_drain_pipeline(exchange->pipeline, deadline, NULL);

	/* A cancel that was slow to arrive can hit the rollback. */
	for (int attempt = 0; attempt < 3 && is_idle && px_start_rollback(exchange);
		 attempt++)
		is_idle = px_drain_pipeline(exchange->pipeline, deadline, NULL);
	if (!is_idle || exchange->savepoints > 0 || exchange->is_changing)
		px_lose_connection(exchange->connection);
}

/* Frees what is not in its memory context. */
void
px_end_exchange(PxExchange *exchange)
{
	px_clear_failure(exchange->pipeline);
}

/*
 * The command that undoes all that was done at a nesting level, and leaves its savepoint.
 */
const char *
px_rollback_to(int level)
{
	return psprintf("ROLLBACK TO " LEVEL_SAVEPOINT, level);
}
