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

#include "expr_index.h"
#include "exprs.h"
#include "side_effects.h"
#include "planner/finish/proviso.h"
#include "pushdown/assumption.h"

static int
slot_for(PlannedStmt *statement, PxProvisoPlan *proviso, PxExprIndex **index, Node *value)
{
	int position = px_find_expr(index, proviso->values, value);

	if (position >= 0)
		return list_nth_int(proviso->params, position);
	proviso->values = lappend(proviso->values, value);
	proviso->params =
		lappend_int(proviso->params, list_length(statement->paramExecTypes));
	statement->paramExecTypes = lappend_oid(statement->paramExecTypes, exprType(value));
	return llast_int(proviso->params);
}

/* Those of a direct write cannot fail, and are computed when it is sent. */
static void
give_slots(PlannedStmt *statement, PxProvisoPlan *proviso, PxExprIndex **index,
		   ForeignScan *scan)
{
	ListCell *lc;

	foreach(lc, scan->operation == CMD_SELECT ? scan->fdw_exprs : NIL)
	{
		Node *value = lfirst(lc);

		if (!IsA(value, Param) && !IsA(value, Const) && px_is_value(value))
			lfirst(lc) = px_make_param(PARAM_EXEC,
									   slot_for(statement, proviso, index, value), value);
	}
}

/*
 * To be called before any scan becomes a leaf.  Returns a proviso without premises as
 * yet. It has the statement planned again if that could change one of the values.
 */
PxProvisoPlan *
px_begin_proviso(const PxAnalysis *analysis)
{
	PxProvisoPlan *proviso = px_make_node(PxProvisoPlan);
	PxExprIndex *index = NULL;
	PxHazards hazards;
	ListCell *lc;

	foreach(lc,
			px_allows(analysis->scope, PX_PREMISES) ? px_all_scans(analysis->scope) : NIL)
		give_slots(analysis->statement, proviso, &index, ((PxScan *) lfirst(lc))->plan);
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

/* Adds the premises of a scan that is in the finished plan. */
void
px_add_premises(PxProvisoPlan *proviso, const PxScan *scan)
{
	const ListCell *lc;

	foreach(lc, scan->premises)
	{
		PxPremisePlan *premise = copyObject((PxPremisePlan *) lfirst(lc));

		premise->scan_id = scan->plan->scan.plan.plan_node_id;
		proviso->premises = lappend(proviso->premises, premise);
	}
}

/* Returns NULL unless the InitPlan reads a table that some scan is to send. */
PxBroadcastPlan *
px_describe_broadcast(const PxScope *scope, const SubPlan *init)
{
	const PxPushdown *pushdown = px_pushdown_of(scope);
	ListCell *outer;

	foreach(outer, pushdown && pushdown->broadcasts ? px_all_scans(scope) : NIL)
	{
		const PxRel *px = ((PxScan *) lfirst(outer))->rel;
		ListCell *lc;

		foreach(lc, px->init_plans)
		{
			const PxBroadcast *table =
				list_nth(px->subtree->broadcasts, foreach_current_index(lc));
			PxBroadcastPlan *plan;

			if (lfirst_node(SubPlan, lc)->plan_id != init->plan_id)
				continue;
			plan = px_make_node(PxBroadcastPlan);
			plan->types = px_broadcast_types(table);
			plan->nkeys = table->nkeys;
			plan->most_rows = table->most_rows;
			plan->nscans = px->subtree->placement.needs_choice
							   ? 1
							   : list_length(px->subtree->placement.members);
			plan->param = linitial_int(init->setParam);
			return plan;
		}
	}
	return NULL;
}

/*
 * The scan is part of a broadcast, and so is run while the plan may yet be replaced.
 * That takes a premise for each table: that reading it leaves no trace.
 */
void
px_add_early_scan(PxProvisoPlan *proviso, const PxScan *scan)
{
	const PxRel *px = scan->rel;
	Oid owner =
		px->subtree ? px->subtree->owner : px->root->simple_rel_array[px->varno]->userid;
	ListCell *lc;

	foreach(lc, scan->rel->tables)
	{
		PxPremisePlan *premise = px_make_node(PxPremisePlan);

		premise->table = lfirst_oid(lc);
		premise->conditions = list_make1(px_make_condition(&(PxNeeds){0}, NIL));
		premise->scan_id = scan->plan->scan.plan.plan_node_id;
		proviso->premises = lappend(proviso->premises, premise);
		if (scan->rel->exclusion != NULL ||
			px_obstacle_to_premise(premise, OidIsValid(owner) ? owner : GetUserId()) !=
				NULL)
			px_forgo(scan->rel->scope, PX_BROADCASTS);
	}
}
