/*
 * rescan.h
 *	  The PxRescan node.
 */
#ifndef PX_RESCAN_H
#define PX_RESCAN_H

#include "executor/batched_scan.h"

extern void px_register_rescan(void);
extern PxBatchedScan *px_batched_scan_at(const PlanState *node);
extern PxFdwScan *px_scan_of(ForeignScanState *node);

#endif /* PX_RESCAN_H */
