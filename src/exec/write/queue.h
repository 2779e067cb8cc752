/*
 * queue.h
 *	  The writes that a statement has yet to send, and the results of those it has.
 */
#ifndef PX_QUEUE_H
#define PX_QUEUE_H

#include "exec/store/spool.h"
#include "exec/write/shipment.h"

/* Only queue.c writes these. */
typedef struct PxWriteQueue
{
	PxSender sender;
	bool could_copy; /* all the rows that it holds */
	int64 rows_sent;
	int64 ndeparted; /* the rows that departures have deleted */
	PxSpool results;
	int64 next_result; /* a position in those */
} PxWriteQueue;

/* What became of a row whose target needs results. */
typedef struct PxWriteResult
{
	const PxTarget *target; /* NULL if it was not written */
	HeapTuple returned;		/* NULL if the target returns nothing */
} PxWriteResult;

extern Size px_write_budget(void);
extern PxWriteQueue *px_create_write_queue(PxSender sender);
extern void px_queue_write(PxWriteQueue *queue, PxQueuedRow write, TupleTableSlot *row,
						   TupleTableSlot *plan_row);
extern bool px_write_queue_is_full(const PxWriteQueue *queue, int64 other_bytes);
extern int64 px_send_writes(PxWriteQueue *queue);
extern PxWriteResult px_next_write_result(PxWriteQueue *queue);
extern void px_end_write_queue(PxWriteQueue *queue);

#endif /* PX_QUEUE_H */
