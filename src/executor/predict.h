/*
 * predict.h
 *	  Handles a cache miss: predicts the keys of later outer rows, and has them all sent.
 */
#ifndef PX_PREDICT_H
#define PX_PREDICT_H

#include "executor/execdesc.h"

#include "executor/batch.h"
#include "executor/outer_rows.h"
#include "executor/pruning.h"

/* Only predict.c writes these. */
typedef struct PxLink
{
	const PxRescanPlan *plan;
	PlanState *node;
	List *batched_scans;
	List *groups;
	PxSubxactState *subxact;
	PxBatch *batch;
	PxPruningTree *pruning_tree;
	struct PxPredictor *predictor; /* whose row set the parameters last, or NULL */
	struct PxPredictor *relay;	   /* the same for an enclosing loop's row */
} PxLink;

extern PxLink *px_create_link(PlanState *rescan);

typedef struct PxCachedRows PxCachedRows;

typedef struct PxPredictor PxPredictor;

extern List *px_create_predictors(const PxBuffer *buffer);
extern void px_attach_predictors(const List *predictors);
extern int px_largest_batch(const List *predictors);
extern List *px_links_fed_by(const List *predictors);

extern void px_handle_miss(PxLink *link, PxBatchedScan *batched);
extern void px_forestall_misses(const List *links, const List *checks);

#endif /* PX_PREDICT_H */
