/*
 * pull.h
 *	  Answers a leaf's keys from one copy of its table.
 */
#ifndef PX_PULL_H
#define PX_PULL_H

#include "exec/fetch/group.h"
#include "fdw/scan.h"
#include "stats.h"

typedef struct PxPull PxPull;

/* What a pull cost. */
typedef struct PxPullReport
{
	int round_trips;
	int64 nrows;
	double elapsed_us;
	Size memory;
} PxPullReport;

extern bool px_pull_is_hashable(const PxAccessPlan *access, const ForeignScan *plan);
extern PxPull *px_create_pull(const PxLeafPlan *plan, PxFdwScan *scan,
							  const PxGroup *group, int nsharers);
extern bool px_load_pull(PxPull *pull, bool is_stocks, PxPullReport *report);
extern bool px_pull_is_loaded(const PxPull *pull);
extern bool px_pull_is_stale(const PxPull *pull);
extern void px_seek_in_pull(PxPull *pull);
extern TupleTableSlot *px_next_pulled_row(PxPull *pull, TupleTableSlot *slot);
extern void px_unload_pull(PxPull *pull);

#endif /* PX_PULL_H */
