/*
 * varying.h
 *	  Which expressions change from one driving row to the next.
 */
#ifndef PX_PATHS_VARYING_H
#define PX_PATHS_VARYING_H

#include "nodes/pathnodes.h"

extern SubPlan *px_init_plan_for(const PlannerInfo *root, int paramid);
extern bool px_reads_init_plan(PlannerInfo *root, Node *expr);
extern bool px_varies(PlannerInfo *root, const RelOptInfo *rel, Node *expr);

#endif /* PX_PATHS_VARYING_H */
