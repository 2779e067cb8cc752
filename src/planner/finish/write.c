/*
 * write.c
 *	  Puts in the PxWrite nodes, and finds where keys are safe from the statement's own
 *	  writes.
 *
 * Nothing empties a leaf's cache when its own statement writes. So a leaf on a server
 * that is written to must be "sealed": beneath a node that reads all of its input, and
 * only once, with no write in between.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "compat.h"
#include "exclude.h"
#include "planner/analyze/tree.h"
#include "planner/analyze/writes.h"
#include "planner/finish/splice.h"
#include "planner/finish/write.h"
#include "remote/owner.h"
#include "settings.h"

static int
last_id_within(Plan *plan)
{
	int last;
	ListCell *lc;

	if (plan == NULL)
		return 0;
	check_stack_depth();
	last = plan->plan_node_id;
	foreach(lc, px_child_links(plan))
	{
		int id = last_id_within(*(Plan **) lfirst(lc));

		last = Max(last, id);
	}
	return last;
}

/* Without a foreign scan, the scope has not met the planner's counter. */
static int
next_node_id(const PxScope *scope, const PlannedStmt *statement)
{
	int last = 0;
	ListCell *lc;

	if (px_has_scans(scope) || px_stock_servers(scope) != NIL)
		return px_next_plan_node_id(scope);
	foreach(lc, lappend(list_copy(statement->subplans), statement->planTree))
	{
		int id = last_id_within(lfirst(lc));

		last = Max(last, id);
	}
	return last + 1;
}

static bool
may_move_rows(const PxWriteReport *report)
{
	const ModifyTable *writer = report->writer;

	return writer->operation == CMD_UPDATE && writer->partColsUpdated &&
		   report->servers != NIL &&
		   bms_num_members(writer->fdwDirectModifyPlans) <
			   list_length(writer->resultRelations);
}

/* Returns NULL if the ModifyTable needs no node. */
static PxWritePlan *
plan_for_writer(const PxWriteReport *report, const PxRoutedWrites *routed)
{
	PxWritePlan *plan = px_routed_plan_of(routed, report->writer);
	bool has_reason = px_explain_skipped && report->reason != NULL;

	if (plan == NULL && !report->is_deferred && !has_reason && !may_move_rows(report))
		return NULL;
	if (plan == NULL)
		plan = px_make_node(PxWritePlan);
	plan->is_deferred = report->is_deferred;
	plan->reads_all_first = report->reads_all_first;
	plan->reason = has_reason ? (Node *) makeString(pstrdup(report->reason)) : NULL;
	return plan;
}

/* To be called last, with the reports of px_examine_writes(). */
void
px_finish_writes(const PxScope *scope, PlannedStmt *statement, const List *writes,
				 const PxRoutedWrites *routed)
{
	const ListCell *lc;

	statement->relationOids =
		list_concat(statement->relationOids, routed->glob.relationOids);
	statement->invalItems = list_concat(statement->invalItems, routed->glob.invalItems);
	foreach(lc, writes)
	{
		const PxWriteReport *report = lfirst(lc);
		Plan *writer = &report->writer->plan;
		PxWritePlan *plan = plan_for_writer(report, routed);

		/* A trigger that is added to a partition, or dropped, must discard the plan. */
		statement->relationOids = list_concat(statement->relationOids, report->tables);
		if (report->servers != NIL && px_may_handle_servers())
			px_keep_targets(statement, report->writer, px_minor_version());
		if (plan != NULL)
			writer->lefttree = px_put_write_above(writer->lefttree,
												  next_node_id(scope, statement), plan);
	}
}

/* Does the statement write to the scan's server? */
bool
px_is_written(const PxAnalysis *analysis, const PxScan *scan)
{
	ListCell *lc;

	foreach(lc, analysis->writes)
	{
		if (list_member_oid(((PxWriteReport *) lfirst(lc))->servers,
							scan->plan->fs_server))
			return true;
	}
	return false;
}

/* The ids of the CTEs and subqueries that the node may cause to run. */
static List *
subplans_run_by(const PxAnalysis *analysis, const Plan *plan)
{
	List *ids = IsA(plan, CteScan) ? list_make1_int(((CteScan *) plan)->ctePlanId) : NIL;
	ListCell *lc;

	foreach(lc, analysis->init_plans)
	{
		if (bms_overlap_list(plan->allParam, lfirst_node(SubPlan, lc)->setParam))
			ids = lappend_int(ids, lfirst_node(SubPlan, lc)->plan_id);
	}
	foreach(lc, px_subplans_in((Node *) px_node_expressions(plan)))
		ids = lappend_int(ids, lfirst_node(SubPlan, lc)->plan_id);
	return ids;
}

static bool
writes_to_server(const PxAnalysis *analysis, const Plan *plan)
{
	ListCell *lc;

	foreach(lc, analysis->writes)
	{
		const PxWriteReport *report = lfirst(lc);

		if (plan == &report->writer->plan)
			return report->servers != NIL;
	}
	return false;
}

/*
 * A CTE that writes does so as it is read, perhaps through another CTE or a subquery.
 */
static bool
may_run_writer(const PxAnalysis *analysis, Plan *plan, Bitmapset **visited)
{
	ListCell *lc;

	if (plan == NULL)
		return false;
	check_stack_depth();
	if (writes_to_server(analysis, plan))
		return true;
	foreach(lc, px_child_links(plan))
	{
		if (may_run_writer(analysis, *(Plan **) lfirst(lc), visited))
			return true;
	}
	foreach(lc, subplans_run_by(analysis, plan))
	{
		if (bms_is_member(lfirst_int(lc), *visited))
			continue;
		*visited = bms_add_member(*visited, lfirst_int(lc));
		if (may_run_writer(
				analysis, *px_subplan_link(analysis->statement, lfirst_int(lc)), visited))
			return true;
	}
	return false;
}

/* If the node is run only once, are its children sealed? */
bool
px_seals(const PxAnalysis *analysis, Plan *plan)
{
	bool reads_all = px_reads_all_input_first(plan);
	Bitmapset *visited = NULL;
	ListCell *lc;

	foreach(lc, analysis->writes)
	{
		const PxWriteReport *report = lfirst(lc);

		reads_all |= plan == &report->writer->plan && report->reads_all_first;
	}
	return analysis->writes != NIL && reads_all &&
		   !(analysis->statement->hasModifyingCTE &&
			 may_run_writer(analysis, plan->lefttree, &visited));
}
