/*
 * owner.h
 *	  Gives read-aheads to the plan nodes that evaluate batched SubPlans.
 */
#ifndef PX_OWNER_H
#define PX_OWNER_H

#include "planner/finish/driver.h"

extern Plan *px_feed_subplans(const PxAnalysis *analysis,
							  PxDriver *const *subplan_drivers, Plan *owner,
							  PxConsumer consumer);

#endif /* PX_OWNER_H */
