/*
 * buffer.h
 *	  Driving rows that have been read ahead.
 */
#ifndef PX_BUFFER_H
#define PX_BUFFER_H

#include "nodes/execnodes.h"

#include "nodes.h"

typedef struct PxDrivingRow
{
	MinimalTuple tuple;
	ItemPointerData tid; /* if the node poses as a scan */
} PxDrivingRow;

/* Only buffer.c writes these. */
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

#endif /* PX_BUFFER_H */
