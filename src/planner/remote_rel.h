/*
 * remote_rel.h
 *	  What pxrescan adds to the RelOptInfo of a remote relation.
 */
#ifndef PX_REMOTE_REL_H
#define PX_REMOTE_REL_H

#include "foreign/fdwapi.h"
#include "miscadmin.h"
#include "nodes/pathnodes.h"

#include "options.h"
#include "pushdown/subtree.h"
#include "remote/facts.h"

typedef struct PxPlannerState PxPlannerState;

/* Why a relation that may be batched might be read whole all the same. */
typedef enum PxPullCause
{
	PX_PULL_HAS_NO_KEYS, /* no join or subquery has been seen to offer any */
	PX_PULL_COSTS_LESS,
	PX_PULL_IS_FORCED /* the keys that it was offered cannot be sent */
} PxPullCause;

/* Where a relation's own conditions are applied, unless they are sent with keys. */
typedef struct PxFilters
{
	const List *of; /* the baserestrictinfo that the rest is for */
	List *as_stock; /* of RestrictInfo, like the next two */
	List *sent;		/* those, and the ones that have assumptions */
	List *local;
	List *assumptions; /* of PxAssumptionPlan, without a scan_id */
	List *unsent;	   /* see PxBatchedScanPlan */
	bool has_volatile; /* see px_volatile_filter() */
} PxFilters;

/* How a shard can sort a relation's rows. */
typedef struct PxOrder
{
	const List *of;	   /* the path keys that the rest is for */
	List *keys;		   /* expressions of the relation; NIL if it cannot */
	List *clauses;	   /* a SortGroupClause for each, which refers to nothing yet */
	List *assumptions; /* of PxAssumptionPlan */
	bool is_as_stock;  /* it goes as postgres_fdw sends it, and so has none */
} PxOrder;

/* A foreign table, or a member of a subtree.  Only planner/ writes these. */
typedef struct PxRel
{
	FdwRoutine routine; /* first, so that the RelOptInfo's fdwroutine leads here */
	PxPlannerState *planning;
	struct PxSiblings *siblings;
	PlannerInfo *root;
	List *tables;			   /* OIDs */
	int use;				   /* the planner state's number for it */
	PxDeclaration declared;	   /* of the first, as is the next */
	const PxTableFacts *facts; /* NULL if nothing is known */
	double analyzed_rows;	   /* negative if a table was never analyzed */
	const char
		*exclusion; /* the setting by which it is sent only what stock sends, or NULL */
	const char *reason;		 /* why it must not be batched, or NULL */
	PxPullCause pull_cause;	 /* why a plan might read it whole */
	const char *pull_reason; /* the same, for EXPLAIN */
	Cost pull_cost; /* of reading it without the key, if it is in a rewritten IN */

	int varno;	  /* of its columns */
	Query *level; /* has it as entry 1, and no clauses */
	PxFilters filters;
	PxOrder order;
	List *keys;					 /* each PxKeys that has been found */
	PxAssumptionPlan *late_lock; /* if its rows are locked late, what that needs */

	/* of a member; otherwise NULL */
	const PxSubtree *subtree;
	const PxMember *member;
	char *member_sql; /* NULL until it is printed */
	List *args;		  /* for the subtree's parameters */
	List *init_plans; /* the SubPlan of each of its broadcasts */
	List *key_tests;  /* the placement's, with their values as core has them */
} PxRel;

static inline PxRel *
px_rel(const RelOptInfo *rel)
{
	return (PxRel *) rel->fdwroutine;
}

/* The user whose mapping the relation is read through. */
static inline Oid
px_user_of_rel(const RelOptInfo *rel)
{
	return OidIsValid(rel->userid) ? rel->userid : GetUserId();
}

#endif /* PX_REMOTE_REL_H */
