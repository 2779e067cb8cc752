/*
 * scan.h
 *	  The stand-in for postgres_fdw's GetForeignPlan.
 */
#ifndef PX_SCAN_H
#define PX_SCAN_H

#include "planner/scope/scope.h"

extern ForeignScan *px_make_foreign_scan(PlannerInfo *root, RelOptInfo *rel, Oid table,
										 ForeignPath *path, List *tlist, List *conditions,
										 Plan *outer_plan);

#endif /* PX_SCAN_H */
