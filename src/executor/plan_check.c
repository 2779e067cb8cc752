/*
 * plan_check.c
 *	  Checks what a plan assumes, in its first round trip, and replaces a plan that
 *	  fails.
 *
 * The planner contacts no server and computes no stable function. A plan that sends more
 * than stock does is right only if the remote tables are as declared, and if its values
 * can be computed: stock might never have come to one that fails. If not, the plan is
 * ended before it has done anything, and one that needs neither takes its place.
 *
 * So the tables' stamps must be checked now, and not when a scan comes to need them.  The
 * exception is a scan that can do without its assumptions: see unbatched_scan.c.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "tcop/tcopprot.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/plancache.h"
#include "utils/rls.h"

#include "executor/activity.h"
#include "executor/broadcast_node.h"
#include "executor/foreign_scan.h"
#include "executor/plan_check.h"
#include "executor/read_ahead.h"
#include "executor/rescan.h"
#include "executor/snapshot.h"
#include "executor/unbatched_scan.h"
#include "remote/connection.h"
#include "remote/describe.h"
#include "remote/stamp.h"
#include "side_effects.h"
#include "subxact.h"

/*
 * ------------------------------------------------------------
 * Makes a plan's first round trip as its executor starts, and sends the checks in it.
 *
 * A plan can be replaced only before it is run, so that is when its tables' stamps are
 * checked.  To spare the checks a wait of their own, the fetch or the batch that the plan
 * would send first is sent then too, behind them.
 *
 * The plan may yet be replaced, and so only what is "repeatable" is done: what leaves no
 * trace if it is done again.  If there is nothing of the kind, the checks go alone.
 * ------------------------------------------------------------
 */

static bool
is_repeatable_scan(const PlanState *node)
{
	const PxUnbatchedScan *unbatched = px_unbatched_scan_at(node);

	return unbatched != NULL && unbatched->is_repeatable;
}

/* Until an Append has pruned at run time, it has no valid members. */
static PlanState *
first_member(PlanState **members, const Bitmapset *valid)
{
	return bms_is_empty(valid) ? NULL : members[bms_next_member(valid, -1)];
}

static bool
takes_some_rows(const Limit *limit)
{
	const Const *count = (const Const *) limit->limitCount;

	return count == NULL || (IsA(count, Const) && (count->constisnull ||
												   DatumGetInt64(count->constvalue) > 0));
}

static bool
has_foreign_scan(PlanState *node, void *arg)
{
	return IsA(node, ForeignScanState) ||
		   planstate_tree_walker(node, has_foreign_scan, arg);
}

/* Are its rows local?  A parameter could set off any other plan. */
static bool
is_local_read_ahead(PlanState *node)
{
	return px_is_custom_scan(node->plan, PX_READ_AHEAD_NAME) &&
		   bms_is_empty(outerPlan(node->plan)->extParam) &&
		   !has_foreign_scan(outerPlanState(node), NULL);
}

static PlanState *
needed_init_plan(const PlanState *node)
{
	ListCell *lc;

	foreach(lc, node->initPlan)
	{
		if (px_needs_at_once(node->plan, lfirst_node(SubPlanState, lc)->subplan))
			return lfirst_node(SubPlanState, lc)->planstate;
	}
	return NULL;
}

/*
 * Returns a repeatable scan, or a read-ahead of local rows, that running the node will
 * soon come to; or NULL.
 */
static PlanState *
first_to_ask(PlanState *node)
{
	PlanState *found;

	check_stack_depth();
	if (node == NULL || is_repeatable_scan(node) || is_local_read_ahead(node))
		return node;
	switch (nodeTag(node))
	{
		case T_AppendState:
			return first_to_ask(first_member(((AppendState *) node)->appendplans,
											 ((AppendState *) node)->as_valid_subplans));
		case T_MergeAppendState:
			return first_to_ask(
				first_member(((MergeAppendState *) node)->mergeplans,
							 ((MergeAppendState *) node)->ms_valid_subplans));
		case T_SubqueryScanState:
			return first_to_ask(((SubqueryScanState *) node)->subplan);
		case T_CteScanState:
			return first_to_ask(((CteScanState *) node)->cteplanstate);
		case T_HashJoinState:
		case T_MergeJoinState:
			found = first_to_ask(outerPlanState(node));
			return found != NULL ? found : first_to_ask(innerPlanState(node));
		case T_LimitState:
			return takes_some_rows((Limit *) node->plan)
					   ? first_to_ask(outerPlanState(node))
					   : NULL;
		case T_ResultState:
			if (needed_init_plan(node) != NULL)
				return first_to_ask(needed_init_plan(node));
			return ((ResultState *) node)->resconstantqual == NULL
					   ? first_to_ask(outerPlanState(node))
					   : NULL;
		case T_ForeignScanState:
			return NULL;
		default:
			return first_to_ask(outerPlanState(node));
	}
}

