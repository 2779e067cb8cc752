/*
 * vetting.c
 *	  Checks that the look-ups in a finished plan are batched, and do as calls would.
 *
 * A function's plan is started when it is called, and a subquery's with the statement.
 * So nothing in starting it may fail: the function might never have been called.  And a
 * function begins afresh at each call, where a subquery keeps what does not depend on its
 * arguments.  So the statement must not change anything that it reads.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_class.h"
#include "foreign/foreign.h"
#include "nodes/nodeFuncs.h"
#include "utils/rel.h"

#include "compat.h"
#include "side_effects.h"
#include "planner/analyze/tree.h"
#include "planner/rewrite/lookup.h"
#include "planner/rewrite/vetting.h"

typedef struct Search
{
	const PxScope *scope;
	PlannedStmt *statement;
	int nleaves;
} Search;

static bool
is_unpopulated(const RangeTblEntry *rte)
{
	Relation view;
	bool result;

	if (rte->rtekind != RTE_RELATION || rte->relkind != RELKIND_MATVIEW)
		return false;
	view = table_open(rte->relid, NoLock);
	result = !RelationIsScannable(view);
	table_close(view, NoLock);
	return result;
}

/* Will the executor accept all of the statement's tables, the functions' among them? */
bool
px_can_open_tables(PlannedStmt *statement)
{
	ListCell *lc;

	foreach(lc, statement->rtable)
	{
		if (is_unpopulated(lfirst(lc)))
			return false;
	}
	return px_may_access_tables(statement);
}

static bool
expects_effects(const Plan *plan)
{
	return px_is_custom_scan(plan, PX_RESCAN_NAME) &&
		   px_private(PxRescanPlan, plan)->effects >= PX_EFFECTS_SETTINGS;
}

static bool
is_forbidden(Oid function, void *arg)
{
	return !px_may_execute(function);
}

static bool
calls_forbidden_function(Node *node, void *arg)
{
	return node != NULL && (check_functions_in_node(node, is_forbidden, arg) ||
							expression_tree_walker(node, calls_forbidden_function, arg));
}

static bool
initial_pruning_may_fail(const PlannedStmt *statement, const Plan *plan)
{
	Node *exprs = (Node *) px_pruning_expressions(statement, plan, true);

	return (px_expression_hazards(exprs) & PX_HAZARD_FAILS) != 0;
}

/* Raises an error if the scan has no user mapping. */
static bool
scan_is_sound(Search *search, const ForeignScan *plan)
{
	const PxScan *scan = px_find_scan(search->scope, &plan->scan.plan);
	Oid view_owner;

	if (scan == NULL || scan->access == NULL)
		return false;
	view_owner = px_check_as_user(plan, search->statement->rtable);
	GetUserMapping(OidIsValid(view_owner) ? view_owner : GetUserId(), plan->fs_server);
	search->nleaves++;
	return true;
}

/* A look-up within the plan is vetted by itself, and only counts as a leaf here. */
static bool
plan_is_sound(Search *search, Plan *plan)
{
	Node *exprs = (Node *) px_node_expressions(plan);
	ListCell *lc;

	check_stack_depth();
	if (expects_effects(plan) || calls_forbidden_function(exprs, NULL) ||
		initial_pruning_may_fail(search->statement, plan) ||
		(IsA(plan, ForeignScan) && !scan_is_sound(search, (ForeignScan *) plan)))
		return false;
	foreach(lc, px_child_links(plan))
	{
		if (!plan_is_sound(search, *(Plan **) lfirst(lc)))
			return false;
	}
	foreach(lc, list_concat(px_subplans_in(exprs), plan->initPlan))
	{
		Plan *subplan =
			*px_subplan_link(search->statement, lfirst_node(SubPlan, lc)->plan_id);

		if (px_lookup_number(subplan) != 0)
			search->nleaves++;
		else if (subplan != NULL && !plan_is_sound(search, subplan))
			return false;
	}
	return true;
}

/*
 * Is the look-up in the plan, with all its foreign scans batched?  Core may have made
 * several copies.  This can raise an error that calling the function would.
 */
bool
px_lookup_is_sound(const PxScope *scope, PlannedStmt *statement, int number)
{
	bool is_there = false;
	ListCell *lc;

	foreach(lc, statement->subplans)
	{
		Search search = {scope, statement, 0};
		int found = px_lookup_number(lfirst(lc));

		if (abs(found) != number)
			continue;
		if (found < 0 || !plan_is_sound(&search, lfirst(lc)) || search.nleaves == 0)
			return false;
		is_there = true;
	}
	return is_there;
}
