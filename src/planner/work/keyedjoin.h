/*
 * keyedjoin.h
 *	  Sends keys into a remote join.
 */
#ifndef PX_KEYEDJOIN_H
#define PX_KEYEDJOIN_H

#include "planner/work/colocated.h"

extern void px_add_keyed_join_paths(PlannerInfo *root, const PxColocations *colocations,
									const PxJoin *join);

#endif /* PX_KEYEDJOIN_H */
