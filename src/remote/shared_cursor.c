/*
 * shared_cursor.c
 *	  Gives all of a statement's queries on one server one snapshot, at READ COMMITTED.
 *
 * There only a cursor keeps a snapshot from one request to the next.  So every query that
 * the statement may come to need is made an arm of one cursor:
 *
 * 	  for each tick of an endless series
 * 		  for each job in the setting pxrescan_cursor.jobs, which the tick empties
 * 			  the rows of the job's arm, for the job's parameters; then an end mark
 * 		  a filler row
 *
 * A FETCH that is too large runs on into fillers, and so never ends the cursor.  Columns
 * are sent as text and padded with nulls, so a row looks as its own query's would, but
 * for a last column that says what it is.
 *
 * Jobs are run in order, each to its end.  One whose reader has stopped must be fetched
 * before the next can start.  The setting is set only in the trip whose FETCH empties it,
 * so a rollback cannot bring old jobs back.
 *
 * An error ends a cursor, even in a savepoint.  So a job that may fail, where the
 * statement is to go on, is first rehearsed outside it.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "fdw_private.h"
#include "remote/error.h"
#include "remote/round_trip.h"
#include "remote/shard_stats.h"
#include "remote/shared_cursor.h"
#include "remote/xact.h"

#define JOBS_SETTING "'pxrescan_cursor.jobs'"
#define PARAMS_ALIAS "\"px job\""

/* In the last column.  A filler has a null there. */
#define MARK_ROW "r"
#define MARK_END "e"

/* The rows of a FETCH: beyond those expected, and at most. */
#define SPARE_ROWS 8
#define LARGEST_FETCH 50000
#define FETCH_GROWTH 4

typedef struct Arm
{
	const char *sql;
	int ncolumns;
	List *param_types; /* their names */
	bool is_stocks;	   /* it is the query of stock's own scan */
	bool is_declared;
} Arm;

struct PxSharedCursor
{
	PxUndeclared undeclared; /* first, so that it leads here */
	bool is_listed;			 /* among its connection's undeclared cursors */
	MemoryContext memory;
	PxFdwScan *scan; /* any of its statement's */
	List *arms;
	uint32 number;		  /* 0 until it has been declared */
	PxRemoteError *error; /* why it could not be */
	List *taken;	  /* the jobs that the server has, of which the first is running */
	List *waiting;	  /* and those that it has yet to be sent */
	int64 fetch_size; /* of the last round of this call of px_run_reads() */
};

struct PxJob
{
	PxSharedCursor *cursor;
	PxRequest request; /* its on_row is NULL once it has been abandoned */
	int arm;
	bool is_queued; /* it has been put among the waiting */
	bool has_ended;
	int64 nrows;
};

/* What one trip sends for one cursor. */
typedef struct Round
{
	PxSharedCursor *cursor;
	List *declaration; /* of PxRequest; NIL if the cursor exists */
	uint32 number;
	List *sent;			 /* the jobs that are handed over */
	List *preliminaries; /* of PxRequest: any rehearsals, and then the handing over */
	PxRequest fetch;
} Round;

static void
unlist(PxSharedCursor *cursor)
{
	if (cursor->is_listed)
		dlist_delete(&cursor->undeclared.link);
	cursor->is_listed = false;
}

/* A type of the user's may be missing there.  The query's own cast converts the text. */
static const char *
name_of_param_type(Oid type)
{
	if (type >= FirstGenbkiObjectId &&
		!type_is_enum(type_is_array(type) ? get_element_type(type) : type))
		return "text";
	if (get_typtype(type) == TYPTYPE_PSEUDO)
		return "text";
	return format_type_extended(type, -1,
								FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY);
}

static int
find_arm(const PxSharedCursor *cursor, const char *sql)
{
	ListCell *lc;

	foreach(lc, cursor->arms)
	{
		if (strcmp(((Arm *) lfirst(lc))->sql, sql) == 0)
			return foreach_current_index(lc);
	}
	return -1;
}

