/*
 * exprs.h
 *	  What makefuncs.h and nodeFuncs.h lack for expression nodes.
 */
#ifndef PX_EXPRS_H
#define PX_EXPRS_H

#include "nodes/primnodes.h"

extern Node *px_without_relabel(Node *expr);
extern Expr *px_make_bigint(int64 value);
extern Expr *px_make_param(ParamKind kind, int id, const Node *model);
extern Expr *px_make_call(Oid function, List *args);
extern Expr *px_make_test(Oid op, Expr *left, Expr *right, Oid collation);
extern Expr *px_make_null_test(Expr *arg, NullTestType type);
extern Expr *px_make_boolean_test(Expr *arg, BoolTestType type);
extern Expr *px_make_if(Expr *condition, Expr *result, Expr *otherwise);

#endif /* PX_EXPRS_H */
