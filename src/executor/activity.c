/*
 * activity.c
 *	  Notices remote writes, how many rows are still wanted, and what a statement costs.
 *
 * A statement reads each server as of one moment, so a cached answer goes stale only when
 * this backend writes, or rolls a write back.  That can happen between two outer rows: in
 * a function, in a trigger, between FETCHes.
 *
 * A writer counts from its start.  It is taken to have written whenever control
 * leaves it: when it calls another statement, and when it returns.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "tcop/pquery.h"
#include "tcop/utility.h"
#include "utils/backend_status.h"

#include "compat.h"
#include "executor/activity.h"
#include "stats.h"

/* A statement that is being run. */
typedef struct Frame
{
	const EState *estate; /* NULL for a utility statement */
	uint64 count;		  /* of the rows asked for; 0 for all */
	uint64 snapshot;	  /* its number; 0 until one is asked for */
	bool has_successors;  /* statements with later snapshots may follow its own */
	bool is_bulk_write;	  /* COPY FROM or TRUNCATE, perhaps of a foreign table */
} Frame;

uint64 px_write_epoch = 1;

static SubTransactionId last_writer = InvalidSubTransactionId;
static Frame current;

static ExecutorRun_hook_type next_executor_run;
static ExecutorFinish_hook_type next_executor_finish;
static ExecutorEnd_hook_type next_executor_end;
static ProcessUtility_hook_type next_process_utility;

static bool
has_foreign_table(const List *result_relations)
{
	const ListCell *lc;

	foreach(lc, result_relations)
	{
		if (((ResultRelInfo *) lfirst(lc))->ri_FdwRoutine != NULL)
			return true;
	}
	return false;
}

/* To be called for a write that is not made through a foreign table. */
void
px_note_remote_write(void)
{
	px_write_epoch++;
	last_writer = Max(last_writer, GetCurrentSubTransactionId());
}

static void
note_any_write(void)
{
	const EState *estate = current.estate;

	if (current.is_bulk_write ||
		(estate != NULL &&
		 (has_foreign_table(estate->es_opened_result_relations) ||
		  has_foreign_table(estate->es_tuple_routing_result_relations))))
		px_note_remote_write();
}

/*
 * Is an executor that is starting a stable function's, which has its caller's snapshot?
 */
bool
px_has_callers_snapshot(const EState *estate)
{
	return current.estate != NULL && current.estate->es_snapshot == estate->es_snapshot;
}

/*
 * To be called while an executor starts.  Returns a number for its snapshot, which is
 * never zero.  The queries of the stable functions that one statement calls all get the
 * same.
 */
uint64
px_number_of_snapshot(const EState *estate)
{
	static uint64 last;

	if (!px_has_callers_snapshot(estate))
		return ++last;
	if (current.snapshot == 0)
		current.snapshot = ++last;
	return current.snapshot;
}

/* Is the snapshot of an executor that is starting likely to be its transaction's last? */
bool
px_has_last_snapshot(const EState *estate)
{
	return !IsTransactionBlock() && !current.has_successors &&
		   (current.estate == NULL || px_has_callers_snapshot(estate));
}

/* Makes the call in a new frame.  A writer that fails is rolled back, so not noted. */
#define CALL_IN_FRAME(frame, queryid, call)                                              \
	do                                                                                   \
	{                                                                                    \
		PxTraffic before = px_traffic;                                                   \
		Frame outer = current;                                                           \
                                                                                         \
		note_any_write();                                                                \
		current = (frame);                                                               \
		PG_TRY();                                                                        \
		{                                                                                \
			(call);                                                                      \
			note_any_write();                                                            \
		}                                                                                \
		PG_FINALLY();                                                                    \
		{                                                                                \
			current = outer;                                                             \
		}                                                                                \
		PG_END_TRY();                                                                    \
		px_charge_statement(queryid, &before);                                           \
	} while (0)

static void
executor_run(PX_EXECUTOR_RUN_PARAMS)
{
	Frame frame = {.estate = query->estate,
				   .count = count,
				   .has_successors = !px_has_last_snapshot(query->estate)};

	if (px_has_callers_snapshot(query->estate))
		frame.snapshot = px_number_of_snapshot(query->estate);

	CALL_IN_FRAME(frame, (int64) query->plannedstmt->queryId,
				  (next_executor_run ? next_executor_run
									 : standard_ExecutorRun)(PX_EXECUTOR_RUN_ARGS));
}

/* This is where a data-modifying CTE that nobody read does its work. */
static void
executor_finish(QueryDesc *query)
{
	Frame frame = {.estate = query->estate, .has_successors = true};

	CALL_IN_FRAME(
		frame, (int64) query->plannedstmt->queryId,
		(next_executor_finish ? next_executor_finish : standard_ExecutorFinish)(query));
}

