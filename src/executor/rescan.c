/*
 * rescan.c
 *	  The PxRescan node, and the callbacks of the leaves beneath it.
 *
 * The node returns its child's rows untouched.  The planner has made sure that no
 * parameter of a leaf can change without this node being rescanned, so each
 * leaf has one key from one rescan to the next.
 *
 * A leaf stays a ForeignScan, with a copy of postgres_fdw's FdwRoutine in which three
 * callbacks are ours.  Its quals, projection and EvalPlanQual recheck are therefore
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

typedef struct LeafRoutine
{
	FdwRoutine routine; /* first, so that the scan's fdwroutine leads here */
	PxLink *link;
	PxLeaf *leaf;
	bool is_started;
} LeafRoutine;

static TupleTableSlot *
iterate_leaf(ForeignScanState *node)
{
	LeafRoutine *state = (LeafRoutine *) node->fdwroutine;

	if (!state->is_started)
	{
		if (px_leaf_misses(state->leaf))
			px_handle_miss(state->link, state->leaf);
		if (px_method(state->leaf->strategy) == PX_BY_STOCK)
			px_before_read(state->leaf->scan);
		px_start_leaf(state->leaf);
		state->is_started = true;
	}
	return px_next_leaf_row(state->leaf);
}

static void
rescan_leaf(ForeignScanState *node)
{
	LeafRoutine *state = (LeafRoutine *) node->fdwroutine;

	state->is_started = px_rescan_leaf(state->leaf);
}

/* A leaf in a subplan of its own may end before the PxRescan does. */
static void
end_leaf(ForeignScanState *node)
{
	PxLeaf *leaf = ((LeafRoutine *) node->fdwroutine)->leaf;

	px_end_leaf(leaf);
	leaf->routine->EndForeignScan(node);
}

static void
take_over_leaf(PxLink *link, PxLeaf *leaf)
{
	LeafRoutine *state = palloc(sizeof(LeafRoutine));

	*state = (LeafRoutine){.routine = *leaf->routine, .link = link, .leaf = leaf};
	state->routine.IterateForeignScan = iterate_leaf;
	state->routine.ReScanForeignScan = rescan_leaf;
	state->routine.EndForeignScan = end_leaf;
	leaf->scan->node->fdwroutine = &state->routine;
}

/* The node's leaf, or NULL if it is not one. */
PxLeaf *
px_leaf_at(const PlanState *node)
{
	const ForeignScanState *scan = (const ForeignScanState *) node;

	return IsA(node, ForeignScanState) && scan->fdwroutine->EndForeignScan == end_leaf
			   ? ((LeafRoutine *) scan->fdwroutine)->leaf
			   : NULL;
}

/* Describes any postgres_fdw scan whose executor has started, leaf or not. */
PxFdwScan *
px_scan_of(ForeignScanState *node)
{
	const PxLeaf *leaf = px_leaf_at(&node->ss.ps);

	return leaf != NULL ? leaf->scan : px_scan_at(node);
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
	foreach(lc, state->link->leaves)
		take_over_leaf(state->link, lfirst(lc));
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
