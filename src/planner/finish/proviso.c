/*
 * proviso.c
 *	  Collects what a finished plan takes on trust, for the executor to check.
 *
 * Each value that a scan sends is given a PARAM_EXEC slot, which no plan node sets.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/planmain.h"
#include "utils/rls.h"

#include "side_effects.h"
#include "planner/finish/proviso.h"
#include "planner/rewrite/label.h"
#include "planner/rewrite/value.h"

typedef struct Numbering
{
	const PxAnalysis *analysis;
	PxProvisoPlan *proviso;
	List *numbers; /* the scope's, for each of the proviso's values */
} Numbering;

static int
slot_for(Numbering *numbering, int number)
{
	PlannedStmt *statement = numbering->analysis->statement;
	PxProvisoPlan *proviso = numbering->proviso;
	Node *value = px_value(numbering->analysis->scope, number);
	ListCell *known;
	ListCell *slot;

	forboth(known, numbering->numbers, slot, proviso->params)
	{
		if (lfirst_int(known) == number)
			return lfirst_int(slot);
	}
	numbering->numbers = lappend_int(numbering->numbers, number);
	proviso->values = lappend(proviso->values, value);
	proviso->params =
		lappend_int(proviso->params, list_length(statement->paramExecTypes));
	statement->paramExecTypes = lappend_oid(statement->paramExecTypes, exprType(value));
	return llast_int(proviso->params);
}

static bool
give_slots(Node *node, void *numbering)
{
	if (node == NULL)
		return false;
	if (px_value_number(node) >= 0)
	{
		((Param *) node)->paramid = slot_for(numbering, px_value_number(node));
		((Param *) node)->paramkind = PARAM_EXEC;
	}
	return expression_tree_walker(node, give_slots, numbering);
}

/* For what is only printed. */
static Node *
put_values_back(Node *node, void *scope)
{
	if (node != NULL && px_value_number(node) >= 0)
		return px_value(scope, px_value_number(node));
	return expression_tree_mutator(node, put_values_back, scope);
}

/* A row that EvalPlanQual rechecks has passed any masked test, and is unchanged. */
static void
finish_scan(Numbering *numbering, const PxScan *scan)
{
	ForeignScan *plan = scan->plan;
	ListCell *lc;

	foreach(lc, plan->fdw_recheck_quals)
	{
		if (px_is_masked(lfirst(lc)))
			lfirst(lc) = makeBoolConst(true, false);
	}
	plan->fdw_scan_tlist = (List *) put_values_back((Node *) plan->fdw_scan_tlist,
													numbering->analysis->scope);
	give_slots((Node *) list_make2(plan->fdw_exprs, plan->fdw_recheck_quals), numbering);
}

/* The plan must be made again if a function that a value calls is replaced. */
static void
add_dependencies(PlannedStmt *statement, List *values)
{
	PlannerInfo root = {.type = T_PlannerInfo, .glob = makeNode(PlannerGlobal)};

	fix_opfuncids((Node *) values);
	extract_query_dependencies_walker((Node *) values, &root);
	statement->invalItems = list_concat(statement->invalItems, root.glob->invalItems);
	statement->relationOids =
		list_concat(statement->relationOids, root.glob->relationOids);
}

/*
 * To be called before any scan becomes a leaf.  Returns a proviso without premises as
 * yet. It has the statement planned again if that could change one of the values.
 */
PxProvisoPlan *
px_begin_proviso(const PxAnalysis *analysis)
{
	Numbering numbering = {analysis, px_make_node(PxProvisoPlan)};
	PxProvisoPlan *proviso = numbering.proviso;
	PxHazards hazards;
	ListCell *lc;

	foreach(lc, px_all_scans(analysis->scope))
	{
		const PxScan *scan = lfirst(lc);

		if (scan->rel->premises != NIL || scan->rel->is_moved)
			finish_scan(&numbering, scan);
	}
	add_dependencies(analysis->statement, proviso->values);

	hazards = px_expression_hazards((Node *) proviso->values);
	if ((hazards & PX_HAZARD_MUTABLE) && analysis->effects >= PX_EFFECTS_SETTINGS)
		px_forgo(analysis->scope, PX_PREMISES);
	proviso->may_fail = (hazards & PX_HAZARD_FAILS) != 0;
	proviso->query = px_original_query(analysis->scope);
	proviso->cursor_options = analysis->cursor_options;
	proviso->has_functions = proviso->must_not_pause = px_has_functions(analysis->scope);
	proviso->row_security = row_security;
	proviso->is_repeatable = !analysis->is_volatile && analysis->writes == NIL &&
							 analysis->statement->rowMarks == NIL &&
							 !analysis->statement->parallelModeNeeded;
	return proviso;
}

/* Adds premises of a scan that is in the finished plan. */
void
px_add_premises(PxProvisoPlan *proviso, const PxScan *scan, const List *premises)
{
	const ListCell *lc;

	foreach(lc, premises)
	{
		PxPremisePlan *premise = copyObject((PxPremisePlan *) lfirst(lc));

		premise->scan_id = scan->plan->scan.plan.plan_node_id;
		proviso->premises = lappend(proviso->premises, premise);
	}
}
