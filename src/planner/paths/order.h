/*
 * order.h
 *	  ORDER BY with LIMIT, on a table that was never analyzed.
 */
#ifndef PX_ORDER_H
#define PX_ORDER_H

#include "planner/scope/scope.h"

extern void px_describe_order(PlannerInfo *root, const RelOptInfo *rel,
							  const List *pathkeys, PxScan *scan);
extern bool px_should_sort_remotely(PlannerInfo *root, RelOptInfo *rel);

#endif /* PX_ORDER_H */
