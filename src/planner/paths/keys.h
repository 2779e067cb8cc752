/*
 * keys.h
 *	  Finds the conditions of a remote relation's scan that keys can be sent for.
 */
#ifndef PX_PATHS_KEYS_H
#define PX_PATHS_KEYS_H

#include "nodes/pathnodes.h"

#include "nodes.h"

/* A condition that holds a key, and that the keyed query sends. */
typedef struct PxKeyed
{
	RestrictInfo *original;
	PxPlace place;
	List *operands;				/* the one that is lifted, if any */
	PxConditionPlan *described; /* without its position */
	bool may_fail;				/* on the shard */
} PxKeyed;

/* Only keys.c writes these. */
typedef struct PxKeys
{
	bool is_batched; /* it has keyed conditions, or is a subtree whose arguments vary */
	List *keyed;	 /* of PxKeyed */
	List *columns;	 /* that those mention */
	List *premises;	 /* of PxPremisePlan, for those on a subtree */
	AttrNumber any_column;
	uint32 shape;
	PxDemand key_demand;
	int njoined;	  /* keyed conditions from a join or a rewritten IN */
	bool is_insecure; /* a join condition would run ahead of a security qual */
	int rewrite;
} PxKeys;

extern PxKeys *px_find_keys(PlannerInfo *root, RelOptInfo *rel, List *conditions);

#endif /* PX_PATHS_KEYS_H */
