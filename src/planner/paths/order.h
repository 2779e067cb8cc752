/*
 * order.h
 *	  Finds how a shard can sort a relation's rows as we would.
 */
#ifndef PX_PATHS_ORDER_H
#define PX_PATHS_ORDER_H

#include "nodes/pathnodes.h"

typedef struct PxOrder
{
	List *keys;		/* expressions of the relation; NIL if it cannot */
	List *clauses;	/* a SortGroupClause for each, which refers to nothing yet */
	List *premises; /* of PxPremisePlan */
} PxOrder;

extern PxOrder px_find_order(const RelOptInfo *rel, const List *pathkeys);

#endif /* PX_PATHS_ORDER_H */
