/*
 * aggregate.h
 *	  Splits aggregates into parts, and what combines them.
 */
#ifndef PX_AGGREGATE_H
#define PX_AGGREGATE_H

#include "nodes/pathnodes.h"

typedef struct PxSplitRules
{
	const RelOptInfo *source; /* whose rows the parts read */
	const RelOptInfo *table;  /* one of its tables, as whose columns the labels pose */
	bool (*may_be_part)(const Aggref *call, const void *arg);
	const void *arg;
} PxSplitRules;

/* Only aggregate.c writes these. */
typedef struct PxSplit
{
	Node *combined;	 /* the expression, in terms of the labels */
	List *parts;	 /* Aggrefs */
	List *labels;	 /* a Var that stands for each part's result */
	List *finals;	 /* the Aggrefs in "combined" */
	bool reads_rows; /* some aggregate is left to the final step */
	bool has_distinct_part;
	bool has_distinct_final;
} PxSplit;

extern bool px_aggregate_may_overflow(const Aggref *call);
extern PxSplit *px_split_aggregates(Node *expr, const PxSplitRules *rules);

#endif /* PX_AGGREGATE_H */
