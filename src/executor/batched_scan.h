/*
 * batched_scan.h
 *	  A keyed foreign scan, and the rows of its current key.
 */
#ifndef PX_BATCHED_SCAN_H
#define PX_BATCHED_SCAN_H

#include "executor/key_group.h"
#include "executor/strategy.h"
#include "remote/request.h"
#include "remote/row.h"
#include "stats.h"

/* Only batched_scan.c writes these. */
typedef struct PxBatchedScan
{
	const PxBatchedScanPlan *plan;
	const PxRescanPlan *rescan;
	PxFdwScan *scan;
	const FdwRoutine *routine; /* that it had when it began */
	PxGroup *group;
	int index;		/* in the group */
	int number;		/* among the batched scans of its PxRescan */
	List *siblings; /* all of those, itself included */
	PxStrategy *strategy;
	PxRowLayout layouts[2]; /* of the rows that each form returns */
	uint64 write_mark;

	/* the scan of the current key; each is made when first needed */
	PxMethod method;
	PxReader reader;
	bool reads_on;	/* the reader has only the key's first rows */
	List *returned; /* those of them that the cursor has yet to repeat */
	struct PxPull *pull;
	uint64 fixed_version; /* the group's, when it began to read the table */
	struct PxCursor *cursor;
	struct PxFallback *fallback;
	struct PxCursor *table; /* opened ahead of a write, for the fallback to read */
	int64 ncursor_rows;		/* reads of those last two, not yet told to the strategy */

	PxCounters counters;
	int pull_trips;
	Size pull_memory;
} PxBatchedScan;

extern List *px_create_batched_scans(const PxRescanPlan *rescan, const List *plans,
									 const List *nodes, List **groups);
extern bool px_batched_scan_misses(PxBatchedScan *batched);
extern struct PxCursor *px_open_table_ahead_of_write(PxBatchedScan *batched);
extern void px_start_batched_scan(PxBatchedScan *batched);
extern TupleTableSlot *px_next_batched_scan_row(PxBatchedScan *batched);
extern bool px_rescan_batched_scan(PxBatchedScan *batched);
extern void px_count_request(PxBatchedScan *batched, const PxBatchResult *result,
							 PxOutcome outcome);
extern void px_remember_size(const PxBatchedScan *batched, double bytes_per_key);
extern double px_recall_size(const PxBatchedScan *batched);
extern void px_end_batched_scan(PxBatchedScan *batched);

#endif /* PX_BATCHED_SCAN_H */
