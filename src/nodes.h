/*
 * nodes.h
 *	  What the planner tells the executor.  The two share nothing else.
 *
 *	  Nested Loop                  stock; or the read-ahead evaluates a SubPlan
 *	    ->  PxReadAhead            buffers outer rows
 *	          ->  outer plan
 *	    ->  PxRescan               owns the batches and the cache
 *	          ->  inner plan       stock
 *	                ->  Foreign Scan   batched: its rows come from the cache
 *
 * These two, and PxWrite, PxLock and PxBroadcast, are CustomScans with their child in
 * lefttree, and one of the structs below as the only member of custom_private.  A new
 * field must also be listed in nodes.c, which does not compile otherwise.
 * docs/architecture.md has the glossary.
 */
#ifndef PX_NODES_H
#define PX_NODES_H

#include "access/xact.h"
#include "nodes/extensible.h"
#include "nodes/parsenodes.h"

#define PX_READ_AHEAD_NAME "PxReadAhead"
#define PX_RESCAN_NAME "PxRescan"
#define PX_NOTES_NAME "PxNotes"
#define PX_WRITE_NAME "PxWrite"
#define PX_LOCK_NAME "PxLock"
#define PX_BROADCAST_NAME "PxBroadcast"

/*
 * Doing what stock does comes down to four questions.  The planner answers each
 * once, and the executor obeys.
 */

/* Visibility: which of the transaction's remote writes does a scan see? */
typedef enum PxVisibility
{
	PX_READ_AT_RESCAN, /* every earlier one, as in stock's correlated subqueries */
	PX_READ_ONCE	   /* none since its statement was first run, as on one machine */
} PxVisibility;

/* Place: where does stock evaluate the condition? */
typedef enum PxPlace
{
	PX_LOCAL,
	PX_REMOTE
} PxPlace;

/* Demand: will stock come to need it?  If only possibly, getting it leaves no trace. */
typedef enum PxDemand
{
	PX_CERTAIN,
	PX_POSSIBLE
} PxDemand;

/* Effects: what can happen between two rows?  Each includes those before it. */
typedef enum PxEffects
{
	PX_EFFECTS_NONE,
	PX_EFFECTS_OF_CLIENT, /* anything, but only if the client fetches in parts */
	PX_EFFECTS_SETTINGS,  /* the statement may change a setting */
	PX_EFFECTS_WRITES	  /* or write to a foreign table */
} PxEffects;

/* Why a scan locks the rows that it fetches. */
typedef enum PxLocking
{
	PX_NO_LOCK,
	PX_LOCK_TO_WRITE, /* they are a target's, and writing them takes the locks anyway */
	PX_LOCK_AS_ASKED  /* by a locking clause */
} PxLocking;

/* How alike a remote column and its declaration are.  Each includes those before it. */
typedef enum PxColumnMatch
{
	PX_AGREE_IN_NOTHING,
	PX_AGREE_IN_NAME,	  /* of the type, whose meaning may yet differ */
	PX_AGREE_IN_EQUALITY, /* values are equal here if they are equal there */
	PX_AGREE_IN_VALUES,	  /* the shard accepts every value that we may send */
	PX_AGREE_IN_TYPE,	  /* its width too, though it may sort in another order */
	PX_AGREE_IN_ALL,
	PX_AGREE_NEVER /* no column does; only a condition may ask for this */
} PxColumnMatch;

/* What must be true of a table, for an expression to give one result in either place. */
typedef struct PxConditionPlan
{
	ExtensibleNode node;
	List *columns;
	List *functions; /* the built-in ones that the shard must have */
	PxPlace place;
	PxColumnMatch needs; /* of each column */
	bool needs_encoding; /* it sends text, so the databases must have the same */
	bool needs_locale;	 /* the databases must have the same locale and encoding */
	bool needs_version;	 /* the servers must have the same major version */
	bool needs_ctid;	 /* by which its rows can be found again, and locked */
	int oldest_major;	 /* that has its syntax */
	int position;		 /* of one that holds a key, in the scan's fdw_recheck_quals */
} PxConditionPlan;

/* A remote query. */
typedef struct PxQueryPlan
{
	ExtensibleNode node;
	Node *sql;	 /* a string */
	List *attrs; /* the columns that it returns */
	List *
		params; /* its parameters, as positions in the batched scan's or the scan's own */
} PxQueryPlan;

/*
 * The ways to get a keyed scan's rows, besides the ForeignScan's own.
 *
 * That one is stock's scan, less the conditions that stock applies locally but
 * the keyed query sends.  If there are any, they follow the first nsent members of
 * fdw_recheck_quals, among stock's other local conditions and in stock's order.
 */
