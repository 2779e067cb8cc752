/*
 * splice.c
 *	  Makes CustomScans in the form that set_plan_references() would have left.
 *
 * Each has its child in lefttree and refers to it as OUTER_VAR, so the executor
 * passes rescans down and EXPLAIN prints through it as for any upper node.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "planner/finish/splice.h"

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
px_put_rescan_above(const PxScope *scope, Plan *child, PxRescanPlan *rescan)
{
	return put_above(px_next_plan_node_id(scope), child, PX_RESCAN_NAME, rescan);
}

/* Returns a PxLock that passes on the child's rows. */
Plan *
px_put_lock_above(const PxScope *scope, Plan *child, PxLockPlan *lock)
{
	return put_above(px_next_plan_node_id(scope), child, PX_LOCK_NAME, lock);
}

/* Returns a PxBroadcast, which makes one row of all the child's. */
Plan *
px_put_broadcast_above(const PxScope *scope, Plan *child, PxBroadcastPlan *broadcast)
{
	Plan *plan =
		put_above(px_next_plan_node_id(scope), child, PX_BROADCAST_NAME, broadcast);

	plan->startup_cost = plan->total_cost;
	plan->plan_rows = 1;
	return plan;
}

/* Returns a PxReadAhead that passes on the child's rows, and feeds nothing yet. */
Plan *
px_put_read_ahead_above(const PxScope *scope, Plan *child)
{
	return put_above(px_next_plan_node_id(scope), child, PX_READ_AHEAD_NAME,
					 px_make_node(PxReadAheadPlan));
}

/* The same for the owner's child, to compute part of the owner's expressions. */
Plan *
px_make_stage(const PxScope *scope, const Plan *owner)
{
	Plan *stage = px_put_read_ahead_above(scope, owner->lefttree);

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
px_split_off(const PxScope *scope, Plan *owner, int first_qual)
{
	Plan *plan = px_put_read_ahead_above(scope, owner);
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
px_make_notes(const PxScope *scope, PxNotesPlan *notes)
{
	Plan *plan =
		make_custom_scan(px_next_plan_node_id(scope), PX_NOTES_NAME, list_make1(notes));

	notes->nids = plan->plan_node_id;
	return plan;
}
