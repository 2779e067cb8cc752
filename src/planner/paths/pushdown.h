/*
 * pushdown.h
 *	  Stand-ins for postgres_fdw's callbacks for joins and upper relations.
 */
#ifndef PX_PUSHDOWN_H
#define PX_PUSHDOWN_H

#include "nodes/pathnodes.h"

extern RelOptInfo *px_first_table(const PlannerInfo *root, const RelOptInfo *join);
extern bool px_has_too_many_columns(const List *columns);
extern void px_add_join_paths(PlannerInfo *root, RelOptInfo *join, RelOptInfo *outer,
							  RelOptInfo *inner, JoinType type, JoinPathExtraData *extra);
extern int px_print_portably(const RelOptInfo *rel);
extern void px_add_stock_upper_paths(PlannerInfo *root, UpperRelationKind stage,
									 RelOptInfo *input, RelOptInfo *output, void *extra);
extern void px_add_upper_paths(PlannerInfo *root, UpperRelationKind stage,
							   RelOptInfo *input, RelOptInfo *output, void *extra);

#endif /* PX_PUSHDOWN_H */
