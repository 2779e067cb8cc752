/*
 * startup.c
 *	  Hands the planner's advice to the foreign scans and Appends that it concerns, and
 *	  has its assumptions checked and its snapshot kept.
 *
 * Those nodes have no field to spare, so the planner leaves its advice in a CustomScan
 * that it adds to the statement's subplans and that nothing refers to.  A scan that
 * comes with a reason for not being batched gets an FdwRoutine that also prints it.
 *
 * The CustomScan, PxNotes, is always the last subplan, and is never run.  The advice
 * is delivered once, after the whole plan has been initialized and before any request is
 * sent.  If the plan is then replaced, all this is done again for the new one.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "compat.h"
#include "executor/explain.h"
#include "executor/foreign_scan.h"
#include "executor/plan_check.h"
#include "executor/rescan.h"
#include "executor/snapshot.h"
#include "executor/startup.h"
#include "remote/round_trip.h"
#include "stats.h"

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
	Bitmapset *seen_batched_scans;
	List *batched_scans;
	List *unbatched_scans;
	List *read_once; /* those of them that are, and the next are sure to start */
	List *independents;
	const PxScanPlan **scans; /* by plan_node_id */
	const PxPrefetchPlan **prefetches;
} Delivery;

typedef struct NotesState
{
	CustomScanState css;
	PxStatement *statement;
	PxSnapshot *snapshot;
	PxCaller caller; /* as the executor started */
	instr_time
		time_to_check; /* the plan check, which may have meant running much of the plan */
	bool has_run;
} NotesState;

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
	px_limit_locks(node);
	if (id >= delivery->notes->nids)
		return false;
	if (px_batched_scan_at(node) != NULL &&
		!bms_is_member(id, delivery->seen_batched_scans))
	{
		delivery->seen_batched_scans = bms_add_member(delivery->seen_batched_scans, id);
		delivery->batched_scans =
			lappend(delivery->batched_scans, px_batched_scan_at(node));
	}
	scan = delivery->scans[id];
	if (scan != NULL)
		px_advise_scan(node, scan);
	if (scan != NULL && px_unbatched_scan_at(node) != NULL)
		delivery->unbatched_scans =
			lappend(delivery->unbatched_scans, px_unbatched_scan_at(node));
	if (scan != NULL && scan->visibility == PX_READ_ONCE &&
		px_unbatched_scan_at(node) != NULL)
		delivery->read_once = lappend(delivery->read_once, px_unbatched_scan_at(node));
	if (scan != NULL && scan->starts_surely && px_unbatched_scan_at(node) != NULL)
		delivery->independents =
			lappend(delivery->independents, px_unbatched_scan_at(node));
	if (scan != NULL && scan->reason != NULL)
		attach_reason(castNode(ForeignScanState, node), scan);
	if (delivery->prefetches[id] != NULL)
		px_form_prefetch_group(node, delivery->prefetches[id]);
	delivery->scans[id] = NULL;
	delivery->prefetches[id] = NULL;
	return false;
}

static NotesState *
state_of_notes(const EState *estate)
{
	NotesState *state = llast(estate->es_subplanstates);

	Assert(px_is_custom_scan(state->css.ss.ps.plan, PX_NOTES_NAME));
	return state;
}

static void
deliver_notes(const QueryDesc *query, int eflags, const PxNotesPlan *notes)
{
	PlanState *top = query->planstate;
	MemoryContext caller = MemoryContextSwitchTo(top->state->es_query_cxt);
	NotesState *state = state_of_notes(top->state);
	Delivery delivery = {.notes = notes,
						 .scans = palloc0(notes->nids * sizeof(PxScanPlan *)),
						 .prefetches = palloc0(notes->nids * sizeof(PxPrefetchPlan *))};
	ListCell *lc;

	foreach(lc, notes->scans)
		delivery.scans[((PxScanPlan *) lfirst(lc))->scan_id] = lfirst(lc);
	foreach(lc, notes->prefetches)
		delivery.prefetches[((PxPrefetchPlan *) lfirst(lc))->append_id] = lfirst(lc);
	deliver(top, &delivery);
	px_set_independent_scans(delivery.independents);
	state->statement =
		px_begin_statement(query, eflags, notes->may_write || notes->locks_late,
						   delivery.unbatched_scans, delivery.batched_scans);
	state->snapshot =
		px_create_snapshot(top->state, delivery.read_once, delivery.batched_scans);
	if (notes->plan_check != NULL && notes->plan_check->has_functions)
		state->caller = px_current_caller();
	if (notes->may_recheck)
		px_set_pruning_aside(top->state);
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
start_with_notes(QueryDesc *query, int eflags)
{
	const PxNotesPlan *notes = notes_of(query);
	instr_time began;

	(next_executor_start ? next_executor_start : standard_ExecutorStart)(query, eflags);
	if (notes == NULL)
		return;

	deliver_notes(query, eflags, notes);
	if (notes->plan_check == NULL ||
		(eflags & (EXEC_FLAG_EXPLAIN_ONLY | EXEC_FLAG_WITH_NO_DATA)))
		return;
	INSTR_TIME_SET_CURRENT(began);
	if (px_replace_unfit_plan(notes, query, eflags))
		start_with_notes(query, eflags);
	else
	{
		INSTR_TIME_SET_CURRENT(state_of_notes(query->estate)->time_to_check);
		INSTR_TIME_SUBTRACT(state_of_notes(query->estate)->time_to_check, began);
	}
}

/* A plan's checks, and its first rows, may be asked for before it is run. */
static void
executor_start(QueryDesc *query, int eflags)
{
	PxTraffic before = px_traffic;

	start_with_notes(query, eflags);
	if (notes_of(query) != NULL)
		px_finish_background_trip();
	px_charge_statement((int64) query->plannedstmt->queryId, &before);
}

/* pg_stat_statements and auto_explain time only the run. */
static void
begin_first_run(QueryDesc *query, const NotesState *state)
{
	px_take_snapshot(state->snapshot);
	if (query->totaltime != NULL)
		INSTR_TIME_ADD(query->totaltime->counter, state->time_to_check);
}

static void
executor_run(PX_EXECUTOR_RUN_PARAMS)
{
	ExecutorRun_hook_type run =
		next_executor_run ? next_executor_run : standard_ExecutorRun;
	const PxNotesPlan *notes = notes_of(query);
	NotesState *state;

	if (notes == NULL)
	{
		run(PX_EXECUTOR_RUN_ARGS);
		return;
	}
	state = state_of_notes(query->estate);
	PG_TRY();
	{
		if (!state->has_run)
			begin_first_run(query, state);
		if (notes->plan_check != NULL)
			px_resume_plan_check(notes->plan_check, query->estate, &state->caller,
								 !state->has_run);
		state->has_run = true;
		run(PX_EXECUTOR_RUN_ARGS);
		px_finish_background_trip();
		px_finish_statement(state->statement, query, count);
	}
	PG_CATCH();
	{
		px_drop_snapshot(state->snapshot);
		PG_RE_THROW();
	}
	PG_END_TRY();
}

/* EvalPlanQual begins all of a statement's subplans, before the plan that it rechecks. */
static void
begin_notes(CustomScanState *node, EState *estate, int eflags)
{
	if (estate->es_epq_active != NULL)
		px_prune_by_own_params(estate);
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
	CustomScanState *state = palloc0(sizeof(NotesState));

	NodeSetTag(state, T_CustomScanState);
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
