/*
 * strategy.h
 *	  Decides, as a query runs, how a batched scan gets its rows.
 */
#ifndef PX_STRATEGY_H
#define PX_STRATEGY_H

#include "executor/cache.h"
#include "nodes.h"
#include "remote/remote_scan.h"
#include "remote/timing.h"

/* What the description and the plan say. */
typedef struct PxBudgetTerms
{
	PxTableKey table;
	uint32 shape;
	PxTiming timing;
	double table_rows; /* that one read would bring */
	bool is_hashable;  /* a key would find its rows among them at once */
	bool locks;		   /* that read would lock them all */
	int key_limit;
	int nsharers; /* the batched scans that share its trips, itself included */
} PxBudgetTerms;

/* Keys that are ready to be sent. */
typedef struct PxPendingKeys
{
	int nkeys;
	double lookups;	   /* for each, on average */
	double bytes;	   /* likewise */
	double rows_ahead; /* outer rows to come, for each row that they cover */
	int64 uses; /* of real keys so far, by the batched scan and its fellow partitions */
	bool is_needed; /* the first is the key that the batched scan has missed */
} PxPendingKeys;

/* What became of a batch's request. */
typedef struct PxBatchResult
{
	bool one_scan; /* served all the keys */
	int nkeys;
	int64 nrows;
	bool is_cut_short;
	double elapsed_us;
} PxBatchResult;

/* Only strategy.c writes these. */
typedef struct PxKeyBudget
{
	PxBudgetTerms terms;
	PxSearchTimes search;
	bool is_measured;
	double lookups; /* for each of the last pending keys, as is the next */
	double key_bytes;
	double rows_per_key; /* of the last batch */
	double spent_us;
	int64 uses;
	int64 keys_sent;
} PxKeyBudget;

typedef enum PxMethod
{
	PX_BY_KEYS,	  /* from the cache, which batches fill */
	PX_BY_PULL,	  /* from a copy of the whole table, indexed by hash */
	PX_BY_CURSOR, /* the keyed query, for one key with too many rows to cache */
	PX_BY_STOCK	  /* stock's own scan: the fallback */
} PxMethod;

/* The SQL of a batch. */
typedef enum PxForm
{
	PX_FORM_ANY, /* column = ANY (keys) */
	PX_FORM_EACH /* the keyed query, once for each key */
} PxForm;

typedef struct PxStrategy PxStrategy;

extern int px_key_limit(PxMode mode);
extern PxStrategy *px_create_strategy(const PxBatchedScanPlan *plan, PxFdwScan *scan,
									  const PxRescanPlan *rescan, int nsharers);

/* what it has decided */
extern PxMethod px_method(const PxStrategy *strategy);
extern PxForm px_form(const PxStrategy *strategy);
extern int px_rows_to_ask_for(const PxStrategy *strategy);
extern bool px_takes_first_rows(const PxStrategy *strategy);
extern double px_row_cap(const PxStrategy *strategy, int nkeys);
extern bool px_hides_keys(const PxStrategy *strategy, int nkeys);
extern bool px_joins_keys(const PxStrategy *strategy, int nkeys);
extern bool px_lacks_remote_index(const PxStrategy *strategy);
extern double px_rows_to_expect(const PxStrategy *strategy, int nkeys);
extern bool px_batch_may_fail(const PxStrategy *strategy);
extern bool px_takes_predictions(const PxStrategy *strategy);
extern bool px_reuses_answers(const PxStrategy *strategy);
extern bool px_pull_is_stocks(const PxStrategy *strategy);
extern bool px_is_overtaken(const PxStrategy *strategy);
extern bool px_pulls_through_stock(const PxStrategy *strategy);
extern bool px_pull_is_a_choice(const PxStrategy *strategy);
extern bool px_pull_converts(const PxStrategy *strategy);

/* decisions */
extern bool px_decide_on_miss(PxStrategy *strategy);
extern int px_decide_on_batch(PxStrategy *strategy, const PxPendingKeys *pending);
extern PxMethod px_decide_on_key(PxStrategy *strategy, PxKeyState state);

/* what it decides by */
extern List *px_descriptions_needed(const PxStrategy *strategy);
extern void px_note_descriptions(PxStrategy *strategy, const List *descriptions);
extern List *px_checks_needed(const PxStrategy *strategy);
extern void px_note_batch(PxStrategy *strategy, const PxBatchResult *result);
extern void px_note_failed_key(PxStrategy *strategy);
extern bool px_note_cursor_rows(PxStrategy *strategy, int64 nrows);
extern void px_note_write(PxStrategy *strategy);
extern void px_note_later_write(PxStrategy *strategy);
extern void px_note_stale_pull(PxStrategy *strategy);
extern void px_note_failed_pull(PxStrategy *strategy);

#endif /* PX_STRATEGY_H */
