/*
 * write_queue.h
 *	  Collects the writes of one ModifyTable or COPY, and keeps their results in order.
 */
#ifndef PX_WRITE_QUEUE_H
#define PX_WRITE_QUEUE_H

#include "nodes/execnodes.h"
#include "utils/hsearch.h"

#include "executor/spool.h"
#include "executor/write_batch.h"

/* Only write_queue.c writes these. */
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
extern void px_queue_write(PxWriteQueue *queue, PxQueuedRow write, TupleTableSlot *row,
						   TupleTableSlot *plan_row);
extern bool px_write_queue_is_full(const PxWriteQueue *queue, int64 other_bytes);
extern int64 px_send_writes(PxWriteQueue *queue);
extern PxWriteResult px_next_write_result(PxWriteQueue *queue);

typedef struct PxRepeats PxRepeats;

struct PxModify;

/* One row that core has given to a foreign table's callback. */
typedef struct PxWrite
{
	struct PxModify *modify;
	CmdType operation;
	TupleTableSlot *row;
	TupleTableSlot *plan_row; /* NULL in COPY */
	int64 line;				  /* in COPY */
} PxWrite;

/* Returns what core expects of that callback. */
typedef TupleTableSlot *(*PxWriteHandler)(void *owner, PxWrite write);

/* Only write_queue.c writes these, but for the handler. */
typedef struct PxWriter
{
	ModifyTableState *state;
	const PxWritePlan *plan; /* all zero if there is no PxWrite node */
	PxWriteHandler handler;	 /* NULL if each row is written as it comes */
	void *owner;
	PxWriteQueue *queue; /* NULL until it is needed, like the next two */
	HTAB *targets;		 /* that rows name by their tableoid */
	PxRepeats *repeats;
} PxWriter;

/* In place of a MERGE action's number. */
#define PX_DEPARTURE 0

extern PxWriter *px_create_writer(ModifyTableState *state, const PxWritePlan *plan);
extern PxWriteQueue *px_queue_of(PxWriter *writer);
extern PxTarget *px_target_by_oid(PxWriter *writer, Oid relid, int action,
								  const PxTarget *sibling);
extern void px_note_written_row(PxWriter *writer, const List *identity,
								const PxWrite *write, bool is_written);
extern void px_check_repeats(PxWriter *writer);
extern void px_end_writer(PxWriter *writer);

#endif /* PX_WRITE_QUEUE_H */
