/*
 * state.h
 *	  The executor's state, shared by the files of exec/.
 *
 * Correctness never rests on reading ahead.  A leaf looks up the parameter
 * values that it actually has (leaf.c).  On a miss it makes a batch (batch.c),
 * for which the buffered driving rows (readahead.c) merely predict other keys
 * (predict.c) and the leaves that will want them (route.c).
 */
#ifndef PX_STATE_H
#define PX_STATE_H

#include "exec/store/cache.h"
#include "exec/store/key.h"
#include "fdw/private.h"
#include "fdw/scan.h"
#include "nodes.h"
#include "remote/connection.h"
#include "remote/timing.h"
#include "remote/values.h"
#include "stats.h"

typedef struct PxRescanState PxRescanState;
typedef struct PxReadAheadState PxReadAheadState;
typedef struct PxRoute PxRoute;
typedef struct PxPull PxPull;

/* The ways to get a key's rows. */
typedef enum PxTactic
{
	PX_TACTIC_ANY,	/* column = ANY (keys) */
	PX_TACTIC_EACH, /* the scan's query, once for each key */
	PX_TACTIC_PULL, /* the whole table, once */
	PX_TACTIC_STOCK /* postgres_fdw's own scan */
} PxTactic;

/* Leaves with the same parameters, such as a table's partitions, share a cache. */
typedef struct PxGroup
{
	List *exprs; /* the leaves' fdw_exprs */
	List *leaves;
	PxParamSet key;
	PxParamSet fixed;
	StringInfoData fixed_image; /* the values that the cache holds rows for */
	StringInfoData scratch;
	PxCache cache;
	double bytes_per_key;

	/* until the next driving row */
	PxEntry *current; /* NULL if not yet looked up */
	bool being_read;

	/* while a batch is being made */
	bool predictable;
	int nkeys;
	PxEntry *predicted; /* for the row that is being routed */
} PxGroup;

typedef struct PxLeaf
{
	FdwRoutine routine; /* first, so that the scan's fdwroutine leads here */
	const PxLeafPlan *plan;
	ForeignScanState *node;
	List *scan_attrs; /* the columns that its own query returns */
	PxFdwScan *remote;
	PxRescanState *rescan;
	PxGroup *group;
	int index; /* in the group */

	/* the scan of the current key */
	bool started;
	PxTactic reading;
	PxRow *next_row;
	bool keep_tuples;
	bool stock_is_open;
	int64 stock_rows; /* fetches from the stock scan, not yet accounted for */

	List *asked; /* entries in the batch that is being made */

	/* see tactics.c */
	bool surveyed;
	bool too_old;
	bool columns_agree;
	bool is_stored;
	double rows_per_key;
	PxTiming timing;
	PxTactic tactic;
	double spent_us;
	double us_per_key[2]; /* measured, for ANY and EACH */
	bool may_pull;
	int failures;			 /* of single keys, in a row */
	int stock_for;			 /* misses that go straight to the stock scan */
	double most_opaque_keys; /* for which the index surely beats a scan */
	PxPull *pull;
	int pulls;
	Size pull_memory;

	PxCounters counters;
} PxLeaf;

typedef struct PxSource
{
	const PxSourcePlan *plan;
	PxLeaf *leaf; /* NULL until it is found */
	TupleTableSlot *slot;
	Bitmapset *columns; /* those to decode */
	uint64 generation;	/* of the leaf's cache */
	PxEntry *last_done; /* its rows have been predicted from */
} PxSource;

typedef struct PxFeed
{
	const PxFeedPlan *plan;
	PxReadAheadState *driver;
	PxRescanState *rescan; /* NULL if none of its leaves survived pruning */
	List *args;			   /* of ExprState */
	Bitmapset *arg_reads;
	ExprState *guard;
	Bitmapset *guard_reads;
	List *sources;
	int next_row;	 /* the first in the buffer not yet predicted from */
	uint64 setbacks; /* the rescan's count when next_row was set */
} PxFeed;

typedef struct PxDrivingRow
{
	MinimalTuple tuple;
	ItemPointerData tid; /* if the node poses as a scan */
} PxDrivingRow;

struct PxReadAheadState
{
	CustomScanState css;
	const PxReadAheadPlan *plan;
	List *feeds;
	bool linked;
	bool is_projection;

