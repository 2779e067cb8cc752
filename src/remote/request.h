/*
 * request.h
 *	  A remote query, and what became of it.
 */
#ifndef PX_REQUEST_H
#define PX_REQUEST_H

#include "lib/stringinfo.h"

#include "remote/connection.h"
#include "remote/remote_scan.h"

typedef enum PxTripKind
{
	/* What stock would send.  A failure is raised. */
	PX_TRIP_PLAIN,

	/*
	 * Writes or locks for several servers.  A request fails rather than wait for a lock,
	 * and all the others are then taken back.  Its failure is only
	 * reported, since one that is sent before it, to another server, may fail too.
	 */
	PX_TRIP_TENTATIVE,

	/* What stock might send later.  A failure is kept in the reply, to be raised then. */
	PX_TRIP_EARLY,

	/*
	 * What stock would not send.  A request cannot write, and its failure is only
	 * reported, unless it is not the request's own, as a deadlock is not.
	 */
	PX_TRIP_SPECULATIVE,

	/* The same, and the replies' latency_us is that of the link alone. */
	PX_TRIP_DESCRIBE
} PxTripKind;

typedef enum PxOutcome
{
	PX_NOT_RUN,	  /* an earlier request on the connection failed */
	PX_SUCCEEDED, /* and was not rolled back */
	PX_FAILED	  /* and the remote transaction is as it was before */
} PxOutcome;

/* How much of a result libpq holds at a time. */
typedef enum PxDelivery
{
	PX_IN_CHUNKS, /* of a few rows, or of one before libpq 17 */
	PX_ROW_BY_ROW,
	PX_ALL_AT_ONCE /* which takes the least time for a row */
} PxDelivery;

typedef struct PxRemoteError PxRemoteError;

/* Only pipeline.c writes these. */
typedef struct PxReply
{
	PxOutcome outcome;
	int sqlstate; /* if it failed */
	int64 nrows;
	int64 ncounted;		  /* by its command tag */
	double latency_us;	  /* until the pipeline's first answer */
	double elapsed_us;	  /* since the previous request on the connection ended */
	PxRemoteError *error; /* in its scan's memory, if it failed and that is kept */
} PxReply;

/*
 * Called in mid-trip, so it must not run user-defined code.  The current memory context
 * is that of whoever runs the trip, and may be reset as soon as that has ended.
 */
typedef void (*PxRowCallback)(void *arg, const PGresult *result, int row);

/* The same.  It appends some of a COPY's rows, and returns false if none were left. */
typedef bool (*PxCopyCallback)(void *arg, StringInfo data);

typedef struct PxRequest
{
	PxFdwScan *scan; /* on whose connection it runs */
	const char *sql;
	const char *shown_sql; /* in an error, if not the same */
	bool is_stocks;		   /* it is part of a scan that stock runs too */
	bool is_check;		   /* it goes first, and may fail in a trip of any kind */
	bool is_extra;		   /* it goes last, and may fail likewise */
	bool is_binary;		   /* see row.c */
	bool is_vital;		   /* its failure is raised in a trip of any kind */
	bool is_read;		   /* it is the first field of a PxRead */
	bool writes;		   /* it is a statement that does */
	bool keeps_error; /* in its reply, in a trip of any kind, for the caller to raise */
	bool has_null_elements; /* in the arrays that are its parameters */
	bool is_recurring;		/* it is worth preparing: see pipeline.c */
	uint64 statement; /* if not 0, requests that have the same number have the same SQL */
	PxDelivery delivery;
	int nparams;
	const char **params;
	PxRowCallback on_row;	/* NULL if its rows are of no interest */
	PxCopyCallback on_copy; /* NULL unless it is a COPY FROM STDIN, which goes last */
	void *arg;
	PxReply reply;
} PxRequest;

/* A command that ends a remote transaction or savepoint, or leads up to that. */
typedef struct PxCommand
{
	PxConnection *connection;
	const char *sql;
	int depth;		   /* that the remote transaction has once it has succeeded */
	List *preamble;	   /* the SQL of commands that go ahead of it, in the same trip */
	bool is_recurring; /* it is worth preparing: see pipeline.c */

	/* Filled in when it is run. */
	char answer[128]; /* the first value, if it gives a row */
	bool has_succeeded;
	PxRemoteError *error; /* if it has not, and that was not during abort */
} PxCommand;

#endif /* PX_REQUEST_H */
