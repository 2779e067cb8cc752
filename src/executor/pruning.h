/*
 * pruning.h
 *	  Finds the batched scans that an inner plan would run, for given parameter values.
 */
#ifndef PX_PRUNING_H
#define PX_PRUNING_H

#include "nodes/execnodes.h"

#include "subxact.h"

typedef struct PxPruningTree PxPruningTree;

/* Returns whatever stands for the node if it is a batched scan, and NULL otherwise. */
typedef void *(*PxBatchedScanFinder)(const PlanState *node, void *arg);

typedef void (*PxBatchedScanVisitor)(void *batched, ExprContext *econtext, void *arg);

extern PxPruningTree *px_build_pruning_tree(PlanState *inner, const List *pruning_nodes,
											PxSubxactState *subxact,
											PxBatchedScanFinder find, void *arg);
extern void px_prepare_pruning_tree(PxPruningTree *pruning_tree, const Bitmapset *known);
extern void px_follow_pruning_tree(PxPruningTree *pruning_tree, ExprContext *econtext,
								   PxBatchedScanVisitor visit, void *arg);

#endif /* PX_PRUNING_H */