static void
executor_end(QueryDesc *query)
{
	px_count_call((int64) query->plannedstmt->queryId);
	(next_executor_end ? next_executor_end : standard_ExecutorEnd)(query);
}

/*
 * pg_stat_statements takes the id out of a utility statement before it passes that on.
 * An EXECUTE is charged to the statement that it runs.
 */
static int64
queryid_of(const PlannedStmt *statement, ProcessUtilityContext context)
{
	if (IsA(statement->utilityStmt, ExecuteStmt))
		return 0;
	return (int64) (context == PROCESS_UTILITY_TOPLEVEL ? pgstat_get_my_query_id()
														: statement->queryId);
}

static void
process_utility(PlannedStmt *statement, const char *text, bool read_only_tree,
				ProcessUtilityContext context, ParamListInfo params,
				QueryEnvironment *environment, DestReceiver *dest, QueryCompletion *tag)
{
	const Node *command = statement->utilityStmt;
	int64 queryid = queryid_of(statement, context);
	Frame frame = {.has_successors = current.has_successors || current.estate != NULL ||
									 IsA(command, DoStmt) || IsA(command, CallStmt),
				   .is_bulk_write =
					   IsA(command, TruncateStmt) ||
					   (IsA(command, CopyStmt) && ((const CopyStmt *) command)->is_from)};

	CALL_IN_FRAME(
		frame, queryid,
		(next_process_utility ? next_process_utility : standard_ProcessUtility)(
			statement, text, read_only_tree, context, params, environment, dest, tag));
	px_count_call(queryid);
}

/*
 * A rollback undoes any write made in the subtransaction or its children.  Ids grow, so a
 * writer with this id or a later one is among those.
 */
static void
on_subtransaction_event(SubXactEvent event, SubTransactionId id, SubTransactionId parent,
						void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB && last_writer >= id)
		px_write_epoch++;
}

static void
on_transaction_event(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT ||
		event == XACT_EVENT_PREPARE)
		last_writer = InvalidSubTransactionId;
}

/* To be called while an executor starts.  The portal of an EXECUTE has a name, unseen. */
PxPortalKind
px_starting_portal(void)
{
	if (ActivePortal == NULL || ActivePortal->status != PORTAL_DEFINED)
		return PX_NO_PORTAL;
	return ActivePortal->visible && ActivePortal->name[0] != '\0' ? PX_CURSOR_PORTAL
																  : PX_PASSING_PORTAL;
}

/* How many more rows the running FETCH is to return; -1 if the client wants them all. */
int64
px_rows_still_wanted(const EState *estate)
{
	if (current.estate != estate || current.count == 0)
		return -1;
	return (int64) (current.count - estate->es_processed);
}

/* To be called once, when the library is loaded. */
void
px_watch_activity(void)
{
	next_executor_run = ExecutorRun_hook;
	ExecutorRun_hook = executor_run;
	next_executor_finish = ExecutorFinish_hook;
	ExecutorFinish_hook = executor_finish;
	next_executor_end = ExecutorEnd_hook;
	ExecutorEnd_hook = executor_end;
	next_process_utility = ProcessUtility_hook;
	ProcessUtility_hook = process_utility;
	RegisterXactCallback(on_transaction_event, NULL);
	RegisterSubXactCallback(on_subtransaction_event, NULL);
}

/*
 * ------------------------------------------------------------
 * Computes, beneath a Limit node, what that node has computed already.
 * ------------------------------------------------------------
 */

/*
 * Given the ExprStates of a count and of any offset, returns their sum, or -1 if there is
 * no limit to speak of.  The Limit node has computed the same, so this cannot fail.
 */
int64
px_compute_limit(const List *terms, ExprContext *econtext)
{
	int64 total = terms != NIL ? 0 : -1;
	const ListCell *lc;

	Assert(list_length(terms) <= 2);
	foreach(lc, terms)
	{
		bool isnull;
		Datum term = ExecEvalExprSwitchContext(lfirst(lc), econtext, &isnull);

		if (isnull ? foreach_current_index(lc) == 0 : DatumGetInt64(term) > INT_MAX)
			return -1;
		total += isnull ? 0 : DatumGetInt64(term);
	}
	return total;
}

/*
 * How many more rows will be asked for at most: by the Limit node, and by the client of
 * the executor in its running FETCH.  Either may be NULL.  It is PG_INT64_MAX if neither
 * says.
 */
int64
px_rows_wanted(const LimitState *limit, const EState *estate)
{
	int64 nrows = estate != NULL ? px_rows_still_wanted(estate) : -1;

	if (nrows < 0)
		nrows = PG_INT64_MAX;
	if (limit != NULL && limit->lstate != LIMIT_INITIAL && !limit->noCount &&
		limit->count <= INT_MAX && limit->offset <= INT_MAX)
		nrows = Min(nrows, limit->offset + limit->count - limit->position);

	/* WITH TIES goes on past its count. */
	return Max(nrows, 1);
}
