/*
 * equalities.h
 *	  Where each column comes from, and what a statement's conditions say of it.
 */
#ifndef PX_EQUALITIES_H
#define PX_EQUALITIES_H

#include "nodes/pathnodes.h"

#include "deparse/sendable.h"

typedef struct PxOrigin
{
	Node *expr;			  /* a column of the table, or what stands where the trail ends */
	RangeTblEntry *table; /* NULL in the second case */
	bool takes_conditions; /* one on the column can be applied to the table instead */
	bool is_exact; /* every value is the origin's, and none a NULL that is made up */
} PxOrigin;

extern bool px_has_limit(const Query *query);
extern List *px_outputs_of(const Query *query);
extern CommonTableExpr *px_find_cte(const List *levels, const RangeTblEntry *rte);
extern PxOrigin px_origin_of(Query *query, const TargetEntry *output, List *levels);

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
