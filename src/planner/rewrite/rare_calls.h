/*
 * rare_calls.h
 *	  Finds the calls of look-ups that are made too seldom to be worth planning.
 */
#ifndef PX_RARE_CALLS_H
#define PX_RARE_CALLS_H

#include "nodes/params.h"
#include "nodes/parsenodes.h"

extern List *px_find_rare_calls(Query *statement, ParamListInfo params);

#endif /* PX_RARE_CALLS_H */
