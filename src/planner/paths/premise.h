/*
 * premise.h
 *	  What must be true of a table, for its shard to do what stock does here.
 */
#ifndef PX_PREMISE_H
#define PX_PREMISE_H

#include "nodes/pathnodes.h"

#include "nodes.h"

extern PxPremisePlan *px_make_premise(const RelOptInfo *table, List *conditions);
extern Node *px_in_terms_of(PlannerInfo *root, Node *expr, const RelOptInfo *member);
extern Expr *px_as_compared(Expr *value, Oid collation);
extern bool px_assumes_anything(const List *premises);
extern bool px_can_check_in_time(const RelOptInfo *table);
extern bool px_may_hold(const RelOptInfo *table, PxConditionPlan *condition);
extern bool px_anyone_may_call(PlannerInfo *root, Node *expr);
extern bool px_find_premises(PlannerInfo *root, const RelOptInfo *rel, Node *work,
							 List **premises);

#endif /* PX_PREMISE_H */
