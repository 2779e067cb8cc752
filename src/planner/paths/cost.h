/*
 * cost.h
 *	  Costs of batches and of pulls, in the planner's units.
 */
#ifndef PX_COST_H
#define PX_COST_H

#include "planner/paths/keys.h"

/* Tips a near tie towards sorting or aggregating on the shard. */
#define PX_PUSHDOWN_BIAS 0.9

extern bool px_lacks_index(const RelOptInfo *rel, const PxKeys *keys);
extern double px_pruning_factor(PlannerInfo *root, const RelOptInfo *rel,
								const PxKeys *keys);
extern Cost px_cost_of_key(PlannerInfo *root, const RelOptInfo *rel, const PxKeys *keys,
						   double rows, double loops);
extern double px_pull_fraction(PlannerInfo *root, RelOptInfo *rel, const List *keyed);
extern Cost px_cost_of_pull(PlannerInfo *root, RelOptInfo *rel, const PxKeys *keys);
extern Cost px_cost_of_transfer(const RelOptInfo *table, double rows);
extern bool px_is_known_to_be_indexed(PlannerInfo *root, RelOptInfo *rel,
									  List *conditions);
extern bool px_can_search_for_each_key(PlannerInfo *root, RelOptInfo *rel);
extern Cost px_cost_of_remote_groups(const RelOptInfo *rel, double share);
extern Cost px_cost_of_remote_join(RelOptInfo *join, const RelOptInfo *outer,
								   const RelOptInfo *inner);
extern int px_constant_limit(const Query *query);
extern int px_row_bound(PlannerInfo *root, const RelOptInfo *rel, const Path *path);
extern List *px_take_paths(RelOptInfo *rel);
extern void px_add_adjusted(RelOptInfo *rel, List *paths, double factor, Cost surcharge);
extern double px_fewest_rows(const PlannerInfo *root, Relids set, const RelOptInfo *rel);

#endif /* PX_COST_H */
