/*
 * finish.h
 *	  The pass that adds pxrescan's nodes to a finished plan.
 */
#ifndef PX_FINISH_H
#define PX_FINISH_H

#include "planner/rewrite/routed.h"
#include "planner/scope/scope.h"

typedef struct PxFinishReport
{
	int batched_rewrites;		/* how many of the rewritten INs send keys */
	bool needs_subtransactions; /* to predict keys that may fail */
} PxFinishReport;

extern PxFinishReport px_finish_plan(PxScope *scope, PlannedStmt *statement,
									 int cursor_options, const PxRoutedWrites *routed);

#endif /* PX_FINISH_H */
