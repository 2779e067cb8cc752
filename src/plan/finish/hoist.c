/*
 * hoist.c
 *	  Makes a remote subquery in an inner scan's qual part of the join's filter.
 *
 * The inner scan of a nested loop returns a few rows at each rescan, so reading
 * it ahead would still take a trip for each outer row.  Above an inner join the
 * qual means the same, and has all of the join's rows to read ahead in.  The
 * quals keep their order.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "plan/analyze/hazard.h"
#include "plan/analyze/tree.h"
#include "plan/finish/hoist.h"
#include "plan/finish/splice.h"

static bool expression_has_leaf(const PxAnalysis *analysis, Node *expr);

static bool
plan_has_leaf(const PxAnalysis *analysis, Plan *plan)
{
	const PxScan *scan = px_find_scan(analysis->scope, plan);
	ListCell *lc;

	foreach(lc, px_child_links(plan))
	{
		if (plan_has_leaf(analysis, *(Plan **) lfirst(lc)))
			return true;
	}
	return (scan != NULL && scan->access != NULL) ||
		   expression_has_leaf(analysis, (Node *) plan->initPlan);
}

static bool
expression_has_leaf(const PxAnalysis *analysis, Node *expr)
{
	ListCell *lc;

	foreach(lc, px_subplans_in(expr))
	{
		if (plan_has_leaf(analysis, *px_subplan_link(analysis->statement,
													 ((SubPlan *) lfirst(lc))->plan_id)))
			return true;
	}
	return false;
}

static Plan *
inner_scan(const NestLoop *loop)
{
	Plan *inner = loop->join.plan.righttree;

	return IsA(inner, Memoize) ? inner->lefttree : inner;
}

static Node *
refer_to_inner(Node *node, void *loop)
{
	Plan *inner = ((Plan *) loop)->righttree;
	Expr *column;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, refer_to_inner, loop);
	column = px_compute_below(inner_scan(loop), (Expr *) node);

	/* Memoize does not project, so its columns must stay its child's. */
	if (list_length(inner->targetlist) < list_length(inner_scan(loop)->targetlist))
		px_compute_below(inner, copyObject(column));
	castNode(Var, column)->varno = INNER_VAR;
	return (Node *) column;
}

/* Above the join, its own parameters would belong to a later row. */
static bool
reads_params_of(const PxAnalysis *analysis, const NestLoop *loop, Node *expr)
{
	Bitmapset *params = px_exec_params_of(expr);
	ListCell *lc;

	foreach(lc, px_subplans_in(expr))
		params = bms_add_members(
			params,
			(*px_subplan_link(analysis->statement, ((SubPlan *) lfirst(lc))->plan_id))
				->extParam);
	foreach(lc, loop->nestParams)
	{
		if (bms_is_member(lfirst_node(NestLoopParam, lc)->paramno, params))
			return true;
	}
	return false;
}

/* Changes the loop in place, if it has such a qual and moving it cannot be noticed. */
void
px_hoist_subqueries(const PxAnalysis *analysis, NestLoop *loop)
{
	Plan *scan = inner_scan(loop);
	List *quals;
	int first = 0;

	if (loop->join.jointype != JOIN_INNER || loop->nestParams == NIL ||
		!(IsA(scan, IndexScan) || IsA(scan, IndexOnlyScan) || IsA(scan, BitmapHeapScan)))
		return;
	while (first < list_length(scan->qual) &&
		   !expression_has_leaf(analysis, list_nth(scan->qual, first)))
		first++;
	quals = list_copy_tail(scan->qual, first);
	if (quals == NIL || scan->initPlan != NIL || !px_only_forwards_columns(scan) ||
		reads_params_of(analysis, loop, (Node *) quals) ||
		(px_expression_hazards((Node *) quals) & PX_HAZARD_VOLATILE))
		return;

	scan->qual = list_truncate(scan->qual, first);
	loop->join.joinqual =
		list_concat((List *) refer_to_inner((Node *) quals, loop), loop->join.joinqual);

	/* It promised one row that passes the qual, and now holds those that fail too. */
	if (IsA(loop->join.plan.righttree, Memoize))
		((Memoize *) loop->join.plan.righttree)->singlerow = false;
}
