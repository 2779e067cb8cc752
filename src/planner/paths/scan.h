/*
 * scan.h
 *	  Makes a ForeignScan, and describes it for batching.
 */
#ifndef PX_PATHS_SCAN_H
#define PX_PATHS_SCAN_H

#include "nodes/plannodes.h"

#include "planner/scope/rel.h"

extern ForeignScan *px_make_foreign_scan(PlannerInfo *root, RelOptInfo *rel, Oid table,
										 ForeignPath *path, List *tlist, List *conditions,
										 Plan *outer_plan);
extern List *px_attrs_read_by(const PxRel *px, List *exprs);

#endif /* PX_PATHS_SCAN_H */
