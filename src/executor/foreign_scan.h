/*
 * foreign_scan.h
 *	  pxrescan's executor callbacks in postgres_fdw's FdwRoutine.
 */
#ifndef PX_FOREIGN_SCAN_H
#define PX_FOREIGN_SCAN_H

#include "executor/prefetch.h"

extern void px_hook_scans(void);
extern void px_advise_scan(PlanState *node, const PxScanPlan *plan);
extern void px_ration_locks(PlanState *node);
extern PxPlainScan *px_plain_scan_at(const PlanState *node);
extern void px_prime_scan(const PlanState *node, const List *checks);
extern void px_form_company(List *plain_scans);
extern void px_form_gang(PlanState *append, const PxGangPlan *plan);

#endif /* PX_FOREIGN_SCAN_H */
