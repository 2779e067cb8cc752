/*
 * copy.c
 *	  Queues the rows that COPY FROM writes to foreign tables.
 *
 * COPY has no plan, so its rows cannot be replayed, and whether they may be put off is
 * judged once they begin to come.  It is told that each row was written.  Those that a
 * shard then skips are taken off its count when it returns.
 *
 * The last rows are sent when COPY closes its first foreign table.  That is after any
 * AFTER triggers have fired, so a table that has some is written row by row.
 */
#include "postgres.h"

#include "commands/copy.h"
#include "commands/copyfrom_internal.h"
#include "partitioning/partdesc.h"
#include "rewrite/rewriteHandler.h"
#include "tcop/utility.h"
#include "utils/rel.h"

#include "exec/write/copy.h"
#include "exec/write/modify.h"
#include "fdw/options.h"
#include "settings.h"

/* As many can be examined in the time that it takes to write one row by itself. */
#define PARTITIONS_PER_WAIT 100

/* A COPY FROM that is being run. */
typedef struct Copy
{
	const CopyStmt *statement;
	PxWriter *writer; /* NULL until it opens a foreign table */
	bool is_judged;
	int64 rows_before;	  /* that came before it was */
	CopyFromState source; /* NULL unless its writes are put off */
	bool has_ended;
	int64 nunwritten; /* of the rows that it has counted */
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
	Relation table = copy->writer->state->resultRelInfo->ri_RelationDesc;

	return table->rd_rel->relkind != RELKIND_PARTITIONED_TABLE ||
		   ++copy->rows_before * PARTITIONS_PER_WAIT >=
			   RelationGetPartitionDesc(table, true)->nparts;
}

static void
judge_copy(Copy *copy)
{
	CopyFromState source =
		is_context_of_copy(error_context_stack) ? error_context_stack->arg : NULL;
	PxSender *sender;

	copy->is_judged = true;
	if (source == NULL ||
		source->rel != copy->writer->state->resultRelInfo->ri_RelationDesc ||
		!can_defer(source->rel, expressions_of(copy->statement, source)))
		return;
	copy->source = source;
	sender = &px_queue_of(copy->writer)->sender;
	sender->names_lines = sender->is_counted = true;
}

/* Worded as COPY words it for a row that it has buffered. */
static void
name_line(void *arg)
{
	const Copy *copy = arg;
	const char *table = RelationGetRelationName(copy->source->rel);
	int64 line = copy->writer->queue->sender.failed_line;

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
	copy->nunwritten -= px_send_writes(px_queue_of(copy->writer));
	error_context_stack = outer;
}

static TupleTableSlot *
defer_row(void *owner, PxWrite write)
{
	Copy *copy = owner;

	if (!copy->is_judged && is_worth_judging(copy))
		judge_copy(copy);
	if (copy->source == NULL)
		return px_write_row_at_once(&write);

	/* A partition may have gained a trigger since then. */
	if (px_write_needs_result(&write))
	{
		send_rows(copy);
		return px_write_row_at_once(&write);
	}
	write.line = (int64) copy->source->cur_lineno;
	px_queue_row(&write);
	copy->nunwritten++;
	if (px_write_queue_is_full(copy->writer->queue, 0))
		send_rows(copy);
	return write.row;
}

/*
 * Returns the writer for a table whose insertion is beginning without a plan, or NULL if
 * it is to have its own.  Core then batches by batch_size, where it can.
 */
PxWriter *
px_writer_of_copy(ModifyTableState *state)
{
	const TriggerDesc *triggers = state->resultRelInfo->ri_TrigDesc;

	if (current == NULL || !px_enabled || !px_enable_batch_writes ||
		(triggers != NULL && triggers->trig_insert_after_statement))
		return NULL;
	if (current->writer == NULL)
	{
		current->writer = px_create_writer(state, NULL);
		current->writer->handler = defer_row;
		current->writer->owner = current;
	}
	return !current->has_ended && current->writer->state == state ? current->writer
																  : NULL;
}

/* To be called before an insertion is ended.  If it is a COPY's, sends what remains. */
void
px_finish_copy(const EState *estate)
{
	if (current == NULL || current->writer == NULL || current->has_ended ||
		current->writer->state->ps.state != estate)
		return;
	if (current->source != NULL)
		send_rows(current);
	px_end_writer(current->writer);
	current->has_ended = true;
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
	Assert(copy.writer == NULL || copy.has_ended);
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