typedef struct PxAccessPlan
{
	ExtensibleNode node;
	List *tables;		/* OIDs of all that the queries read */
	PxQueryPlan *keyed; /* for one key */
	List *key_params;	/* those that change with the outer row; the rest are "fixed" */
	PxQueryPlan *whole; /* without the keyed conditions; NULL if there is no such query */
	List *conditions;	/* of PxConditionPlan; what "whole" leaves out */
	int nsent;
	uint32 shape;		   /* identifies the conditions, whatever their constants */
	AttrNumber any_column; /* the only keyed condition is any_column = key */
	int bound;			   /* a LIMIT takes no more rows than this; 0 if unknown */
	double whole_fraction; /* the share of the table that "whole" returns */
	bool has_limit;		   /* the keyed query ends in LIMIT or OFFSET */
	bool is_ordered;	   /* the plan relies on the order of a key's rows */
	bool is_grouped;	   /* they may be groups, and not a table's or a join's rows */
	PxDemand key_demand; /* possible: the key may fail, where stock might not get to it */
	bool may_fail;		 /* the keyed conditions, on a row that no key selects */
	bool is_infallible;	 /* no condition that it sends can fail, nor anything else */
	PxLocking locking;	 /* "keyed" and "whole" are printed without the locking clause */
	LockClauseStrength strength;
	LockWaitPolicy wait_policy;
} PxAccessPlan;

/* A foreign scan that is answered from the cache. */
typedef struct PxBatchedScanPlan
{
	ExtensibleNode node;
	PxAccessPlan *access;
	List *params; /* expressions for the parameters of the keyed query */
	int scan_id;  /* the ForeignScan's plan_node_id */
	PxVisibility visibility;
	PxDemand scan_demand;  /* for the scan, in a rescan that pruning lets through */
	PxDemand row_demand;   /* for a key's rows after the first */
	PxDemand table_demand; /* for the rows that no key selects, in some plan of stock's */
	int bound;			   /* no key needs more rows than this; 0 if unknown */
	bool exists_only;	   /* nothing looks at the columns of its rows */
	bool keys_are_certain; /* stock sends every key that can be predicted; see
							  planner/loops.c */
	List *unsent;		   /* for EXPLAIN: its local conditions, each with why */
} PxBatchedScanPlan;

typedef enum PxMode
{
	PX_MODE_BATCH_JOIN,		 /* keys to one foreign table */
	PX_MODE_PX_BATCH_RESCAN, /* each key to the partitions that can hold it */
	PX_MODE_BC2HOST			 /* keys of a semi or anti join; those that match come back */
} PxMode;

typedef struct PxRescanPlan
{
	ExtensibleNode node;
	List *batched_scans; /* of PxBatchedScanPlan */
	List *pruning_nodes; /* plan_node_ids whose pruning or one-time filter may be
							predicted */
	PxMode mode;
	PxEffects effects; /* of the whole statement */
	int link_param;	   /* PARAM_EXEC slot that holds the executor's state */
	bool may_fail;	   /* computing its keys and pruning */
} PxRescanPlan;

/*
 * A batched scan above a subquery, whose cached rows are that subquery's future outer
 * rows.
 */
typedef struct PxCachedRowsPlan
{
	ExtensibleNode node;
	List *columns;	/* the scan's attribute for each of the key source's params */
	int link_param; /* of the PxRescan that serves the scan */
	int scan_id;
} PxCachedRowsPlan;

/* How an outer row sets the parameters of one PxRescan. */
typedef struct PxKeySourcePlan
{
	ExtensibleNode node;
	List *params;	   /* PARAM_EXEC ids */
	List *args;		   /* their values, in terms of the outer row as OUTER_VAR */
	Expr *guard;	   /* a row that fails it will not run the rescan; may be NULL */
	List *cached_rows; /* of PxCachedRowsPlan: more outer rows to predict from */
	Plan *through;	   /* NULL unless this is a relay (see planner/read_ahead_plan.c): the
						  local plan whose rows drive the rescan */
	struct PxKeySourcePlan *onward; /* how that plan's rows set the rescan's parameters */
	int link_param;
	bool may_fail; /* computing any of this */
} PxKeySourcePlan;

/* Which outer rows may be read before they are asked for.  Each is stricter. */
typedef enum PxLookahead
{
	PX_LOOK_FREELY,
	PX_LOOK_UNLESS_PACED, /* the client could change them between two fetches */
	PX_LOOK_AT_CERTAIN_ROWS
} PxLookahead;

