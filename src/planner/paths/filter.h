/*
 * filter.h
 *	  Decides which of a relation's own conditions are sent.
 */
#ifndef PX_PATHS_FILTER_H
#define PX_PATHS_FILTER_H

#include "planner/scope/rel.h"

extern const char *px_obstacle_in_domains(Node *exprs);
extern Node *px_volatile_filter(const RelOptInfo *rel);
extern const char *px_obstacle_to_premises(const RelOptInfo *rel);
extern void px_guess_selectivities(RelOptInfo *rel);
extern bool px_is_sent_as_stock(const RelOptInfo *rel, RestrictInfo *condition);
extern const PxFilters *px_filters_of(const RelOptInfo *rel);
extern double px_rarity_of_matches(const RelOptInfo *rel);
extern bool px_sends_all_as_stock(const RelOptInfo *rel);

#endif /* PX_PATHS_FILTER_H */
