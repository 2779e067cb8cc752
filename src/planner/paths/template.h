/*
 * template.h
 *	  Makes a partition's batched scan from that of a sibling.
 */
#ifndef PX_TEMPLATE_H
#define PX_TEMPLATE_H

#include "planner/scope/scope.h"

extern void px_keep_template(PlannerInfo *root, RelOptInfo *rel, const ForeignPath *path,
							 const List *conditions, const PxScan *scan);
extern bool px_scan_from_template(PlannerInfo *root, RelOptInfo *rel,
								  const ForeignPath *path, List *tlist,
								  const List *conditions, PxScan *scan);

#endif /* PX_TEMPLATE_H */
