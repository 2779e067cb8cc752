/*
 * merge.h
 *	  Plans a MERGE into a sharded table.
 */
#ifndef PX_REWRITE_MERGE_H
#define PX_REWRITE_MERGE_H

#include "planner/rewrite/routed.h"

extern void px_route_merges(Query *statement, PxRoutedWrites *routed);

#endif /* PX_REWRITE_MERGE_H */
