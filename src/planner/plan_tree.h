/*
 * plan_tree.h
 *	  Walks a finished plan, and makes the nodes that are put into one.
 */
#ifndef PX_PLAN_TREE_H
#define PX_PLAN_TREE_H

#include "nodes/plannodes.h"

#include "planner/state.h"

extern bool px_is_known_node(const Plan *plan);
extern List *px_child_links(Plan *plan);
extern List *px_node_expressions(const Plan *plan);
extern List *px_later_expressions(const Plan *plan);
extern bool px_evaluates_all_for_first_row(const Plan *plan);
extern List *px_pruning_expressions(const PlannedStmt *statement, const Plan *plan,
									bool at_start);
extern List *px_selecting_expressions(const PlannedStmt *statement, const Plan *plan);
extern List *px_subplans_in(Node *expr);
extern bool px_reads_all_input_first(const Plan *plan);
extern bool px_refers_to_inner(Node *expr);
extern bool px_only_forwards_columns(const Plan *plan);
extern bool px_limits_to_one_row(const Node *count, LimitOption option);
extern bool px_scans_sequence(const PlannedStmt *statement, const Plan *plan);
extern bool px_is_join(const Plan *plan);

static inline Plan **
px_subplan_link(const PlannedStmt *statement, int plan_id)
{
	return (Plan **) &lfirst(list_nth_cell(statement->subplans, plan_id - 1));
}

extern Plan *px_put_rescan_above(const PxPlannerState *planning, Plan *child,
								 PxRescanPlan *rescan);
extern Plan *px_put_read_ahead_above(const PxPlannerState *planning, Plan *child);
extern Plan *px_split_off(const PxPlannerState *planning, Plan *owner, int first_qual);
extern Expr *px_compute_below(Plan *plan, Expr *expr);
extern Plan *px_make_notes(const PxPlannerState *planning, PxNotesPlan *notes);
extern Plan *px_put_write_above(Plan *child, int id, PxWritePlan *write);
extern Plan *px_put_lock_above(const PxPlannerState *planning, Plan *child,
							   PxLockPlan *lock);
extern Plan *px_put_broadcast_above(const PxPlannerState *planning, Plan *child,
									PxBroadcastPlan *broadcast);
extern Plan *px_make_stage(const PxPlannerState *planning, const Plan *owner);

#endif /* PX_PLAN_TREE_H */
