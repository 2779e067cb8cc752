/*
 * write.c
 *	  Puts a PxWrite beneath each ModifyTable whose remote writes may be put off.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"

#include "plan/analyze/tree.h"
#include "plan/analyze/writes.h"
#include "plan/finish/write.h"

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

	if (px_has_scans(scope))
		return px_next_plan_node_id(scope);
	foreach(lc, lappend(list_copy(statement->subplans), statement->planTree))
	{
		int id = last_id_within(lfirst(lc));

		last = Max(last, id);
	}
	return last + 1;
}

/* ModifyTable insists on a null constant for a column that is dropped or generated. */
static List *
forwarded_columns(const Plan *child)
{
	List *tlist = NIL;
	ListCell *lc;

	foreach(lc, child->targetlist)
	{
		TargetEntry *column = flatCopyTargetEntry(lfirst(lc));

		if (!IsA(column->expr, Const))
			column->expr = (Expr *) makeVarFromTargetEntry(OUTER_VAR, lfirst(lc));
		tlist = lappend(tlist, column);
	}
	return tlist;
}

static Plan *
put_write_above(Plan *child, int id, bool reads_all_first)
{
	CustomScan *scan = makeNode(CustomScan);
	Plan *plan = &scan->scan.plan;
	PxWritePlan *write = px_make_node(PxWritePlan);

	write->reads_all_first = reads_all_first;
	scan->methods = GetCustomScanMethods(PX_WRITE_NAME, false);
	scan->custom_private = list_make1(write);
	plan->plan_node_id = id;
	plan->lefttree = child;
	plan->targetlist = forwarded_columns(child);
	plan->startup_cost = child->startup_cost;
	plan->total_cost = child->total_cost;
	plan->plan_rows = child->plan_rows;
	plan->plan_width = child->plan_width;
	plan->extParam = bms_copy(child->extParam);
	plan->allParam = bms_copy(child->allParam);
	return plan;
}

/* Changes the plan in place, and returns it. */
PlannedStmt *
px_finish_writes(PxScope *scope, PlannedStmt *statement)
{
	ListCell *lc;

	foreach(lc, px_writers_of(statement))
	{
		Plan *writer = lfirst(lc);
		PxWriteReport report = px_examine_writes(statement, (ModifyTable *) writer);

		/* A trigger that is added to a partition, or dropped, must discard the plan. */
		statement->relationOids = list_concat(statement->relationOids, report.tables);
		if (report.is_deferred)
			writer->lefttree = put_write_above(
				writer->lefttree, next_node_id(scope, statement), report.reads_all_first);
	}
	return statement;
}
