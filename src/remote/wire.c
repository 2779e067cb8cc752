/*
 * wire.c
 *	  Sends requests down postgres_fdw's connections as libpq pipelines.
 *
 * Each connection gets one pipeline, with a single Sync:
 *
 *	  SAVEPOINT, settings, its requests, settings back, RELEASE
 *
 * The savepoint lets a request fail without harm to the remote transaction.  A
 * failure skips the rest of the pipeline, and rolling back takes a second trip.
 * Success must not roll back: that would give up the lock on the table, and a
 * TRUNCATE could then commit between two batches, whatever their snapshot.
 *
 * Nothing is in flight when px_run_requests() returns.  If it is left by an
 * error, the abort callbacks wind the pipelines up.  postgres_fdw cannot do so,
 * and would lose the remote transaction.  Callbacks run newest first, and ours
 * are registered when it has already made a connection, so they precede its own.
 * The executor's memory may be gone by then, hence wire_context.
 */
#include "postgres.h"

#include <sys/socket.h>

#include "miscadmin.h"
#include "portability/instr_time.h"
#include "utils/memutils.h"

#include "compat.h"
#include "remote/wire.h"

#define SAVEPOINT_SQL "SAVEPOINT pxrescan"
#define ROLLBACK_SQL "ROLLBACK TO SAVEPOINT pxrescan"
#define RELEASE_SQL "RELEASE SAVEPOINT pxrescan"

/*
 * JIT compilation would take longer than the batch.  Read-only, so that a remote
 * view cannot write for a key that stock would not send: it fails instead, and is
 * left to the stock scan.  That setting alone ends with a released savepoint.
 */
#define SETTINGS_SQL                                                                     \
	"SELECT pg_catalog.current_setting('statement_timeout'), "                           \
	"pg_catalog.set_config('jit', 'off', true), "                                        \
	"pg_catalog.set_config('array_nulls', 'on', true), "                                 \
	"pg_catalog.set_config('transaction_read_only', 'on', true)"

#define RESTORE_SQL                                                                      \
	"SELECT pg_catalog.set_config('jit', NULL, true), "                                  \
	"pg_catalog.set_config('array_nulls', NULL, true)"

#define CLEANUP_LIMIT_US 30e6 /* as long as postgres_fdw waits */
#define FIRST_RECANCEL_US 100e3

typedef enum StepKind
{
	STEP_SAVEPOINT,
	STEP_SETTINGS,
	STEP_REQUEST,
	STEP_UNDO, /* the settings, or everything */
	STEP_RELEASE
} StepKind;

typedef struct Step
{
	StepKind kind;
	PxRequest *request;
} Step;

typedef struct Pipeline
{
	PGconn *conn;
	Step *steps;
	int nsteps;
	int current; /* the step whose results come next */
	bool open;	 /* in pipeline mode */
	bool sync_queued;
	bool unsent; /* libpq holds bytes that the socket would not take */
	bool holds_savepoint;
	int timeout_ms; /* the shard's statement_timeout */
	double step_began;
	PGresult *result; /* being handled */
	PGresult *error;  /* the first */
	bool error_is_fatal;
} Pipeline;

static MemoryContext wire_context; /* reset after each trip */
static List *pipelines;
static WaitEventSet *wait_set;
static uint32 wait_event;

static double
now_us(void)
{
	instr_time now;

	INSTR_TIME_SET_CURRENT(now);
	return INSTR_TIME_GET_DOUBLE(now) * 1e6;
}

static int
sqlstate_of(const PGresult *error)
{
	const char *code = PQresultErrorField(error, PG_DIAG_SQLSTATE);

	if (code == NULL || strlen(code) != 5)
		return ERRCODE_CONNECTION_FAILURE;
	return MAKE_SQLSTATE(code[0], code[1], code[2], code[3], code[4]);
}

/* The remote context is left out: it can quote the keys. */
static void
raise_error(const Pipeline *pipeline)
{
	const PGresult *error = pipeline->error;
	const char *message = PQresultErrorField(error, PG_DIAG_MESSAGE_PRIMARY);
	const char *detail = PQresultErrorField(error, PG_DIAG_MESSAGE_DETAIL);
	const char *hint = PQresultErrorField(error, PG_DIAG_MESSAGE_HINT);

	if (message == NULL)
		message = pchomp(PQerrorMessage(pipeline->conn));
	if (message[0] == '\0')
		message = "lost the connection to the remote server";
	ereport(ERROR, (errcode(sqlstate_of(error)), errmsg_internal("%s", message),
					detail ? errdetail_internal("%s", detail) : 0,
					hint ? errhint("%s", hint) : 0));
}