/*
 * May the scan fetch before the plan is run?  It is not known yet how many rows a
 * function will ask for.
 */
static bool
may_fetch_now(const PlanState *scan)
{
	return px_starting_portal() == PX_PASSING_PORTAL ||
		   px_unbatched_scan_at(scan)->plan->writes ||
		   !px_unbatched_scan_at(scan)->plan->is_paced;
}

/*
 * May the read-ahead be filled before the plan is run?  It is not known yet how many rows
 * a client will ask for, which matters if one of them could fail.
 */
static bool
may_read_ahead_now(const PlanState *node)
{
	const PxReadAheadPlan *plan = px_private(PxReadAheadPlan, node->plan);

	return plan->pacing == PX_NOT_PACED || (px_starting_portal() == PX_PASSING_PORTAL &&
											plan->lookahead != PX_LOOK_AT_CERTAIN_ROWS);
}

/* A scan is repeatable if all its tables are among those that are about to be checked. */
static void
vouch_for_scans(const List *descriptions)
{
	const PxFdwScan *last = NULL;
	int ndescribed = 0;
	const ListCell *lc;

	foreach(lc, descriptions)
	{
		const PxDescription *description = lfirst(lc);
		PxUnbatchedScan *unbatched =
			px_unbatched_scan_at(&description->scan->node->ss.ps);

		if (description->scan != last)
			ndescribed = 0;
		last = description->scan;
		ndescribed += description->table.kind >= PX_DERIVED_RELATION;
		if (unbatched != NULL &&
			ndescribed == list_length(px_tables_of_scan(description->scan->node)))
			px_vouch_for_scan(unbatched);
	}
}

/*
 * "is_repeatable" is said of the plan's own work.  "checks" are those of the
 * descriptions, of which a scan's must follow one another.  Any that are still due
 * afterwards are left to the caller.
 */
static void
make_first_trip(PlanState *top, bool is_repeatable, const List *descriptions,
				const List *checks)
{
	PlanState *node;

	/* A cursor reads nothing until its first FETCH, and EXPLAIN must time it all. */
	if (px_starting_portal() == PX_CURSOR_PORTAL || top->state->es_instrument != 0)
		return;
	vouch_for_scans(descriptions);
	node = first_to_ask(top);
	if (node == NULL)
		return;
	if (IsA(node, ForeignScanState) && may_fetch_now(node))
		px_prefetch_scan(node, checks);
	else if (!IsA(node, ForeignScanState) && is_repeatable && may_read_ahead_now(node))
		px_prefetch_read_ahead(node, checks);
}

/*
 * ------------------------------------------------------------
 * Computes the plan's values and tests its assumptions, and replaces it if either fails.
 * ------------------------------------------------------------
 */

/* No join of such tables takes long, whatever its plan. */
#define SMALL_TABLE_ROWS 100

typedef struct Computation
{
	const PxCheckPlan *plan_check;
	EState *estate;
} Computation;

typedef struct NodeSearch
{
	int nids;
	PlanState **nodes; /* by plan_node_id */
} NodeSearch;

/*
 * Computes the plan's values into their parameters.  All the state for that is made
 * afresh in the current memory context, so that none is used again after an error.
 */
