/*
 * nodes.h
 *	  What the planner tells the executor.  The two share nothing else.
 *
 *	  Nested Loop                  stock; or the read-ahead evaluates a SubPlan
 *	    ->  PxReadAhead            buffers driving rows
 *	          ->  driving plan
 *	    ->  PxRescan               owns the batches and the cache
 *	          ->  inner plan       stock
 *	                ->  Foreign Scan   a "leaf": its rows come from the cache
 *
 * Both nodes are CustomScans with their child in lefttree, and one of the
 * structs below as the only member of custom_private.  In each struct the
 * Node pointers come first and plain values follow; nodes.c relies on that.
 */
#ifndef PX_NODES_H
#define PX_NODES_H

#include "nodes/extensible.h"

#define PX_READ_AHEAD_NAME "PxReadAhead"
#define PX_RESCAN_NAME "PxRescan"
#define PX_NOTES_NAME "PxNotes"

typedef enum PxMode
{
	PX_MODE_BATCH_JOIN,
	PX_MODE_PX_BATCH_RESCAN,
	PX_MODE_BC2HOST
} PxMode;

/*
 * A foreign scan that is answered from the cache.
 *
 * Its fdw_exprs are the parameters of its remote query.  Those that change from
 * one driving row to the next make up the key; the others are "fixed".
 */
typedef struct PxLeafPlan
{
	ExtensibleNode node;
	List *key_params; /* positions in fdw_exprs */

	/*
	 * The remote query less its keyed conditions, and with their columns, if
	 * there is such a query.  Applying keyed_quals to its rows gives the same
	 * answer as the scan, provided that same_type_columns and same_order_columns
	 * are on the shard what they are declared to be here.
	 */
	Node *table_sql;	/* a string */
	List *table_attrs;	/* the columns that it returns */
	List *table_params; /* its parameters, as positions in fdw_exprs */
	List *keyed_quals;	/* positions in fdw_recheck_quals */
	List *same_type_columns;
	List *same_order_columns;

	int scan_id;		   /* the ForeignScan's plan_node_id */
	Oid relid;			   /* InvalidOid for a pushed-down join or aggregate */
	uint32 shape;		   /* identifies the conditions, whatever their constants */
	AttrNumber any_column; /* the only keyed condition is any_column = key */
	int any_position;	   /* its place in table_attrs */
	int bound;			   /* no key needs more rows than this; 0 if unknown */
	double pull_fraction;  /* the share of the table that table_sql returns */
	bool has_limit;		   /* the remote query ends in LIMIT or OFFSET */
	bool exists_only;	   /* nothing looks at the columns of its rows */
	bool read_in_part;	   /* its consumer may stop before a key's last row */
	bool compared_locally; /* stock would apply some keyed condition itself */
	bool quals_may_fail;   /* keyed_quals, on a row that stock would not look at */
	bool plain_join;	   /* stock could have read the table just once */
} PxLeafPlan;

typedef struct PxRescanPlan
{
	ExtensibleNode node;
	List *leaves; /* of PxLeafPlan */

	PxMode mode;
	int link_param; /* PARAM_EXEC slot that holds the executor's state */
} PxRescanPlan;

/* A foreign scan above a subquery, whose cached rows are its future driving rows. */
typedef struct PxSourcePlan
{
	ExtensibleNode node;
	List *columns; /* the scan's attribute for each of the feed's params */

	int link_param; /* of the PxRescan that serves the scan */
	int scan_id;
} PxSourcePlan;

/* How a driving row sets the parameters of one PxRescan. */
typedef struct PxFeedPlan
{
	ExtensibleNode node;
	List *params;  /* PARAM_EXEC ids */
	List *args;	   /* their values, in terms of the driving row as OUTER_VAR */
	Expr *guard;   /* a row that fails it will not run the rescan; may be NULL */
	List *sources; /* of PxSourcePlan */

	int link_param;
	bool cannot_fail; /* computing its args and their keys */
} PxFeedPlan;

typedef struct PxReadAheadPlan
{
	ExtensibleNode node;
	List *feeds; /* of PxFeedPlan */
	List *limit; /* the count of a LIMIT above, and any offset */

	bool may_stop;		   /* a node above may not ask for every row */
	bool client_paced;	   /* the client may not ask for every row */
	bool harmless;		   /* reading a row that is never needed cannot be noticed */
	bool steady;		   /* nor can reading one before the client's next command */
	bool row_for_row;	   /* a row returned from here is one row for whoever stops */
	bool limit_is_certain; /* the LIMIT will ask for that many rows, if there are any */
	bool limit_is_bound;   /* and never for more */
	bool poses_as_scan;	   /* for WHERE CURRENT OF; its child scans a table */
	int64 expected_need;   /* driving rows that a LIMIT above will take; 0 if unknown */
} PxReadAheadPlan;

/* Why a foreign scan was left alone. */
typedef struct PxNotePlan
{
	ExtensibleNode node;
	Node *reason; /* a string */

	int scan_id;
} PxNotePlan;

#define px_make_node(type) ((type *) px_new_node(#type))
#define px_private(type, plan)                                                           \
	((type *) linitial(((CustomScan *) (plan))->custom_private))

extern void px_register_nodes(void);
extern ExtensibleNode *px_new_node(const char *name);
extern bool px_is_custom_scan(const Plan *plan, const char *name);
extern Bitmapset *px_exec_params_of(Node *expr);

#endif /* PX_NODES_H */
