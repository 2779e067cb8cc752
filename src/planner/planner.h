/*
 * planner.h
 *	  The planner's hooks, and the loop that plans until all that was costed as batched
 *	  is.
 */
#ifndef PX_PLANNER_H
#define PX_PLANNER_H

#include "planner/state.h"

typedef struct PxRelationSetting PxRelationSetting;

extern void px_hook_planner(void);

#endif /* PX_PLANNER_H */
