/*
 * full_scan.h
 *	  Gets a key's rows without a batch: from one pull of the table, or by stock's query.
 */
#ifndef PX_FULL_SCAN_H
#define PX_FULL_SCAN_H

#include "executor/cursor.h"
#include "executor/key_group.h"
#include "nodes.h"
#include "remote/remote_scan.h"

typedef struct PxFallback PxFallback;

extern PxFallback *px_create_fallback(const PxBatchedScanPlan *plan, PxFdwScan *scan,
									  const FdwRoutine *routine);
extern TupleTableSlot *px_next_fallback_row(PxFallback *fallback, int64 *nfetched);
extern void px_rescan_fallback(PxFallback *fallback);
extern void px_read_table_from(PxFallback *fallback, PxCursor *table, List *attrs);

typedef struct PxPull PxPull;

/* A pull that is to be loaded, and what that cost. */
typedef struct PxLoading
{
	PxPull *pull;
	bool converts; /* every row at once */

	bool has_failed; /* it raised an error, or its rows were too many */
	int64 nrows;
	Size memory;
} PxLoading;

extern bool px_pull_is_hashable(const PxAccessPlan *access, const ForeignScan *plan);
extern PxPull *px_create_pull(const PxBatchedScanPlan *plan, PxFdwScan *scan,
							  const PxGroup *group, int nsharers, const PxPull *sibling);
extern bool px_pull_is_loaded(const PxPull *pull);
extern void px_seek_in_pull(PxPull *pull);
extern TupleTableSlot *px_next_pulled_row(PxPull *pull, TupleTableSlot *slot);
extern void px_unload_pull(PxPull *pull);
extern void px_load_pull_from_stock(PxLoading *loading, PxFallback *source);
extern int px_load_pulls(PxLoading *loadings, int count, bool is_stocks);

#endif /* PX_FULL_SCAN_H */
