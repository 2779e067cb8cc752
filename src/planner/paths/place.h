/*
 * place.h
 *	  What it takes to evaluate a condition on the other server.
 */
#ifndef PX_PLACE_H
#define PX_PLACE_H

#include "nodes/pathnodes.h"

#include "nodes.h"

extern bool px_is_bare_equality(const Expr *clause, const RelOptInfo *rel,
								const Var **column, const Param **param);
extern bool px_is_same_on_any_server(Node *expr);
extern PxConditionPlan *px_describe_condition(const RelOptInfo *rel, Expr *clause,
											  PxPlace place);

#endif /* PX_PLACE_H */
