/*
 * pipeline.c
 *	  Runs a sequence of steps on one connection, without waiting between them.
 *
 * A step is a request, whose rows go to its callback as they arrive, or one of
 * the commands around the requests.  Steps are queued, and ended by a Sync.  The
 * server skips all that follow a step that fails.  Once idle, the pipeline can be
 * filled again.
 *
 * A send never blocks, since that could not be cancelled.  One that fails marks
 * the pipeline as lost, which the next attempt to advance it reports.
 *
 * libpq allows no COPY in a pipeline.  So the connection leaves that mode for one, which
 * is then the only step.  It takes a round trip to begin, and another to end.
 *
 * A recurring request is prepared for the life of the session, unless a pooler may stand
 * between.  That is for pxrescan's own queries alone: a user's would fail once a
 * migration had changed the type of a result, and keep the old types of its parameters.
 */
#include "postgres.h"

#include "portability/instr_time.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "remote/error.h"
#include "remote/pipeline.h"
#include "stats.h"

#define ROWS_AT_A_TIME 16
#define FIRST_RECANCEL_MS 100
#define LONGEST_RECANCEL_MS 400
#define MOST_STATEMENTS 200

/* A member of PxSession.statements. */
typedef struct Statement
{
	char name[NAMEDATALEN];
	bool is_prepared;
	char sql[FLEXIBLE_ARRAY_MEMBER];
} Statement;

typedef enum StepKind
{
	STEP_QUERY,	  /* parses the SQL and runs it */
	STEP_PREPARE, /* only parses it */
	STEP_EXECUTE, /* runs what has been parsed */
	STEP_COPY	  /* runs a COPY FROM STDIN, and any commands around it */
} StepKind;

typedef struct Step
{
	StepKind kind;
	const char *sql;
	Statement *statement; /* NULL for the unnamed one */
	PxRequest *request;
	PxCommandCallback on_success;
} Step;

struct PxPipeline
{
	PxConnection *connection;
	void *owner;
	MemoryContext memory;
	List *steps;
	int current; /* the step whose results come next */
	enum
	{
		IDLE,
		FILLING,
		RUNNING,
		LOST
	} state;
	bool unsent;		  /* libpq holds bytes that the socket would not take */
	bool wants_rows;	  /* the server is reading those of a COPY */
	bool is_cancelled;	  /* what is running is no longer wanted */
	PxCounters *counters; /* the server's */
	double sent_at;
	double step_began;
	double latency_us;
	PGresult *result; /* being handled */
	PxFailure failure;
};

static double
now_us(void)
{
	instr_time now;

	INSTR_TIME_SET_CURRENT(now);
	return INSTR_TIME_GET_DOUBLE(now) * 1e6;
}

/*
 * Makes an idle pipeline in the current memory context, which must outlast an
 * abort.  Command callbacks are passed "owner".
 */
PxPipeline *
px_create_pipeline(PxConnection *connection, void *owner)
{
	PxPipeline *pipeline = palloc(sizeof(PxPipeline));

	*pipeline = (PxPipeline){.connection = connection,
							 .owner = owner,
							 .memory = CurrentMemoryContext,
							 .counters = px_counters_for(connection->serverid)};
	return pipeline;
}

/* Types are left to the casts in the query, as postgres_fdw leaves them. */
static bool
send_step(PGconn *conn, const Step *step)
{
	int nparams = step->request ? step->request->nparams : 0;
	const char **params = step->request ? step->request->params : NULL;
	const char *name = step->statement ? step->statement->name : "";
	int format = step->request != NULL && step->request->is_binary;

	px_traffic.bytes_sent += step->kind != STEP_EXECUTE ? (int64) strlen(step->sql) : 0;
	for (int i = 0; i < nparams && step->kind != STEP_PREPARE; i++)
		px_traffic.bytes_sent += params[i] != NULL ? (int64) strlen(params[i]) : 0;
	if (step->kind == STEP_COPY)
		return PQexitPipelineMode(conn) && PQsendQuery(conn, step->sql);
	if (step->kind == STEP_QUERY)
		return PQsendQueryParams(conn, step->sql, nparams, NULL, params, NULL, NULL,
								 format);
	if (step->kind == STEP_PREPARE)
		return PQsendPrepare(conn, name, step->sql, 0, NULL);
	return PQsendQueryPrepared(conn, name, nparams, params, NULL, NULL, format);
}

