/*
 * effects.c
 *	  Answers the question of effects: can the statement write remotely, or change
 *	  its own input, between two rows?
 *
 * Everything that any node runs counts, wherever it stands, and a node that is not
 * known is taken to write.  An AFTER trigger waits for the end, but its WHEN does not.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "parser/parsetree.h"

#include "planner/analyze/effects.h"
#include "planner/analyze/targets.h"
#include "planner/analyze/tree.h"
#include "planner/analyze/writes.h"
#include "foreign_tables.h"

/* Index and generation expressions are immutable, but a CHECK need not be. */
static PxHazards
hazards_of_target(PlannedStmt *statement, Index target)
{
	const RangeTblEntry *rte = rt_fetch(target, statement->rtable);
	PxTargets targets;

	if (px_reaches_foreign_table(rte))
		return PX_EVERY_HAZARD;
	targets = px_describe_targets(px_with_partitions(rte->relid), PX_ANY_EVENT);

	/* A trigger or constraint that is added later must discard the plan. */
	statement->relationOids = list_concat(statement->relationOids, targets.tables);
	if (targets.triggers & (PX_BEFORE_ROW | PX_BEFORE_STATEMENT))
		return PX_EVERY_HAZARD;
	return px_expression_hazards((Node *) targets.expressions);
}

static PxHazards
hazards_of_targets(PlannedStmt *statement, const ModifyTable *plan)
{
	PxHazards hazards = 0;
	ListCell *lc;

	if (plan->rootRelation > 0)
		hazards = hazards_of_target(statement, plan->rootRelation);
	foreach(lc, plan->resultRelations)
		hazards |= hazards_of_target(statement, lfirst_int(lc));
	return hazards;
}

/* Is it the only writer, and one that nothing in the statement can see at work? */
static bool
is_unseen(const PxAnalysis *analysis, const Plan *plan)
{
	const PxWriteReport *report = linitial(analysis->writes);

	return plan == analysis->statement->planTree && list_length(analysis->writes) == 1 &&
		   report->is_deferred && !report->has_statement_trigger;
}

/* Also collects the InitPlans. */
static PxHazards
hazards_within(PxAnalysis *analysis, Plan *plan)
{
	PxHazards hazards;
	ListCell *lc;

	if (plan == NULL)
		return 0;
	check_stack_depth();
	analysis->init_plans = list_concat(analysis->init_plans, plan->initPlan);
	hazards = px_is_known_node(plan)
				  ? px_expression_hazards((Node *) px_node_expressions(plan))
				  : PX_EVERY_HAZARD;
	if (IsA(plan, ForeignScan))
		hazards |= px_conversion_hazards((Node *) px_node_expressions(plan));
	if (IsA(plan, ModifyTable) && !is_unseen(analysis, plan))
		hazards |= hazards_of_targets(analysis->statement, (ModifyTable *) plan);
	foreach(lc, px_child_links(plan))
		hazards |= hazards_within(analysis, *(Plan **) lfirst(lc));
	return hazards;
}

/* Is all of the statement's work done by the time that it returns a row? */
static bool
works_before_first_row(const Plan *plan)
{
	if (IsA(plan, Limit))
		return works_before_first_row(plan->lefttree);
	return px_reads_all_input_first(plan) &&
		   px_subplans_in((Node *) px_node_expressions(plan)) == NIL;
}

/* Returns what the pass over the finished plan needs to know of it as a whole. */
PxAnalysis *
px_analyze_statement(PxScope *scope, PlannedStmt *statement, int cursor_options,
					 List *writes)
{
	PxAnalysis *analysis = palloc(sizeof(PxAnalysis));
	PxHazards hazards;
	ListCell *lc;

	*analysis = (PxAnalysis){.scope = scope,
							 .statement = statement,
							 .cursor_options = cursor_options,
							 .writes = writes};
	analysis->subplan_hazards =
		palloc0((list_length(statement->subplans) + 1) * sizeof(int));
	hazards = hazards_within(analysis, statement->planTree);
	foreach(lc, statement->subplans)
		hazards |= hazards_within(analysis, lfirst(lc));

	analysis->is_volatile = (hazards & PX_HAZARD_VOLATILE) != 0;
	if (hazards & PX_HAZARD_WRITES)
		analysis->effects = PX_EFFECTS_WRITES;
	else if (hazards & PX_HAZARD_SETS)
		analysis->effects = PX_EFFECTS_SETTINGS;
	else if (!works_before_first_row(statement->planTree))
		analysis->effects = PX_EFFECTS_OF_CLIENT;
	else
		analysis->effects = PX_EFFECTS_NONE;
	return analysis;
}

/* Is a remote write to be expected before the statement has read all that it reads? */
bool
px_may_be_overtaken(const PxAnalysis *analysis)
{
	return analysis->effects == PX_EFFECTS_WRITES ||
		   (analysis->effects != PX_EFFECTS_NONE &&
			px_may_pause(analysis->cursor_options));
}
