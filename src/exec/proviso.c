/*
 * proviso.c
 *	  Checks what a plan takes on trust, before it is run.
 *
 * The planner contacts no server and computes no stable function. A plan that sends more
 * than stock does is right only if the remote tables are as declared, and if its values
 * can be computed: stock might never have come to one that fails. If not, the plan is
 * ended before it has done anything, and one that needs neither takes its place.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "tcop/tcopprot.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/plancache.h"

#include "exec/proviso.h"
#include "exec/rescan.h"
#include "exec/support/sandbox.h"
#include "remote/connection.h"
#include "remote/survey.h"
#include "subxact.h"

typedef struct Computation
{
	const PxProvisoPlan *proviso;
	EState *estate;
} Computation;

typedef struct ScanSearch
{
	int nids;
	ForeignScanState **scans; /* by plan_node_id */
} ScanSearch;

/* In the current memory context, so that after an error none of it is used again. */
static void
compute_values(void *arg)
{
	const Computation *computation = arg;
	EState *estate = computation->estate;
	ExprContext *econtext = CreateStandaloneExprContext();
	ListCell *value;
	ListCell *id;

	econtext->ecxt_param_list_info = estate->es_param_list_info;
	forboth(value, computation->proviso->values, id, computation->proviso->params)
	{
		ParamExecData *param = &estate->es_param_exec_vals[lfirst_int(id)];
		Datum datum = ExecEvalExprSwitchContext(ExecInitExpr(lfirst(value), NULL),
												econtext, &param->isnull);
		int16 length;
		bool by_value;

		get_typlenbyval(exprType(lfirst(value)), &length, &by_value);
		param->value = param->isnull ? (Datum) 0 : datumCopy(datum, by_value, length);
	}
	FreeExprContext(econtext, true);
}

static bool
try_values(const PxProvisoPlan *proviso, EState *estate)
{
	Computation computation = {proviso, estate};

	if (proviso->may_fail)
		return px_can_catch_errors() &&
			   px_try(px_create_sandbox(), compute_values, &computation);
	compute_values(&computation);
	return true;
}

static bool
collect_scans(PlanState *node, void *arg)
{
	const ScanSearch *search = arg;

	if (IsA(node, ForeignScanState) && node->plan->plan_node_id < search->nids)
		search->scans[node->plan->plan_node_id] = (ForeignScanState *) node;
	return planstate_tree_walker(node, collect_scans, arg);
}

static bool
is_borne_out(const PxPremisePlan *premise, const PxTableFacts *facts)
{
	return premise->conditions == NIL ||
		   (facts->kind >= PX_DERIVED_RELATION &&
			px_can_move(facts, premise->conditions, PX_LOCAL));
}

/* A scan that start-up pruning has dropped needs none of its premises. */
static bool
premises_hold(const PxNotesPlan *notes, PlanState *top)
{
	ScanSearch search = {notes->nids, palloc0(notes->nids * sizeof(ForeignScanState *))};
	List *premises = NIL;
	List *surveys = NIL;
	ListCell *lc;
	ListCell *survey;

	collect_scans(top, &search);
	foreach(lc, notes->proviso->premises)
	{
		PxPremisePlan *premise = lfirst(lc);
		PxFdwScan *scan;

		if (search.scans[premise->scan_id] == NULL)
			continue;
		scan = px_scan_of(search.scans[premise->scan_id]);
		if (px_find_facts(premise->table, scan->userid) == NULL &&
			px_connect(scan) == NULL)
			return false;
		premises = lappend(premises, premise);
		surveys = lappend(surveys, px_make_survey(scan, premise->table, NULL, 0));
	}

	px_run_surveys(surveys, false);
	forboth(lc, premises, survey, surveys)
	{
		if (!is_borne_out(lfirst(lc), &((PxSurvey *) lfirst(survey))->table))
		{
			/* A plan that is made now will know better. */
			ResetPlanCache();
			return false;
		}
	}
	return true;
}

/* To be called when the executor has started.  It leaves the values in their slots. */
bool
px_proviso_holds(const PxNotesPlan *notes, const QueryDesc *query)
{
	MemoryContext caller = MemoryContextSwitchTo(query->estate->es_query_cxt);
	bool holds = try_values(notes->proviso, query->estate) &&
				 premises_hold(notes, query->planstate);

	MemoryContextSwitchTo(caller);
	return holds;
}

/* A cursor goes by the settings at its first FETCH.  Any error is raised. */
void
px_refresh_values(const PxProvisoPlan *proviso, EState *estate)
{
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);

	compute_values(&(Computation){proviso, estate});
	MemoryContextSwitchTo(caller);
}

/*
 * Ends an executor that has not been run, and gives the query a generic plan without a
 * proviso.
 */
void
px_replace_plan(const PxProvisoPlan *proviso, QueryDesc *query)
{
	EState *estate = query->estate;
	int options = proviso->cursor_options | PX_CURSOR_OPT_NO_PREMISES;

	if (estate->es_top_eflags & EXEC_FLAG_BACKWARD)
		options |= CURSOR_OPT_SCROLL;

	/* ExecutorFinish() would run the data-modifying CTEs. */
	if (!(estate->es_top_eflags & EXEC_FLAG_SKIP_TRIGGERS))
		AfterTriggerEndQuery(estate);
	estate->es_finished = true;
	standard_ExecutorEnd(query);

	query->plannedstmt =
		pg_plan_query(copyObject(proviso->query), query->sourceText, options, NULL);
}