static void
queue_step(PxPipeline *pipeline, Step step)
{
	PGconn *conn = pipeline->connection->conn;
	MemoryContext caller = MemoryContextSwitchTo(pipeline->memory);

	Assert(pipeline->state != RUNNING);
	if (pipeline->state == IDLE)
	{
		pipeline->steps = NIL;
		pipeline->current = 0;
		pipeline->is_cancelled = false;
		pipeline->step_began = now_us();
		pipeline->state = FILLING;
	}
	if (step.kind == STEP_QUERY || step.kind == STEP_COPY)
		pipeline->connection->session.unnamed = 0;
	pipeline->steps = lappend(pipeline->steps, palloc(sizeof(Step)));
	*(Step *) llast(pipeline->steps) = step;
	MemoryContextSwitchTo(caller);

	if (pipeline->state == FILLING && !send_step(conn, &step))
		pipeline->state = LOST;
}

/* Adds a command.  The callback may be NULL. */
void
px_queue_command(PxPipeline *pipeline, const char *sql, PxCommandCallback on_success)
{
	queue_step(pipeline, (Step){.sql = sql, .on_success = on_success});
}

/* Returns NULL if the SQL is not to be prepared. */
static Statement *
statement_for(PxSession *session, const char *sql)
{
	Statement *statement;
	MemoryContext caller;
	ListCell *lc;

	foreach(lc, session->statements)
	{
		if (strcmp(((Statement *) lfirst(lc))->sql, sql) == 0)
			return lfirst(lc);
	}
	if (!session->is_direct || list_length(session->statements) >= MOST_STATEMENTS)
		return NULL;
	caller = MemoryContextSwitchTo(TopMemoryContext);
	statement = palloc0(offsetof(Statement, sql) + strlen(sql) + 1);
	snprintf(statement->name, sizeof(statement->name), "pxrescan_%d",
			 list_length(session->statements));
	memcpy(statement->sql, sql, strlen(sql));
	session->statements = lappend(session->statements, statement);
	MemoryContextSwitchTo(caller);
	return statement;
}

static bool
is_being_prepared(const PxPipeline *pipeline, const Statement *statement)
{
	ListCell *lc;

	foreach(lc, pipeline->state == FILLING ? pipeline->steps : NIL)
	{
		if (((Step *) lfirst(lc))->statement == statement)
			return true;
	}
	return false;
}

static void
queue_recurring(PxPipeline *pipeline, Step step)
{
	step.statement = statement_for(&pipeline->connection->session, step.sql);
	step.kind = step.statement != NULL ? STEP_EXECUTE : STEP_QUERY;
	if (step.statement != NULL && !step.statement->is_prepared &&
		!is_being_prepared(pipeline, step.statement))
		queue_step(pipeline,
				   (Step){STEP_PREPARE, step.sql, step.statement, step.request});
	queue_step(pipeline, step);
}

/* Adds a command that is worth preparing. */
void
px_queue_recurring_command(PxPipeline *pipeline, const char *sql,
						   PxCommandCallback on_success)
{
	queue_recurring(pipeline, (Step){.sql = sql, .on_success = on_success});
}

/* Adds a request, whose reply is filled in as the pipeline advances. */
void
px_queue_request(PxPipeline *pipeline, PxRequest *request)
{
	PxSession *session = &pipeline->connection->session;
	Step step = {request->statement != 0 ? STEP_EXECUTE : STEP_QUERY, request->sql,
				 .request = request};

	request->reply = (PxReply){.outcome = PX_NOT_RUN};
	if (request->statement != 0 && request->statement != session->unnamed)
	{
		queue_step(pipeline, (Step){STEP_PREPARE, request->sql, .request = request});
		session->unnamed = request->statement;
	}
	if (request->is_recurring)
		queue_recurring(pipeline, step);
	else
		queue_step(pipeline, step);
}

/* Has the server answer the steps so far at once, so that they time the link alone. */
void
px_queue_flush(PxPipeline *pipeline)
{
	if (pipeline->state == FILLING && !PQsendFlushRequest(pipeline->connection->conn))
		pipeline->state = LOST;
}

