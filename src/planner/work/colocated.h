/*
 * colocated.h
 *	  Joins tables that are sharded alike on their shards.
 */
#ifndef PX_COLOCATED_H
#define PX_COLOCATED_H

#include "planner/work/remotejoin.h"

typedef struct PxColocations PxColocations;

extern PxColocations *px_create_colocations(void);
extern bool px_pair_members(const PxColocations *colocations, const PxJoin *join,
							List **outer, List **inner);
extern void px_add_colocated_paths(PlannerInfo *root, PxColocations *colocations,
								   const PxJoin *join);
extern List *px_colocated_members(const PxColocations *colocations,
								  const RelOptInfo *join);
extern bool px_keys_decide_member(PlannerInfo *root, const PxColocations *colocations,
								  RelOptInfo *rel, const List *keys);

#endif /* PX_COLOCATED_H */