/* Adds a query that a job may run.  Its SQL must last as long as the cursor. */
void
px_offer_query(PxSharedCursor *cursor, const char *sql, int ncolumns,
			   const List *param_types, bool is_stocks)
{
	Arm *arm;
	const ListCell *lc;

	Assert(cursor->number == 0 && CurrentMemoryContext == cursor->memory);
	if (find_arm(cursor, sql) >= 0)
	{
		((Arm *) list_nth(cursor->arms, find_arm(cursor, sql)))->is_stocks |= is_stocks;
		return;
	}
	arm = palloc(sizeof(Arm));
	*arm = (Arm){sql, ncolumns, .is_stocks = is_stocks, .is_declared = true};
	foreach(lc, param_types)
		arm->param_types = lappend(
			arm->param_types, unconstify(char *, name_of_param_type(lfirst_oid(lc))));
	cursor->arms = lappend(cursor->arms, arm);
}

static void
append_nulls(StringInfo sql, int count)
{
	for (int i = 0; i < count; i++)
		appendStringInfoString(sql, "NULL::text, ");
}

/*
 * Each OFFSET keeps a level from being merged with the next.  The test of the job is then
 * made before the arm is started, and its parameters are parsed once.
 */
static void
append_arm(StringInfo sql, const Arm *arm, int number, int width)
{
	List *positions = NIL;
	ListCell *lc;

	appendStringInfoString(sql, "(SELECT a.*, ");
	append_nulls(sql, width - arm->ncolumns);
	appendStringInfoString(sql, "'" MARK_ROW "'::text FROM ");
	foreach(lc, arm->param_types)
	{
		int position = foreach_current_index(lc);

		appendStringInfo(sql, "%s(j.job ->> %d)::%s AS \"px %d\"",
						 position ? ", " : "(SELECT ", position + 1, (char *) lfirst(lc),
						 position + 1);
		positions = lappend_int(positions, position);
	}
	if (positions != NIL)
		appendStringInfoString(sql, " OFFSET 0) " PARAMS_ALIAS ", LATERAL ");
	appendStringInfoString(sql, "(SELECT ");
	for (int i = 1; i <= arm->ncolumns; i++)
		appendStringInfo(sql, "%sCASE num_nulls(c%d) WHEN 0 THEN concat(c%d) END",
						 i > 1 ? ", " : "", i, i);
	appendStringInfoString(sql, " FROM (");
	px_append_rebound(sql, arm->sql, PARAMS_ALIAS, positions);
	appendStringInfoString(sql, ") s");
	for (int i = 1; i <= arm->ncolumns; i++)
		appendStringInfo(sql, "%sc%d%s", i > 1 ? ", " : "(", i,
						 i == arm->ncolumns ? ")" : "");
	appendStringInfo(sql, " OFFSET 0) a WHERE j.job ->> 0 = '%d' OFFSET 0) UNION ALL ",
					 number);
}

static const char *
print_declaration(const PxSharedCursor *cursor, uint32 number)
{
	StringInfoData sql;
	int width = 0;
	ListCell *lc;

	foreach(lc, cursor->arms)
		width = Max(width, ((Arm *) lfirst(lc))->ncolumns);
	initStringInfo(&sql);
	appendStringInfo(&sql,
					 "DECLARE " PX_CURSOR_NAME " NO SCROLL CURSOR FOR SELECT x.* FROM "
					 "(SELECT CASE WHEN current_setting(" JOBS_SETTING
					 ") <> '' THEN (current_setting(" JOBS_SETTING
					 ") || set_config(" JOBS_SETTING ", '', true))::jsonb END AS jobs "
					 "FROM (SELECT generate_series(1, " INT64_FORMAT
					 ")) s OFFSET 0) t, LATERAL ((SELECT r.* FROM "
					 "(SELECT jsonb_array_elements(t.jobs) AS job OFFSET 0) j, LATERAL (",
					 number, PG_INT64_MAX);
	foreach(lc, cursor->arms)
	{
		if (((Arm *) lfirst(lc))->is_declared)
			append_arm(&sql, lfirst(lc), foreach_current_index(lc), width);
	}
	appendStringInfoString(&sql, "SELECT ");
	append_nulls(&sql, width);
	appendStringInfoString(
		&sql, "'" MARK_END
			  "' OFFSET 0) r WHERE t.jobs IS NOT NULL OFFSET 0) UNION ALL SELECT ");
	append_nulls(&sql, width);
	appendStringInfoString(&sql, "NULL OFFSET 0) x");
	return sql.data;
}

