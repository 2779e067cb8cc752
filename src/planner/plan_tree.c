/*
 * plan_tree.c
 *	  Walks a finished plan, and makes the nodes that are put into one.
 *
 * set_plan_references() has already run, and cannot run again.  So a new node must be
 * complete: it has a plan_node_id of its own and its child's parameter sets, and its
 * expressions read that child as OUTER_VAR.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "compat.h"
#include "nodes.h"
#include "planner/plan_tree.h"

/*
 * ------------------------------------------------------------
 * Knows where each kind of plan node keeps its children and expressions.
 * ------------------------------------------------------------
 */

/*
 * Is everything that the node runs to be found by the functions here?  Nothing is
 * read ahead through one that is not known.
 */
bool
px_is_known_node(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_Result:
		case T_ProjectSet:
		case T_ModifyTable:
		case T_Append:
		case T_MergeAppend:
		case T_RecursiveUnion:
		case T_BitmapAnd:
		case T_BitmapOr:
		case T_SeqScan:
		case T_SampleScan:
		case T_IndexScan:
		case T_IndexOnlyScan:
		case T_BitmapIndexScan:
		case T_BitmapHeapScan:
		case T_TidScan:
		case T_TidRangeScan:
		case T_SubqueryScan:
		case T_FunctionScan:
		case T_ValuesScan:
		case T_TableFuncScan:
		case T_CteScan:
		case T_NamedTuplestoreScan:
		case T_WorkTableScan:
		case T_ForeignScan:
		case T_NestLoop:
		case T_MergeJoin:
		case T_HashJoin:
		case T_Material:
		case T_Memoize:
		case T_Sort:
		case T_IncrementalSort:
		case T_Group:
		case T_Agg:
		case T_WindowAgg:
		case T_Unique:
		case T_Gather:
		case T_GatherMerge:
		case T_Hash:
		case T_SetOp:
		case T_LockRows:
		case T_Limit:
			return true;
		default:
			return px_is_custom_scan(plan, PX_READ_AHEAD_NAME) ||
				   px_is_custom_scan(plan, PX_RESCAN_NAME) ||
				   px_is_custom_scan(plan, PX_WRITE_NAME);
	}
}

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
			return list_make5(((const ModifyTable *) plan)->returningLists,
							  ((const ModifyTable *) plan)->withCheckOptionLists,
							  ((const ModifyTable *) plan)->onConflictSet,
							  ((const ModifyTable *) plan)->onConflictWhere,
							  px_merge_expressions((const ModifyTable *) plan));
		case T_SampleScan:
			return list_make1(((const SampleScan *) plan)->tablesample);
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
		case T_CustomScan:
			return ((const CustomScan *) plan)->custom_exprs;
		case T_Memoize:
			return ((const Memoize *) plan)->param_exprs;
		case T_WindowAgg:
			return list_make3(((const WindowAgg *) plan)->startOffset,
							  ((const WindowAgg *) plan)->endOffset,
							  px_window_run_condition(plan));
		case T_NestLoop:
			return ((const Join *) plan)->joinqual;
		case T_MergeJoin:
			return list_make2(((const Join *) plan)->joinqual,
							  ((const MergeJoin *) plan)->mergeclauses);
		case T_HashJoin:
			return list_make3(((const Join *) plan)->joinqual,
							  ((const HashJoin *) plan)->hashclauses,
							  ((const HashJoin *) plan)->hashkeys);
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

/* The same once it has returned a row.  A FunctionScan has then run its functions. */
List *
px_later_expressions(const Plan *plan)
{
	return IsA(plan, FunctionScan) ? list_make2(plan->targetlist, plan->qual)
								   : px_node_expressions(plan);
}

/* Does the node evaluate each of its expressions before it returns a row? */
bool
px_evaluates_all_for_first_row(const Plan *plan)
{
	if (px_is_join(plan))
		return ((const Join *) plan)->jointype == JOIN_INNER ||
			   ((const Join *) plan)->jointype == JOIN_SEMI;
	return !IsA(plan, ValuesScan) && !IsA(plan, ModifyTable);
}

