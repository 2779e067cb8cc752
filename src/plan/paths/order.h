/*
 * order.h
 *	  ORDER BY with LIMIT, on a table that was never analyzed.
 */
#ifndef PX_ORDER_H
#define PX_ORDER_H

#include "plan/scope/scope.h"

extern PxConditionPlan *px_premise_of_order(PlannerInfo *root, RelOptInfo *rel);

#endif /* PX_ORDER_H */
