/*
 * stats.h
 *	  Cumulative counters for each foreign server.
 */
#ifndef PX_STATS_H
#define PX_STATS_H

#include "shmem.h"

typedef struct PxCounters
{
	int64 batches;
	int64 keys_sent;
	int64 rows_received;
	int64 cache_hits;
	int64 rescans_avoided;
	int64 fallbacks;
	int64 wait_us;
	int64 write_batches;
	int64 rows_written;
	int64 planned_pulls;
	int64 switched_pulls;
	int64 rows_pulled;
	int64 round_trips;
} PxCounters;

extern const PxSharedBlock px_stats_block;

extern void px_init_stats(void);
extern void px_add_counters(PxCounters *total, const PxCounters *more);
extern PxCounters *px_counters_for(Oid serverid);

#endif /* PX_STATS_H */
