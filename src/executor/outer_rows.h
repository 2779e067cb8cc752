/*
 * outer_rows.h
 *	  Buffers the outer rows of a PxReadAhead, and decides how far to read ahead.
 */
#ifndef PX_OUTER_ROWS_H
#define PX_OUTER_ROWS_H

#include "nodes/execnodes.h"

#include "nodes.h"
#include "subxact.h"

typedef struct PxDrivingRow
{
	MinimalTuple tuple;
	ItemPointerData tid; /* if the node poses as a scan */
} PxDrivingRow;

/* Only outer_rows.c writes these. */
typedef struct PxBuffer
{
	const PxReadAheadPlan *plan;
	PlanState *child;
	MemoryContext memory; /* reset at each refill */
	uint64 refills;
	PxDrivingRow *rows;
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

typedef struct PxPacer PxPacer;

extern PxPacer *px_create_pacer(const PxBuffer *buffer);
extern void px_rescan_pacer(PxPacer *pacer);
extern void px_note_returned_row(PxPacer *pacer, bool forward);
extern void px_note_end_of_rows(PxPacer *pacer, bool forward);
extern int64 px_next_stride(PxPacer *pacer, int most_keys);

typedef struct PxPeek PxPeek;

extern PxPeek *px_create_peek(const PxFeedPlan *plan, const PxBuffer *buffer,
							  PxSandbox *sandbox);
extern bool px_begin_peek(PxPeek *peek, bool skip_current_row, bool start_again);
extern bool px_peek_next(PxPeek *peek, ExprContext *econtext);
extern double px_rows_beyond_peek(const PxPeek *peek);
extern bool px_peek_onward(PxPeek *peek, TupleTableSlot *row, ExprContext *econtext);

#endif /* PX_OUTER_ROWS_H */
