/*
 * keys.h
 *	  Finds the conditions of a foreign table's scan that keys can be sent for.
 */
#ifndef PX_KEYS_H
#define PX_KEYS_H

#include "planner/scope/scope.h"

/* A condition that holds a key, and that the keyed query sends. */
typedef struct PxKeyed
{
	RestrictInfo *original; /* as the query has it */
	RestrictInfo *sent;		/* with a placeholder for any lifted operand */
	PxPlace place;
} PxKeyed;

/* Only keys.c writes these. */
typedef struct PxKeys
{
	List *keyed;	  /* of PxKeyed */
	List *described;  /* a PxConditionPlan for each, without its position */
	List *kept_local; /* RestrictInfos that could be sent, but must not be */
	List *lifted;	  /* what each placeholder stands for */
	List *columns;	  /* that the keyed conditions mention */
	AttrNumber any_column;
	uint32 shape;
	PxDemand key_demand;
	int njoined;	  /* keyed conditions from a join or a rewritten IN */
	bool is_insecure; /* a join condition would run ahead of a security qual */
	int rewrite;
} PxKeys;

extern bool px_reads_init_plan(PlannerInfo *root, Node *expr);
extern bool px_varies(PlannerInfo *root, const RelOptInfo *rel, Node *expr);
extern bool px_is_shippable(PlannerInfo *root, RelOptInfo *rel, RestrictInfo *condition);
extern Node *px_unlift(const PxKeys *keys, Node *param);
extern Node *px_volatile_filter(const RelOptInfo *rel);
extern PxKeys *px_find_keys(PlannerInfo *root, RelOptInfo *rel, List *conditions);
extern PxKeys *px_opaque_keys(const PlannerInfo *root, const RelOptInfo *rel);

#endif /* PX_KEYS_H */
