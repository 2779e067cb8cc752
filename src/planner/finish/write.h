/*
 * write.h
 *	  Puts PxWrite nodes into a finished plan.
 */
#ifndef PX_FINISH_WRITE_H
#define PX_FINISH_WRITE_H

#include "planner/analyze/hazard.h"
#include "planner/rewrite/routed.h"

extern void px_finish_writes(const PxScope *scope, PlannedStmt *statement,
							 const List *writes, const PxRoutedWrites *routed);
extern bool px_is_written(const PxAnalysis *analysis, const PxScan *scan);
extern bool px_seals(const PxAnalysis *analysis, Plan *plan);

#endif /* PX_FINISH_WRITE_H */
