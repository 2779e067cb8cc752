/*
 * batch.h
 *	  The keys that one PxRescan sends together.
 */
#ifndef PX_BATCH_H
#define PX_BATCH_H

#include "executor/batched_scan.h"

typedef struct PxBatch PxBatch;

/* For EXPLAIN. */
typedef struct PxBatchTotals
{
	int64 batches;
	int64 round_trips;
	Size peak_memory;
} PxBatchTotals;

extern PxBatch *px_create_batch(PxMode mode, List *batched_scans, List *groups);
extern void px_make_room(PxBatch *batch, PxGroup *group);
extern void px_open_batch(PxBatch *batch);
extern bool px_add_current_key(PxBatch *batch, PxBatchedScan *batched);
extern void px_begin_predicted_row(PxBatch *batch);
extern void px_add_predicted_key(PxBatch *batch, PxBatchedScan *batched,
								 ExprContext *econtext);
extern bool px_batch_is_full(const PxBatch *batch);
extern void px_expect_more_rows(PxBatch *batch, double rows_ahead);
extern int px_send_batches(const List *batches, PxBatchedScan *first, bool *was_stale);
extern void px_send_batches_behind(const List *batches, const List *checks);
extern void px_narrow_batch(PxBatch *batch, int most_keys);
extern bool px_batch_has_failed(const PxBatch *batch);
extern uint64 px_batch_losses(const PxBatch *batch);
extern const PxBatchTotals *px_batch_totals(const PxBatch *batch);

#endif /* PX_BATCH_H */