static const Step *
current_step(const PxPipeline *pipeline)
{
	return list_nth(pipeline->steps,
					Min(pipeline->current, list_length(pipeline->steps) - 1));
}

/* libpq takes this only at the moment when a step reaches the head of its queue. */
static void
stream_current_step(const PxPipeline *pipeline)
{
	const Step *step = current_step(pipeline);
	PxDelivery delivery = step->request ? step->request->delivery : PX_IN_CHUNKS;

	if (pipeline->current < list_length(pipeline->steps) && step->on_success == NULL &&
		step->kind == STEP_QUERY && delivery != PX_ALL_AT_ONCE)
		px_stream_rows(pipeline->connection->conn,
					   delivery == PX_ROW_BY_ROW ? 1 : ROWS_AT_A_TIME);
}

/* Ends the steps, if there are any, and begins to send them. */
void
px_queue_sync(PxPipeline *pipeline)
{
	Assert(pipeline->state != RUNNING);
	if (pipeline->state != FILLING)
		return;
	stream_current_step(pipeline);
	pipeline->counters->round_trips++;
	pipeline->sent_at = now_us();
	pipeline->state = PQpipelineSync(pipeline->connection->conn) ? RUNNING : LOST;
}

/* Keeps the time since the steps were sent out of the server's counter of waiting. */
void
px_restart_wait_clock(PxPipeline *pipeline)
{
	pipeline->sent_at = now_us();
}

/* Begins a COPY in an idle pipeline.  "sql" is the request's, with any other commands. */
void
px_start_copy(PxPipeline *pipeline, PxRequest *request, const char *sql)
{
	Assert(pipeline->state == IDLE);
	request->reply = (PxReply){.outcome = PX_NOT_RUN};
	queue_step(pipeline, (Step){STEP_COPY, sql, .request = request});
	pipeline->counters->round_trips += PX_ROUND_TRIPS_OF_COPY;
	pipeline->sent_at = now_us();
	if (pipeline->state == FILLING)
		pipeline->state = RUNNING;
}

static void
end_request(PxPipeline *pipeline, PxRequest *request, PxOutcome outcome)
{
	double now = now_us();

	request->reply.outcome = outcome;
	request->reply.latency_us = pipeline->latency_us;
	request->reply.elapsed_us = now - pipeline->step_began;

	/* A check's reply waits for the next one's, whose time it must not take. */
	if (!request->is_check)
		pipeline->step_began = now;
}

static void
count_result(const PxRequest *request, const PGresult *result, int64 ncounted)
{
	int nrows = PQntuples(result);
	int ncolumns = PQnfields(result);

	for (int row = 0; row < nrows; row++)
	{
		for (int column = 0; column < ncolumns; column++)
			px_traffic.bytes_received += PQgetlength(result, row, column);
	}
	px_traffic.rows_received += request->is_check || request->is_extra ? 0 : nrows;
	px_traffic.rows_written += request->writes ? ncounted : 0;
}

static void
handle_success(PxPipeline *pipeline, const Step *step, bool is_last)
{
	const PGresult *result = pipeline->result;
	PxRequest *request = step->request;
	int nrows = PQntuples(result);
	int64 ncounted = 0;

	if (pipeline->latency_us == 0)
		pipeline->latency_us = now_us() - pipeline->step_began;
	if (step->kind == STEP_PREPARE && step->statement != NULL)
		step->statement->is_prepared = true;
	if (step->on_success != NULL)
		step->on_success(pipeline->owner, result);
	if (request == NULL || step->kind == STEP_PREPARE)
		return;
	for (int row = 0; request->on_row != NULL && row < nrows; row++)
		request->on_row(request->arg, result, row);
	request->reply.nrows += nrows;

	/* libpq leaves the command's tag with the last chunk of rows, if that is not full. */
	if (*PQcmdStatus(pipeline->result) != '\0')
		ncounted = strtoll(PQcmdTuples(pipeline->result), NULL, 10);
	request->reply.ncounted += ncounted;
	count_result(request, result, ncounted);
	if (is_last)
		end_request(pipeline, request, PX_SUCCEEDED);
}

