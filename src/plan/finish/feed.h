/*
 * feed.h
 *	  Describes how driving rows will set a rescan's parameters.
 */
#ifndef PX_FEED_H
#define PX_FEED_H

#include "nodes.h"

/* A SubPlan, and what must be true for it to run; NULL if nothing is known. */
typedef struct PxCall
{
	SubPlan *subplan;
	Expr *guard;
} PxCall;

extern List *px_calls_in(Node *expr, bool within_aggregates);
extern List *px_trace_sources(const Plan *driver, const List *args,
							  const Bitmapset *links);

#endif /* PX_FEED_H */
