/*
 * backlog.h
 *	  The rows that a statement has yet to send.
 */
#ifndef PX_EXEC_WRITE_BACKLOG_H
#define PX_EXEC_WRITE_BACKLOG_H

#include "exec/write/target.h"

typedef struct PxBacklog PxBacklog;

/* The tuple that px_pack_write() made follows it. */
typedef struct PxQueuedRow
{
	PxTarget *target;
	int64 line;		 /* of a COPY FROM's input, or 0 */
	int position;	 /* in its block */
	bool is_arrival; /* it is to be written only if the row before it has been */

	/* Filled in when it is sent, if px_numbers_results(). */
	bool is_written;
	bytea *returned;
} PxQueuedRow;

extern PxBacklog *px_create_backlog(void);
extern void px_add_to_backlog(PxBacklog *backlog, PxQueuedRow row, HeapTuple params);
extern Size px_size_of_last_block(const PxBacklog *backlog);
extern int px_count_blocks(const PxBacklog *backlog);
extern void px_end_block(PxBacklog *backlog);
extern List *px_targets_in_blocks(const PxBacklog *backlog, int first, int end);
extern List *px_read_rows_of(PxBacklog *backlog, const PxTarget *target, int block);
extern List *px_read_block(PxBacklog *backlog, int block);
extern void px_empty_backlog(PxBacklog *backlog);

static inline HeapTupleHeader
px_params_of_row(const PxQueuedRow *row)
{
	return (HeapTupleHeader) ((char *) row + MAXALIGN(sizeof(PxQueuedRow)));
}

#endif /* PX_EXEC_WRITE_BACKLOG_H */
