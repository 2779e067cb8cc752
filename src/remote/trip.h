/*
 * trip.h
 *	  Runs requests on several servers at once, in one round trip each.
 */
#ifndef PX_TRIP_H
#define PX_TRIP_H

#include "remote/leg.h"

extern int px_run_trip(PxTripKind kind, const List *requests);
extern void px_run_writes(PxConnection *connection, const List *requests);
extern void px_run_errands(PxErrand errand, const List *connections,
						   const List *to_verify);
extern void px_abandon_trip(void);

#endif /* PX_TRIP_H */
