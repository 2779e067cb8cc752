/*
 * feed.h
 *	  Describes how driving rows will set a PxRescan's parameters.
 */
#ifndef PX_FEED_H
#define PX_FEED_H

#include "planner/finish/driver.h"

extern void px_feed(const PxAnalysis *analysis, Plan *read_ahead, PxDriver *driver,
					List *params, List *args, Expr *guard, PxConsumer consumer);

#endif /* PX_FEED_H */
