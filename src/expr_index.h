/*
 * expr_index.h
 *	  Finds an expression in a long list, without comparing it with every member.
 */
#ifndef PX_EXPR_INDEX_H
#define PX_EXPR_INDEX_H

#include "nodes/pg_list.h"

typedef struct PxExprIndex PxExprIndex;

extern int px_find_expr(PxExprIndex **index, const List *list, const Node *expr);

#endif /* PX_EXPR_INDEX_H */
