/*
 * copy.c
 *	  Queues the rows that COPY FROM writes to foreign tables.
 *
 * COPY has no plan, so its rows cannot be replayed, and whether they may be put off is
 * judged once they begin to come.  It is told that each row was written.  Those that a
 * shard then skips are taken off its count when it returns.
 *
 * The last rows are sent when COPY closes its first foreign table.  That is after any
 * AFTER triggers have fired, so a table that has some is left to stock.
 */
#include "postgres.h"

#include "commands/copy.h"
#include "commands/copyfrom_internal.h"
#include "partitioning/partdesc.h"
#include "rewrite/rewriteHandler.h"
#include "tcop/utility.h"
#include "utils/rel.h"

#include "exec/write/copy.h"
#include "exec/write/queue.h"
#include "fdw/options.h"
#include "settings.h"

/* As many can be examined in the time that it takes to write one row by itself. */
#define PARTITIONS_PER_WAIT 100

/* A COPY FROM that is being run. */
typedef struct Copy
{
	const CopyStmt *statement;
	ModifyTableState *state; /* NULL until it opens a foreign table */
	bool is_judged;
	int64 rows_before;	  /* that came before it was */
	CopyFromState source; /* NULL unless its writes are put off */
	PxWriteQueue *queue;  /* likewise, and once they have all been sent */
	int64 nunwritten;	  /* of the rows that it has counted */
} Copy;

static Copy *current;
static PxCopyJudge can_defer;
static ProcessUtility_hook_type next_process_utility;

/* COPY's state is to be found only in its error context, while it is writing a row. */
static bool
is_context_of_copy(const ErrorContextCallback *context)
{
	return context != NULL && context->callback == CopyFromErrorCallback;
}

/* Its WHERE clause, and the defaults that it may use. */
static List *
expressions_of(const CopyStmt *statement, CopyFromState source)
{
	TupleDesc tupdesc = RelationGetDescr(source->rel);
	List *expressions = list_make1(source->whereClause);

	for (int attno = 1; attno <= tupdesc->natts; attno++)
	{
		if (!TupleDescAttr(tupdesc, attno - 1)->attisdropped &&
			(!list_member_int(source->attnumlist, attno) ||
			 px_find_option(statement->options, "default") != NULL))
			expressions = lappend(expressions, build_column_default(source->rel, attno));
	}
	return expressions;
}

/* Judging looks at every partition, and so waits until the rows have taken longer. */
static bool
is_worth_judging(Copy *copy)
{
	Relation table = copy->state->resultRelInfo->ri_RelationDesc;

	return table->rd_rel->relkind != RELKIND_PARTITIONED_TABLE ||
		   ++copy->rows_before * PARTITIONS_PER_WAIT >=
			   RelationGetPartitionDesc(table, true)->nparts;
}

static void
judge_copy(Copy *copy)
{
	CopyFromState source =
		is_context_of_copy(error_context_stack) ? error_context_stack->arg : NULL;

	copy->is_judged = true;
	if (source == NULL || source->rel != copy->state->resultRelInfo->ri_RelationDesc ||
		!can_defer(source->rel, expressions_of(copy->statement, source)))
		return;
	copy->source = source;
	copy->queue = px_create_write_queue(copy->state);
}

/* Worded as COPY words it for a row that it has buffered. */
static void
name_line(void *arg)
{
	const Copy *copy = arg;
	const char *table = RelationGetRelationName(copy->source->rel);
	int64 line = px_write_in_progress(copy->queue);

	if (line > 0)
		errcontext("COPY %s, line %lld", table, (long long) line);
	else
		errcontext("COPY %s", table);
}

/* An error is to name the line that failed, and not the one that COPY has come to. */
static void
send_rows(Copy *copy)
{
	ErrorContextCallback *outer = error_context_stack;
	ErrorContextCallback context = {is_context_of_copy(outer) ? outer->previous : outer,
									name_line, copy};

	error_context_stack = &context;
	copy->nunwritten -= px_send_writes(copy->queue);
	error_context_stack = outer;
}

static TupleTableSlot *
write_row(EState *estate, ResultRelInfo *table, TupleTableSlot *row,
		  TupleTableSlot *plan_row)
{
	PxTarget *target = px_target_at(table);
	Copy *copy = target->owner;

	if (!copy->is_judged && is_worth_judging(copy))
		judge_copy(copy);
	if (copy->queue == NULL || target->modify == NULL || target->needs_results)
		return target->write_at_once(estate, table, row, plan_row);
	px_queue_write(copy->queue,
				   (PxWrite){target, (int64) copy->source->cur_lineno, row, NULL});
	copy->nunwritten++;
	if (px_write_queue_is_full(copy->queue, 0))
		send_rows(copy);
	return row;
}

/* Takes over an insertion that has just begun, if it is a COPY command's. */
void
px_offer_to_copy(ModifyTableState *state, ResultRelInfo *table)
{
	if (current == NULL || !px_enabled || !px_enable_batch_writes)
		return;
	if (current->state == NULL)
		current->state = state;
	if (current->state == state)
		px_take_over_target(state, table, write_row, current);
}

/* To be called before an insertion is ended.  If it is a COPY's, sends what remains. */
void
px_finish_copy(const EState *estate)
{
	if (current == NULL || current->queue == NULL || current->state->ps.state != estate)
		return;
	send_rows(current);
	px_end_write_queue(current->queue);
	current->queue = NULL;
}

static void
process_utility(PlannedStmt *statement, const char *text, bool read_only_tree,
				ProcessUtilityContext context, ParamListInfo params,
				QueryEnvironment *environment, DestReceiver *dest, QueryCompletion *tag)
{
	Copy copy = {.statement = (const CopyStmt *) statement->utilityStmt};
	Copy *outer = current;

	current = IsA(copy.statement, CopyStmt) && copy.statement->is_from ? &copy : NULL;
	PG_TRY();
	{
		(next_process_utility ? next_process_utility : standard_ProcessUtility)(
			statement, text, read_only_tree, context, params, environment, dest, tag);
	}
	PG_FINALLY();
	{
		current = outer;
	}
	PG_END_TRY();
	Assert(copy.queue == NULL);
	if (tag != NULL)
		tag->nprocessed -= copy.nunwritten;
}

/* To be called once, when the library is loaded. */
void
px_hook_copy(PxCopyJudge judge)
{
	can_defer = judge;
	next_process_utility = ProcessUtility_hook;
	ProcessUtility_hook = process_utility;
}
