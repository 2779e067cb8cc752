/*
 * write.h
 *	  Puts PxWrite nodes into a finished plan.
 */
#ifndef PX_FINISH_WRITE_H
#define PX_FINISH_WRITE_H

#include "plan/scope/scope.h"

extern PlannedStmt *px_finish_writes(PxScope *scope, PlannedStmt *statement);

#endif /* PX_FINISH_WRITE_H */
