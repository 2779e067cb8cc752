/*
 * proviso.c
 *	  Checks what a plan takes on trust, before it is run.
 *
 * The planner contacts no server and computes no stable function. A plan that sends more
 * than stock does is right only if the remote tables are as declared, and if its values
 * can be computed: stock might never have come to one that fails. If not, the plan is
 * ended before it has done anything, and one that needs neither takes its place.
 *
 * So the tables' stamps must be checked now, and not when a scan comes to need them.  The
 * exception is a scan that can do without its premises: see deferred.c.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "commands/trigger.h"
#include "exec/arrays.h"
#include "exec/fetch/deferred.h"
#include "exec/first_trip.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "exec/statement.h"
#include "remote/zone.h"
#include "tcop/tcopprot.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/plancache.h"
#include "utils/rls.h"

#include "exec/proviso.h"
#include "exec/rescan.h"
#include "exec/scan.h"
#include "exec/support/activity.h"
#include "exec/support/sandbox.h"
#include "remote/connection.h"
#include "remote/stamp.h"
#include "remote/survey.h"
#include "subxact.h"

/* No join of such tables takes long, whatever its plan. */
#define SMALL_TABLE_ROWS 100

typedef struct Computation
{
	const PxProvisoPlan *proviso;
	EState *estate;
} Computation;

typedef struct NodeSearch
{
	int nids;
	PlanState **nodes; /* by plan_node_id */
} NodeSearch;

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
collect_nodes(PlanState *node, void *arg)
{
	const NodeSearch *search = arg;

	if (node->plan->plan_node_id < search->nids)
		search->nodes[node->plan->plan_node_id] = node;
	return planstate_tree_walker(node, collect_nodes, arg);
}

/* Returns false if any of the surveys' facts prove to be out of date. */
static bool
check_stamps(const PxProvisoPlan *proviso, const List *surveys, PlanState *top)
{
	List *checks = px_checks_of(surveys);
	PlanState *remote = px_first_remote_broadcast(proviso, top->state);

	/* The first trip is for a table that is to be broadcast, or else sends them all. */
	if (px_any_check_is_due(checks) &&
		(remote != NULL || px_gather_broadcasts(proviso, top->state) == 0))
		px_make_first_trip(remote ? remote : top, proviso->is_repeatable, surveys,
						   checks);
	return px_run_checks(checks);
}

/* Returns the survey of the premise's table for the scan, adding one if there is none. */
static PxSurvey *
survey_for(List **surveys, const PxPremisePlan *premise, PxFdwScan *scan)
{
	/* A scan's premises follow one another. */
	for (int i = list_length(*surveys) - 1; i >= 0; i--)
	{
		PxSurvey *survey = list_nth(*surveys, i);

		if (survey->scan != scan)
			break;
		if (survey->relid == premise->table)
			return survey;
	}
	*surveys = lappend(*surveys, px_make_survey(scan, premise->table, NULL, 0));
	return llast(*surveys);
}

/* Runs the surveys.  "sources" has the one for each premise. */
static bool
all_are_borne_out(const List *premises, const List *sources, const List *surveys)
{
	const ListCell *premise;
	const ListCell *source;

	px_run_surveys(surveys, false);
	forboth(premise, premises, source, sources)
	{
		if (!px_premise_holds(&((PxSurvey *) lfirst(source))->table, lfirst(premise)))
		{
			/* A plan that is made now will know better. */
			ResetPlanCache();
			return false;
		}
	}
	return true;
}

/*
 * A shard that expects one row of a table will search another for each, and takes very
 * long if it has underestimated.  Without an index a nested loop has nothing to gain, so
 * such a join is to be planned without.  The arguments are those of all_are_borne_out().
 */
static void
rule_out_loops(const List *premises, const List *sources)
{
	List *indexed = NIL; /* the scans of which some table may be searched quickly */
	const ListCell *lc;
	const ListCell *source;

	forboth(lc, premises, source, sources)
	{
		const PxPremisePlan *premise = lfirst(lc);
		const PxConditionPlan *condition = linitial(premise->conditions);
		const PxSurvey *survey = lfirst(source);

		if (!premise->joins_columns)
			continue;
		if (survey->table.kind != PX_STORED_RELATION || survey->table.has_children ||
			list_intersection_int(survey->table.indexed, condition->columns) != NIL)
			indexed = lappend(indexed, survey->scan);
		survey->scan->avoids_loops |= survey->table.rows > SMALL_TABLE_ROWS;
	}
	foreach(lc, indexed)
		((PxFdwScan *) lfirst(lc))->avoids_loops = false;
}

static bool
choices_are_made(const PxProvisoPlan *proviso, PlanState *const *nodes)
{
	ListCell *lc;

	foreach(lc, proviso->choices)
	{
		const PlanState *node = nodes[lfirst_int(lc)];

		if (node != NULL &&
			(IsA(node, AppendState) ? ((const AppendState *) node)->as_nplans
									: ((const MergeAppendState *) node)->ms_nplans) != 1)
			return false;
	}
	return true;
}

