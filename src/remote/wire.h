/*
 * wire.h
 *	  Runs queries on several shards at once, in one round trip each.
 */
#ifndef PX_WIRE_H
#define PX_WIRE_H

#include "remote/bridge.h"

typedef enum PxOutcome
{
	PX_NOT_RUN, /* an earlier request on the connection failed */
	PX_SUCCEEDED,
	PX_FAILED /* and the remote transaction is as it was before */
} PxOutcome;

typedef struct PxRequest PxRequest;

/* Called in mid-trip, so it must not run user-defined code. */
typedef void (*PxRowCallback)(PxRequest *request, const PGresult *result, int row);

struct PxRequest
{
	const PxRemoteScan *scan;
	const char *sql;
	int nparams;
	const char **params;
	PxRowCallback on_row;
	void *arg;
	bool must_succeed;	/* raise a failure rather than report it */
	bool time_the_link; /* measure latency_us */

	/* results */
	PxOutcome outcome;
	double latency_us;
	double elapsed_us; /* since the previous request on the connection ended */
};

/* Returns the number of round trips on the busiest connection. */
extern int px_run_requests(List *requests);

#endif /* PX_WIRE_H */
