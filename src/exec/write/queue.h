/*
 * queue.h
 *	  The writes that a statement has yet to send, and the results of those it has.
 */
#ifndef PX_QUEUE_H
#define PX_QUEUE_H

#include "exec/write/target.h"

typedef struct PxWriteQueue PxWriteQueue;

typedef struct PxWriteTotals
{
	int64 rows_sent;
	int64 round_trips;
} PxWriteTotals;

/* A write to be queued. */
typedef struct PxWrite
{
	PxTarget *target;
	int64 number; /* greater than that of any earlier one */
	TupleTableSlot *row;
	TupleTableSlot *plan_row; /* NULL in COPY */
} PxWrite;

extern Size px_write_budget(void);
extern PxWriteQueue *px_create_write_queue(const ModifyTableState *state);
extern void px_queue_write(PxWriteQueue *queue, PxWrite write);
extern bool px_write_queue_is_full(const PxWriteQueue *queue, int64 other_bytes);
extern int64 px_send_writes(PxWriteQueue *queue);
extern int64 px_write_in_progress(const PxWriteQueue *queue);
extern TupleTableSlot *px_next_write_result(PxWriteQueue *queue, const PxTarget *target,
											TupleTableSlot *slot);
extern PxWriteTotals px_write_totals(const PxWriteQueue *queue);
extern void px_end_write_queue(PxWriteQueue *queue);

#endif /* PX_QUEUE_H */
