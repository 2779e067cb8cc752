/*
 * sibling.h
 *	  Lets partitions that are alike share what was worked out for the first.
 */
#ifndef PX_SIBLING_H
#define PX_SIBLING_H

#include "nodes/pathnodes.h"

extern RelOptInfo *px_partitioned_top(const PlannerInfo *root, const RelOptInfo *rel);
extern void px_share(List **shared, const PlannerInfo *root, const RelOptInfo *rel,
					 const List *conditions, void *result);
extern void *px_find_shared(const List *shared, const PlannerInfo *root,
							const RelOptInfo *rel, const List *conditions);

#endif /* PX_SIBLING_H */
