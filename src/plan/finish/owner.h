/*
 * owner.h
 *	  Gives read-aheads to the plan nodes that evaluate batched SubPlans.
 */
#ifndef PX_OWNER_H
#define PX_OWNER_H

#include "plan/finish/driver.h"

extern Plan *px_feed_subplans(PxWeave *weave, Plan *owner, PxDemand demand);

#endif /* PX_OWNER_H */
