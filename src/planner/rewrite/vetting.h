/*
 * vetting.h
 *	  Checks that the look-ups in a finished plan are batched, and do as calls would.
 */
#ifndef PX_VETTING_H
#define PX_VETTING_H

#include "planner/scope/scope.h"

extern bool px_can_open_tables(PlannedStmt *statement);
extern bool px_lookup_is_sound(const PxScope *scope, PlannedStmt *statement, int number);

#endif /* PX_VETTING_H */
