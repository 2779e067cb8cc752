/*
 * scope.h
 *	  What pxrescan knows while one statement is being planned.
 */
#ifndef PX_SCOPE_H
#define PX_SCOPE_H

#include "fdw/options.h"
#include "foreign/fdwapi.h"
#include "nodes.h"
#include "remote/facts.h"
#include "utils/hsearch.h"

/* A postgres_fdw relation: a table, or a join or aggregate that it pushes down. */
typedef struct PxRel
{
	FdwRoutine routine; /* first, so that the RelOptInfo's fdwroutine leads here */
	const FdwRoutine *stock;
	List *tables;			   /* OIDs */
	PxDeclaration declared;	   /* of the first, as are the next two */
	const PxTableFacts *facts; /* NULL if nothing is known */
	double analyzed_rows;	   /* negative if the table was never analyzed */
	const char *obstacle;	   /* why it must not be batched, or NULL */
	const char *pull_reason;   /* why a plan might read it whole */
	double discount;		   /* the factor on its costs if it is correlated, or 0 */
	Cost surcharge;			   /* added to the cost of a pull */
} PxRel;

/* A ForeignScan that postgres_fdw has made. */
typedef struct PxScan
{
	ForeignScan *plan; /* the hash key */
	const PxRel *rel;
	PxLeafPlan *leaf; /* NULL if it cannot be batched */
	bool is_partition;
	bool has_one_row; /* at most */
	int rewrite;	  /* the IN that it stands for, counting from 1, or 0 */
	int link_param;	  /* of the PxRescan that has claimed it, or -1 */
} PxScan;

/* The partitioned table whose partitions are being given paths. */
typedef struct PxFamily
{
	const RelOptInfo *top;
	List *params;	 /* its ParamPathInfos */
	int npartitions; /* so far */
	RelOptInfo *last_estimated;
} PxFamily;

typedef struct PxScope
{
	/* kept from one attempt at a plan to the next */
	const char *obstacle; /* to batching anything in the statement */
	List *barred_tables;
	List *barred_reasons;
	bool may_rewrite;
	int cursor_options;

	/* of the current attempt */
	PlannerGlobal *glob;
	HTAB *scans;
	List *correlated_tables;
	bool has_policies; /* row-level security, at a level that has a foreign table */
	PxFamily family;
	List *shared_keys; /* see sibling.c */
	List *templates;
	int nrewrites;
	bool must_replan;
} PxScope;

static inline PxRel *
px_rel(const RelOptInfo *rel)
{
	return (PxRel *) rel->fdwroutine;
}

/* NULL when the statement being planned is of no interest. */
extern PxScope *px_scope;

extern void px_begin_attempt(PxScope *scope);
extern PxScan *px_remember_scan(ForeignScan *plan, const PxRel *rel);
extern PxScan *px_find_scan(const Plan *plan);
extern void px_decline(const PxScan *scan, const char *reason);
extern const char *px_reason_for_bar(Oid table);

#endif /* PX_SCOPE_H */