static PxRequest *
make_request(PxFdwScan *scan, const char *sql)
{
	PxRequest *request = palloc(sizeof(PxRequest));

	*request = (PxRequest){.scan = scan, .sql = sql};
	return request;
}

/* The endless series makes the cursor look worth compiling. */
static List *
make_declaration(const PxSharedCursor *cursor, uint32 number, bool as_checks)
{
	List *requests =
		list_make3(make_request(cursor->scan, "SET LOCAL jit = off"),
				   make_request(cursor->scan, print_declaration(cursor, number)),
				   make_request(cursor->scan, "SET LOCAL jit TO DEFAULT"));
	ListCell *lc;

	foreach(lc, requests)
	{
		PxRequest *request = lfirst(lc);

		request->is_check = as_checks;
		request->is_stocks = true;
		request->shown_sql = ((Arm *) linitial(cursor->arms))->sql;
	}
	return requests;
}

static void
note_declaration(PxSharedCursor *cursor, uint32 number)
{
	unlist(cursor);
	cursor->number = number;
	px_note_open_cursor(cursor->scan->connection, number);
}

static bool
try_to_declare(PxSharedCursor *cursor)
{
	uint32 number = px_new_cursor_number();
	List *requests = make_declaration(cursor, number, false);
	const PxReply *reply = &((PxRequest *) lsecond(requests))->reply;

	px_run_trip(PX_TRIP_EARLY, requests);
	cursor->error = reply->error;
	if (reply->outcome == PX_SUCCEEDED)
		note_declaration(cursor, number);
	return reply->outcome == PX_SUCCEEDED;
}

/*
 * Declares the cursor in a trip of its own.  A query that stock would not send may make
 * no sense to the server, and is then left out.  Any other error waits for the first job.
 */
static void
declare_alone(PxUndeclared *undeclared)
{
	PxSharedCursor *cursor = (PxSharedCursor *) undeclared;
	ListCell *lc;

	if (px_reads_through_cursor(cursor->scan) && !try_to_declare(cursor))
	{
		foreach(lc, cursor->arms)
			((Arm *) lfirst(lc))->is_declared = ((Arm *) lfirst(lc))->is_stocks;
		try_to_declare(cursor);
	}
	unlist(cursor);
}

/*
 * Makes one for the scan's statement and connection, in the current memory context.  It
 * contacts no server, and must be closed before that context goes.
 */
PxSharedCursor *
px_create_shared_cursor(PxFdwScan *scan)
{
	PxSharedCursor *cursor = palloc(sizeof(PxSharedCursor));

	*cursor = (PxSharedCursor){
		.undeclared = {.estate = scan->node->ss.ps.state, .declare = declare_alone},
		.is_listed = true,
		.memory = CurrentMemoryContext,
		.scan = scan,
	};
	dlist_push_tail(&scan->connection->undeclared, &cursor->undeclared.link);
	return cursor;
}

/* It is closed with the connection's next trip.  This raises no error. */
void
px_close_shared_cursor(PxSharedCursor *cursor)
{
	unlist(cursor);
	px_note_overdue_cursor(cursor->number);
}

/*
 * Makes a job of a request, whose SQL must have been offered.  Its parameters must last
 * until the job ends or is abandoned.  From then on the job is the cursor's to free.
 */
PxJob *
px_create_job(const PxRequest *request)
{
	PxSharedCursor *cursor = request->scan->shared;
	PxJob *job = MemoryContextAlloc(cursor->memory, sizeof(PxJob));

	*job = (PxJob){cursor, *request, find_arm(cursor, request->sql)};
	if (job->arm < 0)
		elog(ERROR, "query was not offered to the shared cursor: %s", request->sql);
	return job;
}