/* How a client that fetches in parts bears on the outer rows. */
typedef enum PxPacing
{
	PX_NOT_PACED,		  /* a node above reads them all first */
	PX_PACED_ROW_FOR_ROW, /* each gives the client one row at most */
	PX_PACED_LOOSELY
} PxPacing;

typedef struct PxReadAheadPlan
{
	ExtensibleNode node;
	List *key_sources; /* of PxKeySourcePlan */
	List *least_rows;  /* a LIMIT's count and offset, if it is sure to take so many */
	List *most_rows;   /* the same, if it is sure to take no more */
	PxDemand demand;   /* of the nodes above, for all of its rows */
	PxLookahead lookahead;
	PxPacing pacing;
	int expected_rows;	/* that a LIMIT above will take; 0 if unknown */
	bool poses_as_scan; /* for WHERE CURRENT OF; its child scans a table */
} PxReadAheadPlan;

/* A foreign scan that is not batched. */
typedef struct PxScanPlan
{
	ExtensibleNode node;
	Node *reason;	 /* why it is not batched, as a string; may be NULL */
	List *unsent;	 /* see PxBatchedScanPlan */
	List *most_rows; /* a LIMIT's count and offset, if it is sure to take no more */
	PxQueryPlan
		*stock_query;  /* which needs no assumptions; NULL unless those may be deferred */
	List *own_filters; /* that it leaves out, as positions in fdw_recheck_quals */
	int scan_id;
	PxVisibility visibility;
	int rarity; /* stock's rows for each of its own, if a shard must search; or 0 */
	int expected_rows; /* that a LIMIT above is expected to take, for use with "rarity"; 0
						  if unknown */
	PxDemand demand;   /* for all of its rows */
	bool is_paced;	   /* "demand" falls to PX_POSSIBLE if the client fetches in parts */
	bool has_limit;	   /* its query ends in LIMIT or OFFSET */
	bool is_partition;
	bool expects_write; /* a remote write is likely, which even a rescan must not see */
	bool is_one_piece;	/* if all its rows are certain, they need no cursor */
	bool starts_surely; /* once, if the statement is run to its end */
	bool may_repeat;	/* it may be run more than once */
	bool writes;		/* its SQL is a statement that does */
	bool locks;			/* its SQL has a locking clause */
} PxScanPlan;

/* An Append or MergeAppend whose unbatched scans may be asked side by side. */
typedef struct PxPrefetchPlan
{
	ExtensibleNode node;
	int append_id;
	PxDemand demand; /* for all of its rows */
	bool is_paced;
	bool expects_all; /* its first member is unlikely to be enough */
} PxPrefetchPlan;

/* What must be true of a table, for a scan to send work that stock does here. */
typedef struct PxAssumptionPlan
{
	ExtensibleNode node;
	List *conditions;	 /* of PxConditionPlan; if NIL, the table is not looked at */
	List *zones;		 /* the names of time zones that its server must know */
	bool uses_time_zone; /* the scan must be run in the user's */
	bool joins_columns;	 /* the scan joins tables, and by no computed value */
	Oid table;
	int scan_id;
} PxAssumptionPlan;

/*
 * What the executor checks before it runs a plan.  If anything fails, it has the query
 * planned again with one of the options below.
 */
typedef struct PxCheckPlan
{
	ExtensibleNode node;
	List *assumptions; /* of PxAssumptionPlan */
	List *values;	   /* stable expressions, which must raise no error */
	List *params;	   /* the PARAM_EXEC id that each is stored in */
	List *choices; /* ids of the Appends that pruning must leave with just one member */
	List *broadcasts; /* the plan_ids of the InitPlans that have a PxBroadcast */
	Query *query;
	int cursor_options;
	bool may_fail;		 /* computing the values */
	bool is_repeatable;	 /* it has no side effects here, and needs no workers */
	bool must_not_pause; /* no other statement may come between two of its rows */
	bool has_functions;	 /* it holds the bodies of SQL functions */
	bool row_security;	 /* that setting's value when those bodies were read */
} PxCheckPlan;

#define PX_CURSOR_OPT_NO_ASSUMPTIONS 0x40000000
#define PX_CURSOR_OPT_MAY_PAUSE 0x20000000
#define PX_CURSOR_OPT_NO_BROADCASTS 0x10000000
#define PX_CURSOR_OPT_KEYS_REPEAT 0x08000000 /* in a table that is broadcast */
#define PX_CURSOR_OPTS 0x78000000

/* Is a plan with these options for a cursor, or for a loop in a function? */
static inline bool
px_may_pause(int cursor_options)
{
	return (cursor_options &
			(CURSOR_OPT_FAST_PLAN | CURSOR_OPT_NO_SCROLL | PX_CURSOR_OPT_MAY_PAUSE)) != 0;
}

