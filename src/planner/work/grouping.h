/*
 * grouping.h
 *	  Paths that aggregate on the shards, and combine here.
 */
#ifndef PX_GROUPING_H
#define PX_GROUPING_H

#include "planner/work/colocated.h"

extern void px_add_grouping_paths(PlannerInfo *root, const PxColocations *colocations,
								  RelOptInfo *input, RelOptInfo *output,
								  const GroupPathExtraData *extra);
extern void px_add_distinct_paths(PlannerInfo *root, const PxColocations *colocations,
								  RelOptInfo *input, RelOptInfo *output);

#endif /* PX_GROUPING_H */
