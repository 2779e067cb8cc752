/*
 * scan.h
 *	  Makes a ForeignScan, and describes it for batching.
 */
#ifndef PX_PATHS_SCAN_H
#define PX_PATHS_SCAN_H

#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"

extern ForeignScan *px_make_foreign_scan(PlannerInfo *root, RelOptInfo *rel, Oid table,
										 ForeignPath *path, List *tlist, List *conditions,
										 Plan *outer_plan);
extern void px_describe_leftover_scan(PlannerInfo *root, const ForeignPath *path,
									  ForeignScan *plan);

#endif /* PX_PATHS_SCAN_H */
