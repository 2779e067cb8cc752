/*
 * paths.h
 *	  Stand-ins for postgres_fdw's callbacks that add paths.
 */
#ifndef PX_PATHS_H
#define PX_PATHS_H

#include "planner/scope/scope.h"

extern void px_adopt_table(PlannerInfo *root, RelOptInfo *rel, Oid table,
						   const FdwRoutine *routine, PxScope *scope,
						   const PxSharing *sharing);
extern bool px_is_async_capable(ForeignPath *path);
extern void px_size_table(PlannerInfo *root, RelOptInfo *rel, Oid table);
extern void px_add_table_paths(PlannerInfo *root, RelOptInfo *rel, Oid table);

#endif /* PX_PATHS_H */
