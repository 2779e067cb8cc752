/*
 * subtree_scan.h
 *	  Gives the entry of a subtree a foreign scan for each of its members.
 */
#ifndef PX_SUBTREE_SCAN_H
#define PX_SUBTREE_SCAN_H

#include "utils/selfuncs.h"

#include "planner/siblings.h"
#include "planner/remote_rel.h"

extern void px_add_subtree_paths(PlannerInfo *root, RelOptInfo *rel,
								 PxPlannerState *planning, PxSiblings *siblings);
extern bool px_find_statistics(const RangeTblEntry *rte, AttrNumber attno,
							   VariableStatData *statistics);

#endif /* PX_SUBTREE_SCAN_H */
