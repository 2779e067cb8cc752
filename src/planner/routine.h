/*
 * routine.h
 *	  Puts pxrescan's planner callbacks in place of postgres_fdw's.
 */
#ifndef PX_ROUTINE_H
#define PX_ROUTINE_H

#include "planner/scope/scope.h"

typedef struct PxRelationSetting PxRelationSetting;

extern void px_hook_relations(void);
extern void px_plan_relations_in(PxScope *scope);
extern PxRelationSetting *px_suspend_relations(void);
extern void px_resume_relations(PxRelationSetting *suspended);

#endif /* PX_ROUTINE_H */
