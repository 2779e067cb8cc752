/*
 * partial.h
 *	  Groups each member of a relation where its rows are.
 */
#ifndef PX_PARTIAL_H
#define PX_PARTIAL_H

#include "plan/rewrite/aggregate.h"

/* A grouping whose groups are yet to be combined, in terms of the query's own tables. */
typedef struct PxPartial
{
	List *keys;
	const PxSplit *split;
	List *having;	/* conditions that a member may apply, as its groups are whole */
	bool may_guess; /* that a table without statistics has few groups */
} PxPartial;

extern List *px_members_of(const PlannerInfo *root, RelOptInfo *rel);
extern Path *px_make_partial_path(PlannerInfo *root, RelOptInfo *rel, List *members,
								  const PxPartial *partial);
extern PlannerInfo *px_root_for_scan(PlannerInfo *root, const RelOptInfo *rel);
extern AggClauseCosts px_costs_of_aggregates(PlannerInfo *root, List *calls);

#endif /* PX_PARTIAL_H */