/* What the node evaluates to prune its members, at executor start or at each rescan. */
List *
px_pruning_expressions(const PlannedStmt *statement, const Plan *plan, bool at_start)
{
	const PartitionPruneInfo *pruning = NULL;
	List *exprs = NIL;
	ListCell *hierarchy;

	if (IsA(plan, Append))
		pruning = px_prune_info(statement, (const Append *) plan);
	else if (IsA(plan, MergeAppend))
		pruning = px_prune_info(statement, (const MergeAppend *) plan);
	foreach(hierarchy, pruning ? pruning->prune_infos : NIL)
	{
		ListCell *table;

		foreach(table, (List *) lfirst(hierarchy))
		{
			const PartitionedRelPruneInfo *info = lfirst(table);
			ListCell *step;

			foreach(step,
					at_start ? info->initial_pruning_steps : info->exec_pruning_steps)
			{
				if (IsA(lfirst(step), PartitionPruneStepOp))
					exprs = list_concat(exprs,
										((PartitionPruneStepOp *) lfirst(step))->exprs);
			}
		}
	}
	return exprs;
}

/* What the node evaluates at each rescan to choose which children run; NIL if nothing. */
List *
px_selecting_expressions(const PlannedStmt *statement, const Plan *plan)
{
	if (IsA(plan, Result))
		return (List *) ((const Result *) plan)->resconstantqual;
	return px_pruning_expressions(statement, plan, false);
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

/* The SubPlans in the expression, but not those within their plans. */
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

/* Does a join's expression read a column of the inner side? */
bool
px_refers_to_inner(Node *expr)
{
	return find_inner_var(expr, NULL);
}

/* Does the target list compute nothing? */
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

/* Is a LIMIT with this count sure to return one row at most? */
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

/* A sequence is the one table that no snapshot holds still. */
bool
px_scans_sequence(const PlannedStmt *statement, const Plan *plan)
{
	return IsA(plan, SeqScan) &&
		   rt_fetch(((const Scan *) plan)->scanrelid, statement->rtable)->relkind ==
			   RELKIND_SEQUENCE;
}

/* Is it a join that runs on this server? */
bool
px_is_join(const Plan *plan)
{
	return IsA(plan, NestLoop) || IsA(plan, HashJoin) || IsA(plan, MergeJoin);
}

/*
 * ------------------------------------------------------------
 * Makes CustomScans in the form that set_plan_references() would have left.
 *
 * Each has its child in lefttree and refers to it as OUTER_VAR, so the executor
 * passes rescans down and EXPLAIN prints through it as for any upper node.
 * ------------------------------------------------------------
 */

static Plan *
make_custom_scan(int id, const char *name, List *private)
{
	CustomScan *scan = makeNode(CustomScan);

	scan->methods = GetCustomScanMethods(name, false);
	scan->custom_private = private;
	scan->scan.plan.plan_node_id = id;
	return &scan->scan.plan;
}

static Plan *
put_above(int id, Plan *child, const char *name, void *private)
{
	Plan *plan = make_custom_scan(id, name, list_make1(private));
	ListCell *lc;

	plan->lefttree = child;
	plan->startup_cost = child->startup_cost;
	plan->total_cost = child->total_cost;
	plan->plan_rows = child->plan_rows;
	plan->plan_width = child->plan_width;
	plan->extParam = bms_copy(child->extParam);
	plan->allParam = bms_copy(child->allParam);
	foreach(lc, child->targetlist)
	{
		TargetEntry *column = flatCopyTargetEntry(lfirst(lc));

		column->expr = (Expr *) makeVarFromTargetEntry(OUTER_VAR, lfirst(lc));
		plan->targetlist = lappend(plan->targetlist, column);
	}

	/* An Append makes asynchronous requests only of its own children. */
	child->async_capable = false;
	return plan;
}

/* Returns a PxRescan that passes on the child's rows. */
Plan *
px_put_rescan_above(const PxPlannerState *planning, Plan *child, PxRescanPlan *rescan)
{
	return put_above(px_next_plan_node_id(planning), child, PX_RESCAN_NAME, rescan);
}

/* Returns a PxLock that passes on the child's rows. */
Plan *
px_put_lock_above(const PxPlannerState *planning, Plan *child, PxLockPlan *lock)
{
	return put_above(px_next_plan_node_id(planning), child, PX_LOCK_NAME, lock);
}

/* Returns a PxBroadcast, which makes one row of all the child's. */
Plan *
px_put_broadcast_above(const PxPlannerState *planning, Plan *child,
					   PxBroadcastPlan *broadcast)
{
	Plan *plan =
		put_above(px_next_plan_node_id(planning), child, PX_BROADCAST_NAME, broadcast);

	plan->startup_cost = plan->total_cost;
	plan->plan_rows = 1;
	return plan;
}

/* Returns a PxReadAhead that passes on the child's rows, and feeds nothing yet. */
Plan *
px_put_read_ahead_above(const PxPlannerState *planning, Plan *child)
{
	return put_above(px_next_plan_node_id(planning), child, PX_READ_AHEAD_NAME,
					 px_make_node(PxReadAheadPlan));
}

/* The same for the owner's child, to compute part of the owner's expressions. */
Plan *
px_make_stage(const PxPlannerState *planning, const Plan *owner)
{
	Plan *stage = px_put_read_ahead_above(planning, owner->lefttree);

	stage->extParam = bms_add_members(stage->extParam, owner->allParam);
	stage->allParam = bms_add_members(stage->allParam, owner->allParam);
	return stage;
}

/* Returns a PxWrite with that plan_node_id, which passes on the child's rows. */
Plan *
px_put_write_above(Plan *child, int id, PxWritePlan *write)
{
	Plan *plan = put_above(id, child, PX_WRITE_NAME, write);
	ListCell *own;
	ListCell *below;

	/* ModifyTable insists on a null constant for a dropped or generated column. */
	forboth(own, plan->targetlist, below, child->targetlist)
	{
		if (IsA(lfirst_node(TargetEntry, below)->expr, Const))
			lfirst_node(TargetEntry, own)->expr = lfirst_node(TargetEntry, below)->expr;
	}
	return plan;
}

/* Has the node return the expression, and returns a reference to that column. */
Expr *
px_compute_below(Plan *plan, Expr *expr)
{
	TargetEntry *column;
	ListCell *lc;

	foreach(lc, plan->targetlist)
	{
		if (equal(lfirst_node(TargetEntry, lc)->expr, expr))
			return (Expr *) makeVarFromTargetEntry(OUTER_VAR, lfirst(lc));
	}
	column = makeTargetEntry(expr, (AttrNumber) (list_length(plan->targetlist) + 1), NULL,
							 false);
	plan->targetlist = lappend(plan->targetlist, column);
	return (Expr *) makeVarFromTargetEntry(OUTER_VAR, column);
}

/* Leaves to the owner what only it can compute. */
static Node *
refer_to_owner(Node *node, void *owner)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Var) || IsA(node, Aggref) || IsA(node, WindowFunc) ||
		IsA(node, GroupingFunc))
		return (Node *) px_compute_below(owner, (Expr *) node);
	return expression_tree_mutator(node, refer_to_owner, owner);
}

/*
 * Returns a read-ahead above the owner, which takes over its projection and its
 * quals from first_qual on.  The earlier quals, security quals among them, have
 * been applied to any row that the read-ahead sees.
 */
Plan *
px_split_off(const PxPlannerState *planning, Plan *owner, int first_qual)
{
	Plan *plan = px_put_read_ahead_above(planning, owner);
	List *tlist = owner->targetlist;
	List *quals = list_copy_tail(owner->qual, first_qual);

	owner->qual = list_truncate(list_copy(owner->qual), first_qual);
	owner->targetlist = NIL;
	plan->targetlist = (List *) refer_to_owner((Node *) tlist, owner);
	plan->qual = (List *) refer_to_owner((Node *) quals, owner);

	/* When an InitPlan's result changes, only the node that has it is told. */
	plan->initPlan = owner->initPlan;
	owner->initPlan = NIL;
	return plan;
}

/* Returns a node that only carries the notes to the executor, and is never run. */
Plan *
px_make_notes(const PxPlannerState *planning, PxNotesPlan *notes)
{
	Plan *plan = make_custom_scan(px_next_plan_node_id(planning), PX_NOTES_NAME,
								  list_make1(notes));

	notes->nids = plan->plan_node_id;
	return plan;
}
