/*
 * pace.h
 *	  How far a read-ahead may run ahead of its consumer.
 */
#ifndef PX_PACE_H
#define PX_PACE_H

#include "planner/finish/driver.h"

extern void px_set_pace(const PxAnalysis *analysis, Plan *read_ahead,
						const PxDriver *driver, PxConsumer consumer);
extern void px_add_feed(Plan *read_ahead, PxFeedPlan *feed);
extern bool px_may_spare_errors(const PxAnalysis *analysis, Plan *plan,
								PxConsumer consumer);

#endif /* PX_PACE_H */
