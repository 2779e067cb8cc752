/*
 * part.h
 *	  Has a shard group one member's rows.
 */
#ifndef PX_PART_H
#define PX_PART_H

#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"

/* The query's ORDER BY and LIMIT. */
typedef struct PxTop
{
	int64 count; /* with any offset; 0 if all the groups are needed */
	List *exprs;
	List *clauses; /* a SortGroupClause for each */
} PxTop;

/* One member's grouping, in terms of its own tables. */
typedef struct PxPart
{
	RelOptInfo *member;
	List *keys;
	List *clauses; /* a SortGroupClause for each */
	List *calls;
	List *having; /* this and "top" may be applied, but need not */
	PxTop top;
} PxPart;

extern ProjectionPath *px_make_part_path(PlannerInfo *root, const PxPart *part,
										 double rows, Cost cost);
extern ForeignScan *px_plan_scan(PlannerInfo *root, RelOptInfo *rel, Oid table,
								 ForeignPath *path, List *tlist, List *conditions,
								 Plan *outer_plan);

#endif /* PX_PART_H */
