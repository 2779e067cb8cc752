/*
 * stage.h
 *	  Turns a SubPlan's InitPlans into its arguments.
 */
#ifndef PX_STAGE_H
#define PX_STAGE_H

#include "planner/analyze/hazard.h"

extern List *px_lift_init_plans(const PxAnalysis *analysis, List **lifted,
								const Plan *owner);

#endif /* PX_STAGE_H */
