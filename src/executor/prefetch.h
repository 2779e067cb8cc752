/*
 * prefetch.h
 *	  The plain scans beneath an Append or MergeAppend, which are asked side by side.
 */
#ifndef PX_PREFETCH_H
#define PX_PREFETCH_H

#include "executor/unbatched_scan.h"

typedef struct PxGang PxGang;

extern PxGang *px_create_gang(PlanState *append, const PxGangPlan *plan);
extern PlanState *px_gang_member_scan(const PxGang *gang, int member);
extern int px_gang_size(const PxGang *gang);
extern void px_enlist(PxGang *gang, int member, PxPlainScan *plain);
extern void px_refill_with_others(PxPlainScan *dry, PxGang *gang, const List *company,
								  const List *checks);

#endif /* PX_PREFETCH_H */
