/*
 * write.c
 *	  Where writes enter: the PxWrite node, COPY FROM, TRUNCATE and ANALYZE.
 *
 * ModifyTable routes each row and computes its new values as ever.  If the writes are
 * deferred, the row is then only queued, and ModifyTable is told that none was affected,
 * so it does nothing more.  When the input ends or the queue is full, the writes are
 * sent.
 *
 * If all that remains to do for a row is to count it, that is done here.  Otherwise the
 * row is "replayed": it goes through ModifyTable again, and this time gets its result,
 * for RETURNING, check options and AFTER triggers.
 *
 * The planner has made sure that nothing can tell that the writes were put off, and that
 * nothing which comes before a write minds being done twice.
 */
#include "postgres.h"

#include "commands/copy.h"
#include "commands/copyfrom_internal.h"
#include "foreign/foreign.h"
#include "parser/parsetree.h"
#include "partitioning/partdesc.h"
#include "rewrite/rewriteHandler.h"
#include "tcop/utility.h"
#include "utils/rel.h"
#include "utils/tuplestore.h"

#include "compat.h"
#include "executor/activity.h"
#include "executor/modify.h"
#include "executor/write.h"
#include "handler.h"
#include "nodes.h"
#include "options.h"
#include "remote/maintenance.h"
#include "remote/owner.h"
#include "settings.h"

/*
 * ------------------------------------------------------------
 * Queues the rows that COPY FROM writes to foreign tables.
 *
 * COPY has no plan, so its rows cannot be replayed, and whether they may be put off is
 * judged once they begin to come.  It is told that each row was written.  Those that a
 * shard then skips are taken off its count when it returns.
 *
 * The last rows are sent when COPY closes its first foreign table.  That is after any
 * AFTER triggers have fired, so a table that has some is written row by row.
 * ------------------------------------------------------------
 */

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

/* What the COPY evaluates for each row: its WHERE clause, and any defaults. */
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

/*
 * Is it time to decide whether the rows may be put off?  Deciding looks at every
 * partition, so it waits until writing row by row has taken longer than that would.
 */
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

	Assert(copy->source != NULL);
	error_context_stack = &context;
	copy->nunwritten -= px_send_writes(px_queue_of(copy->writer));
	error_context_stack = outer;
}

static TupleTableSlot *
defer_copied_row(void *owner, PxWrite write)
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
static PxWriter *
writer_of_copy(ModifyTableState *state)
{
	const TriggerDesc *triggers = state->resultRelInfo->ri_TrigDesc;

	if (current == NULL || !px_enabled || !px_enable_batch_writes ||
		(triggers != NULL && triggers->trig_insert_after_statement))
		return NULL;
	if (current->writer == NULL)
	{
		current->writer = px_create_writer(state, NULL);
		current->writer->handler = defer_copied_row;
		current->writer->owner = current;
	}
	return !current->has_ended && current->writer->state == state ? current->writer
																  : NULL;
}

/* To be called before an insertion is ended.  If it is a COPY's, sends what remains. */
static void
finish_copy(const EState *estate)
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

/*
 * ------------------------------------------------------------
 * The PxWrite node: feeds a ModifyTable, and has its remote writes sent in rounds.
 * ------------------------------------------------------------
 */

/* What a tuplestore adds to each row. */
#define ROW_OVERHEAD 40

typedef struct WriteState
{
	CustomScanState css;
	const PxWritePlan *plan;
	bool is_exhausted;

	/* The rest is unset until there is a foreign table to write to. */
	PxWriter *writer;
	Tuplestorestate *replays; /* NULL until there are any */
	int64 replays_size;
	TupleTableSlot *replay_slot;
	bool is_replaying;
} WriteState;

static void
keep_for_replay(WriteState *state, TupleTableSlot *row)
{
	if (state->replays == NULL)
	{
		EState *estate = state->css.ss.ps.state;
		MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);

		state->replays =
			tuplestore_begin_heap(false, false, (int) (px_write_budget() / 1024));
		state->replay_slot = ExecInitExtraTupleSlot(
			estate, ExecGetResultType(outerPlanState(state)), &TTSOpsMinimalTuple);
		MemoryContextSwitchTo(caller);
	}
	slot_getallattrs(row);
	state->replays_size +=
		ROW_OVERHEAD + (int64) heap_compute_data_size(row->tts_tupleDescriptor,
													  row->tts_values, row->tts_isnull);
	tuplestore_puttupleslot(state->replays, row);
}

/*
 * SPI can stop a statement once it has returned so many rows.  No more are then
 * written.
 */
static bool
may_stop_early(const ModifyTableState *parent)
{
	return parent->canSetTag &&
		   ((ModifyTable *) parent->ps.plan)->returningLists != NIL &&
		   px_rows_still_wanted(parent->ps.state) >= 0;
}

