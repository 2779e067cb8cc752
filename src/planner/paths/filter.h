/*
 * filter.h
 *	  Sends the filters that postgres_fdw keeps local.
 */
#ifndef PX_FILTER_H
#define PX_FILTER_H

#include "planner/scope/scope.h"

/* A table's conditions, with those that can be sent in the place of others. */
typedef struct PxFilters
{
	List *conditions; /* its new baserestrictinfo */
	List *premises;	  /* of PxConditionPlan; NIL if nothing has changed */
	bool needs_facts; /* for this plan or a later one */
	List *unsent;	  /* see PxLeafPlan */
} PxFilters;

extern const char *px_obstacle_in_domains(Node *exprs);
extern const char *px_obstacle_to_premises(const RelOptInfo *rel);
extern void px_guess_selectivities(RelOptInfo *rel);
extern PxFilters px_derive_filters(PlannerInfo *root, RelOptInfo *rel);

#endif /* PX_FILTER_H */
