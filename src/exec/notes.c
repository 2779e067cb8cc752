/*
 * notes.c
 *	  Hands the planner's advice to the foreign scans and Appends that it concerns,
 *	  and has its proviso checked.
 *
 * Those nodes have no field to spare, so the planner leaves its advice in a CustomScan
 * that it adds to the statement's subplans and that nothing refers to.  A scan that
 * comes with a reason for not being batched gets an FdwRoutine that also prints it.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "compat.h"
#include "exec/explain.h"
#include "exec/notes.h"
#include "exec/proviso.h"
#include "exec/scan.h"

typedef struct NotedRoutine
{
	FdwRoutine routine; /* first, so that the scan's fdwroutine leads here */
	ExplainForeignScan_function next_explain;
	const PxScanPlan *plan;
} NotedRoutine;

/* Each is taken out as it is delivered, since a SubPlan can be reached more than once. */
typedef struct Delivery
{
	const PxNotesPlan *notes;
	const PxScanPlan **scans; /* by plan_node_id */
	const PxGangPlan **gangs;
} Delivery;

static ExecutorStart_hook_type next_executor_start;
static ExecutorRun_hook_type next_executor_run;

static void
explain_with_reason(ForeignScanState *node, ExplainState *es)
{
	const NotedRoutine *noted = (NotedRoutine *) node->fdwroutine;

	noted->next_explain(node, es);
	ExplainPropertyText("Pxrescan",
						psprintf("not batched: %s", strVal(noted->plan->reason)), es);
	px_explain_unsent(noted->plan->unsent, es);
}

static void
attach_reason(ForeignScanState *scan, const PxScanPlan *plan)
{
	NotedRoutine *noted = palloc(sizeof(NotedRoutine));

	*noted =
		(NotedRoutine){*scan->fdwroutine, scan->fdwroutine->ExplainForeignScan, plan};
	noted->routine.ExplainForeignScan = explain_with_reason;
	scan->fdwroutine = &noted->routine;
}

static bool
deliver(PlanState *node, void *arg)
{
	Delivery *delivery = arg;
	int id = node->plan->plan_node_id;
	const PxScanPlan *scan;

	planstate_tree_walker(node, deliver, arg);
	if (id >= delivery->notes->nids)
		return false;
	scan = delivery->scans[id];
	if (scan != NULL)
		px_advise_scan(node, scan);
	if (scan != NULL && scan->reason != NULL)
		attach_reason(castNode(ForeignScanState, node), scan);
	if (delivery->gangs[id] != NULL)
		px_form_gang(node, delivery->gangs[id]);
	delivery->scans[id] = NULL;
	delivery->gangs[id] = NULL;
	return false;
}

static void
deliver_notes(PlanState *top, const PxNotesPlan *notes)
{
	MemoryContext caller = MemoryContextSwitchTo(top->state->es_query_cxt);
	Delivery delivery = {notes, palloc0(notes->nids * sizeof(PxScanPlan *)),
						 palloc0(notes->nids * sizeof(PxGangPlan *))};
	ListCell *lc;

	foreach(lc, notes->scans)
		delivery.scans[((PxScanPlan *) lfirst(lc))->scan_id] = lfirst(lc);
	foreach(lc, notes->gangs)
		delivery.gangs[((PxGangPlan *) lfirst(lc))->append_id] = lfirst(lc);
	deliver(top, &delivery);
	MemoryContextSwitchTo(caller);
}

static const PxNotesPlan *
notes_of(const QueryDesc *query)
{
	List *subplans = query->plannedstmt->subplans;

	return subplans != NIL && px_is_custom_scan(llast(subplans), PX_NOTES_NAME)
			   ? px_private(PxNotesPlan, llast(subplans))
			   : NULL;
}

static void
executor_start(QueryDesc *query, int eflags)
{
	const PxNotesPlan *notes = notes_of(query);

	(next_executor_start ? next_executor_start : standard_ExecutorStart)(query, eflags);
	if (notes == NULL)
		return;

	if (notes->proviso != NULL &&
		!(eflags & (EXEC_FLAG_EXPLAIN_ONLY | EXEC_FLAG_WITH_NO_DATA)) &&
		!px_proviso_holds(notes, query))
	{
		px_replace_plan(notes->proviso, query);
		executor_start(query, eflags);
	}
	else
		deliver_notes(query->planstate, notes);
}

static void
executor_run(PX_EXECUTOR_RUN_PARAMS)
{
	const PxNotesPlan *notes = query->already_executed ? NULL : notes_of(query);

	if (notes != NULL && notes->proviso != NULL &&
		(notes->proviso->cursor_options & CURSOR_OPT_FAST_PLAN))
		px_refresh_values(notes->proviso, query->estate);
	(next_executor_run ? next_executor_run : standard_ExecutorRun)(PX_EXECUTOR_RUN_ARGS);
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
	next_executor_run = ExecutorRun_hook;
	ExecutorRun_hook = executor_run;
}
