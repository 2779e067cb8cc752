/*
 * final.h
 *	  Combines the shards' groups into the query's.
 */
#ifndef PX_FINAL_H
#define PX_FINAL_H

#include "planner/rewrite/aggregate.h"

/* The grouping that the query asks for. */
typedef struct PxGrouping
{
	PlannerInfo *root;
	RelOptInfo *input;
	RelOptInfo *output;
	PathTarget *target;
	List *clauses;
	List *keys; /* the expression of each clause */
	List *having;
	List *pathkeys;
} PxGrouping;

extern List *px_columns_besides(const PxGrouping *grouping, Node *combined,
								const List *given);
extern void px_add_final_paths(const PxGrouping *grouping, const PxSplit *split,
							   Path *parts);

#endif /* PX_FINAL_H */