static void
handle_failure(PxPipeline *pipeline, const Step *step)
{
	if (pipeline->failure.error != NULL)
		return;
	pipeline->failure = (PxFailure){pipeline->result, step->sql, step->request,
									now_us() - pipeline->step_began};
	pipeline->result = NULL;
	pipeline->connection->session.unnamed = 0;
	if (px_sqlstate_of(pipeline->failure.error) == ERRCODE_UNDEFINED_PSTATEMENT)
		pipeline->connection->session.is_outdated = true;
	if (step->request == NULL)
		return;
	step->request->reply.sqlstate = px_sqlstate_of(pipeline->failure.error);
	end_request(pipeline, step->request, PX_FAILED);
}

static void
become_idle(PxPipeline *pipeline)
{
	pipeline->state = IDLE;
	pipeline->counters->wait_us += (int64) (now_us() - pipeline->sent_at);
}

static void
handle_result(PxPipeline *pipeline)
{
	ExecStatusType status = PQresultStatus(pipeline->result);
	const Step *step = current_step(pipeline);

	if (px_is_partial_result(status))
		handle_success(pipeline, step, false);
	else if (status == PGRES_TUPLES_OK || status == PGRES_COMMAND_OK)
		handle_success(pipeline, step, step->kind != STEP_COPY);
	else if (status == PGRES_FATAL_ERROR || status == PGRES_BAD_RESPONSE)
		handle_failure(pipeline, step);
	else if (status == PGRES_COPY_IN)
		pipeline->wants_rows = true;
	else if (status == PGRES_PIPELINE_SYNC)
		become_idle(pipeline);
	PQclear(pipeline->result);
	pipeline->result = NULL;
}

/* One portion at a time, so that the other servers get theirs.  Abort fails the COPY. */
static bool
send_copy_rows(PxPipeline *pipeline)
{
	PGconn *conn = pipeline->connection->conn;
	const PxRequest *request = current_step(pipeline)->request;
	StringInfoData data;
	int status;

	if (request == NULL)
	{
		pipeline->wants_rows = false;
		return PQputCopyEnd(conn, "the transaction was aborted") > 0;
	}
	initStringInfo(&data);
	pipeline->wants_rows = request->on_copy(request->arg, &data);
	status = pipeline->wants_rows ? PQputCopyData(conn, data.data, data.len)
								  : PQputCopyEnd(conn, NULL);
	px_traffic.bytes_sent += data.len;
	pfree(data.data);
	return status > 0;
}

static void
end_copy(PxPipeline *pipeline)
{
	PxRequest *request = current_step(pipeline)->request;

	if (request != NULL && pipeline->failure.error == NULL)
		end_request(pipeline, request, PX_SUCCEEDED);
	become_idle(pipeline);
	if (!PQenterPipelineMode(pipeline->connection->conn))
		pipeline->state = LOST;
}

/*
 * Sends and handles whatever can be without waiting.  It raises no error but those
 * of the requests' callbacks.
 */
PxPipelineStatus
px_advance_pipeline(PxPipeline *pipeline)
{
	PGconn *conn = pipeline->connection->conn;
	int flushed;
	bool is_alive;

	if (pipeline->state != RUNNING)
		return pipeline->state == IDLE ? PX_PIPELINE_IDLE : PX_PIPELINE_LOST;
	flushed = pipeline->wants_rows && !pipeline->unsent && !send_copy_rows(pipeline)
				  ? -1
				  : PQflush(conn);
	is_alive = flushed >= 0 && PQconsumeInput(conn);
	pipeline->unsent = flushed > 0;

	while (pipeline->state == RUNNING && !pipeline->wants_rows &&
		   px_skip_unread_reply(pipeline->connection) &&
		   PQstatus(conn) == CONNECTION_OK && !PQisBusy(conn))
	{
		pipeline->result = PQgetResult(conn);
		if (pipeline->result != NULL)
			handle_result(pipeline);
		else if (current_step(pipeline)->kind == STEP_COPY)
			end_copy(pipeline);
		else if (++pipeline->current > list_length(pipeline->steps))
			pipeline->state = LOST;
		else
			stream_current_step(pipeline);
	}
	if (pipeline->state == IDLE)
		return PX_PIPELINE_IDLE;
	if (!is_alive || PQstatus(conn) != CONNECTION_OK)
		pipeline->state = LOST;
	return pipeline->state == LOST ? PX_PIPELINE_LOST : PX_PIPELINE_BUSY;
}

