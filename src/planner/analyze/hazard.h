/*
 * hazard.h
 *	  The ways in which reading a plan's rows too early could be noticed.
 */
#ifndef PX_HAZARD_H
#define PX_HAZARD_H

#include "side_effects.h"
#include "planner/scope/scope.h"

/* A finished plan, and what is known of it as a whole.  Only effects.c writes it. */
typedef struct PxAnalysis
{
	PxScope *scope;
	PlannedStmt *statement;
	int cursor_options;
	List *init_plans; /* the SubPlan of each */
	List *writes;	  /* of PxWriteReport */
	PxEffects effects;
	bool is_volatile;
	int *subplan_hazards; /* by plan_id, and 0 until hazard.c has filled it in */
} PxAnalysis;

extern PxHazards px_driving_hazards(const PxAnalysis *analysis, Plan *plan, bool of_join);
extern const char *px_driving_culprit(const PxAnalysis *analysis, Plan *plan,
									  PxHazards hazard);

#endif /* PX_HAZARD_H */