/* Might the request succeed with other keys, or fewer? */
static bool
is_about_keys(const Pipeline *pipeline, const PGresult *error)
{
	int code = sqlstate_of(error);

	/* An operator's cancel and the shard's timeout share a code. */
	if (code == ERRCODE_QUERY_CANCELED)
	{
		const char *message = PQresultErrorField(error, PG_DIAG_MESSAGE_PRIMARY);

		if (message != NULL && strstr(message, "user request") != NULL)
			return false;
		if (message != NULL && strstr(message, "statement timeout") != NULL)
			return true;
		return pipeline->timeout_ms > 0 &&
			   now_us() - pipeline->step_began >= pipeline->timeout_ms * 1e3;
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
note_error(Pipeline *pipeline, PxRequest *request)
{
	if (pipeline->error != NULL)
		return;
	pipeline->error = pipeline->result;
	pipeline->result = NULL;
	pipeline->error_is_fatal = request == NULL || request->must_succeed ||
							   !is_about_keys(pipeline, pipeline->error);
	if (request != NULL)
		request->outcome = PX_FAILED;
}

static void
handle_rows(Pipeline *pipeline, const Step *step, bool last)
{
	const PGresult *result = pipeline->result;
	PxRequest *request = step->request;
	int nrows = PQntuples(result);

	if (step->kind == STEP_SETTINGS && nrows > 0)
		parse_int(PQgetvalue(result, 0, 0), &pipeline->timeout_ms, GUC_UNIT_MS, NULL);
	if (request == NULL)
		return;
	for (int row = 0; row < nrows; row++)
		request->on_row(request, result, row);
	if (last)
	{
		double now = now_us();

		request->outcome = PX_SUCCEEDED;
		request->elapsed_us = now - pipeline->step_began;
		pipeline->step_began = now;
	}
}

static void
handle_result(Pipeline *pipeline)
{
	ExecStatusType status = PQresultStatus(pipeline->result);
	const Step *step = &pipeline->steps[Min(pipeline->current, pipeline->nsteps - 1)];

	if (px_is_partial_result(status) || status == PGRES_TUPLES_OK)
		handle_rows(pipeline, step, status == PGRES_TUPLES_OK);
	else if (status == PGRES_COMMAND_OK && step->kind == STEP_SAVEPOINT)
	{
		pipeline->holds_savepoint = true;
		for (int i = 0; i < pipeline->nsteps; i++)
		{
			if (pipeline->steps[i].request != NULL)
				pipeline->steps[i].request->latency_us = now_us() - pipeline->step_began;
		}
	}
	else if (status == PGRES_COMMAND_OK && step->kind == STEP_RELEASE)
		pipeline->holds_savepoint = false;
	else if (status == PGRES_PIPELINE_SYNC)
	{
		PQexitPipelineMode(pipeline->conn);
		PQsetnonblocking(pipeline->conn, 0);
		pipeline->open = false;
	}
	else if (status == PGRES_FATAL_ERROR || status == PGRES_BAD_RESPONSE)
		note_error(pipeline, step->request);

	PQclear(pipeline->result);
	pipeline->result = NULL;
}

/*
 * Sends and handles whatever can be without waiting.  Returns false if the
 * connection is lost.  Once the requests are detached it raises no error.
 */
static bool
advance(Pipeline *pipeline)
{
	PGconn *conn = pipeline->conn;
	int flushed = PQflush(conn);
	bool alive = flushed >= 0 && PQconsumeInput(conn);

	pipeline->unsent = flushed > 0;
	while (pipeline->open && PQstatus(conn) == CONNECTION_OK && !PQisBusy(conn))
	{
		pipeline->result = PQgetResult(conn);
		if (pipeline->result != NULL)
			handle_result(pipeline);
		else if (++pipeline->current > pipeline->nsteps)
			return false;
		/* The mode can only be set now: as the request reaches the queue's head. */
		else if (pipeline->current < pipeline->nsteps &&
				 pipeline->steps[pipeline->current].kind == STEP_REQUEST)
			px_stream_rows(conn);
	}
	return !pipeline->open || (alive && PQstatus(conn) == CONNECTION_OK);
}

static bool
queue_step(Pipeline *pipeline, StepKind kind, const char *sql, PxRequest *request)
{
	/* Types are left to the casts in the query, as postgres_fdw leaves them. */
	if (!PQsendQueryParams(pipeline->conn, sql, request ? request->nparams : 0, NULL,
						   request ? request->params : NULL, NULL, NULL, 0))
		return false;
	pipeline->steps[pipeline->nsteps++] = (Step){kind, request};
	return true;
}

/* A blocking send could not be cancelled. */
static bool
open_pipeline(Pipeline *pipeline)
{
	pipeline->nsteps = pipeline->current = 0;
	pipeline->sync_queued = false;
	pipeline->step_began = now_us();
	pipeline->open = PQenterPipelineMode(pipeline->conn);
	return pipeline->open && PQsetnonblocking(pipeline->conn, 1) == 0;
}

static bool
queue_ending(Pipeline *pipeline, const char *undo)
{
	pipeline->sync_queued = queue_step(pipeline, STEP_UNDO, undo, NULL) &&
							queue_step(pipeline, STEP_RELEASE, RELEASE_SQL, NULL) &&
							PQpipelineSync(pipeline->conn);
	return pipeline->sync_queued;
}

static bool
queue_beginning(Pipeline *pipeline, bool answer_at_once)
{
	return queue_step(pipeline, STEP_SAVEPOINT, SAVEPOINT_SQL, NULL) &&
		   (!answer_at_once || PQsendFlushRequest(pipeline->conn)) &&
		   queue_step(pipeline, STEP_SETTINGS, SETTINGS_SQL, NULL);
}

/* A server that takes no batches is sent only postgres_fdw's own SQL, bare. */
static bool
queue_requests(Pipeline *pipeline, List *requests)
{
	bool bare = !px_shard_takes_batches(pipeline->conn);
	ListCell *lc;

	if (!open_pipeline(pipeline))
		return false;
	if (!bare &&
		!queue_beginning(pipeline, ((PxRequest *) linitial(requests))->time_the_link))
		return false;
	foreach(lc, requests)
	{
		PxRequest *request = lfirst(lc);

		if (request->scan->conn == pipeline->conn &&
			!queue_step(pipeline, STEP_REQUEST, request->sql, request))
			return false;
	}
	if (!bare)
		return queue_ending(pipeline, RESTORE_SQL);
	px_stream_rows(pipeline->conn);
	pipeline->sync_queued = PQpipelineSync(pipeline->conn);
	return pipeline->sync_queued;
}

static void
start_pipeline(PGconn *conn, List *requests)
{
	MemoryContext caller;
	Pipeline *pipeline;
	ListCell *lc;
	Size nsteps = 4;

	foreach(lc, pipelines)
	{
		if (((Pipeline *) lfirst(lc))->conn == conn)
			return;
	}
	foreach(lc, requests)
		nsteps += ((PxRequest *) lfirst(lc))->scan->conn == conn;

	caller = MemoryContextSwitchTo(wire_context);
	pipeline = palloc0(sizeof(Pipeline));
	pipeline->conn = conn;
	pipeline->steps = palloc(nsteps * sizeof(Step));
	pipelines = lappend(pipelines, pipeline);
	MemoryContextSwitchTo(caller);

	if (!queue_requests(pipeline, requests))
		raise_error(pipeline);
}

static uint32
socket_events(const Pipeline *pipeline)
{
	return WL_SOCKET_READABLE | (pipeline->unsent ? WL_SOCKET_WRITEABLE : 0);
}

static void
advance_or_raise(Pipeline *pipeline)
{
	bool alive = advance(pipeline);

	if (!alive && !pipeline->error_is_fatal)
	{
		PQclear(pipeline->error);
		pipeline->error = NULL;
	}
	if (!alive || pipeline->error_is_fatal)
		raise_error(pipeline);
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

	foreach(lc, pipelines)
	{
		Pipeline *pipeline = lfirst(lc);

		if (!pipeline->open)
			continue;
		if (wait_set == NULL)
		{
			wait_set = px_create_wait_set(list_length(pipelines) + 2);
			AddWaitEventToSet(wait_set, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, NULL);
			if (IsUnderPostmaster)
				AddWaitEventToSet(wait_set, WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, NULL,
								  NULL);
		}
		AddWaitEventToSet(wait_set, socket_events(pipeline), PQsocket(pipeline->conn),
						  NULL, pipeline);
	}
	return wait_set != NULL;
}

static void
finish_pipelines(void)
{
	ListCell *lc;

	foreach(lc, pipelines)
	{
		if (((Pipeline *) lfirst(lc))->open)
			advance_or_raise(lfirst(lc));
	}
	while (wait_set != NULL || build_wait_set())
	{
		WaitEvent events[16];
		int nevents =
			WaitEventSetWait(wait_set, -1, events, lengthof(events), wait_event);

		for (int i = 0; i < nevents; i++)
		{
			Pipeline *pipeline = events[i].user_data;
			uint32 awaited;

			if (pipeline == NULL)
			{
				ResetLatch(MyLatch);
				continue;
			}
			awaited = socket_events(pipeline);
			advance_or_raise(pipeline);
			if (!pipeline->open || socket_events(pipeline) != awaited)
				drop_wait_set();
		}
		CHECK_FOR_INTERRUPTS();
	}
}

static void
forget_pipelines(void)
{
	ListCell *lc;

	foreach(lc, pipelines)
		PQclear(((Pipeline *) lfirst(lc))->error);
	pipelines = NIL;
	MemoryContextReset(wire_context);
}

static void
send_cancel(PGconn *conn)
{
	PGcancel *cancel = PQgetCancel(conn);
	char ignored[256];

	if (cancel != NULL)
	{
		PQcancel(cancel, ignored, sizeof(ignored));
		PQfreeCancel(cancel);
	}
}

/*
 * Reads a pipeline to its end.  A shard ignores a cancel that finds it between
 * statements, so the cancel is repeated.
 */
static bool
drain(Pipeline *pipeline, double deadline, bool cancel)
{
	double pause = FIRST_RECANCEL_US;
	double next_cancel = cancel ? now_us() + pause : deadline;

	while (advance(pipeline))
	{
		double now = now_us();

		if (!pipeline->open)
			return true;
		if (now >= deadline)
			return false;
		if (now >= next_cancel)
		{
			send_cancel(pipeline->conn);
			pause = Min(2 * pause, 4 * FIRST_RECANCEL_US);
			next_cancel = now_us() + pause;
		}
		WaitLatchOrSocket(
			NULL, (int) socket_events(pipeline) | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
			PQsocket(pipeline->conn), (long) ((next_cancel - now) / 1e3) + 1, wait_event);
	}
	return false;
}

/* Leaves the connection as it was before the trip, or returns false. */
static bool
wind_up(Pipeline *pipeline, double deadline)
{
	if (pipeline->open && (!pipeline->sync_queued || !drain(pipeline, deadline, true)))
		return false;

	/* A cancel that was slow to arrive can hit the rollback. */
	for (int attempt = 0; attempt < 3 && pipeline->holds_savepoint; attempt++)
	{
		if (!open_pipeline(pipeline) || !queue_ending(pipeline, ROLLBACK_SQL) ||
			!drain(pipeline, deadline, false))
			return false;
	}
	return !pipeline->holds_savepoint;
}

static void
abandon_pipelines(void)
{
	double deadline;
	ListCell *lc;

	if (pipelines == NIL)
		return;
	drop_wait_set();
	foreach(lc, pipelines)
	{
		Pipeline *pipeline = lfirst(lc);

		PQclear(pipeline->result);
		pipeline->result = NULL;
		for (int i = 0; i < pipeline->nsteps; i++)
			pipeline->steps[i].request = NULL;
		if (pipeline->open && pipeline->sync_queued && advance(pipeline) &&
			pipeline->open && pipeline->error == NULL)
			send_cancel(pipeline->conn);
	}

	deadline = now_us() + CLEANUP_LIMIT_US;
	foreach(lc, pipelines)
	{
		Pipeline *pipeline = lfirst(lc);

		/* postgres_fdw owns the connection.  Break it, and it will notice. */
		if (!wind_up(pipeline, deadline) && PQsocket(pipeline->conn) >= 0)
		{
			shutdown(PQsocket(pipeline->conn), SHUT_RDWR);
			while (PQconsumeInput(pipeline->conn) && now_us() < deadline + 1e6)
				;
		}
	}
	forget_pipelines();
}

static void
on_transaction_event(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_ABORT || event == XACT_EVENT_PARALLEL_ABORT)
		abandon_pipelines();
}

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId id, SubTransactionId parent,
						void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		abandon_pipelines();
}

