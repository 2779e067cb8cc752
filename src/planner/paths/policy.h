/*
 * policy.h
 *	  Keeps a condition that could fail from the rows that a policy hides.
 */
#ifndef PX_POLICY_H
#define PX_POLICY_H

#include "nodes/pathnodes.h"

extern bool px_withhold_leaky_conditions(RelOptInfo *rel);
extern bool px_joins_may_leak(PlannerInfo *root, RelOptInfo *table);
extern bool px_order_may_leak(const PlannerInfo *root, const RelOptInfo *table);
extern bool px_remote_join_may_leak(const PlannerInfo *root, const RelOptInfo *join,
									const List *conditions);

#endif /* PX_POLICY_H */