/* Has it given all of its rows? */
bool
px_job_has_ended(const PxJob *job)
{
	return job->has_ended;
}

/* No more of the job's rows are wanted. */
void
px_abandon_job(PxJob *job)
{
	PxSharedCursor *cursor = job->cursor;

	job->request.on_row = NULL;
	if (list_member_ptr(cursor->taken, job))
		return;
	cursor->waiting = list_delete_ptr(cursor->waiting, job);
	pfree(job);
}

static void
receive_row(void *arg, const PGresult *result, int row)
{
	PxSharedCursor *cursor = arg;
	char mark = PQgetvalue(result, row, PQnfields(result) - 1)[0];
	PxJob *job;

	if (mark == '\0')
		return;
	if (cursor->taken == NIL)
		ereport(ERROR, (errcode(ERRCODE_FDW_ERROR),
						errmsg("remote server returned a row that was not asked for")));
	job = linitial(cursor->taken);
	if (mark == MARK_ROW[0])
	{
		job->nrows++;
		if (job->request.on_row != NULL)
			job->request.on_row(job->request.arg, result, row);
		return;
	}
	job->has_ended = true;
	cursor->taken = list_delete_first(cursor->taken);
	if (job->request.on_row == NULL)
		pfree(job);
}

static const char *
print_jobs(const List *jobs)
{
	StringInfoData json;
	const ListCell *lc;

	initStringInfo(&json);
	foreach(lc, jobs)
	{
		const PxJob *job = lfirst(lc);

		appendStringInfo(&json, "%c[%d", json.len == 0 ? '[' : ',', job->arm);
		for (int i = 0; i < job->request.nparams; i++)
		{
			appendStringInfoChar(&json, ',');
			if (job->request.params[i] != NULL)
				escape_json(&json, job->request.params[i]);
			else
				appendStringInfoString(&json, "null");
		}
		appendStringInfoChar(&json, ']');
	}
	appendStringInfoChar(&json, ']');
	return json.data;
}

/* A read in the course of px_run_reads(). */
typedef struct Progress
{
	PxRead *read;
	PxJob *job;
	int64 nrows_before;
	bool is_settled;
} Progress;

static const Progress *
progress_of(const List *reads, const PxJob *job)
{
	const ListCell *lc;

	foreach(lc, reads)
	{
		if (((Progress *) lfirst(lc))->job == job)
			return lfirst(lc);
	}
	return NULL;
}

static PxRequest *
make_rehearsal(PxJob *job)
{
	PxRequest *request =
		make_request(job->request.scan,
					 psprintf("EXPLAIN (ANALYZE, TIMING OFF) %s", job->request.sql));

	request->nparams = job->request.nparams;
	request->params = job->request.params;
	request->arg = job;
	return request;
}

/*
 * A FETCH is run in one time zone, so the jobs that are handed over together share
 * theirs.
 */
static void
hand_over_jobs(Round *round, const List *reads, PxTripKind kind)
{
	PxJob *first = linitial(round->cursor->waiting);
	PxRequest *request;
	ListCell *lc;

	foreach(lc, round->cursor->waiting)
	{
		PxJob *job = lfirst(lc);
		const Progress *progress = progress_of(reads, job);

		if (job->request.scan->uses_time_zone != first->request.scan->uses_time_zone)
			break;
		round->sent = lappend(round->sent, job);
		if (progress != NULL && progress->read->may_fail)
			round->preliminaries = lappend(round->preliminaries, make_rehearsal(job));
	}
	request = make_request(first->request.scan,
						   "SELECT WHERE set_config(" JOBS_SETTING ", $1, true) IS NULL");
	request->nparams = 1;
	request->params = palloc(sizeof(char *));
	request->params[0] = print_jobs(round->sent);
	request->is_vital = kind != PX_TRIP_SPECULATIVE;
	request->arg = first;
	round->preliminaries = lappend(round->preliminaries, request);
}

