/*
 * eager.h
 *	  Joins a relation's groups in place of its rows.
 */
#ifndef PX_EAGER_H
#define PX_EAGER_H

#include "nodes/pathnodes.h"

extern bool px_may_be_absent(const PlannerInfo *root, const RelOptInfo *table);
extern List *px_tables_to_group_first(const PlannerInfo *root);
extern List *px_joined_columns(const RelOptInfo *table);
extern Path *px_join_groups(PlannerInfo *root, const RelOptInfo *table, Path *groups);

#endif /* PX_EAGER_H */