static TupleTableSlot *
defer_row(void *owner, PxWrite write)
{
	WriteState *state = owner;
	bool may_stop = may_stop_early(state->writer->state);

	if (may_stop && (state->is_replaying || !state->plan->reads_all_first))
		return px_write_row_at_once(&write);
	if (state->is_replaying)
		return px_take_result(&write);
	if (!may_stop)
		px_queue_row(&write);
	if (may_stop || px_write_needs_result(&write))
		keep_for_replay(state, write.plan_row);
	return NULL;
}

/* NULL until a row has been queued. */
static PxWriteQueue *
queue_of(const WriteState *state)
{
	return state->writer != NULL && state->plan->is_deferred ? state->writer->queue
															 : NULL;
}

static bool
is_round_over(const WriteState *state)
{
	return queue_of(state) != NULL && !state->plan->reads_all_first &&
		   px_write_queue_is_full(queue_of(state), state->replays_size);
}

static void
send_round(WriteState *state)
{
	int64 nwritten = queue_of(state) != NULL ? px_send_writes(queue_of(state)) : 0;

	if (nwritten > 0 && state->writer->state->canSetTag)
		state->css.ss.ps.state->es_processed += nwritten;
	state->is_replaying = state->replays != NULL;
}

/* Returns false, and ends the round, if there is none left. */
static bool
fetch_replay(WriteState *state)
{
	Instrumentation *instrument = state->css.ss.ps.instrument;

	state->is_replaying =
		tuplestore_gettupleslot(state->replays, true, false, state->replay_slot);
	if (!state->is_replaying)
	{
		tuplestore_clear(state->replays);
		state->replays_size = 0;
	}
	else if (instrument != NULL)
		InstrUpdateTupleCount(instrument, -1); /* it has been counted once */
	return state->is_replaying;
}

static TupleTableSlot *
exec_write(CustomScanState *node)
{
	WriteState *state = (WriteState *) node;

	for (;;)
	{
		if (state->is_replaying && fetch_replay(state))
			return state->replay_slot;
		if (state->is_exhausted)
		{
			if (state->writer != NULL)
				px_check_repeats(state->writer);
			return NULL;
		}
		if (!is_round_over(state))
		{
			TupleTableSlot *row = ExecProcNode(outerPlanState(node));

			if (!TupIsNull(row))
				return row;
			state->is_exhausted = true;
		}
		send_round(state);
	}
}

static void
begin_write(CustomScanState *node, EState *estate, int eflags)
{
	PlanState *ps = &node->ss.ps;

	((WriteState *) node)->plan = px_private(PxWritePlan, ps->plan);
	outerPlanState(ps) = ExecInitNode(outerPlan(ps->plan), estate, eflags);

	/* It returns the child's slots as well as its own. */
	ps->resultopsset = true;
	ps->resultopsfixed = false;
}

/* Only EvalPlanQual rescans, and its copy of the node has no ModifyTable above it. */
static void
rescan_write(CustomScanState *node)
{
	WriteState *state = (WriteState *) node;

	Assert(state->writer == NULL);
	state->is_exhausted = false;
	if (outerPlanState(node)->chgParam == NULL)
		ExecReScan(outerPlanState(node));
}

static void
end_write(CustomScanState *node)
{
	WriteState *state = (WriteState *) node;

	if (state->writer != NULL)
		px_end_writer(state->writer);
	if (state->replays != NULL)
		tuplestore_end(state->replays);
	ExecEndNode(outerPlanState(node));
}

static void
explain_write(CustomScanState *node, List *ancestors, ExplainState *es)
{
	const WriteState *state = (WriteState *) node;
	const PxWritePlan *plan = state->plan;
	const PxWriteQueue *queue = state->writer != NULL ? state->writer->queue : NULL;

	if (px_is_routed_write(plan))
		ExplainPropertyText("Runs As", plan->conflict != NULL ? "upsert" : "MERGE", es);
	if (plan->reason != NULL)
		ExplainPropertyText("Pxrescan", psprintf("row by row: %s", strVal(plan->reason)),
							es);
	if (plan->reads_all_first || es->format != EXPLAIN_FORMAT_TEXT)
		ExplainPropertyBool("Reads All First", plan->reads_all_first, es);
	if (!es->analyze)
		return;
	ExplainPropertyInteger("Rows Sent", NULL, queue ? queue->rows_sent : 0, es);
	ExplainPropertyInteger("Round Trips", NULL, queue ? queue->sender.round_trips : 0,
						   es);
}

static Node *
create_state(CustomScan *plan)
{
	static const CustomExecMethods methods = {
		.CustomName = PX_WRITE_NAME,
		.BeginCustomScan = begin_write,
		.ExecCustomScan = exec_write,
		.EndCustomScan = end_write,
		.ReScanCustomScan = rescan_write,
		.ExplainCustomScan = explain_write,
	};
	CustomScanState *state = palloc0(sizeof(WriteState));

	NodeSetTag(state, T_CustomScanState);
	state->methods = &methods;
	return (Node *) state;
}