static int64
rows_to_fetch(PxSharedCursor *cursor, const List *reads)
{
	double rows = SPARE_ROWS;
	const ListCell *lc;

	foreach(lc, reads)
	{
		const Progress *progress = lfirst(lc);

		if (progress->job->cursor == cursor)
			rows += progress->read->expected_rows + 1;
	}
	cursor->fetch_size =
		(int64) Min(Max(rows, (double) cursor->fetch_size * FETCH_GROWTH), LARGEST_FETCH);
	return cursor->fetch_size;
}

static void
move_to_taken(Round *round, bool is_taken)
{
	PxSharedCursor *cursor = round->cursor;
	MemoryContext caller = MemoryContextSwitchTo(cursor->memory);

	if (is_taken)
	{
		cursor->taken = list_copy(round->sent);
		for (int i = 0; i < list_length(round->sent); i++)
			cursor->waiting = list_delete_first(cursor->waiting);
	}
	else
	{
		cursor->waiting = list_concat(cursor->taken, cursor->waiting);
		cursor->taken = NIL;
	}
	MemoryContextSwitchTo(caller);
}

static Round *
begin_round(PxSharedCursor *cursor, const List *reads, PxTripKind kind)
{
	Round *round = palloc(sizeof(Round));
	const PxJob *running;

	*round = (Round){cursor, .number = cursor->number};
	if (cursor->number == 0)
	{
		round->number = px_new_cursor_number();
		round->declaration = make_declaration(cursor, round->number, true);
	}
	if (cursor->taken == NIL)
	{
		hand_over_jobs(round, reads, kind);
		move_to_taken(round, true);
	}
	running = linitial(cursor->taken);
	round->fetch = (PxRequest){
		.scan = running->request.scan,
		.sql = psprintf("FETCH " INT64_FORMAT " FROM " PX_CURSOR_NAME,
						rows_to_fetch(cursor, reads), round->number),
		.shown_sql = ((Arm *) list_nth(cursor->arms, running->arm))->sql,
		.is_stocks = running->request.is_stocks,
		.is_vital = true,
		.on_row = receive_row,
		.arg = cursor,
	};
	return round;
}

/*
 * Ends the reads of a cursor whose FETCH was not run.  "cause" is a job that has failed.
 */
static void
give_up(const PxSharedCursor *cursor, const List *reads, const PxJob *cause)
{
	const ListCell *lc;

	foreach(lc, reads)
	{
		Progress *progress = lfirst(lc);

		if (progress->job->cursor != cursor || progress->job->has_ended)
			continue;
		progress->is_settled = true;
		if (progress->job == cause)
			progress->read->request.reply.outcome = PX_FAILED;
	}
}

static void
end_round(Round *round, const List *reads)
{
	PxSharedCursor *cursor = round->cursor;
	PxOutcome declaration =
		round->declaration != NIL
			? ((PxRequest *) lsecond(round->declaration))->reply.outcome
			: PX_NOT_RUN;
	const PxJob *cause = NULL;
	const ListCell *lc;

	if (declaration == PX_SUCCEEDED)
		note_declaration(cursor, round->number);
	foreach(lc, reads)
	{
		const Progress *progress = lfirst(lc);

		if (progress->job->cursor == cursor)
			progress->read->request.reply.elapsed_us +=
				round->fetch.reply.elapsed_us / Max(list_length(round->sent), 1);
	}
	if (round->fetch.reply.outcome == PX_SUCCEEDED)
		return;

	if (round->sent != NIL)
		move_to_taken(round, false);
	foreach(lc, round->preliminaries)
	{
		if (((PxRequest *) lfirst(lc))->reply.outcome == PX_FAILED)
			cause = ((PxRequest *) lfirst(lc))->arg;
	}
	if (declaration == PX_FAILED)
		declare_alone(&cursor->undeclared);
	else
		give_up(cursor, reads, cause);
}

