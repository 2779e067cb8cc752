/*
 * readahead.h
 *	  Decides what may be read ahead and how far, and connects a PxReadAhead to its
 *	  loops.
 */
#ifndef PX_READAHEAD_H
#define PX_READAHEAD_H

#include "planner/loops.h"

extern void px_set_pace(const PxAnalysis *analysis, Plan *read_ahead,
						const PxDriver *driver, PxConsumer consumer);
extern bool px_may_spare_errors(const PxAnalysis *analysis, Plan *plan,
								PxConsumer consumer);

extern void px_feed(const PxAnalysis *analysis, Plan *read_ahead, PxDriver *driver,
					List *params, List *args, Expr *guard, PxConsumer consumer);

#endif /* PX_READAHEAD_H */
