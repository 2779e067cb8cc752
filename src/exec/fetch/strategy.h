/*
 * strategy.h
 *	  The one place that decides how a leaf gets its rows.
 */
#ifndef PX_STRATEGY_H
#define PX_STRATEGY_H

#include "exec/fetch/bet.h"
#include "exec/store/cache.h"
#include "remote/remote_scan.h"
#include "nodes.h"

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
extern PxStrategy *px_create_strategy(const PxLeafPlan *plan, PxFdwScan *scan,
									  const PxRescanPlan *rescan, int nsharers);

/* what it has decided */
extern PxMethod px_method(const PxStrategy *strategy);
extern PxForm px_form(const PxStrategy *strategy);
extern int px_rows_to_ask_for(const PxStrategy *strategy);
extern bool px_takes_first_rows(const PxStrategy *strategy);
extern double px_rows_to_bet_on(const PxStrategy *strategy, int nkeys);
extern bool px_hides_keys(const PxStrategy *strategy, int nkeys);
extern bool px_joins_keys(const PxStrategy *strategy, int nkeys);
extern bool px_lacks_remote_index(const PxStrategy *strategy);
extern double px_rows_to_expect(const PxStrategy *strategy, int nkeys);
extern bool px_batch_may_fail(const PxStrategy *strategy);
extern bool px_takes_predictions(const PxStrategy *strategy);
extern bool px_reuses_answers(const PxStrategy *strategy);
extern bool px_pull_is_stocks(const PxStrategy *strategy);
extern bool px_pulls_through_stock(const PxStrategy *strategy);
extern bool px_pull_is_a_choice(const PxStrategy *strategy);
extern bool px_pull_converts(const PxStrategy *strategy);

/* decisions */
extern bool px_decide_on_miss(PxStrategy *strategy);
extern int px_decide_on_batch(PxStrategy *strategy, const PxOffer *offer);
extern PxMethod px_decide_on_key(PxStrategy *strategy, PxKeyState state);

/* what it decides by */
extern List *px_surveys_needed(const PxStrategy *strategy);
extern void px_note_surveys(PxStrategy *strategy, const List *surveys);
extern List *px_checks_needed(const PxStrategy *strategy);
extern void px_note_batch(PxStrategy *strategy, const PxBatchResult *result);
extern void px_note_failed_key(PxStrategy *strategy);
extern bool px_note_streamed_rows(PxStrategy *strategy, int64 nrows);
extern void px_note_write(PxStrategy *strategy);
extern void px_note_later_write(PxStrategy *strategy);
extern void px_note_stale_pull(PxStrategy *strategy);
extern void px_note_failed_pull(PxStrategy *strategy);

#endif /* PX_STRATEGY_H */
