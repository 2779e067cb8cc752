/*
 * assumption.h
 *	  What a plan takes to be true of a remote table.
 */
#ifndef PX_ASSUMPTION_H
#define PX_ASSUMPTION_H

#include "nodes/pathnodes.h"

#include "deparse/sendable.h"
#include "nodes.h"
#include "remote/facts.h"

extern PxConditionPlan *px_make_condition(const PxNeeds *needs, List *columns);
extern PxAssumptionPlan *px_make_assumption(Oid table, const PxNeeds *needs,
											List *columns);
extern const char *px_reason_in_needs(const PxNeeds *needs, Oid serverid);
extern const char *px_reason_against_assumption(const PxAssumptionPlan *assumption,
												Oid userid);
extern void px_depend_on_functions(PlannerGlobal *glob, const List *functions);

#endif /* PX_ASSUMPTION_H */
