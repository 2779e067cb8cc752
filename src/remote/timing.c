/*
 * timing.c
 *	  The model by which both the planner and the executor choose between sending keys
 *	  and pulling a table.
 *
 * The constants are rough figures for narrow rows in shared buffers.  The choices that
 * they decide are close only where either outcome will do.
 *
 * The planner's figures leave out what single trips have measured, so that one slow reply
 * cannot change a plan.  The executor's include it.
 */
#include "postgres.h"

#include "utils/float.h"

#include "remote/timing.h"
#include "settings.h"

#define UNKNOWN_TABLE_ROWS 100000.0 /* hopeful: the executor will find out */
#define US_PER_REMOTE_COST 3.3
#define SCAN_ROW_US 0.06
#define STATEMENT_US 60.0 /* parsing and planning on the shard */
#define SEND_ROW_US 0.6	  /* printing, sending and converting */
#define STORE_ROW_US 0.6  /* sorting a pulled row by key */
#define ANY_KEY_US 2.0
#define EACH_KEY_US 3.5

/* An unbatched scan's fetches grow, so it takes no more trips than this. */
#define MOST_FETCHES 100

/* A plan that costs less than this share of a scan shows that an index serves it. */
#define INDEXED_SHARE 32
#define CHEAPEST_SCAN_COST 100.0
#define COST_OF_ROW 4.0		/* the most that a planner charges for one: a random page */
#define INDEX_OVERCHARGE 10 /* as it takes pages to be on disk */

/* What the shard's own estimate says of the time to find a key's rows. */
static PxSearchTimes
estimate_search(const PxTableFacts *table, const PxShapeFacts *shape)
{
	double unindexed_us = shape->unindexed_cost * US_PER_REMOTE_COST;
	double cost = shape->cost - shape->rows * COST_OF_ROW;

	if (cost < Max(table->scan_cost / INDEXED_SHARE, CHEAPEST_SCAN_COST))
		cost /= INDEX_OVERCHARGE;
	return (PxSearchTimes){unindexed_us, unindexed_us,
						   shape->is_opaque
							   ? get_float8_infinity()
							   : Max(cost * US_PER_REMOTE_COST, unindexed_us)};
}

/*
 * Sums up what is known of a table, for the planner: nothing that one slow reply could
 * change.  Either set of facts may be NULL, and local_rows negative, if unknown.
 */
PxTiming
px_timing(const PxTableFacts *table, const PxShapeFacts *shape, double local_rows)
{
	PxTiming timing = {.latency_us = PX_DEFAULT_LATENCY_US};

	timing.table_rows = local_rows >= 0 ? local_rows : UNKNOWN_TABLE_ROWS;
	timing.scan_us = timing.table_rows * SCAN_ROW_US;
	if (table != NULL && table->settled_latency_us > 0)
		timing.latency_us = table->settled_latency_us;

	/* A view's estimate is as much a guess as ours, so take the larger. */
	if (table != NULL && table->rows >= 0 &&
		(table->kind == PX_STORED_RELATION || table->rows > timing.table_rows))
	{
		timing.table_rows = table->rows;
		timing.scan_us = table->scan_cost * US_PER_REMOTE_COST;
	}
	if (table != NULL && shape != NULL)
	{
		timing.unindexed_us = shape->unindexed_cost * US_PER_REMOTE_COST;
		timing.search = estimate_search(table, shape);
	}
	return timing;
}

/* The same with the times that have been measured, for the executor. */
PxTiming
px_measured_timing(const PxTableFacts *table, const PxShapeFacts *shape,
				   double local_rows)
{
	PxTiming timing = px_timing(table, shape, local_rows);

	if (table->latency_us > 0)
		timing.latency_us = table->latency_us;
	if (shape->nmeasured > 1)
		timing.search = shape->measured;
	return timing;
}

/*
 * The time to send keys and get their rows.  With one_scan, a batch reads an
 * unindexed table once rather than for each key.
 */
double
px_time_of_keys(const PxTiming *timing, double keys, double batches, double rows,
				bool one_scan)
{
	return batches * (timing->latency_us + 2 * STATEMENT_US) +
		   keys * (one_scan ? ANY_KEY_US : EACH_KEY_US) + rows * SEND_ROW_US +
		   (one_scan ? batches * timing->search.any_us : keys * timing->search.each_us);
}

/*
 * The time to get rows through postgres_fdw, which takes a trip to declare a
 * cursor, to close it, and for each fetch.
 */
double
px_time_of_transfer(const PxTiming *timing, double rows, int fetch_size)
{
	return (3 + rows / fetch_size) * (timing->latency_us + STATEMENT_US / 2) +
		   rows * SEND_ROW_US;
}

/*
 * The time for an unbatched scan to read the table and fetch that many rows.
 *
 * A small table is charged for stock's trips, though an unbatched scan takes fewer.  That
 * keeps it to keys, which become a pull at little cost if they prove dear.  A large
 * table's pull has to be sorted on disk, and is then slower than a hash join.
 */
double
px_time_of_stock_pull(const PxTiming *timing, double rows, int fetch_size)
{
	if (px_enable_pipelining)
		fetch_size = (int) Min(Max(rows / MOST_FETCHES, fetch_size), INT_MAX);
	return timing->scan_us + px_time_of_transfer(timing, rows, fetch_size);
}

/* The time to pull that many rows in one request, and sort them by key. */
double
px_time_of_own_pull(const PxTiming *timing, double rows)
{
	return timing->latency_us + timing->scan_us + rows * (SEND_ROW_US + STORE_ROW_US);
}
