/*
 * foreign_scan.h
 *	  pxrescan's executor callbacks in postgres_fdw's FdwRoutine.
 */
#ifndef PX_FOREIGN_SCAN_H
#define PX_FOREIGN_SCAN_H

#include "executor/prefetch.h"

extern void px_hook_scans(void);
extern void px_advise_scan(PlanState *node, const PxScanPlan *plan);
extern void px_limit_locks(PlanState *node);
extern PxUnbatchedScan *px_unbatched_scan_at(const PlanState *node);
extern void px_prefetch_scan(const PlanState *node, const List *checks);
extern void px_set_independent_scans(List *unbatched_scans);
extern void px_form_prefetch_group(PlanState *append, const PxPrefetchPlan *plan);

#endif /* PX_FOREIGN_SCAN_H */
