/*
 * shard_stats.h
 *	  The statistics that shards keep about their own tables.
 */
#ifndef PX_SHARD_STATS_H
#define PX_SHARD_STATS_H

#include "distribution.h"
#include "remote/request.h"
#include "remote/shared_cache.h"

/* The size that core gives a table which was never vacuumed. */
#define PX_UNANALYZED_PAGES 10

/* clang-format off */
#define PX_PAGES_SQL(table) \
	"pg_relation_size(" table ") / current_setting('block_size')::int"

/* Of the table whose row of pg_class is c: its pages, and the rows in each or else -1. */
#define PX_SIZE_SQL \
	PX_PAGES_SQL("c.oid") " AS pages, " \
	"CASE WHEN relpages > 0 AND reltuples >= 0 THEN reltuples / relpages " \
	"WHEN reltuples = 0 AND pg_relation_size(c.oid) = 0 THEN 0 ELSE -1 END AS density"
/* clang-format on */

/* What the planner is to go by, in place of what ANALYZE has found here. */
typedef struct PxShardStats
{
	double rows; /* negative if all that is known is that ANALYZE is out of date */
	double pages;
	int32 *widths;	   /* by attribute number; 0 if unknown */
	uint64 generation; /* differs from that of any other that this backend has had */
} PxShardStats;

extern const PxShardStats *px_find_shard_stats(const PxTableKey *table);
extern const PxDistribution *px_find_distribution(const PxTableKey *table,
												  AttrNumber attno);
extern double px_rows_in_pages(Oid table, double pages, double density);
extern void px_note_remote_pages(const PxTableKey *table, double pages);
extern List *px_ask_for_statistics(const List *reads);
extern void px_take_statistics(const List *requests, const List *reads);

#endif /* PX_SHARD_STATS_H */
