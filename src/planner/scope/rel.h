/*
 * rel.h
 *	  What pxrescan adds to the RelOptInfo of a postgres_fdw relation.
 */
#ifndef PX_REL_H
#define PX_REL_H

#include "foreign/fdwapi.h"

#include "fdw/options.h"
#include "nodes.h"
#include "remote/facts.h"

typedef struct PxScope PxScope;

/* What the partitions of one attempt at a plan share, to be planned quickly. */
typedef struct PxSharing
{
	struct PxFamily *family;
	struct PxSiblings *keys;
	struct PxSiblings *templates;
	struct PxSiblings *filters;
} PxSharing;

/*
 * A table, or a join or aggregate that postgres_fdw pushes down.  Only paths/ and work/
 * write these.
 */
typedef struct PxRel
{
	FdwRoutine routine; /* first, so that the RelOptInfo's fdwroutine leads here */
	const FdwRoutine *stock;
	const PlannerInfo *root;
	PxScope *scope;
	const PxSharing *sharing;
	List *tables;			   /* OIDs */
	List *uses;				   /* the scope's number for each */
	PxDeclaration declared;	   /* of the first, as are the next two */
	const PxTableFacts *facts; /* NULL if nothing is known */
	double analyzed_rows;	   /* negative if the table was never analyzed */
	bool is_excluded;		   /* by a setting */
	const char *obstacle;	   /* why it must not be batched, or NULL */
	List *premises;			   /* of PxPremisePlan, without a scan_id */
	List *unsent;			   /* see PxLeafPlan */
	bool prefers_remote_order; /* its unsorted paths have been made dearer */
	const char *pull_reason;   /* why a plan might read it whole */
	double discount;		   /* the factor on its costs if it is correlated, or 0 */
	Cost pull_cost;	 /* of reading it without the key, if it is in a rewritten IN */
	Cost surcharge;	 /* added to the cost of a pull */
	List *joined_on; /* the conditions of a join that core has offered postgres_fdw */

	/* A relation that work/ has made, and core does not know of. */
	bool is_moved;
	Cost remote_cost;		   /* of a join, before any row is sent; otherwise 0 */
	const struct PxPart *part; /* of a grouping; otherwise NULL */
} PxRel;

static inline PxRel *
px_rel(const RelOptInfo *rel)
{
	return (PxRel *) rel->fdwroutine;
}

#endif /* PX_REL_H */
