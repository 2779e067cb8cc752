/*
 * scope.h
 *	  What pxrescan knows while one statement is being planned.
 */
#ifndef PX_SCOPE_H
#define PX_SCOPE_H

#include "foreign/fdwapi.h"
#include "nodes.h"
#include "utils/hsearch.h"

/* A postgres_fdw relation: a table, or a join or aggregate that it pushes down. */
typedef struct PxRel
{
	FdwRoutine routine; /* first, so that the RelOptInfo's fdwroutine leads here */
	const FdwRoutine *stock;
	List *tables;			 /* OIDs */
	double analyzed_rows;	 /* negative if the table was never analyzed */
	const char *obstacle;	 /* why it must not be batched, or NULL */
	const char *pull_reason; /* why a plan might read it whole */
	double discount;		 /* the factor on its costs if it is correlated, or 0 */
	List *known_keys;		 /* PxKeys that have been worked out */
	Cost surcharge;			 /* added to the cost of a pull */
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
	const RelOptInfo *last_parent; /* the partitioned table that is being given paths */
	List *parent_params;		   /* and its ParamPathInfos */
	int parent_fetch_size;
	int nrewrites;
	bool must_replan;
} PxScope;

/* NULL when the statement being planned is of no interest. */
extern PxScope *px_scope;

extern void px_begin_attempt(PxScope *scope);
extern PxScan *px_remember_scan(ForeignScan *plan, const PxRel *rel);
extern PxScan *px_find_scan(const Plan *plan);
extern void px_decline(const PxScan *scan, const char *reason);
extern const char *px_reason_for_bar(Oid table);

#endif /* PX_SCOPE_H */
