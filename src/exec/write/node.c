/*
 * node.c
 *	  The PxWrite node: feeds a ModifyTable, and has its remote writes sent in rounds.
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

#include "utils/rel.h"
#include "utils/tuplestore.h"

#include "compat.h"
#include "exec/support/activity.h"
#include "exec/write/modify.h"
#include "exec/write/node.h"
#include "nodes.h"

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
PxWriter *
px_writer_of_node(ModifyTableState *parent, const ResultRelInfo *table)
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
