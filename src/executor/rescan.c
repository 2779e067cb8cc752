/*
 * rescan.c
 *	  The PxRescan node, and the callbacks of the batched scans beneath it.
 *
 * The node returns its child's rows untouched.  The planner has made sure that no
 * parameter of a batched scan can change without this node being rescanned, so each
 * batched scan has one key from one rescan to the next.
 *
 * A batched scan stays a ForeignScan, with a copy of postgres_fdw's FdwRoutine in which
 * three callbacks are ours.  Its quals, projection and EvalPlanQual recheck are therefore
 * stock, and any key can still be handed to postgres_fdw.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "executor/explain.h"
#include "executor/predict.h"
#include "executor/rescan.h"
#include "executor/snapshot.h"

typedef struct RescanState
{
	CustomScanState css;
	PxLink *link;
} RescanState;

typedef struct BatchedScanRoutine
{
	FdwRoutine routine; /* first, so that the scan's fdwroutine leads here */
	PxLink *link;
	PxBatchedScan *batched;
	bool is_started;
} BatchedScanRoutine;

static TupleTableSlot *
iterate_batched_scan(ForeignScanState *node)
{
	BatchedScanRoutine *state = (BatchedScanRoutine *) node->fdwroutine;

	if (!state->is_started)
	{
		if (px_batched_scan_misses(state->batched))
			px_handle_miss(state->link, state->batched);
		if (px_method(state->batched->strategy) == PX_BY_STOCK)
			px_before_read(state->batched->scan);
		px_start_batched_scan(state->batched);
		state->is_started = true;
	}
	return px_next_batched_scan_row(state->batched);
}

static void
rescan_batched_scan(ForeignScanState *node)
{
	BatchedScanRoutine *state = (BatchedScanRoutine *) node->fdwroutine;

	state->is_started = px_rescan_batched_scan(state->batched);
}

/* A batched scan in a subplan of its own may end before the PxRescan does. */
static void
end_batched_scan(ForeignScanState *node)
{
	PxBatchedScan *batched = ((BatchedScanRoutine *) node->fdwroutine)->batched;

	px_end_batched_scan(batched);
	batched->routine->EndForeignScan(node);
}

static void
take_over_batched_scan(PxLink *link, PxBatchedScan *batched)
{
	BatchedScanRoutine *state = palloc(sizeof(BatchedScanRoutine));

	*state = (BatchedScanRoutine){
		.routine = *batched->routine, .link = link, .batched = batched};
	state->routine.IterateForeignScan = iterate_batched_scan;
	state->routine.ReScanForeignScan = rescan_batched_scan;
	state->routine.EndForeignScan = end_batched_scan;
	batched->scan->node->fdwroutine = &state->routine;
}

/* The node's batched scan, or NULL if it is not one. */
PxBatchedScan *
px_batched_scan_at(const PlanState *node)
{
	const ForeignScanState *scan = (const ForeignScanState *) node;

	return IsA(node, ForeignScanState) &&
				   scan->fdwroutine->EndForeignScan == end_batched_scan
			   ? ((BatchedScanRoutine *) scan->fdwroutine)->batched
			   : NULL;
}

/* Describes any postgres_fdw scan whose executor has started, batched scan or not. */
PxFdwScan *
px_scan_of(ForeignScanState *node)
{
	const PxBatchedScan *batched = px_batched_scan_at(&node->ss.ps);

	return batched != NULL ? batched->scan : px_scan_at(node);
}

static void
begin_rescan(CustomScanState *node, EState *estate, int eflags)
{
	RescanState *state = (RescanState *) node;
	PlanState *ps = &node->ss.ps;
	ListCell *lc;

	outerPlanState(ps) = ExecInitNode(outerPlan(ps->plan), estate, eflags);
	ps->resultops = ExecGetResultSlotOps(outerPlanState(ps), &ps->resultopsfixed);
	ps->resultopsset = true;

	state->link = px_create_link(ps);
	foreach(lc, state->link->batched_scans)
		take_over_batched_scan(state->link, lfirst(lc));
}

static TupleTableSlot *
exec_rescan(CustomScanState *node)
{
	return ExecProcNode(outerPlanState(node));
}

static void
rescan_rescan(CustomScanState *node)
{
	ListCell *lc;

	if (outerPlanState(node)->chgParam == NULL)
		ExecReScan(outerPlanState(node));
	foreach(lc, ((RescanState *) node)->link->groups)
		px_rescan_group(lfirst(lc), node->ss.ps.chgParam);
}

static void
end_rescan(CustomScanState *node)
{
	ListCell *lc;

	ExecEndNode(outerPlanState(node));
	foreach(lc, ((RescanState *) node)->link->groups)
		px_end_group(lfirst(lc));
}

static void
explain_rescan(CustomScanState *node, List *ancestors, struct ExplainState *es)
{
	px_explain_link(((RescanState *) node)->link, es);
}

static Node *
create_state(CustomScan *plan)
{
	static const CustomExecMethods methods = {
		.CustomName = PX_RESCAN_NAME,
		.BeginCustomScan = begin_rescan,
		.ExecCustomScan = exec_rescan,
		.EndCustomScan = end_rescan,
		.ReScanCustomScan = rescan_rescan,
		.ExplainCustomScan = explain_rescan,
	};
	CustomScanState *state = palloc0(sizeof(RescanState));

	NodeSetTag(state, T_CustomScanState);
	state->methods = &methods;
	return (Node *) state;
}

/* To be called once, when the library is loaded. */
void
px_register_rescan(void)
{
	static const CustomScanMethods methods = {PX_RESCAN_NAME, create_state};

	RegisterCustomScanMethods(&methods);
}
