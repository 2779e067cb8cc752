/*
 * pruning.h
 *	  Finds the leaves that an inner plan would run, for given parameter values.
 */
#ifndef PX_PRUNING_H
#define PX_PRUNING_H

#include "nodes/execnodes.h"

#include "subxact.h"

typedef struct PxRoute PxRoute;

/* Returns whatever stands for the node if it is a leaf, and NULL otherwise. */
typedef void *(*PxLeafFinder)(const PlanState *node, void *arg);

typedef void (*PxLeafVisitor)(void *leaf, ExprContext *econtext, void *arg);

extern PxRoute *px_build_route(PlanState *inner, const List *selectors,
							   PxSandbox *sandbox, PxLeafFinder find, void *arg);
extern void px_prepare_route(PxRoute *route, const Bitmapset *known);
extern void px_follow_route(PxRoute *route, ExprContext *econtext, PxLeafVisitor visit,
							void *arg);

#endif /* PX_PRUNING_H */