/* The socket events to wait for before advancing again; 0 unless it is busy. */
uint32
px_pipeline_events(const PxPipeline *pipeline)
{
	if (pipeline->state != RUNNING)
		return 0;
	return WL_SOCKET_READABLE |
		   (pipeline->unsent || pipeline->wants_rows ? WL_SOCKET_WRITEABLE : 0);
}

/* Returns NULL if no step has failed. */
const PxFailure *
px_pipeline_failure(const PxPipeline *pipeline)
{
	return pipeline->failure.error != NULL ? &pipeline->failure : NULL;
}

/* Frees any failure.  This must be done before the pipeline's memory goes. */
void
px_clear_failure(PxPipeline *pipeline)
{
	PQclear(pipeline->failure.error);
	pipeline->failure = (PxFailure){0};
}

/*
 * Describes the failure, or else the loss of the connection.  The commands around a
 * request mean nothing to a user, so the request is named.
 */
PxRemoteError *
px_describe_failure(const PxPipeline *pipeline)
{
	const PxRequest *request = NULL;
	ListCell *lc;

	foreach(lc, pipeline->steps)
	{
		request = ((Step *) lfirst(lc))->request;
		if (request != NULL && !request->is_check &&
			request->reply.outcome != PX_SUCCEEDED)
			break;
	}
	return px_make_error(pipeline->failure.error, pipeline->connection, request,
						 pipeline->failure.sql ? pipeline->failure.sql
											   : current_step(pipeline)->sql);
}

/* Puts the error of the request that has failed in its reply. */
void
px_keep_failure(PxPipeline *pipeline)
{
	PxRequest *request = pipeline->failure.request;
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(request->scan));

	request->reply.error = px_describe_failure(pipeline);
	MemoryContextSwitchTo(caller);
}

/* For abort: forgets the requests, whose memory may be gone. */
void
px_detach_requests(PxPipeline *pipeline)
{
	ListCell *lc;

	PQclear(pipeline->result);
	pipeline->result = NULL;
	pipeline->failure.request = NULL;
	foreach(lc, pipeline->steps)
		((Step *) lfirst(lc))->request = NULL;
}

/* For abort: has the server stop, if it has not.  px_drain_pipeline() must follow. */
void
px_cancel_pipeline(PxPipeline *pipeline, TimestampTz deadline)
{
	pipeline->is_cancelled = true;
	if (px_advance_pipeline(pipeline) == PX_PIPELINE_BUSY &&
		pipeline->failure.error == NULL)
		px_cancel_query(pipeline->connection->conn, deadline);
}

/*
 * For abort: reads the pipeline to its end, or until a callback clears *only_while
 * if that is given.  Returns false if it is not idle by the deadline.
 *
 * A server ignores a cancel that finds it between statements, so that is repeated.
 */
bool
px_drain_pipeline(PxPipeline *pipeline, TimestampTz deadline, const bool *only_while)
{
	PGconn *conn = pipeline->connection->conn;
	int pause_ms = FIRST_RECANCEL_MS;
	TimestampTz wake = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), pause_ms);

	while (px_advance_pipeline(pipeline) == PX_PIPELINE_BUSY &&
		   (only_while == NULL || *only_while))
	{
		TimestampTz now = GetCurrentTimestamp();

		if (now >= deadline)
			return false;
		if (now >= wake)
		{
			if (pipeline->is_cancelled)
				px_cancel_query(conn, deadline);
			pause_ms = Min(2 * pause_ms, LONGEST_RECANCEL_MS);
			now = GetCurrentTimestamp();
			wake = TimestampTzPlusMilliseconds(now, pause_ms);
		}
		WaitLatchOrSocket(
			NULL, (int) px_pipeline_events(pipeline) | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
			PQsocket(conn), TimestampDifferenceMilliseconds(now, Min(wake, deadline)),
			px_wait_event());
	}
	return pipeline->state == IDLE;
}
