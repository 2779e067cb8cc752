/*
 * cursor.h
 *	  A remote cursor, read in windows that grow.
 */
#ifndef PX_CURSOR_H
#define PX_CURSOR_H

#include "nodes.h"
#include "remote/request.h"

/* What a stream is to read. */
typedef struct PxStreamQuery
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
} PxStreamQuery;

typedef struct PxStream PxStream;

/* A stream that is to be fetched from. */
typedef struct PxRefill
{
	PxStream *stream;
	PxDemand row_demand;  /* for the rows beyond those that stock would fetch next */
	PxDemand scan_demand; /* for even those */
	Size budget;		  /* of memory, for all that the stream holds */
	int64 most_rows;	  /* that are to be fetched, since each is locked; or 0 */
} PxRefill;

extern const char *px_bounded_sql(const PxStreamQuery *query);
extern PxStream *px_open_stream(PxFdwScan *scan, const PxStreamQuery *query);
extern bool px_stream_is_dry(const PxStream *stream);
extern bool px_stream_has_room(const PxStream *stream);
extern bool px_is_taken_whole(const PxRefill *refill);
extern int px_refill_streams(const PxRefill *refills, int count, const List *checks);
extern void px_declare_streams(const List *streams);
extern const char *px_next_stream_row(PxStream *stream);
extern int64 px_rows_written(const PxStream *stream);
extern bool px_rewind_stream(PxStream *stream);
extern void px_close_stream(PxStream *stream);

#endif /* PX_CURSOR_H */
