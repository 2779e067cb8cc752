/*
 * first_trip.c
 *	  Makes a plan's first round trip as its executor starts, for checks to ride in.
 *
 * A plan can be replaced only before it is run, so that is when its tables' stamps are
 * checked.  To spare the checks a wait of their own, the fetch or the batch that the plan
 * would send first is sent then too, behind them.
 *
 * The plan may yet be replaced, and so only what is "repeatable" is done: what leaves no
 * trace if it is done again.  If there is nothing of the kind, the checks go alone.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "exec/first_trip.h"
#include "exec/read_ahead.h"
#include "exec/scan.h"
#include "exec/support/activity.h"
#include "remote/survey.h"
#include "side_effects.h"

static bool
is_repeatable_scan(const PlanState *node)
{
	const PxPlainScan *plain = px_plain_scan_at(node);

	return plain != NULL && plain->is_repeatable;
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

/* Returns such a scan or read-ahead that running the node will soon come to, or NULL. */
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

/* It is not known yet how many rows a function will ask for. */
static bool
may_fetch_now(const PlanState *scan)
{
	return px_starting_portal() == PX_PASSING_PORTAL ||
		   px_plain_scan_at(scan)->plan->writes ||
		   !px_plain_scan_at(scan)->plan->is_paced;
}

/* Nor how many a client will, which matters if one of them could fail. */
static bool
may_read_ahead_now(const PlanState *node)
{
	const PxReadAheadPlan *plan = px_private(PxReadAheadPlan, node->plan);

	return plan->pacing == PX_NOT_PACED || (px_starting_portal() == PX_PASSING_PORTAL &&
											plan->lookahead != PX_LOOK_AT_CERTAIN_ROWS);
}

/* A scan is repeatable if all its tables are among those that are about to be checked. */
static void
vouch_for_scans(const List *surveys)
{
	const PxFdwScan *last = NULL;
	int nsurveyed = 0;
	const ListCell *lc;

	foreach(lc, surveys)
	{
		const PxSurvey *survey = lfirst(lc);
		PxPlainScan *plain = px_plain_scan_at(&survey->scan->node->ss.ps);

		if (survey->scan != last)
			nsurveyed = 0;
		last = survey->scan;
		nsurveyed += survey->table.kind >= PX_DERIVED_RELATION;
		if (plain != NULL &&
			nsurveyed == list_length(px_tables_of_scan(survey->scan->node)))
			px_vouch_for_scan(plain);
	}
}

/*
 * "is_repeatable" is said of the plan's own work.  "checks" are those of the surveys, of
 * which a scan's must follow one another.  Any that are still due afterwards are left to
 * the caller.
 */
void
px_make_first_trip(PlanState *top, bool is_repeatable, const List *surveys,
				   const List *checks)
{
	PlanState *node;

	/* A cursor reads nothing until its first FETCH, and EXPLAIN must time it all. */
	if (px_starting_portal() == PX_CURSOR_PORTAL || top->state->es_instrument != 0)
		return;
	vouch_for_scans(surveys);
	node = first_to_ask(top);
	if (node == NULL)
		return;
	if (IsA(node, ForeignScanState) && may_fetch_now(node))
		px_prime_scan(node, checks);
	else if (!IsA(node, ForeignScanState) && is_repeatable && may_read_ahead_now(node))
		px_prime_read_ahead(node, checks);
}
