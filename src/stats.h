/*
 * stats.h
 *	  Keeps the counters behind the views pxrescan_stats and pxrescan_statements.
 */
#ifndef PX_STATS_H
#define PX_STATS_H

#include "shmem.h"

/* The bytes are those of SQL, parameters and rows, without the protocol's own. */
typedef struct PxTraffic
{
	int64 waits; /* for any number of servers at once */
	int64 wait_us;
	int64 bytes_sent;
	int64 bytes_received;
	int64 rows_received;
	int64 rows_written;
} PxTraffic;

/* All that this backend has had.  The files of remote/ add to it. */
extern PxTraffic px_traffic;
extern const PxSharedBlock px_statements_block;

extern void px_watch_statements(void);
extern void px_charge_statement(int64 queryid, const PxTraffic *before);
extern void px_count_call(int64 queryid);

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
