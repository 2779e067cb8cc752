/*
 * leftover.h
 *	  Leaves to postgres_fdw the query levels that only it can send.
 */
#ifndef PX_PATHS_LEFTOVER_H
#define PX_PATHS_LEFTOVER_H

#include "nodes/pathnodes.h"

extern bool px_should_leave_over(PlannerInfo *root, RelOptInfo *rel);
extern void px_leave_over(PlannerInfo *root, RelOptInfo *rel, Oid table);

#endif /* PX_PATHS_LEFTOVER_H */
