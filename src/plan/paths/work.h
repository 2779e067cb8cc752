/*
 * work.h
 *	  What it takes to give a shard work that stock does here.
 */
#ifndef PX_WORK_H
#define PX_WORK_H

#include "plan/scope/rel.h"

extern bool px_level_may_move_work(const PlannerInfo *root);
extern bool px_can_take_work(const RelOptInfo *rel);
extern RelOptInfo *px_first_table(const PlannerInfo *root, const RelOptInfo *rel);
extern Node *px_in_terms_of(PlannerInfo *root, Node *expr, const RelOptInfo *member);
extern bool px_find_premises(PlannerInfo *root, const RelOptInfo *rel, Node *work,
							 List **premises);
extern RelOptInfo *px_make_remote_rel(RelOptKind kind, const RelOptInfo *model,
									  List *premises);
extern Path *px_append_as(PlannerInfo *root, RelOptInfo *rel, List *paths,
						  PathTarget *target);

#endif /* PX_WORK_H */
