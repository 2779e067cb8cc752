/*
 * outer_rows.h
 *	  Buffers the outer rows of a PxReadAhead, and decides how far to read ahead.
 */
#ifndef PX_OUTER_ROWS_H
#define PX_OUTER_ROWS_H

#include "nodes/execnodes.h"

#include "nodes.h"
#include "subxact.h"

typedef struct PxOuterRow
{
	MinimalTuple tuple;
	ItemPointerData tid; /* if the node poses as a scan */
} PxOuterRow;

/* Only outer_rows.c writes these. */
typedef struct PxBuffer
{
	const PxReadAheadPlan *plan;
	PlanState *child;
	MemoryContext memory; /* reset at each refill */
	uint64 refills;
	PxOuterRow *rows;
	int capacity;
	int nrows;
	int position;	   /* of the current row */
	bool exhausted;	   /* the child has no more rows */
	bool is_past_last; /* the child does not stand on the last row here */
	int64 rows_read;   /* from the child, since the last rescan */
} PxBuffer;

extern PxBuffer *px_create_buffer(const PxReadAheadPlan *plan, PlanState *child);
extern void px_empty_buffer(PxBuffer *buffer);
extern void px_rescan_buffer(PxBuffer *buffer);
extern bool px_advance_in_buffer(PxBuffer *buffer);
extern void px_refill_buffer(PxBuffer *buffer, int64 most_rows);
extern void px_step_back(PxBuffer *buffer);

typedef struct PxReadLimit PxReadLimit;

extern PxReadLimit *px_create_read_limit(const PxBuffer *buffer);
extern void px_rescan_read_limit(PxReadLimit *read_limit);
extern void px_note_returned_row(PxReadLimit *read_limit, bool forward);
extern void px_note_end_of_rows(PxReadLimit *read_limit, bool forward);
extern int64 px_next_step(PxReadLimit *read_limit, int most_keys);

typedef struct PxBufferScan PxBufferScan;

extern PxBufferScan *px_create_buffer_scan(const PxKeySourcePlan *plan,
										   const PxBuffer *buffer,
										   PxSubxactState *subxact);
extern bool px_begin_buffer_scan(PxBufferScan *buffer_scan, bool skip_current_row,
								 bool start_again);
extern bool px_buffer_scan_next(PxBufferScan *buffer_scan, ExprContext *econtext);
extern double px_rows_beyond_buffer_scan(const PxBufferScan *buffer_scan);
extern bool px_buffer_scan_onward(PxBufferScan *buffer_scan, TupleTableSlot *row,
								  ExprContext *econtext);

#endif /* PX_OUTER_ROWS_H */
