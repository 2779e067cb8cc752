/*
 * pull.h
 *	  Answers a leaf's keys from one copy of its table.
 */
#ifndef PX_PULL_H
#define PX_PULL_H

#include "exec/fetch/fallback.h"
#include "exec/fetch/group.h"
#include "remote/remote_scan.h"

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
extern PxPull *px_create_pull(const PxLeafPlan *plan, PxFdwScan *scan,
							  const PxGroup *group, int nsharers, const PxPull *sibling);
extern bool px_pull_is_loaded(const PxPull *pull);
extern void px_seek_in_pull(PxPull *pull);
extern TupleTableSlot *px_next_pulled_row(PxPull *pull, TupleTableSlot *slot);
extern void px_unload_pull(PxPull *pull);
extern void px_load_pull_from_stock(PxLoading *loading, PxFallback *source);
extern int px_load_pulls(PxLoading *loadings, int count, bool is_stocks);

#endif /* PX_PULL_H */
