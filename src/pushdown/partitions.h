/*
 * partitions.h
 *	  The foreign tables that hold the rows of a table in a query.
 */
#ifndef PX_PARTITIONS_H
#define PX_PARTITIONS_H

#include "nodes/pathnodes.h"

#include "deparse/sendable.h"
#include "pushdown/equalities.h"

/* A table that has rows of its own. */
typedef struct PxLeafTable
{
	RelOptInfo *rel;
	RangeTblEntry *rte;
	int slot; /* the partition of the top table that it is, or is part of */
} PxLeafTable;

/* What is left of one use of a table after pruning.  Only partitions.c writes these. */
typedef struct PxPartitions
{
	const Alias *entry; /* the eref of its range table entry */
	Oid relid;
	PlannerInfo *root; /* of a query that reads only the table, as entry 1 */
	RelOptInfo *rel;
	List *restrictions;
	List *remote;	  /* of PxLeafTable: those that work can be sent to */
	List *others;	  /* the OIDs of the rest */
	bool is_excluded; /* as a whole, so it takes only work that postgres_fdw would send */
	List *key; /* the attributes that decide a row's slot; NIL if they are not columns */
} PxPartitions;

extern PxPartitions *px_find_partitions(const PxTableUse *use, PxEqualities *equalities,
										PlannerGlobal *glob);
extern bool px_may_exclude_tables(void);
extern bool px_have_same_bounds(const PxPartitions *a, const PxPartitions *b);
extern bool px_may_be_pruned_wrongly(const RelOptInfo *rel);

#endif /* PX_PARTITIONS_H */
