/*
 * calls.h
 *	  The SubPlans or other calls in an expression.
 */
#ifndef PX_CALLS_H
#define PX_CALLS_H

#include "nodes/primnodes.h"

/* A call, and what must be true for it to run; NULL if nothing is known. */
typedef struct PxCall
{
	union
	{
		Node *node;
		SubPlan *subplan; /* if that is what it is */
	};
	Expr *guard;
	bool is_certain; /* to be made for each row, and not by another call's arguments */
} PxCall;

extern List *px_find_calls(Node *expr, bool (*is_call)(Node *node),
						   bool within_aggregates);
extern List *px_calls_in(Node *expr, bool within_aggregates);

#endif /* PX_CALLS_H */