/*
 * Returns the writer for a table whose write is beginning, or NULL if it is to have its
 * own.  A partition is not locked until a row comes to it, so it may have gained a
 * trigger since planning.  An upsert or a MERGE then cannot do without the node.
 */
static PxWriter *
writer_of_node(ModifyTableState *parent, const ResultRelInfo *table)
{
	WriteState *state = (WriteState *) outerPlanState(parent);

	if (!px_is_custom_scan(outerPlan(parent->ps.plan), PX_WRITE_NAME))
		return NULL;
	if (state->plan->is_deferred && parent->operation == CMD_INSERT &&
		table->ri_TrigDesc != NULL && table->ri_TrigDesc->trig_insert_before_row)
	{
		if (!px_is_routed_write(state->plan))
			return NULL;
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("foreign table \"%s\" has gained a trigger since planning",
							   RelationGetRelationName(table->ri_RelationDesc))));
	}
	if (state->writer == NULL)
	{
		state->writer = px_create_writer(parent, state->plan);
		state->writer->handler = state->plan->is_deferred ? defer_row : NULL;
		state->writer->owner = state;
	}
	return state->writer;
}

/* To be called once, when the library is loaded. */
void
px_register_write(void)
{
	static const CustomScanMethods methods = {PX_WRITE_NAME, create_state};

	RegisterCustomScanMethods(&methods);
}

/*
 * ------------------------------------------------------------
 * Hands each write, TRUNCATE and ANALYZE to the owner of its table's server.
 *
 * Core asks for the callbacks that begin these before it knows the server.  A write that
 * has begun here gets callbacks of its own.
 * ------------------------------------------------------------
 */

static Oid
server_of(Relation table)
{
	return GetForeignServerIdByRelId(RelationGetRelid(table));
}

/* Our own statement is printed as the write begins. */
static List *
plan_modify(PlannerInfo *root, ModifyTable *plan, Index relid, int index)
{
	if (px_handles_server(
			GetForeignServerIdByRelId(planner_rt_fetch(relid, root)->relid)))
		return NIL;
	return px_stock_routine()->PlanForeignModify(root, plan, relid, index);
}

/* postgres_fdw would run an upsert or a MERGE as the INSERT that it was planned as. */
static void
require_plain_write(const ModifyTableState *state, Oid serverid)
{
	const Plan *input = state->ps.plan != NULL ? outerPlan(state->ps.plan) : NULL;

	if (input != NULL && px_is_custom_scan(input, PX_WRITE_NAME) &&
		px_is_routed_write(px_private(PxWritePlan, input)))
		px_refuse_outdated_plan(serverid);
}

static void
begin_modify(ModifyTableState *state, ResultRelInfo *table, List *fdw_private, int index,
			 int eflags)
{
	Oid serverid = server_of(table->ri_RelationDesc);

	if ((eflags & EXEC_FLAG_EXPLAIN_ONLY) ? px_handles_server(serverid)
										  : px_claim_server(serverid))
		px_begin_modify(state, table, writer_of_node(state, table), eflags);
	else if (fdw_private != NIL)
		px_stock_routine()->BeginForeignModify(state, table, fdw_private, index, eflags);
	else
		px_refuse_outdated_plan(serverid);
}

/* BeginForeignInsert, for routed rows and for COPY, which has no plan. */
static void
begin_insert(ModifyTableState *state, ResultRelInfo *table)
{
	Oid serverid = server_of(table->ri_RelationDesc);

	if (px_claim_server(serverid))
		px_begin_insert(state, table,
						state->ps.plan != NULL ? writer_of_node(state, table)
											   : writer_of_copy(state));
	else
	{
		require_plain_write(state, serverid);
		px_stock_routine()->BeginForeignInsert(state, table);
	}
}

static void
end_insert(EState *estate, ResultRelInfo *table)
{
	finish_copy(estate);
	if (px_modify_of(table) != NULL)
		px_end_modify(estate, table);
	else
		px_stock_routine()->EndForeignInsert(estate, table);
}

static void
truncate_tables(List *tables, DropBehavior behavior, bool restart_sequences)
{
	if (px_claim_server(server_of(linitial(tables))))
		px_truncate_tables(tables, behavior, restart_sequences);
	else
		px_stock_routine()->ExecForeignTruncate(tables, behavior, restart_sequences);
}

static bool
analyze_table(Relation table, AcquireSampleRowsFunc *sample, BlockNumber *npages)
{
	if (px_claim_server(server_of(table)))
		return px_analyze_table(table, sample, npages);
	return px_stock_routine()->AnalyzeForeignTable(table, sample, npages);
}

/* Puts these callbacks in place of postgres_fdw's. */
void
px_wrap_writes(FdwRoutine *routine)
{
	routine->PlanForeignModify = plan_modify;
	routine->BeginForeignModify = begin_modify;
	routine->BeginForeignInsert = begin_insert;
	routine->EndForeignInsert = end_insert;
	routine->ExecForeignTruncate = truncate_tables;
	routine->AnalyzeForeignTable = analyze_table;
}
