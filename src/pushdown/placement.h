/*
 * placement.h
 *	  Finds the shards that can run a query, and the partitions that each reads.
 */
#ifndef PX_PLACEMENT_H
#define PX_PLACEMENT_H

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

/* What is left of one use of a table after pruning.  Only placement.c writes these. */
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

/* What the caller makes of the rows. */
#define PX_REGROUPS 0x01	 /* it does the top level's grouping or DISTINCT again */
#define PX_KEEPS_ORDER 0x02	 /* it relies on the top level's ORDER BY */
#define PX_READS_OTHERS 0x04 /* it reads by itself the partitions that take no work */
#define PX_KEEPS_SLOTS 0x08	 /* it relies on rows with equal keys being in one member */

/* How the query may be sent.  These are for px_try_subtree() alone. */
#define PX_MAY_GO_AS_STOCK 0x10 /* it is the level's own, and not a rewrite of ours */
#define PX_MUST_GO_AS_STOCK 0x20
#define PX_AS_STOCK_IF_EXCLUDED 0x40

/* One run of the query, on one server. */
typedef struct PxMember
{
	Oid serverid;
	List *leaves;		   /* for each of the query's tables, a list of PxLeafTable */
	RelOptInfo *partition; /* the anchor's that it reads, or NULL */
	List *assumptions;	   /* of PxAssumptionPlan; left to the caller */
} PxMember;

typedef struct PxPlacement
{
	List *members;		  /* the query's rows are those of them all */
	PxPartitions *anchor; /* by which they can be pruned at run time, or NULL */
	List *key_tests;	  /* on that, with values that are known only then */
	bool needs_choice;	  /* pruning must leave just one of them, at executor start */
} PxPlacement;

extern bool px_only_appends(const Node *node);
extern bool px_place_query(Query *query, List *tables, PxEqualities *equalities,
						   int flags, PxPlacement *placement);

#endif /* PX_PLACEMENT_H */
