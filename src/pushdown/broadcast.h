/*
 * broadcast.h
 *	  A small table that is sent to the shards as arrays.
 */
#ifndef PX_BROADCAST_H
#define PX_BROADCAST_H

#include "nodes/parsenodes.h"

typedef struct PxBroadcast
{
	Query *query;	  /* gives its rows, and refers to nothing outside itself */
	int nkeys;		  /* so many of its first columns are taken to be unique; may be 0 */
	double most_rows; /* that are worth sending */
	const Alias *entry; /* the eref of the entry that stands for it */
} PxBroadcast;

extern bool px_can_broadcast_column(const Var *column);
extern RangeTblEntry *px_make_broadcast_entry(PxBroadcast *broadcast);
extern PxBroadcast *px_broadcast_at(const RangeTblEntry *rte);
extern bool px_has_broadcast_entry(Query *query);
extern List *px_unnest_broadcasts(Query *closed, int nparams);
extern Query *px_with_broadcast_queries(Query *query, const List *broadcasts);
extern Node *px_make_broadcast_link(const PxBroadcast *broadcast);
extern List *px_broadcast_types(const PxBroadcast *broadcast);
extern List *px_broadcast_arrays(const PxBroadcast *broadcast, Expr *record);

#endif /* PX_BROADCAST_H */
