/*
 * node.c
 *	  The PxWrite node: feeds a ModifyTable, and has its remote writes sent in rounds.
 *
 * ModifyTable routes each row and computes its new values as ever.  The write is then
 * only queued, and ModifyTable is told that no row was affected, so it does nothing
 * more.  When the input ends or the queue is full, the writes are sent.
 *
 * If all that remains to do for a row is to count it, that is done here.  Otherwise the
 * row is "replayed": it goes through ModifyTable again, and this time gets its result,
 * for RETURNING, check options and AFTER triggers.  A table on a server of
 * postgres_fdw's has its rows replayed too, and that writes them then.
 *
 * The planner has made sure that nothing can tell that the writes were put off, and that
 * nothing which comes before a write minds being done twice.
 */
#include "postgres.h"

#include "utils/tuplestore.h"

#include "compat.h"
#include "exec/support/activity.h"
#include "exec/write/node.h"
#include "exec/write/queue.h"
#include "nodes.h"

/* What a tuplestore adds to each row. */
#define ROW_OVERHEAD 40

typedef struct WriteState
{
	CustomScanState css;
	const PxWritePlan *plan;
	bool is_exhausted;

	/* The rest is unset until there is a foreign table to write to. */
	ModifyTableState *parent;
	PxWriteQueue *queue;
	int64 nqueued;
	Tuplestorestate *replays;
	int64 replays_size;
	TupleTableSlot *replay_slot;
	bool is_replaying;
} WriteState;

static void
keep_for_replay(WriteState *state, TupleTableSlot *row)
{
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
write_row(EState *estate, ResultRelInfo *table, TupleTableSlot *row,
		  TupleTableSlot *plan_row)
{
	PxTarget *target = px_target_at(table);
	WriteState *state = target->owner;
	bool may_stop = may_stop_early(state->parent);
	bool is_pipelined = target->modify != NULL && !may_stop;

	if (state->is_replaying && is_pipelined)
		return px_next_write_result(state->queue, target, row);
	if (state->is_replaying || (may_stop && !state->plan->reads_all_first))
		return target->write_at_once(estate, table, row, plan_row);
	if (is_pipelined)
		px_queue_write(state->queue, (PxWrite){target, ++state->nqueued, row, plan_row});
	if (!is_pipelined || target->needs_results)
		keep_for_replay(state, plan_row);
	return NULL;
}

static bool
is_round_over(const WriteState *state)
{
	return state->queue != NULL && !state->plan->reads_all_first &&
		   px_write_queue_is_full(state->queue, state->replays_size);
}

static void
send_round(WriteState *state)
{
	int64 nwritten = px_send_writes(state->queue);

	if (state->parent->canSetTag)
		state->parent->ps.state->es_processed += nwritten;
	state->is_replaying = true;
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
			return NULL;
		if (!is_round_over(state))
		{
			TupleTableSlot *row = ExecProcNode(outerPlanState(node));

			if (!TupIsNull(row))
				return row;
			state->is_exhausted = true;
		}
		if (state->queue != NULL)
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

	Assert(state->queue == NULL);
	state->is_exhausted = false;
	if (outerPlanState(node)->chgParam == NULL)
		ExecReScan(outerPlanState(node));
}

static void
end_write(CustomScanState *node)
{
	WriteState *state = (WriteState *) node;

	if (state->queue != NULL)
	{
		px_end_write_queue(state->queue);
		tuplestore_end(state->replays);
	}
	ExecEndNode(outerPlanState(node));
}

static void
explain_write(CustomScanState *node, List *ancestors, ExplainState *es)
{
	const WriteState *state = (WriteState *) node;
	PxWriteTotals totals = {0};

	if (state->plan->reads_all_first || es->format != EXPLAIN_FORMAT_TEXT)
		ExplainPropertyBool("Reads All First", state->plan->reads_all_first, es);
	if (!es->analyze)
		return;
	if (state->queue != NULL)
		totals = px_write_totals(state->queue);
	ExplainPropertyInteger("Rows Sent", NULL, totals.rows_sent, es);
	ExplainPropertyInteger("Round Trips", NULL, totals.round_trips, es);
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

static void
attach_to_parent(WriteState *state, ModifyTableState *parent)
{
	EState *estate = parent->ps.state;
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);

	state->parent = parent;
	state->queue = px_create_write_queue(parent);
	state->replays =
		tuplestore_begin_heap(false, false, (int) (px_write_budget() / 1024));
	state->replay_slot = ExecInitExtraTupleSlot(
		estate, ExecGetResultType(outerPlanState(state)), &TTSOpsMinimalTuple);
	MemoryContextSwitchTo(caller);
}

/*
 * A partition is not locked until a row comes to it, so it may have changed since
 * planning.
 */
static bool
has_gained_trigger(const ModifyTableState *parent, const ResultRelInfo *table)
{
	return parent->operation == CMD_INSERT && table->ri_TrigDesc != NULL &&
		   table->ri_TrigDesc->trig_insert_before_row;
}

/* Takes over a write that has just begun, if a PxWrite feeds it. */
void
px_offer_to_write_node(ModifyTableState *parent, ResultRelInfo *table)
{
	WriteState *state = (WriteState *) outerPlanState(parent);

	if (!px_is_custom_scan(outerPlan(parent->ps.plan), PX_WRITE_NAME) ||
		has_gained_trigger(parent, table))
		return;
	if (state->queue == NULL)
		attach_to_parent(state, parent);
	px_take_over_target(parent, table, write_row, state);
}

/* To be called once, when the library is loaded. */
void
px_register_write(void)
{
	static const CustomScanMethods methods = {PX_WRITE_NAME, create_state};

	RegisterCustomScanMethods(&methods);
}
