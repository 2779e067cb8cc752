/*
 * writer.h
 *	  What the foreign tables of one ModifyTable or COPY share.
 */
#ifndef PX_EXEC_WRITE_WRITER_H
#define PX_EXEC_WRITE_WRITER_H

#include "utils/hsearch.h"

#include "exec/write/queue.h"
#include "exec/write/repeats.h"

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

/* Only writer.c writes these, but for the handler. */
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

#endif /* PX_EXEC_WRITE_WRITER_H */
