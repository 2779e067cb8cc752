/*
 * calls.h
 *	  The SubPlans in an expression.
 */
#ifndef PX_CALLS_H
#define PX_CALLS_H

#include "nodes/primnodes.h"

/* A SubPlan, and what must be true for it to run; NULL if nothing is known. */
typedef struct PxCall
{
	SubPlan *subplan;
	Expr *guard;
	bool is_certain; /* to be made for each row, and not by another call's arguments */
} PxCall;

extern List *px_calls_in(Node *expr, bool within_aggregates);

#endif /* PX_CALLS_H */
