/*
 * function_calls.h
 *	  Turns a statement's calls of look-ups into correlated subqueries, where that pays.
 */
#ifndef PX_FUNCTION_CALLS_H
#define PX_FUNCTION_CALLS_H

#include "nodes/params.h"
#include "nodes/parsenodes.h"

#include "planner/state.h"

extern List *px_find_rare_calls(Query *statement, ParamListInfo params);

typedef struct PxFunctionRewrite PxFunctionRewrite;

extern void px_watch_functions(void);
extern bool px_may_rewrite_call(const FuncExpr *call);
extern bool px_calls_lookups(Query *query);
extern PxFunctionRewrite *px_create_function_rewrite(ParamListInfo params,
													 List *disabled);
extern bool px_rewrite_functions(PxFunctionRewrite *rewrite, Query *query);
extern bool px_confirm_functions(PxFunctionRewrite *rewrite,
								 const PxPlannerState *planning, PlannedStmt *statement);

#endif /* PX_FUNCTION_CALLS_H */
