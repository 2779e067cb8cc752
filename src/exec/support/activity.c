/*
 * activity.c
 *	  Notices remote writes, and how many rows the client has asked for.
 *
 * A remote transaction is REPEATABLE READ at least, so a cached answer goes
 * stale only when this backend writes, or rolls a write back.  That can happen
 * between two driving rows: in a function, in a trigger, between FETCHes.
 */
#include "postgres.h"

#include "tcop/utility.h"

#include "compat.h"
#include "exec/exec.h"
#include "exec/support/activity.h"

typedef struct Run
{
	const EState *estate;
	uint64 count;
} Run;

uint64 px_write_epoch = 0;

static SubTransactionId last_writer = InvalidSubTransactionId;
static Run current_run;

static ExecutorRun_hook_type next_executor_run;
static ExecutorEnd_hook_type next_executor_end;
static ProcessUtility_hook_type next_process_utility;

static void
note_write(void)
{
	px_write_epoch++;
	last_writer = Max(last_writer, GetCurrentSubTransactionId());
}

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

static void
executor_end(QueryDesc *query)
{
	if (has_foreign_table(query->estate->es_opened_result_relations) ||
		has_foreign_table(query->estate->es_tuple_routing_result_relations))
		note_write();
	(next_executor_end ? next_executor_end : standard_ExecutorEnd)(query);
}

static void
process_utility(PlannedStmt *statement, const char *text, bool read_only_tree,
				ProcessUtilityContext context, ParamListInfo params,
				QueryEnvironment *environment, DestReceiver *dest, QueryCompletion *tag)
{
	const Node *command = statement->utilityStmt;
	bool writes = IsA(command, TruncateStmt) ||
				  (IsA(command, CopyStmt) && ((const CopyStmt *) command)->is_from);

	(next_process_utility ? next_process_utility : standard_ProcessUtility)(
		statement, text, read_only_tree, context, params, environment, dest, tag);
	if (writes)
		note_write();
}

/* Subtransaction ids grow, so a later one has been this one's child. */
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

static void
executor_run(PX_EXECUTOR_RUN_PARAMS)
{
	Run outer = current_run;

	current_run = (Run){query->estate, count};
	PG_TRY();
	{
		(next_executor_run ? next_executor_run
						   : standard_ExecutorRun)(PX_EXECUTOR_RUN_ARGS);
	}
	PG_FINALLY();
	{
		current_run = outer;
	}
	PG_END_TRY();
}

/* Returns -1 if the client wants every row. */
int64
px_rows_still_wanted(const EState *estate)
{
	if (current_run.estate != estate || current_run.count == 0)
		return -1;
	return (int64) (current_run.count - estate->es_processed);
}

void
px_watch_activity(void)
{
	next_executor_run = ExecutorRun_hook;
	ExecutorRun_hook = executor_run;
	next_executor_end = ExecutorEnd_hook;
	ExecutorEnd_hook = executor_end;
	next_process_utility = ProcessUtility_hook;
	ProcessUtility_hook = process_utility;
	RegisterXactCallback(on_transaction_event, NULL);
	RegisterSubXactCallback(on_subtransaction_event, NULL);
}
