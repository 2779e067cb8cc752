/*
 * estimates.h
 *	  Gives the planner the shards' statistics.
 */
#ifndef PX_ESTIMATES_H
#define PX_ESTIMATES_H

#include "utils/selfuncs.h"

extern void px_apply_shard_size(PlannerInfo *root, RelOptInfo *rel, Oid table);
extern bool px_find_column_statistics(PlannerInfo *root, const RangeTblEntry *rte,
									  AttrNumber attno, VariableStatData *statistics);

#endif /* PX_ESTIMATES_H */
