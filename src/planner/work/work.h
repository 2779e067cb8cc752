/*
 * work.h
 *	  What it takes to give a shard work that stock does here.
 */
#ifndef PX_WORK_H
#define PX_WORK_H

#include "planner/scope/rel.h"

/* The search for a join of more tables is too dear to repeat, or to give more paths. */
#define PX_FEW_TABLES 8

extern bool px_level_may_move_work(const PlannerInfo *root);
extern bool px_can_take_work(const RelOptInfo *rel);
extern RelOptInfo *px_make_remote_rel(RelOptKind kind, const RelOptInfo *model,
									  List *premises);
extern Path *px_append_as(PlannerInfo *root, RelOptInfo *rel, List *paths,
						  PathTarget *target);
extern List *px_members_of(const PlannerInfo *root, RelOptInfo *rel);
extern PathTarget *px_make_target(PlannerInfo *root, const List *keys, List *others);
extern bool px_can_send(PlannerInfo *root, const RelOptInfo *member, Expr *expr);

#endif /* PX_WORK_H */
