/*
 * paths.h
 *	  Makes the paths of foreign tables and of the members of subtrees.
 */
#ifndef PX_PATHS_PATHS_H
#define PX_PATHS_PATHS_H

#include "nodes/pathnodes.h"

extern Path *px_make_bare_path(RelOptInfo *rel, ParamPathInfo *params);
extern const char *px_obstacle_to_own_keys(PlannerInfo *root, RelOptInfo *rel);
extern const char *px_obstacle_to_batches(const RelOptInfo *rel);
extern Path *px_make_path(PlannerInfo *root, RelOptInfo *rel, ParamPathInfo *params,
						  List *pathkeys);
extern Path *px_make_joined_path(PlannerInfo *root, RelOptInfo *rel,
								 ParamPathInfo *params);
extern bool px_looks_rows_up(const RelOptInfo *rel);
extern Path *px_make_lookup_path(RelOptInfo *rel, ParamPathInfo *params);

#endif /* PX_PATHS_PATHS_H */
