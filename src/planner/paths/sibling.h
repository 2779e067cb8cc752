/*
 * sibling.h
 *	  Lets partitions that are alike share what was worked out for the first.
 */
#ifndef PX_SIBLING_H
#define PX_SIBLING_H

#include "nodes/pathnodes.h"

typedef struct PxSiblings PxSiblings;

extern PxSiblings *px_create_siblings(void);
extern RelOptInfo *px_partitioned_top(const PlannerInfo *root, const RelOptInfo *rel);
extern void px_share(PxSiblings *siblings, const PlannerInfo *root, const RelOptInfo *rel,
					 const List *conditions, void *result);
extern void *px_find_shared(const PxSiblings *siblings, const PlannerInfo *root,
							const RelOptInfo *rel, const List *conditions);

#endif /* PX_SIBLING_H */
