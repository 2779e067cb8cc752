/*
 * value.h
 *	  Stable expressions that are sent as parameters.
 */
#ifndef PX_VALUE_H
#define PX_VALUE_H

#include "planner/scope/scope.h"

extern bool px_is_value(Node *expr);
extern int px_value_number(const Node *node);
extern Expr *px_lift_values(PxScope *scope, Expr *expr);

#endif /* PX_VALUE_H */
