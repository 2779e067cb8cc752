/*
 * place.h
 *	  What it takes to evaluate an expression of a relation on its server.
 */
#ifndef PX_PATHS_PLACE_H
#define PX_PATHS_PLACE_H

#include "nodes/pathnodes.h"

#include "deparse/parameters.h"
#include "deparse/sendable.h"
#include "nodes.h"

/* An expression as a remote query would have it. */
typedef struct PxClosed
{
	Node *expr;
	List *args;	   /* for its parameters */
	List *columns; /* of the relation, that it reads */
	PxNeeds needs;
} PxClosed;

extern Query *px_make_level(const RangeTblEntry *model);
extern Node *px_close(const RelOptInfo *rel, Node *expr, bool as_stock,
					  PxParameters *parameters);
extern List *px_columns_in(Node *expr, int varno);
extern PxClosed px_examine_closed(const RelOptInfo *rel, Node *expr, List *operands,
								  const SortGroupClause *order);
extern bool px_closed_may_fail(const PxClosed *closed);
extern const char *px_assume(const RelOptInfo *rel, const PxClosed *closed,
							 List **premises);
extern bool px_is_bare_equality(const Node *closed, const Var **column,
								const Param **param);
extern PxConditionPlan *px_describe_condition(const RelOptInfo *rel,
											  const PxClosed *closed, PxPlace place);

#endif /* PX_PATHS_PLACE_H */
