/*
 * tree.c
 *	  Knows where each kind of plan node keeps its children and expressions.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "plan/analyze/tree.h"

static List *
links_to_members(List *plans)
{
	List *links = NIL;
	ListCell *lc;

	foreach(lc, plans)
		links = lappend(links, &lfirst(lc));
	return links;
}

/* Returns a Plan ** for each child, the outer one first. */
List *
px_child_links(Plan *plan)
{
	List *links = NIL;

	switch (nodeTag(plan))
	{
		case T_Append:
			return links_to_members(((Append *) plan)->appendplans);
		case T_MergeAppend:
			return links_to_members(((MergeAppend *) plan)->mergeplans);
		case T_BitmapAnd:
			return links_to_members(((BitmapAnd *) plan)->bitmapplans);
		case T_BitmapOr:
			return links_to_members(((BitmapOr *) plan)->bitmapplans);
		case T_SubqueryScan:
			return list_make1(&((SubqueryScan *) plan)->subplan);
		case T_ForeignScan:
			/* A pushed-down join's child runs only for EvalPlanQual. */
			if (((ForeignScan *) plan)->scan.scanrelid == 0)
				return NIL;
			break;
		case T_CustomScan:
			links = links_to_members(((CustomScan *) plan)->custom_plans);
			break;
		default:
			break;
	}
	if (plan->lefttree != NULL)
		links = lappend(links, &plan->lefttree);
	if (plan->righttree != NULL)
		links = lappend(links, &plan->righttree);
	return links;
}

static List *
special_expressions(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_Result:
			return list_make1(((const Result *) plan)->resconstantqual);
		case T_ModifyTable:
			return list_make4(((const ModifyTable *) plan)->returningLists,
							  ((const ModifyTable *) plan)->withCheckOptionLists,
							  ((const ModifyTable *) plan)->onConflictSet,
							  ((const ModifyTable *) plan)->onConflictWhere);
		case T_IndexScan:
			return list_make2(((const IndexScan *) plan)->indexqual,
							  ((const IndexScan *) plan)->indexorderby);
		case T_IndexOnlyScan:
			return list_make2(((const IndexOnlyScan *) plan)->indexqual,
							  ((const IndexOnlyScan *) plan)->indexorderby);
		case T_BitmapIndexScan:
			return ((const BitmapIndexScan *) plan)->indexqual;
		case T_TidScan:
			return ((const TidScan *) plan)->tidquals;
		case T_TidRangeScan:
			return ((const TidRangeScan *) plan)->tidrangequals;
		case T_FunctionScan:
			return ((const FunctionScan *) plan)->functions;
		case T_TableFuncScan:
			return list_make1(((const TableFuncScan *) plan)->tablefunc);
		case T_ValuesScan:
			return ((const ValuesScan *) plan)->values_lists;
		case T_ForeignScan:
			return ((const ForeignScan *) plan)->fdw_exprs;
		case T_NestLoop:
			return ((const Join *) plan)->joinqual;
		case T_MergeJoin:
			return list_make2(((const Join *) plan)->joinqual,
							  ((const MergeJoin *) plan)->mergeclauses);
		case T_HashJoin:
			return list_make2(((const Join *) plan)->joinqual,
							  ((const HashJoin *) plan)->hashclauses);
		case T_Hash:
			return ((const Hash *) plan)->hashkeys;
		case T_Limit:
			return list_make2(((const Limit *) plan)->limitOffset,
							  ((const Limit *) plan)->limitCount);
		default:
			return NIL;
	}
}

/* Everything that the node evaluates, as one tree for a walker. */
List *
px_node_expressions(const Plan *plan)
{
	return list_make3(plan->targetlist, plan->qual, special_expressions(plan));
}

static bool
collect_subplans(Node *node, void *subplans)
{
	if (node == NULL)
		return false;
	if (IsA(node, SubPlan))
		*(List **) subplans = lappend(*(List **) subplans, node);
	return expression_tree_walker(node, collect_subplans, subplans);
}

List *
px_subplans_in(Node *expr)
{
	List *subplans = NIL;

	collect_subplans(expr, &subplans);
	return subplans;
}

static bool
find_inner_var(Node *node, void *arg)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return ((Var *) node)->varno == INNER_VAR;
	return expression_tree_walker(node, find_inner_var, arg);
}

bool
px_refers_to_inner(Node *expr)
{
	return find_inner_var(expr, NULL);
}

bool
px_only_forwards_columns(const Plan *plan)
{
	ListCell *lc;

	foreach(lc, plan->targetlist)
	{
		const Expr *expr = lfirst_node(TargetEntry, lc)->expr;

		if (!IsA(expr, Var) && !IsA(expr, Const))
			return false;
	}
	return true;
}

bool
px_limits_to_one_row(const Node *count, LimitOption option)
{
	const Const *value = (const Const *) count;

	return count != NULL && IsA(count, Const) && !value->constisnull &&
		   DatumGetInt64(value->constvalue) <= 1 && option != LIMIT_OPTION_WITH_TIES;
}

/* Does the node exhaust its input before it returns a row? */
bool
px_reads_all_input_first(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_Sort:
		case T_Hash:
			return true;
		case T_Agg:
			return ((const Agg *) plan)->aggstrategy == AGG_PLAIN ||
				   ((const Agg *) plan)->aggstrategy == AGG_HASHED;
		case T_SetOp:
			return ((const SetOp *) plan)->strategy == SETOP_HASHED;
		default:
			return false;
	}
}

bool
px_is_join(const Plan *plan)
{
	return IsA(plan, NestLoop) || IsA(plan, HashJoin) || IsA(plan, MergeJoin);
}