/* Lets the job wait for its turn, unless the cursor has been declared without its arm. */
static void
queue_job(Progress *progress, PxTripKind kind)
{
	PxJob *job = progress->job;
	PxSharedCursor *cursor = job->cursor;
	MemoryContext caller;

	if (cursor->error != NULL)
		px_raise_error(cursor->error);
	if (!((Arm *) list_nth(cursor->arms, job->arm))->is_declared)
	{
		if (kind != PX_TRIP_SPECULATIVE)
			ereport(ERROR, (errcode(ERRCODE_FDW_ERROR),
							errmsg("server \"%s\" has refused a query of this statement",
								   NameStr(cursor->scan->connection->server_name))));
		cursor->waiting = list_delete_ptr(cursor->waiting, job);
		progress->read->request.reply.outcome = PX_FAILED;
		progress->is_settled = true;
		return;
	}
	caller = MemoryContextSwitchTo(cursor->memory);
	if (!job->is_queued)
		cursor->waiting = lappend(cursor->waiting, job);
	job->is_queued = true;
	MemoryContextSwitchTo(caller);
}

/* A job that needs no row has one trip's chance of some. */
static List *
cursors_with_work(const List *reads, PxTripKind kind, bool is_first)
{
	List *cursors = NIL;
	const ListCell *lc;

	foreach(lc, reads)
	{
		Progress *progress = lfirst(lc);
		const PxRead *read = progress->read;

		if (progress->is_settled || progress->job->has_ended ||
			(read->job != NULL && !is_first &&
			 (!read->needs_row || progress->job->nrows > progress->nrows_before)))
			continue;
		queue_job(progress, kind);
		if (!progress->is_settled)
			cursors = list_append_unique_ptr(cursors, progress->job->cursor);
	}
	return cursors;
}

/*
 * The other requests go first, so that a check that fails keeps a cursor from being
 * declared.
 */
static int
run_round(PxTripKind kind, const List *cursors, const List *reads, const List *others)
{
	List *requests = list_copy(others);
	List *rounds = NIL;
	const ListCell *lc;
	int round_trips;

	foreach(lc, cursors)
	{
		Round *round = begin_round(lfirst(lc), reads, kind);

		rounds = lappend(rounds, round);
		requests =
			list_concat(list_concat(requests, round->declaration), round->preliminaries);
		requests = lappend(requests, &round->fetch);
	}
	round_trips = px_run_trip(kind, requests);
	foreach(lc, rounds)
		end_round(lfirst(lc), reads);
	return round_trips;
}

static Progress *
begin_read(PxRead *read)
{
	Progress *progress = palloc(sizeof(Progress));
	PxJob *job = read->job != NULL ? read->job : px_create_job(&read->request);

	*progress = (Progress){read, job, job->nrows};
	read->request.reply = (PxReply){.outcome = PX_NOT_RUN};
	job->cursor->fetch_size = 0;
	return progress;
}

static void
end_read(const Progress *progress)
{
	PxReply *reply = &progress->read->request.reply;

	reply->nrows = progress->job->nrows - progress->nrows_before;
	if (!progress->is_settled)
		reply->outcome = PX_SUCCEEDED;
	if (progress->read->job == NULL)
		px_abandon_job(progress->job);
}

/*
 * The same as px_run_trip(), but each PxRead among the requests goes through its scan's
 * shared cursor, if that has one.  Their connections must be open.  It may take several
 * round trips.
 */
int
px_run_reads(PxTripKind kind, const List *requests)
{
	List *reads = NIL;
	List *others = NIL;
	List *statistics = px_ask_for_statistics(requests);
	List *cursors;
	const ListCell *lc;
	int round_trips;

	foreach(lc, requests)
	{
		PxRequest *request = lfirst(lc);

		if (request->is_read && px_reads_through_cursor(request->scan))
			reads = lappend(reads, begin_read((PxRead *) request));
		else
			others = lappend(others, request);
	}
	round_trips = run_round(kind, cursors_with_work(reads, kind, true), reads,
							list_concat(others, statistics));
	while ((cursors = cursors_with_work(reads, kind, false)) != NIL)
		round_trips += run_round(kind, cursors, reads, NIL);
	foreach(lc, reads)
		end_read(lfirst(lc));
	px_take_statistics(statistics, requests);
	return round_trips;
}
