/*
 * prefetch.h
 *	  The unbatched scans beneath an Append or MergeAppend, which are asked side by side.
 */
#ifndef PX_PREFETCH_H
#define PX_PREFETCH_H

#include "executor/unbatched_scan.h"

typedef struct PxPrefetch PxPrefetch;

extern PxPrefetch *px_create_prefetch(PlanState *append, const PxPrefetchPlan *plan);
extern PlanState *px_prefetch_member_scan(const PxPrefetch *prefetch, int member);
extern int px_prefetch_size(const PxPrefetch *prefetch);
extern void px_enlist(PxPrefetch *prefetch, int member, PxUnbatchedScan *unbatched);
extern void px_refill_with_others(PxUnbatchedScan *empty, PxPrefetch *prefetch,
								  const List *independents, const List *checks);

#endif /* PX_PREFETCH_H */
