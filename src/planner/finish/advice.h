/*
 * advice.h
 *	  What the executor is told of the scans that are not leaves.
 */
#ifndef PX_ADVICE_H
#define PX_ADVICE_H

#include "planner/analyze/demand.h"
#include "planner/analyze/hazard.h"

extern PxScanPlan *px_advice_for_scan(const PxScan *scan, PxConsumer consumer,
									  PxVisibility visibility, const char *reason);
extern PxGangPlan *px_advice_for_append(const PxAnalysis *analysis, const Plan *plan,
										PxConsumer consumer);
extern PxLockPlan *px_advice_for_locks(const PxAnalysis *analysis, const LockRows *plan,
									   const List *scans, PxConsumer consumer);

#endif /* PX_ADVICE_H */
