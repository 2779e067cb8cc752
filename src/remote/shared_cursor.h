/*
 * shared_cursor.h
 *	  One remote cursor that runs all of a statement's queries for a server.
 */
#ifndef PX_SHARED_CURSOR_H
#define PX_SHARED_CURSOR_H

#include "remote/request.h"

typedef struct PxSharedCursor PxSharedCursor;

/* One run of a query in it. */
typedef struct PxJob PxJob;

/*
 * A request for the rows of a scan, which goes through its shared cursor if it has one.
 */
typedef struct PxRead
{
	PxRequest request;
	double expected_rows;
	bool may_fail; /* and the statement is to go on if it does */

	/* If not NULL, it stands for the request's query, and need not be run to its end. */
	PxJob *job;
	bool needs_row; /* the job must give one more, or end */
} PxRead;

extern PxSharedCursor *px_create_shared_cursor(PxFdwScan *scan);
extern void px_offer_query(PxSharedCursor *cursor, const char *sql, int ncolumns,
						   const List *param_types, bool is_stocks);
extern void px_close_shared_cursor(PxSharedCursor *cursor);
extern PxJob *px_create_job(const PxRequest *request);
extern bool px_job_has_ended(const PxJob *job);
extern void px_abandon_job(PxJob *job);
extern int px_run_reads(PxTripKind kind, const List *requests);

/* Do the scan's rows come through a shared cursor?  Its connection must be open. */
static inline bool
px_reads_through_cursor(const PxFdwScan *scan)
{
	return scan->shared != NULL && scan->connection->session.takes_batches;
}

#endif /* PX_SHARED_CURSOR_H */
