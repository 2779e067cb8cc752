/*
 * exprs.h
 *	  What makefuncs.h and nodeFuncs.h lack for expressions and queries.
 */
#ifndef PX_EXPRS_H
#define PX_EXPRS_H

#include "nodes/pathnodes.h"
#include "nodes/pg_list.h"

extern Node *px_without_relabel(Node *expr);
extern Expr *px_make_bigint(int64 value);
extern Expr *px_make_param(ParamKind kind, int id, const Node *model);
extern Expr *px_make_call(Oid function, List *args);
extern Expr *px_make_test(Oid op, Expr *left, Expr *right, Oid collation);
extern Expr *px_make_null_test(Expr *arg, NullTestType type);
extern Expr *px_make_boolean_test(Expr *arg, BoolTestType type);
extern Expr *px_make_cast(Expr *expr, Oid type);
extern Var *px_make_var(int varno, int attno, const Node *model);
extern Var *px_make_table_var(int varno, Oid table, int attno);
extern bool px_equal_means_identical(const Node *expr);
extern bool px_is_integer(Oid type);
extern Query *px_make_select(void);
extern Node *px_make_from_item(int rtindex);
extern RangeTblEntry *px_make_unused_entry(void);
extern RangeTblEntry *px_make_subquery_entry(Query *subquery, const char *name);
extern Relids px_entries_in(const Node *item);
extern List *px_writes_in(Query *statement);
extern Relids px_entries_read_by(Node *tree, int levelsup);
extern List *px_columns_read_by(Node *expr);
extern bool px_is_grouped(const Query *query);
extern bool px_only_joins(const Query *query);
extern SortGroupClause *px_make_group_clause(TargetEntry *output);
extern Node *px_copy_keeping_erefs(Node *tree);
extern Node *px_make_quals(List *conditions);
extern Expr *px_make_if(Expr *condition, Expr *result, Expr *otherwise);

typedef struct PxExprIndex PxExprIndex;

extern int px_find_expr(PxExprIndex **index, const List *list, const Node *expr);

#endif /* PX_EXPRS_H */