typedef struct PxNotesPlan
{
	ExtensibleNode node;
	PxCheckPlan *plan_check; /* may be NULL */
	List *scans;			 /* of PxScanPlan */
	List *prefetches;		 /* of PxPrefetchPlan */
	int nids;				 /* more than any plan_node_id that they name */
	bool may_recheck;		 /* EvalPlanQual may run some of the plan */
	bool may_write;			 /* it or its functions, to a foreign table */
	bool locks_late;		 /* it has a PxLock */
} PxNotesPlan;

/* Stands on top of an InitPlan, and gathers its rows into arrays. */
typedef struct PxBroadcastPlan
{
	ExtensibleNode node;
	List *types;	  /* of the columns */
	int nkeys;		  /* so many of the first must be unique */
	int nscans;		  /* that send the arrays */
	int param;		  /* PARAM_EXEC id of the InitPlan's result */
	double most_rows; /* that are worth sending */
	bool is_remote;	  /* it reads a foreign table */
} PxBroadcastPlan;

/*
 * An ON CONFLICT clause, which core has not been shown.  The first parameters of its SQL
 * stand for the arguments, and the rest for the remote names of the columns.  The table
 * has the alias PX_TARGET_ALIAS.
 */
typedef struct PxConflictPlan
{
	ExtensibleNode node;
	Node *sql;		 /* a string */
	List *arguments; /* their positions in the input's rows */
	List *columns;	 /* attributes of the table that the statement names, like the next */
	List *assigned;	 /* by DO UPDATE */
	PxAssumptionPlan *assumption;
	bool arguments_vary; /* from row to row */
} PxConflictPlan;

#define PX_TARGET_ALIAS "r"

/* One WHEN clause of a MERGE, unless it does nothing. */
typedef struct PxActionPlan
{
	ExtensibleNode node;
	List *assigned; /* by an UPDATE: attributes of the table that the statement names */
	CmdType operation;
} PxActionPlan;

/*
 * Stands beneath a ModifyTable that writes to foreign tables.  An upsert or a MERGE is
 * planned as a plain INSERT, so that core routes its rows, and this has the rest.  The
 * input of a MERGE has the junk columns "ctid", PX_TABLE_COLUMN and PX_ACTION_COLUMN.
 */
typedef struct PxWritePlan
{
	ExtensibleNode node;
	PxConflictPlan *conflict; /* may be NULL */
	List *actions;			  /* of PxActionPlan; NIL unless it is a MERGE */
	List *identity;			  /* expressions whose values no two written rows may share */
	Node *reason;			  /* why it is not deferred, as a string; may be NULL */
	bool is_deferred;		  /* its rows are queued, and sent together */
	bool reads_all_first;	  /* no row is written until the input is exhausted */
} PxWritePlan;

/* Is it an upsert or a MERGE? */
static inline bool
px_is_routed_write(const PxWritePlan *plan)
{
	return plan->conflict != NULL || plan->actions != NIL;
}

/* The position of a row's PxActionPlan, counting from 1. */
#define PX_ACTION_COLUMN "pxrescan action"

/* The tableoid of the row that it is to change.  Core has its own use for that name. */
#define PX_TABLE_COLUMN "pxrescan table"

/* Stands beneath a LockRows, and locks the rows of foreign tables that come through. */
typedef struct PxLockPlan
{
	ExtensibleNode node;
	List *marks;	 /* the PlanRowMarks of those tables */
	List *users;	 /* for each, the OID of the view's owner who reads it, or 0 */
	PxDemand demand; /* for all of its rows, or all that a LIMIT takes */
	bool is_limited;
	bool is_paced;
} PxLockPlan;

/*
 * Do its batches take the row locks of stock's scan?  At REPEATABLE READ a write can do
 * without, since it fails on a row that has changed just as locking that would.
 */
static inline bool
px_batch_locks(const PxAccessPlan *access)
{
	return access->locking >
		   (IsolationUsesXactSnapshot() ? PX_LOCK_TO_WRITE : PX_NO_LOCK);
}

#define px_make_node(type) ((type *) px_new_node(#type))
#define px_private(type, plan)                                                           \
	((type *) linitial(((CustomScan *) (plan))->custom_private))

extern void px_register_nodes(void);
extern ExtensibleNode *px_new_node(const char *name);
extern bool px_is_custom_scan(const Plan *plan, const char *name);
extern Bitmapset *px_exec_params_of(Node *expr);

#endif /* PX_NODES_H */
