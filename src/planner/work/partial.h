/*
 * partial.h
 *	  Groups each member of a relation where its rows are.
 */
#ifndef PX_PARTIAL_H
#define PX_PARTIAL_H

#include "planner/rewrite/aggregate.h"
#include "planner/work/part.h"

/* A grouping whose groups are yet to be combined, in terms of the query's own tables. */
typedef struct PxPartial
{
	List *keys;
	const PxSplit *split;
	List *having; /* this and "top" only if each member's groups are whole */
	PxTop top;
	bool may_guess; /* that a table without statistics has few groups */
} PxPartial;

extern AggClauseCosts px_costs_of_aggregates(PlannerInfo *root, List *calls);
extern Path *px_make_partial_path(PlannerInfo *root, RelOptInfo *rel, List *members,
								  const PxPartial *partial);

#endif /* PX_PARTIAL_H */
