/*
 * trip.h
 *	  Runs requests on several servers at once, in one round trip each.
 */
#ifndef PX_TRIP_H
#define PX_TRIP_H

#include "remote/request.h"

typedef enum PxTripKind
{
	/* What stock would send.  A failure is raised. */
	PX_TRIP_PLAIN,

	/*
	 * What stock might not send.  A request cannot write, and its failure is only
	 * reported, unless it is not the request's own, as a deadlock is not.
	 */
	PX_TRIP_SPECULATIVE,

	/* The same, and the replies' latency_us is that of the link alone. */
	PX_TRIP_SURVEY
} PxTripKind;

extern int px_run_trip(PxTripKind kind, const List *requests);

#endif /* PX_TRIP_H */
