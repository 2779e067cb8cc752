/*
 * parameters.h
 *	  Takes out of a query what is to be computed here, and sent as parameters.
 */
#ifndef PX_PARAMETERS_H
#define PX_PARAMETERS_H

#include "nodes/pathnodes.h"

#include "exprs.h"

/* Kept from one call to the next, for the parts of one remote query. */
typedef struct PxParameters
{
	Relids own;			 /* the remote relations of the top level; NULL if all are */
	List *operands;		 /* expressions that are to be parameters in any case */
	bool takes_sublinks; /* so is an uncorrelated subquery that WHERE compares with */

	List *args; /* the expression for each $n, as seen from the top level */
	PxExprIndex *arg_index;
	List *as_stock;		   /* the resulting conditions that postgres_fdw sends too */
	bool has_own_filters;  /* some condition on one table is not among those */
	bool has_fallible_key; /* elsewhere, something of outer columns alone could fail */
} PxParameters;

extern Node *px_parameterize(Node *tree, PxParameters *parameters);
extern Node *px_parameterize_as_stock(Node *condition, PxParameters *parameters);

#endif /* PX_PARAMETERS_H */