	MemoryContext buffer_memory; /* reset at each refill */
	PxDrivingRow *rows;
	int capacity;
	int nrows;
	int position;		 /* of the current row */
	bool exhausted;		 /* the child has no more rows */
	bool consumed;		 /* and the consumer has been told so */
	int64 rows_read;	 /* from the child, since the last rescan */
	int64 rows_returned; /* since the last rescan, less steps backward */
	List *limit;		 /* of ExprState */
	int64 stride;		 /* rows to buffer when the consumer may stop */
	TupleTableSlot *row_slot;
	TupleTableSlot *peek_slot;
	ExprContext *peek_context;
};

struct PxRescanState
{
	CustomScanState css;
	const PxRescanPlan *plan;
	List *leaves;
	List *groups;
	PxRoute *route;
	PxFeed *feed;  /* that set the parameters last; NULL if none has */
	bool is_stock; /* postgres_fdw was not recognised, or this is EXPLAIN */

	uint64 write_epoch; /* that the caches are good for */
	uint64 setbacks;	/* times that predicted keys were lost again */
	int window;			/* the most keys for the next batch */
	bool has_failed;	/* so it is not sent along with its siblings */
	uint16 batch_number;
	MemoryContext batch_memory; /* while a batch is being made */
	double rows_ahead; /* driving rows to come, for each row that a batch covers */

	int64 batches;
	int64 round_trips;
	Size peak_memory;
};

static inline ForeignScan *
px_leaf_scan(const PxLeaf *leaf)
{
	return (ForeignScan *) leaf->node->ss.ps.plan;
}

/* The columns of the rows that a request of this form returns. */
static inline List *
px_answer_attrs(const PxLeaf *leaf, PxTactic form)
{
	if (leaf->plan->exists_only)
		return NIL;
	return form == PX_TACTIC_ANY ? leaf->plan->table_attrs : leaf->scan_attrs;
}

/* rescan.c */
extern PxRescanState *px_linked_rescan(EState *estate, int link_param);
extern int px_key_limit(PxMode mode);

/* readahead.c */
extern double px_rows_to_come(const PxReadAheadState *state, int next_row);

/* cursor.c */
extern void px_pose_as_scan(PxReadAheadState *state);
extern ItemPointerData px_child_tid(const PxReadAheadState *state);
extern void px_show_current_row(PxReadAheadState *state);
extern void px_step_child_back(PxReadAheadState *state);

/* leaf.c */
extern PxLeaf *px_create_leaf(PxRescanState *rescan, const PxLeafPlan *plan,
							  ForeignScanState *node);
extern void px_take_over_leaf(PxLeaf *leaf);
extern PxLeaf *px_leaf_at(const PlanState *node, const PxRescanState *rescan);

/* group.c */
extern void px_group_leaves(PxRescanState *rescan);
extern void px_flush_group(PxRescanState *rescan, PxGroup *group);
extern void px_check_fixed_params(PxRescanState *rescan, PxGroup *group);
extern void px_check_writes(PxRescanState *rescan);
extern PxEntry *px_current_entry(PxRescanState *rescan, PxGroup *group);

/* batch.c */
extern void px_settle_key(PxLeaf *leaf);
extern int px_keys_per_trip(const PxRescanState *rescan);
extern void px_ask(PxLeaf *leaf, PxEntry *entry);

/* predict.c */
extern void px_predict_keys(PxRescanState *rescan, bool has_current_row);

/* route.c */
extern PxRoute *px_build_route(PxRescanState *rescan);
extern void px_prepare_route(PxRoute *route, const Bitmapset *known, bool may_fail);
extern void px_follow_route(const PxRoute *route, ExprContext *econtext);

/* tactics.c */
extern int px_survey_leaves(List *leaves);
extern void px_choose_tactic(PxLeaf *leaf, int nkeys);
extern void px_note_batch_time(PxLeaf *leaf, int nkeys, int64 nrows, double elapsed_us);
extern void px_note_stock_time(PxLeaf *leaf);
extern int px_rows_to_ask_for(const PxLeaf *leaf);
extern const char *px_batch_sql(const PxLeaf *leaf, int nkeys);

/* explain.c */
extern void px_explain_rescan(CustomScanState *node, List *ancestors,
							  struct ExplainState *es);

#endif /* PX_STATE_H */
