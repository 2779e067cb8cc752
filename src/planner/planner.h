/*
 * planner.h
 *	  Installs the planner's side of pxrescan.
 */
#ifndef PX_PLANNER_H
#define PX_PLANNER_H

extern void px_hook_planner(void);

#endif /* PX_PLANNER_H */
