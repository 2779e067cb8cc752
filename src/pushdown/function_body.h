/*
 * function_body.h
 *	  Says which SQL functions are look-ups, and makes the subquery that stands for a
 *	  call.
 */
#ifndef PX_FUNCTION_BODY_H
#define PX_FUNCTION_BODY_H

#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"

extern void px_watch_bodies(void);
extern bool px_may_be_lookup(const FuncExpr *call);
extern bool px_is_lookup(const FuncExpr *call);
extern int px_tables_of_lookup(const FuncExpr *call);
extern Query *px_read_body(const FuncExpr *call);

extern void px_hook_lookups(void);
extern SubLink *px_make_lookup(const FuncExpr *call, Query *body, int number);
extern Query *px_body_of_lookup(const SubLink *link);
extern int px_lookup_number(const PlannerInfo *root);

#endif /* PX_FUNCTION_BODY_H */
