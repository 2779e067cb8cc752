/*
 * merge.h
 *	  Plans a MERGE into a sharded table.
 */
#ifndef PX_MERGE_H
#define PX_MERGE_H

#include "planner/write_plan.h"

extern void px_route_merges(Query *statement, PxRoutedWrites *routed);

#endif /* PX_MERGE_H */
