/*
 * cursor.h
 *	  A remote cursor, read in fetches that grow.
 */
#ifndef PX_CURSOR_H
#define PX_CURSOR_H

#include "nodes.h"
#include "remote/request.h"

/* What a cursor is to read. */
typedef struct PxCursorQuery
{
	const char *sql;
	int nparams;
	const char **params;
	int ncolumns;
	const List *attrs; /* of the scan, that those are for; NIL if they must be text */
	int64 bound;	   /* no more rows than this will be asked for; -1 if unknown */
	bool has_limit;	   /* the SQL ends in LIMIT or OFFSET */
	bool is_one_piece; /* see PxScanPlan */
	bool writes;	/* it is such a statement, and so is run in one piece in any case */
	bool locks;		/* it may lock rows, so none is fetched before stock would */
	bool scrolls;	/* a rescan is to rewind the cursor, and so see no later write */
	bool is_stocks; /* it is the query of stock's own scan */
	bool is_pull;	/* and was planned as such, so the statistics count it */
} PxCursorQuery;

typedef struct PxCursor PxCursor;

/* A cursor that is to be fetched from. */
typedef struct PxRefill
{
	PxCursor *cursor;
	PxDemand row_demand;  /* for the rows beyond those that stock would fetch next */
	PxDemand scan_demand; /* for even those */
	Size budget;		  /* of memory, for all that the cursor holds */
	int64 most_rows;	  /* that are to be fetched, since each is locked; or 0 */
} PxRefill;

extern const char *px_bounded_sql(const PxCursorQuery *query);
extern PxCursor *px_open_cursor(PxFdwScan *scan, const PxCursorQuery *query);
extern bool px_cursor_is_empty(const PxCursor *cursor);
extern bool px_cursor_has_room(const PxCursor *cursor);
extern bool px_is_taken_whole(const PxRefill *refill);
extern int px_refill_cursors(const PxRefill *refills, int count, const List *checks);
extern void px_declare_cursors(const List *cursors);
extern const char *px_next_cursor_row(PxCursor *cursor);
extern int64 px_rows_written(const PxCursor *cursor);
extern bool px_rewind_cursor(PxCursor *cursor);
extern void px_close_cursor(PxCursor *cursor);

#endif /* PX_CURSOR_H */
