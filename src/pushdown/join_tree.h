/*
 * join_tree.h
 *	  Takes the joins of a query level apart, and puts them together in another order.
 */
#ifndef PX_JOIN_TREE_H
#define PX_JOIN_TREE_H

#include "nodes/pathnodes.h"

/* Stands for "items LEFT JOIN ... LEFT JOIN ... WHERE conditions". */
typedef struct PxJoins
{
	List *items;
	List *left_joins; /* JoinExprs, whose left sides are to be ignored */
	List *conditions;
} PxJoins;

extern bool px_can_merge_subquery(const Query *level, const RangeTblEntry *rte);
extern Query *px_take_joins_apart(Query *level, const List *outer_levels, PxJoins *joins);
extern FromExpr *px_put_joins_together(Query *level, PxJoins first, PxJoins rest);

#endif /* PX_JOIN_TREE_H */
