/*
 * order.h
 *	  Finds how a shard can sort a relation's rows as we would.
 */
#ifndef PX_PATHS_ORDER_H
#define PX_PATHS_ORDER_H

#include "planner/scope/rel.h"

extern PxOrder px_find_order(const RelOptInfo *rel, const List *pathkeys);

#endif /* PX_PATHS_ORDER_H */
