/*
 * plan.h
 *	  Installs the planner's side of pxrescan.
 */
#ifndef PX_PLAN_H
#define PX_PLAN_H

extern void px_hook_planner(void);
extern void px_hook_relations(void);

#endif /* PX_PLAN_H */
