/*
 * paths.h
 *	  Makes the paths of foreign tables and of the members of subtrees, and finds their
 *	  keys.
 */
#ifndef PX_PATHS_H
#define PX_PATHS_H

#include "nodes/pathnodes.h"

#include "nodes.h"

/* A condition that holds a key, and that the keyed query sends. */
typedef struct PxKeyed
{
	RestrictInfo *original;
	PxPlace place;
	List *operands;					  /* the one that is lifted, if any */
	const PxConditionPlan *described; /* without its position */
	bool may_fail;					  /* on the shard */
} PxKeyed;

/* Only paths.c writes these. */
typedef struct PxKeys
{
	List *of;		   /* the conditions that the rest is for */
	bool is_batched;   /* it has keyed conditions, or is a subtree whose arguments vary */
	List *keyed;	   /* of PxKeyed */
	List *columns;	   /* that those mention */
	List *assumptions; /* of PxAssumptionPlan, for those on a subtree */
	AttrNumber any_column;
	uint32 shape;
	PxDemand key_demand;
	int njoined;	  /* keyed conditions from a join or a rewritten IN */
	bool is_insecure; /* a join condition would run ahead of a security qual */
	int rewrite;
} PxKeys;

extern const PxKeys *px_find_keys(PlannerInfo *root, RelOptInfo *rel, List *conditions);

extern Path *px_make_bare_path(RelOptInfo *rel, ParamPathInfo *params);
extern const char *px_reason_against_own_keys(PlannerInfo *root, RelOptInfo *rel);
extern const char *px_reason_against_batches(const RelOptInfo *rel);
extern Path *px_make_path(PlannerInfo *root, RelOptInfo *rel, ParamPathInfo *params,
						  List *pathkeys);
extern Path *px_make_joined_path(PlannerInfo *root, RelOptInfo *rel,
								 ParamPathInfo *params);
extern bool px_looks_rows_up(const RelOptInfo *rel);
extern Path *px_make_lookup_path(RelOptInfo *rel, ParamPathInfo *params);

#endif /* PX_PATHS_H */
