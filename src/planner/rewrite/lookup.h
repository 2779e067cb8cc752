/*
 * lookup.h
 *	  Makes the subquery that stands for one call of a look-up.
 */
#ifndef PX_LOOKUP_H
#define PX_LOOKUP_H

#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"

extern void px_hook_lookups(void);
extern SubLink *px_make_lookup(const FuncExpr *call, Query *body, int number);
extern Query *px_body_of_lookup(const SubLink *link);
extern int px_lookup_number(const Plan *subplan);

#endif /* PX_LOOKUP_H */