static void
initialize(void)
{
	wait_event = px_named_wait_event("PxRescanBatch");
	wire_context =
		AllocSetContextCreate(TopMemoryContext, "pxrescan wire", ALLOCSET_SMALL_SIZES);
	RegisterXactCallback(on_transaction_event, NULL);
	RegisterSubXactCallback(on_subtransaction_event, NULL);
}

/*
 * Requests on one connection run in list order.  Errors that are not about a
 * request's keys, such as a lost connection or a deadlock, are raised.
 */
int
px_run_requests(List *requests)
{
	int trips = 1;
	ListCell *lc;

	if (requests == NIL)
		return 0;
	if (wire_context == NULL)
		initialize();
	foreach(lc, requests)
		px_free_connection(((PxRequest *) lfirst(lc))->scan);

	Assert(pipelines == NIL);
	foreach(lc, requests)
		start_pipeline(((PxRequest *) lfirst(lc))->scan->conn, requests);
	finish_pipelines();

	foreach(lc, pipelines)
	{
		Pipeline *pipeline = lfirst(lc);

		if (!pipeline->holds_savepoint)
			continue;
		PQclear(pipeline->error);
		pipeline->error = NULL;
		if (!open_pipeline(pipeline) || !queue_ending(pipeline, ROLLBACK_SQL))
			raise_error(pipeline);
		trips = 2;
	}
	finish_pipelines();
	forget_pipelines();
	return trips;
}