static void
compute_values(void *arg)
{
	const Computation *computation = arg;
	EState *estate = computation->estate;
	ExprContext *econtext = CreateStandaloneExprContext();
	ListCell *value;
	ListCell *id;

	econtext->ecxt_param_list_info = estate->es_param_list_info;
	forboth(value, computation->plan_check->values, id, computation->plan_check->params)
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
try_values(const PxCheckPlan *plan_check, EState *estate)
{
	Computation computation = {plan_check, estate};

	if (plan_check->may_fail)
		return px_can_catch_errors() &&
			   px_try_in_subxact(px_create_subxact_state(), compute_values, &computation);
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

/* Returns false if any of the descriptions' facts prove to be out of date. */
static bool
check_stamps(const PxCheckPlan *plan_check, const List *descriptions, PlanState *top)
{
	List *checks = px_checks_of(descriptions);
	PlanState *remote = px_first_remote_broadcast(plan_check, top->state);

	/* The first trip is for a table that is to be broadcast, or else sends them all. */
	if (px_any_check_is_due(checks) &&
		(remote != NULL || px_gather_broadcasts(plan_check, top->state) == 0))
		make_first_trip(remote ? remote : top, plan_check->is_repeatable, descriptions,
						checks);
	return px_run_checks(checks);
}

/*
 * Returns the description of the assumption's table for the scan, adding one if there is
 * none.
 */
static PxDescription *
description_for(List **descriptions, const PxAssumptionPlan *assumption, PxFdwScan *scan)
{
	/* A scan's assumptions follow one another. */
	for (int i = list_length(*descriptions) - 1; i >= 0; i--)
	{
		PxDescription *description = list_nth(*descriptions, i);

		if (description->scan != scan)
			break;
		if (description->relid == assumption->table)
			return description;
	}
	*descriptions =
		lappend(*descriptions, px_make_description(scan, assumption->table, NULL, 0));
	return llast(*descriptions);
}

/*
 * Runs the descriptions, and returns whether every assumption holds.  "sources" has the
 * description for each.
 */
static bool
describe_and_test(const List *assumptions, const List *sources, const List *descriptions)
{
	const ListCell *assumption;
	const ListCell *source;

	px_run_descriptions(descriptions, false);
	forboth(assumption, assumptions, source, sources)
	{
		if (!px_assumption_holds(&((PxDescription *) lfirst(source))->table,
								 lfirst(assumption)))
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
 * the shard is to plan such a join with enable_nestloop off.  The arguments are those of
 * describe_and_test().
 */
static void
rule_out_loops(const List *assumptions, const List *sources)
{
	List *indexed = NIL; /* the scans of which some table may be searched quickly */
	const ListCell *lc;
	const ListCell *source;

	forboth(lc, assumptions, source, sources)
	{
		const PxAssumptionPlan *assumption = lfirst(lc);
		const PxConditionPlan *condition = linitial(assumption->conditions);
		const PxDescription *description = lfirst(source);

		if (!assumption->joins_columns)
			continue;
		if (description->table.kind != PX_STORED_RELATION ||
			description->table.has_children ||
			list_intersection_int(description->table.indexed, condition->columns) != NIL)
			indexed = lappend(indexed, description->scan);
		description->scan->avoids_loops |= description->table.rows > SMALL_TABLE_ROWS;
	}
	foreach(lc, indexed)
		((PxFdwScan *) lfirst(lc))->avoids_loops = false;
}

static bool
choices_are_made(const PxCheckPlan *plan_check, PlanState *const *nodes)
{
	ListCell *lc;

	foreach(lc, plan_check->choices)
	{
		const PlanState *node = nodes[lfirst_int(lc)];

		if (node != NULL &&
			(IsA(node, AppendState) ? ((const AppendState *) node)->as_nplans
									: ((const MergeAppendState *) node)->ms_nplans) != 1)
			return false;
	}
	return true;
}

/* A scan that start-up pruning has dropped needs none of its assumptions. */
static bool
assumptions_hold(const PxNotesPlan *notes, PlanState *top)
{
	NodeSearch search = {notes->nids, palloc0(notes->nids * sizeof(PlanState *))};
	List *assumptions = NIL;
	List *sources = NIL;
	List *descriptions = NIL;
	List *zones = NIL;
	List *with_zones = NIL; /* the scans that depend on any */
	List *zoned = NIL;		/* the scans that are to be run in the user's */
	int last_scan_id = -1;
	bool defers = false;
	ListCell *lc;

	collect_nodes(top, &search);
	if (!choices_are_made(notes->plan_check, search.nodes))
		return false;
	foreach(lc, notes->plan_check->assumptions)
	{
		PxAssumptionPlan *assumption = lfirst(lc);
		PxUnbatchedScan *unbatched;
		PxFdwScan *scan;

		if (search.nodes[assumption->scan_id] == NULL)
			continue;
		unbatched = px_unbatched_scan_at(search.nodes[assumption->scan_id]);
		if (assumption->scan_id != last_scan_id)
			defers = px_can_defer_assumptions(unbatched, assumption->table);
		last_scan_id = assumption->scan_id;
		if (defers)
		{
			px_defer_assumption(unbatched, assumption);
			continue;
		}
		scan = px_scan_of(castNode(ForeignScanState, search.nodes[assumption->scan_id]));
		if (assumption->uses_time_zone || assumption->zones != NIL)
			with_zones = lappend(with_zones, scan);
		if (assumption->uses_time_zone)
			zoned = lappend(zoned, scan);
		zones = px_ask_for_zones(zones, scan, assumption);
		if (assumption->conditions == NIL)
			continue;
		assumptions = lappend(assumptions, assumption);
		sources = lappend(sources, description_for(&descriptions, assumption, scan));
	}
	px_connect_all(with_zones);
	foreach(lc, with_zones)
	{
		if (!px_connect(lfirst(lc))->takes_batches)
			return false;
	}
	if (!describe_and_test(assumptions, sources, descriptions) ||
		!px_zones_are_known(zones))
		return false;
	foreach(lc, zoned)
		((PxFdwScan *) lfirst(lc))->uses_time_zone = true;
	rule_out_loops(assumptions, sources);
	return check_stamps(notes->plan_check, descriptions, top) ||
		   describe_and_test(assumptions, sources, descriptions);
}

/* Returns the cursor options that a replacement must add, or 0 if the plan may be run. */
static int
find_fault(const PxNotesPlan *notes, const QueryDesc *query, int eflags)
{
	const PxCheckPlan *plan_check = notes->plan_check;

	if (plan_check->must_not_pause && px_may_be_paused(query, eflags))
		return PX_CURSOR_OPT_MAY_PAUSE;

	/* Core knows only of the policies that the statement has as it is written. */
	if (plan_check->has_functions && plan_check->row_security != row_security)
	{
		ResetPlanCache();
		return PX_CURSOR_OPT_NO_ASSUMPTIONS;
	}
	return try_values(plan_check, query->estate) &&
				   assumptions_hold(notes, query->planstate)
			   ? px_gather_broadcasts(plan_check, query->estate)
			   : PX_CURSOR_OPT_NO_ASSUMPTIONS;
}

/*
 * To be called when the executor has started, and its scans have had the planner's
 * advice. If the plan check holds, it leaves the values in their slots and returns false.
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
	options |= notes->plan_check->cursor_options;
	if (estate->es_top_eflags & EXEC_FLAG_BACKWARD)
		options |= CURSOR_OPT_SCROLL;

	/* ExecutorFinish() would run the data-modifying CTEs. */
	if (!(estate->es_top_eflags & EXEC_FLAG_SKIP_TRIGGERS))
		AfterTriggerEndQuery(estate);
	estate->es_finished = true;
	standard_ExecutorEnd(query);

	query->plannedstmt = pg_plan_query(copyObject(notes->plan_check->query),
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
px_resume_plan_check(const PxCheckPlan *plan_check, EState *estate, const PxCaller *first,
					 bool is_first_run)
{
	if (plan_check->has_functions &&
		(first->user != GetUserId() || first->row_security != row_security ||
		 strcmp(first->search_path, namespace_search_path) != 0))
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg(
				 "cannot continue a query with batched functions after a change of role, \"row_security\" or \"search_path\""),
			 errhint(
				 "Read the query's rows through a cursor, or set pxrescan.enable_function_lookups to off.")));
	if (is_first_run && (plan_check->cursor_options & CURSOR_OPT_FAST_PLAN))
	{
		MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);

		compute_values(&(Computation){plan_check, estate});
		MemoryContextSwitchTo(caller);
	}
}
