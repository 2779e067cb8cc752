/*
 * backlog.h
 *	  Keeps rows of any kind, and returns them in the order in which they came.
 */
#ifndef PX_EXEC_WRITE_BACKLOG_H
#define PX_EXEC_WRITE_BACKLOG_H

#include "access/htup.h"

typedef struct PxBacklog PxBacklog;

typedef struct PxKeptRow
{
	int64 number;
	void *tag;
	HeapTuple tuple; /* may be NULL */
} PxKeptRow;

extern PxBacklog *px_create_backlog(Size budget);
extern void px_add_to_backlog(PxBacklog *backlog, PxKeptRow row);
extern const PxKeptRow *px_take_from_backlog(PxBacklog *backlog);
extern void px_empty_backlog(PxBacklog *backlog);

#endif /* PX_EXEC_WRITE_BACKLOG_H */
