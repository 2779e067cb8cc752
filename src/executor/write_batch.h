/*
 * write_batch.h
 *	  Holds the rows that a statement has yet to write, and sends them to all servers at
 *	  once.
 */
#ifndef PX_WRITE_BATCH_H
#define PX_WRITE_BATCH_H

#include "executor/write_target.h"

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
extern List *px_read_block(PxBacklog *backlog, int block);
extern void px_empty_backlog(PxBacklog *backlog);

static inline HeapTupleHeader
px_params_of_row(const PxQueuedRow *row)
{
	return (HeapTupleHeader) ((char *) row + MAXALIGN(sizeof(PxQueuedRow)));
}

/*
 * What the write batches of one statement share.  Only write_batch.c writes the results.
 */
typedef struct PxSender
{
	const EState *estate;
	PxBacklog *backlog;
	bool names_lines; /* the rows are those of a COPY FROM */
	bool is_counted;  /* in pxrescan_stats */

	int64 round_trips;
	int64 nwritten;	   /* to targets that do not number their results */
	int64 failed_line; /* while an error is raised: its row's, or 0 if unknown */
	bool has_split;	   /* some target's rows have taken several statements */
} PxSender;

/* Either some rows of one block, or several whole blocks. */
typedef struct PxWriteBatch
{
	List *rows; /* of PxQueuedRow */
	int first_block;
	int end_block;
} PxWriteBatch;

extern bool px_try_write_batch(PxSender *sender, PxWriteBatch batch,
							   PxRemoteError **error);

#endif /* PX_WRITE_BATCH_H */
