/*
 * star.h
 *	  Describes a query level as large foreign tables, and what is joined to them.
 */
#ifndef PX_STAR_H
#define PX_STAR_H

#include "pushdown/join_tree.h"
#include "pushdown/subtree.h"

/* What may be put into a broadcast, which is read before the statement is run. */
typedef struct PxEarlyWork
{
	bool may_fail;		 /* the level is sure to be run */
	bool may_be_mutable; /* no setting can change before it is */
} PxEarlyWork;

typedef enum PxJoinKind
{
	PX_INNER,
	PX_LEFT,
	PX_SEMI, /* IN or EXISTS */
	PX_ANTI
} PxJoinKind;

/* Some of the level's relations, which go to the shards or stay here together. */
typedef struct PxTableSet
{
	PxJoinKind kind;
	Query *level;	 /* that has them: the star's own, or the subquery of IN or EXISTS */
	List *items;	 /* of its FROM list */
	List *filters;	 /* the conditions that are applied before they are joined */
	List *links;	 /* the conditions by which they are joined */
	JoinExpr *join;	 /* for a left join */
	Node *condition; /* the star's that has the IN or EXISTS */
	SubLink *sublink;

	/* pairs of expressions, its own and the others', that the links equate */
	List *keys;
	List *other_keys;

	bool is_on_shards; /* already, beside the fact tables */
	bool can_be_sent;
} PxTableSet;

typedef struct PxStar
{
	Query *level; /* a copy, without its FROM clause */

	/*
	 * The first are the fact tables, and the rest are dimensions.  The links of one read
	 * only those before it.
	 */
	List *sets;
	List *conditions;	   /* of the level, but for the filters */
	PxPlacement placement; /* of the fact tables */
} PxStar;

extern bool px_find_star(PxPushdown *pushdown, Query *level, const List *outer_levels,
						 PxEarlyWork early, PxStar *star);
extern Relids px_entries_of_set(const PxTableSet *set);
extern Query *px_select_from_set(const PxTableSet *set, List *exprs);
extern List *px_columns_of_set(const PxStar *star, const PxTableSet *set);
extern bool px_has_gate(Node *item);
extern bool px_is_self_contained(Query *query);
extern Query *px_broadcast_sets(PxStar *star, const List *sets, const List *broadcasts);

#endif /* PX_STAR_H */
