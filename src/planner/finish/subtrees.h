/*
 * subtrees.h
 *	  Completes a finished plan with what core could not know of its subtrees.
 */
#ifndef PX_FINISH_SUBTREES_H
#define PX_FINISH_SUBTREES_H

#include "planner/scope/scope.h"

extern List *px_finish_subtrees(PxScope *scope, PlannedStmt *statement);

#endif /* PX_FINISH_SUBTREES_H */
