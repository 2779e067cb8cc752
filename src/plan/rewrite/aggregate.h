/*
 * aggregate.h
 *	  Splits aggregates into parts, and what combines them.
 */
#ifndef PX_AGGREGATE_H
#define PX_AGGREGATE_H

#include "nodes/pathnodes.h"

/* Only aggregate.c writes these. */
typedef struct PxSplit
{
	Node *combined;	 /* the expression, in terms of the labels */
	List *parts;	 /* Aggrefs over the source's rows */
	List *labels;	 /* a Var that stands for each part's result */
	List *finals;	 /* the Aggrefs in "combined" */
	bool needs_sort; /* one of them has DISTINCT */
} PxSplit;

extern PxSplit *px_split_aggregates(Node *expr, Relids source, const RelOptInfo *table);
extern bool px_parts_may_fail(const PxSplit *split);

#endif /* PX_AGGREGATE_H */
