/*
 * finish.h
 *	  Walks a finished plan, and wraps each nested loop and SubPlan that has a batched
 *	  scan.
 */
#ifndef PX_FINISH_H
#define PX_FINISH_H

#include "planner/demand.h"
#include "planner/state.h"
#include "planner/write_plan.h"

typedef struct PxFinishReport
{
	int batched_rewrites;		/* how many of the rewritten INs send keys */
	bool needs_subtransactions; /* to predict keys that may fail */
} PxFinishReport;

extern PxFinishReport px_finish_plan(PxPlannerState *planning, PlannedStmt *statement,
									 int cursor_options, const PxRoutedWrites *routed);

#endif /* PX_FINISH_H */
