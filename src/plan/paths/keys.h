/*
 * keys.h
 *	  Finds the conditions of a foreign table's scan that keys can be sent for.
 */
#ifndef PX_KEYS_H
#define PX_KEYS_H

#include "plan/scope/scope.h"

typedef struct PxKeys
{
	List *conditions; /* all of the RestrictInfos, as postgres_fdw is to see them */
	List *keyed;	  /* those that hold a key and are sent */
	List *originals;  /* the same, as the query has them */
	List *lifted;	  /* what each placeholder in them stands for */

	List *columns;		   /* that the keyed conditions mention */
	List *ordered_columns; /* those whose collation matters beyond equality */
	bool has_odd_column;   /* a system column or the whole row */
	AttrNumber any_column;
	uint32 shape;
	bool compared_locally;
	bool plain_join;
	bool has_join_key;
	bool is_insecure; /* a join condition would run ahead of a security qual */
	int rewrite;
} PxKeys;

extern PxKeys *px_find_keys(PlannerInfo *root, RelOptInfo *rel, List *conditions);
extern bool px_varies(PlannerInfo *root, const RelOptInfo *rel, Node *expr);
extern bool px_is_shippable(PlannerInfo *root, RelOptInfo *rel, RestrictInfo *condition);
extern Node *px_unlift(const PxKeys *keys, Node *param);

#endif /* PX_KEYS_H */
