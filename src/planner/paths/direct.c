/*
 * direct.c
 *	  Turns the scan of an UPDATE's or a DELETE's target into the write itself.
 *
 * This is done for one table or partition at a time, if postgres_fdw would send all of
 * the scan's conditions and all of the new values.  The statement is printed in its form,
 * and so has no premises.  A value may also be the current time, as a parameter.  Core
 * does not ask if the table has row triggers, generated columns or a check option.  A
 * write that joins is a matter for pushdown/whole_write.c.
 *
 * An UPDATE that may move rows between partitions is not sent so.  Any other that sets a
 * column of its table's bound is made to return all of those columns, so that the
 * executor can test the new rows.
 */
#include "postgres.h"

#include "access/table.h"
#include "nodes/makefuncs.h"
#include "optimizer/appendinfo.h"
#include "optimizer/optimizer.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "deparse/stock.h"
#include "exclude.h"
#include "exprs.h"
#include "fdw/private.h"
#include "partition_bound.h"
#include "planner/paths/direct.h"
#include "planner/paths/filter.h"
#include "planner/paths/place.h"
#include "planner/paths/scan.h"
#include "planner/scope/scope.h"
#include "remote/row.h"
#include "settings.h"

/*
 * Returns the scan that feeds the node its nth target's rows, or NULL if any other node
 * has a say in them.  A Result above an Append only projects, or tests a constant.
 */
static ForeignScan *
scan_of_target(const ModifyTable *plan, Index relid, int index)
{
	Plan *input = outerPlan(plan);

	if (IsA(input, Result) && outerPlan(input) != NULL && IsA(outerPlan(input), Append))
		input = outerPlan(input);
	if (IsA(input, Append) && index < list_length(((Append *) input)->appendplans))
		input = list_nth(((Append *) input)->appendplans, index);
	return IsA(input, ForeignScan) && ((Scan *) input)->scanrelid == relid
			   ? (ForeignScan *) input
			   : NULL;
}

/* Gives the write its SET list.  Returns false if a value must be computed here. */
static bool
add_assignments(const RelOptInfo *rel, Query *write, const List *values,
				const List *attrs, PxParameters *parameters)
{
	const ListCell *entry;
	const ListCell *attno;

	forboth(entry, values, attno, attrs)
	{
		Node *value = (Node *) lfirst_node(TargetEntry, entry)->expr;

		if (px_stock_would_send(value, rel->relids, rel->serverid))
			value = px_close(rel, value, true, parameters);
		else if (px_reads_clock(value) && px_enable_batch_writes &&
				 px_rel(rel)->exclusion == NULL)
		{
			/* Each has its own parameter, whose type the shard takes from the column. */
			parameters->args = lappend(parameters->args, copyObject(value));
			value = (Node *) px_make_param(PARAM_EXTERN, list_length(parameters->args),
										   value);
		}
		else
			return false;
		write->targetList = lappend(
			write->targetList,
			makeTargetEntry((Expr *) value, (AttrNumber) lfirst_int(attno), NULL, false));
	}
	return true;
}

/* The table's bound, if setting those attributes could break it; otherwise NIL. */
static List *
bound_at_risk(const RelOptInfo *rel, const List *attrs)
{
	Relation table = table_open(linitial_oid(px_rel(rel)->tables), NoLock);
	List *bound = px_bound_of(table);

	table_close(table, NoLock);
	if (!px_bound_reads_any(bound, px_column_set(attrs)))
		return NIL;
	ChangeVarNodes((Node *) bound, 1, (int) rel->relid, 0);
	return bound;
}

/* "assignments" are numbered by the attributes that they set. */
static Node *
with_new_constants(Node *node, void *assignments)
{
	const TargetEntry *assignment =
		node != NULL && IsA(node, Var)
			? get_tle_by_resno(assignments, ((Var *) node)->varattno)
			: NULL;

	if (assignment != NULL && IsA(assignment->expr, Const))
		return (Node *) assignment->expr;
	return expression_tree_mutator(node, with_new_constants, assignments);
}

/*
 * Even a partition that no row leaves is ruled out if another may be left, since it would
 * update the rows that had arrived from there.
 */
static bool
may_move_rows(const ModifyTable *plan, const RelOptInfo *rel, List *bound,
			  List *assignments)
{
	const Const *holds;

	if (!plan->partColsUpdated || px_is_left_to_stock(linitial_oid(px_rel(rel)->tables)))
		return false;
	holds = (Const *) eval_const_expressions(
		NULL, with_new_constants((Node *) make_ands_explicit(bound), assignments));
	return list_length(plan->resultRelations) > 1 || !IsA(holds, Const) ||
		   holds->constisnull || !DatumGetBool(holds->constvalue);
}

/* PlanDirectModify. */
bool
px_plan_direct_write(PlannerInfo *root, ModifyTable *plan, Index relid, int index)
{
	ForeignScan *scan = plan->operation == CMD_UPDATE || plan->operation == CMD_DELETE
							? scan_of_target(plan, relid, index)
							: NULL;
	List *read = plan->returningLists ? list_nth(plan->returningLists, index) : NIL;
	const RelOptInfo *rel;
	const PxRel *px;
	PxParameters parameters = {0};
	Query write;
	List *conditions = NIL;
	List *returned;
	ListCell *lc;

	if (scan == NULL)
		return false;
	rel = root->simple_rel_array[relid];
	px = px_rel(rel);
	if (!px_sends_all_as_stock(rel) || px_find_scan(px->scope, (Plan *) scan)->access)
		return false;
	Assert(scan->scan.plan.qual == NIL);

	write = *px->level;
	write.commandType = plan->operation;
	if (plan->operation == CMD_UPDATE)
	{
		List *values;
		List *attrs;
		List *bound;

		get_translated_update_targetlist(root, relid, &values, &attrs);
		bound = bound_at_risk(rel, attrs);
		if (!add_assignments(rel, &write, values, attrs, &parameters) ||
			may_move_rows(plan, rel, bound, write.targetList))
			return false;
		read = list_concat_copy(read, bound);
	}
	foreach(lc, scan->fdw_recheck_quals)
		conditions = lappend(conditions, px_close(rel, lfirst(lc), true, &parameters));
	write.jointree = makeFromExpr(write.jointree->fromlist, px_make_quals(conditions));
	returned = px_attrs_read_by(px, read);
	foreach(lc, returned)
		write.returningList =
			lappend(write.returningList,
					px_make_table_var(1, linitial_oid(px->tables), lfirst_int(lc)));

	scan->operation = plan->operation;
	scan->resultRelation = relid;
	scan->fdw_exprs = parameters.args;
	scan->fdw_private =
		px_make_direct_private(px_print_scan(&px->sharing->printer, &write,
											 parameters.as_stock, px->declared.name),
							   returned, plan->canSetTag);
	return true;
}
