/*
 * request.h
 *	  A remote query, and what became of it.
 */
#ifndef PX_REQUEST_H
#define PX_REQUEST_H

#include "fdw/scan.h"

typedef enum PxOutcome
{
	PX_NOT_RUN,	  /* an earlier request on the connection failed */
	PX_SUCCEEDED, /* and was not rolled back */
	PX_FAILED	  /* and the remote transaction is as it was before */
} PxOutcome;

/* Only pipeline.c writes these. */
typedef struct PxReply
{
	PxOutcome outcome;
	double latency_us; /* until the pipeline's first answer */
	double elapsed_us; /* since the previous request on the connection ended */
} PxReply;

/* Called in mid-trip, so it must not run user-defined code. */
typedef void (*PxRowCallback)(void *arg, const PGresult *result, int row);

typedef struct PxRequest
{
	const PxFdwScan *scan; /* on whose connection it runs */
	const char *sql;
	const char *shown_sql; /* in an error, if not the same */
	int nparams;
	const char **params;
	PxRowCallback on_row; /* may be NULL for a command */
	void *arg;
	PxReply reply;
} PxRequest;

#endif /* PX_REQUEST_H */
