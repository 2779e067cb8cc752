/*
 * cost.h
 *	  Says what it costs to send a foreign scan keys, and to pull its rows.
 */
#ifndef PX_COST_H
#define PX_COST_H

#include "nodes/pathnodes.h"

#include "planner/paths.h"

extern bool px_lacks_index(const RelOptInfo *rel, const PxKeys *keys);
extern double px_pruning_factor(PlannerInfo *root, const RelOptInfo *rel,
								const PxKeys *keys);
extern Cost px_cost_of_key(PlannerInfo *root, const RelOptInfo *rel, const PxKeys *keys,
						   double rows, double loops);
extern double px_pull_fraction(PlannerInfo *root, RelOptInfo *rel, const PxKeys *keys);
extern Cost px_cost_of_pull(PlannerInfo *root, RelOptInfo *rel, const PxKeys *keys);
extern Cost px_cost_of_needless_locks(PlannerInfo *root, const RelOptInfo *rel);
extern Cost px_cost_of_first_row(const RelOptInfo *rel);
extern Cost px_cost_of_lookup(const RelOptInfo *rel, const List *columns, double rows);
extern int px_row_bound(PlannerInfo *root, List *pathkeys);
extern double px_fewest_rows(const PlannerInfo *root, Relids set, const RelOptInfo *rel);

#endif /* PX_COST_H */
