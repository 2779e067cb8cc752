/*
 * read_ahead.c
 *	  The PxReadAhead node: buffers outer rows, so that later keys are known.
 *
 * It returns its child's rows in their order.  When it has taken a SubPlan over
 * from the child, it also applies the qual or the projection that holds it.
 *
 * WHERE CURRENT OF looks for a scan node of its table, and takes the TID from
 * that node's scan slot.  It does not look beneath a CustomScan, and the child has
 * gone further anyway, so this node poses as the scan.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/rel.h"

#include "executor/outer_rows.h"
#include "executor/predict.h"
#include "executor/read_ahead.h"

typedef struct ReadAheadState
{
	CustomScanState css;
	PxBuffer *buffer;
	PxReadLimit *read_limit;
	List *predictors;
	bool is_linked; /* the predictors have been made */
	bool is_primed; /* the buffer is at a row that has yet to be returned */
	bool is_projection;
	TupleTableSlot *row_slot;
} ReadAheadState;

static bool
passes_columns_through(const List *tlist, int ncolumns)
{
	const ListCell *lc;

	foreach(lc, tlist)
	{
		const Expr *expr = lfirst_node(TargetEntry, lc)->expr;

		if (!IsA(expr, Var) ||
			((const Var *) expr)->varattno != foreach_current_index(lc) + 1)
			return false;
	}
	return list_length(tlist) == ncolumns;
}

static void
begin_read_ahead(CustomScanState *node, EState *estate, int eflags)
{
	ReadAheadState *state = (ReadAheadState *) node;
	PlanState *ps = &node->ss.ps;
	const PxReadAheadPlan *plan = px_private(PxReadAheadPlan, ps->plan);
	TupleDesc tupdesc;

	Assert(!(eflags & EXEC_FLAG_MARK));
	outerPlanState(ps) = ExecInitNode(outerPlan(ps->plan), estate, eflags);
	tupdesc = ExecGetResultType(outerPlanState(ps));
	state->buffer = px_create_buffer(plan, outerPlanState(ps));
	state->read_limit = px_create_read_limit(state->buffer);
	state->row_slot = ExecInitExtraTupleSlot(estate, tupdesc, &TTSOpsMinimalTuple);

	/* An empty target list matches the empty scan tuple, so it got no projection. */
	state->is_projection = !passes_columns_through(ps->plan->targetlist, tupdesc->natts);
	if (state->is_projection && ps->ps_ProjInfo == NULL)
		ExecAssignProjectionInfo(ps, NULL);
	ps->resultopsset = ps->resultopsfixed = true;
	ps->resultops = state->is_projection ? &TTSOpsVirtual : &TTSOpsMinimalTuple;
	if (plan->poses_as_scan)
		node->ss.ss_currentRelation =
			((ScanState *) outerPlanState(ps))->ss_currentRelation;
}

/* To be called before the buffer's rows are freed. */
static void
clear_slots(ReadAheadState *state)
{
	ExecClearTuple(state->row_slot);
	ExecClearTuple(state->css.ss.ss_ScanTupleSlot);
}

static void
show_current_tid(ScanState *node, ItemPointerData tid)
{
	TupleTableSlot *slot = node->ss_ScanTupleSlot;

	ExecClearTuple(slot);
	ExecStoreVirtualTuple(slot);
	slot->tts_tid = tid;
	slot->tts_tableOid = RelationGetRelid(node->ss_currentRelation);
}

/* Returns false if there is no row in that direction. */
static bool
move(ReadAheadState *state, bool forward)
{
	PxBuffer *buffer = state->buffer;

	if (state->is_primed)
	{
		Assert(forward);
		state->is_primed = false;
		return true;
	}
	if (forward && px_advance_in_buffer(buffer))
		return true;
	if (forward && buffer->exhausted)
		return false;
	clear_slots(state);
	if (forward)
		px_refill_buffer(
			buffer, px_next_step(state->read_limit, px_largest_batch(state->predictors)));
	else
		px_step_back(buffer);
	return buffer->nrows > 0;
}

/*
 * Before the plan is run, reads the node's first rows and sends their keys behind these
 * PxChecks.
 */
void
px_prefetch_read_ahead(PlanState *node, const List *checks)
{
	ReadAheadState *state = (ReadAheadState *) node;

	Assert(!state->is_linked);
	state->predictors = px_create_predictors(state->buffer);
	state->is_linked = true;
	state->is_primed = move(state, true);
	px_attach_predictors(state->predictors);
	if (state->is_primed)
		px_forestall_misses(px_links_fed_by(state->predictors), checks);
}

static TupleTableSlot *
exec_read_ahead(CustomScanState *node)
{
	ReadAheadState *state = (ReadAheadState *) node;
	PxBuffer *buffer = state->buffer;
	PlanState *ps = &node->ss.ps;
	ExprContext *econtext = ps->ps_ExprContext;
	bool forward = !ScanDirectionIsBackward(ps->state->es_direction);

	/* The inner side of a join is begun after this node, so this waits for a row. */
	if (!state->is_linked)
		state->predictors = px_create_predictors(buffer);
	state->is_linked = true;

	while (move(state, forward))
	{
		const PxOuterRow *row = &buffer->rows[buffer->position];

		if (buffer->plan->poses_as_scan)
			show_current_tid(&node->ss, row->tid);
		px_attach_predictors(state->predictors);
		ResetExprContext(econtext);
		econtext->ecxt_outertuple =
			ExecStoreMinimalTuple(row->tuple, state->row_slot, false);
		if (ExecQual(ps->qual, econtext))
		{
			px_note_returned_row(state->read_limit, forward);
			return state->is_projection ? ExecProject(ps->ps_ProjInfo) : state->row_slot;
		}
		InstrCountFiltered1(node, 1);
		CHECK_FOR_INTERRUPTS();
	}
	clear_slots(state);
	px_empty_buffer(buffer);
	px_note_end_of_rows(state->read_limit, forward);
	return NULL;
}

static void
rescan_read_ahead(CustomScanState *node)
{
	ReadAheadState *state = (ReadAheadState *) node;

	clear_slots(state);
	state->is_primed = false;
	px_rescan_buffer(state->buffer);
	px_rescan_read_limit(state->read_limit);
	if (outerPlanState(node)->chgParam == NULL)
		ExecReScan(outerPlanState(node));
}

static void
end_read_ahead(CustomScanState *node)
{
	ExecEndNode(outerPlanState(node));
}

static Node *
create_state(CustomScan *plan)
{
	static const CustomExecMethods methods = {
		.CustomName = PX_READ_AHEAD_NAME,
		.BeginCustomScan = begin_read_ahead,
		.ExecCustomScan = exec_read_ahead,
		.EndCustomScan = end_read_ahead,
		.ReScanCustomScan = rescan_read_ahead,
	};
	CustomScanState *state = palloc0(sizeof(ReadAheadState));

	NodeSetTag(state, T_CustomScanState);
	state->methods = &methods;
	return (Node *) state;
}

/* To be called once, when the library is loaded. */
void
px_register_read_ahead(void)
{
	static const CustomScanMethods methods = {PX_READ_AHEAD_NAME, create_state};

	RegisterCustomScanMethods(&methods);
}
