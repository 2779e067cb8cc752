/*
 * notes.c
 *	  Makes EXPLAIN say why a foreign scan was not batched.
 *
 * A ForeignScan has no field to spare, so the planner leaves its reasons in a
 * CustomScan that it adds to the statement's subplans and that nothing refers
 * to.  The scans that they concern get an FdwRoutine that also prints them.
 */
#include "postgres.h"

#include "foreign/fdwapi.h"
#include "nodes/nodeFuncs.h"

#include "compat.h"
#include "exec/notes.h"
#include "nodes.h"

typedef struct NotedRoutine
{
	FdwRoutine routine; /* first, so that the scan's fdwroutine leads here */
	ExplainForeignScan_function stock_explain;
	const char *reason;
} NotedRoutine;

static ExecutorStart_hook_type next_executor_start;

static void
explain_with_note(ForeignScanState *node, ExplainState *es)
{
	const NotedRoutine *noted = (NotedRoutine *) node->fdwroutine;

	noted->stock_explain(node, es);
	ExplainPropertyText("Pxrescan", psprintf("not batched: %s", noted->reason), es);
}

static bool
attach_notes(PlanState *node, void *notes)
{
	ForeignScanState *scan = (ForeignScanState *) node;
	ListCell *lc;

	foreach(lc, IsA(node, ForeignScanState) ? (List *) notes : NIL)
	{
		const PxNotePlan *note = lfirst(lc);
		NotedRoutine *noted;

		if (note->scan_id != node->plan->plan_node_id ||
			scan->fdwroutine->ExplainForeignScan == explain_with_note)
			continue;
		noted = MemoryContextAlloc(node->state->es_query_cxt, sizeof(NotedRoutine));
		noted->routine = *scan->fdwroutine;
		noted->routine.ExplainForeignScan = explain_with_note;
		noted->stock_explain = scan->fdwroutine->ExplainForeignScan;
		noted->reason = strVal(note->reason);
		scan->fdwroutine = &noted->routine;
	}
	return planstate_tree_walker(node, attach_notes, notes);
}

static void
executor_start(QueryDesc *query, int eflags)
{
	List *subplans = query->plannedstmt->subplans;

	(next_executor_start ? next_executor_start : standard_ExecutorStart)(query, eflags);
	if (subplans != NIL && px_is_custom_scan(llast(subplans), PX_NOTES_NAME))
		attach_notes(query->planstate, ((CustomScan *) llast(subplans))->custom_private);
}

static void
begin_notes(CustomScanState *node, EState *estate, int eflags)
{
}

static void
end_notes(CustomScanState *node)
{
}

static Node *
create_state(CustomScan *plan)
{
	static const CustomExecMethods exec_methods = {
		.CustomName = PX_NOTES_NAME,
		.BeginCustomScan = begin_notes,
		.EndCustomScan = end_notes,
	};
	CustomScanState *state = makeNode(CustomScanState);

	state->methods = &exec_methods;
	return (Node *) state;
}

/* To be called once, when the library is loaded. */
void
px_register_notes(void)
{
	static const CustomScanMethods methods = {PX_NOTES_NAME, create_state};

	RegisterCustomScanMethods(&methods);
	next_executor_start = ExecutorStart_hook;
	ExecutorStart_hook = executor_start;
}
