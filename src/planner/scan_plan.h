/*
 * scan_plan.h
 *	  Makes a ForeignScan, and describes it for batching.
 */
#ifndef PX_SCAN_PLAN_H
#define PX_SCAN_PLAN_H

#include "nodes/plannodes.h"

#include "planner/remote_rel.h"

extern ForeignScan *px_make_foreign_scan(PlannerInfo *root, RelOptInfo *rel, Oid table,
										 ForeignPath *path, List *tlist, List *conditions,
										 Plan *outer_plan);
extern List *px_attrs_read_by(const PxRel *px, List *exprs);

#endif /* PX_SCAN_PLAN_H */
