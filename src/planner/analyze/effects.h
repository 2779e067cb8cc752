/*
 * effects.h
 *	  What a statement may do between two rows.
 */
#ifndef PX_EFFECTS_H
#define PX_EFFECTS_H

#include "planner/analyze/hazard.h"

extern PxAnalysis *px_analyze_statement(PxScope *scope, PlannedStmt *statement,
										int cursor_options, List *writes);
extern bool px_may_be_overtaken(const PxAnalysis *analysis);

#endif /* PX_EFFECTS_H */
