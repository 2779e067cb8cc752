/*
 * round_trip.h
 *	  Runs requests on several servers at once, in one round trip each.
 */
#ifndef PX_ROUND_TRIP_H
#define PX_ROUND_TRIP_H

#include "remote/exchange.h"

extern int px_run_trip(PxTripKind kind, const List *requests);
extern void px_start_background_trip(const List *requests, void (*on_end)(void *arg),
									 void *arg);
extern void px_finish_background_trip(void);
extern bool px_spans_connections(const List *requests);
extern int px_try_tentatively(const List *requests);
extern PxCommand *px_make_command(PxConnection *connection, const char *sql, int depth);
extern const PxCommand *px_try_commands(const List *commands);
extern void px_run_cleanup(const List *commands);
extern void px_abandon_trip(void);

#endif /* PX_ROUND_TRIP_H */
