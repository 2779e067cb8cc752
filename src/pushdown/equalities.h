/*
 * equalities.h
 *	  What a statement's conditions say of each column.
 */
#ifndef PX_EQUALITIES_H
#define PX_EQUALITIES_H

#include "nodes/pathnodes.h"

#include "deparse/sendable.h"

typedef struct PxEqualities PxEqualities;

extern PxEqualities *px_create_equalities(void);
extern void px_read_conditions(PxEqualities *equalities, Node *tree);
extern void px_add_equality(PxEqualities *equalities, PxColumn from, PxColumn to);
extern void px_add_restriction(PxEqualities *equalities, PxColumn column, Expr *test);

extern PxColumn px_column_of(const Query *level, const Var *var);
extern Var *px_as_column(Node *expr);
extern bool px_equates_columns(Node *condition, Node **left, Node **right);
extern bool px_implies_equality(PxEqualities *equalities, PxColumn from, PxColumn to);
extern bool px_follows(PxEqualities *equalities, PxColumn follower, PxColumn leader);
extern List *px_restrictions_on(PxEqualities *equalities, const RangeTblEntry *table);

extern Expr *px_as_key_test(Expr *condition, Relids own);
extern bool px_is_equality_test(const Expr *test);
extern Expr *px_restate_test(Expr *test, Var *column);

/* The two arguments of a key test: its column, and what that is compared with. */
static inline List *
px_operands_of(const Expr *test)
{
	return IsA(test, OpExpr) ? ((const OpExpr *) test)->args
							 : ((const ScalarArrayOpExpr *) test)->args;
}

#endif /* PX_EQUALITIES_H */
