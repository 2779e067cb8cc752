/*
 * origin.h
 *	  Follows a column down to the table that it comes from.
 */
#ifndef PX_ORIGIN_H
#define PX_ORIGIN_H

#include "nodes/pathnodes.h"

typedef struct PxOrigin
{
	Node *expr;			  /* a column of the table, or what stands where the trail ends */
	RangeTblEntry *table; /* NULL in the second case */
	bool takes_conditions; /* one on the column can be applied to the table instead */
	bool is_exact; /* every value is the origin's, and none a NULL that is made up */
} PxOrigin;

extern bool px_has_limit(const Query *query);
extern bool px_output_takes_conditions(Query *query, const TargetEntry *output);
extern List *px_outputs_of(const Query *query);
extern CommonTableExpr *px_find_cte(const List *levels, const RangeTblEntry *rte);
extern PxOrigin px_origin_of(Query *query, const TargetEntry *output, List *levels);

#endif /* PX_ORIGIN_H */