/* A scan that start-up pruning has dropped needs none of its premises. */
static bool
premises_hold(const PxNotesPlan *notes, PlanState *top)
{
	NodeSearch search = {notes->nids, palloc0(notes->nids * sizeof(PlanState *))};
	List *premises = NIL;
	List *sources = NIL;
	List *surveys = NIL;
	List *zones = NIL;
	List *with_zones = NIL; /* the scans that depend on any */
	List *zoned = NIL;		/* the scans that are to be run in the user's */
	int last_scan_id = -1;
	bool defers = false;
	ListCell *lc;

	collect_nodes(top, &search);
	if (!choices_are_made(notes->proviso, search.nodes))
		return false;
	foreach(lc, notes->proviso->premises)
	{
		PxPremisePlan *premise = lfirst(lc);
		PxPlainScan *plain;
		PxFdwScan *scan;

		if (search.nodes[premise->scan_id] == NULL)
			continue;
		plain = px_plain_scan_at(search.nodes[premise->scan_id]);
		if (premise->scan_id != last_scan_id)
			defers = px_can_defer_premises(plain, premise->table);
		last_scan_id = premise->scan_id;
		if (defers)
		{
			px_defer_premise(plain, premise);
			continue;
		}
		scan = px_scan_of(castNode(ForeignScanState, search.nodes[premise->scan_id]));
		if (premise->uses_time_zone || premise->zones != NIL)
			with_zones = lappend(with_zones, scan);
		if (premise->uses_time_zone)
			zoned = lappend(zoned, scan);
		zones = px_ask_for_zones(zones, scan, premise);
		if (premise->conditions == NIL)
			continue;
		premises = lappend(premises, premise);
		sources = lappend(sources, survey_for(&surveys, premise, scan));
	}
	px_connect_all(with_zones);
	foreach(lc, with_zones)
	{
		if (!px_connect(lfirst(lc))->takes_batches)
			return false;
	}
	if (!all_are_borne_out(premises, sources, surveys) || !px_zones_are_known(zones))
		return false;
	foreach(lc, zoned)
		((PxFdwScan *) lfirst(lc))->uses_time_zone = true;
	rule_out_loops(premises, sources);
	return check_stamps(notes->proviso, surveys, top) ||
		   all_are_borne_out(premises, sources, surveys);
}

/* Returns the cursor options that a replacement must add, or 0 if the plan may be run. */
static int
find_fault(const PxNotesPlan *notes, const QueryDesc *query, int eflags)
{
	const PxProvisoPlan *proviso = notes->proviso;

	if (proviso->must_not_pause && px_may_be_paused(query, eflags))
		return PX_CURSOR_OPT_MAY_PAUSE;

	/* Core knows only of the policies that the statement has as it is written. */
	if (proviso->has_functions && proviso->row_security != row_security)
	{
		ResetPlanCache();
		return PX_CURSOR_OPT_NO_PREMISES;
	}
	return try_values(proviso, query->estate) && premises_hold(notes, query->planstate)
			   ? px_gather_broadcasts(proviso, query->estate)
			   : PX_CURSOR_OPT_NO_PREMISES;
}

/*
 * To be called when the executor has started, and its scans have had the planner's
 * advice. If the proviso holds, it leaves the values in their slots and returns false.
 * Otherwise it ends the executor, and gives the query a generic plan, which has yet to be
 * started.
 */
bool
px_replace_unfit_plan(const PxNotesPlan *notes, QueryDesc *query, int eflags)
{
	EState *estate = query->estate;
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	int options = find_fault(notes, query, eflags);

	MemoryContextSwitchTo(caller);
	if (options == 0)
		return false;
	options |= notes->proviso->cursor_options;
	if (estate->es_top_eflags & EXEC_FLAG_BACKWARD)
		options |= CURSOR_OPT_SCROLL;

	/* ExecutorFinish() would run the data-modifying CTEs. */
	if (!(estate->es_top_eflags & EXEC_FLAG_SKIP_TRIGGERS))
		AfterTriggerEndQuery(estate);
	estate->es_finished = true;
	standard_ExecutorEnd(query);

	query->plannedstmt = pg_plan_query(copyObject(notes->proviso->query),
									   query->sourceText, options, NULL);
	return true;
}

/* What a SQL function that was called now would go by, in the current memory context. */
PxCaller
px_current_caller(void)
{
	return (PxCaller){GetUserId(), row_security, pstrdup(namespace_search_path)};
}

/*
 * To be called each time that the plan is run.  A cursor's values go by the settings at
 * its first FETCH, and any error in them is raised.  A plan that holds the bodies of
 * functions is replaced if it is expected to pause, but that can be misjudged.
 */
void
px_resume_proviso(const PxProvisoPlan *proviso, EState *estate, const PxCaller *first,
				  bool is_first_run)
{
	if (proviso->has_functions &&
		(first->user != GetUserId() || first->row_security != row_security ||
		 strcmp(first->search_path, namespace_search_path) != 0))
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg(
				 "cannot continue a query with batched functions after a change of role, \"row_security\" or \"search_path\""),
			 errhint(
				 "Read the query's rows through a cursor, or set pxrescan.enable_function_lookups to off.")));
	if (is_first_run && (proviso->cursor_options & CURSOR_OPT_FAST_PLAN))
	{
		MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);

		compute_values(&(Computation){proviso, estate});
		MemoryContextSwitchTo(caller);
	}
}
