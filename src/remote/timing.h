/*
 * timing.h
 *	  A model of how long remote work takes, in microseconds.
 */
#ifndef PX_TIMING_H
#define PX_TIMING_H

#include "remote/facts.h"

/*
 * What is charged for a pull that locks every row, where keys would lock only some.  A
 * small table is quickly read, but the pull waits for all who hold its rows, and they for
 * it.
 */
#define PX_LOCKING_PULL_US 20000.0

typedef struct PxTiming
{
	double latency_us;
	double table_rows;
	double scan_us;		 /* to read the whole table on the shard */
	double unindexed_us; /* to find the rows of a key, if no index does */
	PxSearchTimes search;
} PxTiming;

extern PxTiming px_timing(const PxTableFacts *table, const PxShapeFacts *shape,
						  double local_rows);
extern PxTiming px_measured_timing(const PxTableFacts *table, const PxShapeFacts *shape,
								   double local_rows);
extern double px_time_of_keys(const PxTiming *timing, double keys, double batches,
							  double rows, bool one_scan);
extern double px_time_of_stock_pull(const PxTiming *timing, double rows, int fetch_size);
extern double px_time_of_own_pull(const PxTiming *timing, double rows);
extern double px_time_of_transfer(const PxTiming *timing, double rows, int fetch_size);

#endif /* PX_TIMING_H */
