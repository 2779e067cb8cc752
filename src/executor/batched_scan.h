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
typedef struct PxLeaf
{
	const PxLeafPlan *plan;
	const PxRescanPlan *rescan;
	PxFdwScan *scan;
	const FdwRoutine *routine; /* that it had when it began */
	PxGroup *group;
	int index;		/* in the group */
	int number;		/* among the leaves of its PxRescan */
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
	struct PxStream *cursor;
	struct PxFallback *fallback;
	struct PxStream *table; /* opened ahead of a write, for the fallback to read */
	int64 nstreamed;		/* reads of those last two, not yet told to the strategy */

	PxCounters counters;
	int pull_trips;
	Size pull_memory;
} PxLeaf;

extern List *px_create_leaves(const PxRescanPlan *rescan, const List *plans,
							  const List *nodes, List **groups);
extern bool px_leaf_misses(PxLeaf *leaf);
extern struct PxStream *px_open_table_ahead_of_write(PxLeaf *leaf);
extern void px_start_leaf(PxLeaf *leaf);
extern TupleTableSlot *px_next_leaf_row(PxLeaf *leaf);
extern bool px_rescan_leaf(PxLeaf *leaf);
extern void px_count_request(PxLeaf *leaf, const PxBatchResult *result,
							 PxOutcome outcome);
extern void px_remember_size(const PxLeaf *leaf, double bytes_per_key);
extern double px_recall_size(const PxLeaf *leaf);
extern void px_end_leaf(PxLeaf *leaf);

#endif /* PX_BATCHED_SCAN_H */
