/*
 * rescan.h
 *	  The PxRescan node.
 */
#ifndef PX_RESCAN_H
#define PX_RESCAN_H

#include "fdw/scan.h"

extern void px_register_rescan(void);
extern PxFdwScan *px_scan_of(ForeignScanState *node);

#endif /* PX_RESCAN_H */
