/*
 * read_ahead_plan.h
 *	  Decides what may be read ahead and how far, and connects a PxReadAhead to its
 *	  loops.
 */
#ifndef PX_READ_AHEAD_PLAN_H
#define PX_READ_AHEAD_PLAN_H

#include "planner/loops.h"

extern void px_set_read_limit(const PxAnalysis *analysis, Plan *read_ahead,
							  const PxLoop *loop, PxConsumer consumer);
extern bool px_may_spare_errors(const PxAnalysis *analysis, Plan *plan,
								PxConsumer consumer);

extern void px_add_key_source(const PxAnalysis *analysis, Plan *read_ahead, PxLoop *loop,
							  List *params, List *args, Expr *guard, PxConsumer consumer);

#endif /* PX_READ_AHEAD_PLAN_H */
