/*
 * proviso.h
 *	  What a finished plan takes on trust.
 */
#ifndef PX_PROVISO_H
#define PX_PROVISO_H

#include "planner/analyze/hazard.h"

extern PxProvisoPlan *px_begin_proviso(const PxAnalysis *analysis);
extern void px_add_premises(PxProvisoPlan *proviso, const PxScan *scan);
extern PxBroadcastPlan *px_describe_broadcast(const PxScope *scope, const SubPlan *init);
extern void px_add_early_scan(PxProvisoPlan *proviso, const PxScan *scan);

#endif /* PX_PROVISO_H */
