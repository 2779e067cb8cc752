/*
 * subplans.h
 *	  Finds a plan's SubPlans, and the place for the read-ahead that predicts their keys.
 */
#ifndef PX_SUBPLANS_H
#define PX_SUBPLANS_H

#include "nodes/primnodes.h"

#include "planner/demand.h"
#include "planner/loops.h"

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

extern Plan *px_add_subplan_key_sources(const PxAnalysis *analysis,
										PxLoop *const *subplan_loops, Plan *owner,
										PxConsumer consumer);

extern List *px_lift_init_plans(const PxAnalysis *analysis, List **lifted,
								const Plan *owner);

#endif /* PX_SUBPLANS_H */
