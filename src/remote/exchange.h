/*
 * exchange.h
 *	  One connection's part of a round trip: what is sent, and what a failure means.
 */
#ifndef PX_EXCHANGE_H
#define PX_EXCHANGE_H

#include "datatype/timestamp.h"

#include "remote/connection.h"
#include "remote/request.h"

#define PX_SESSION_SQL                                                                   \
	"SELECT pg_backend_pid(), current_setting('statement_timeout'), "                    \
	"current_setting('max_prepared_transactions'), " PX_INSTANCE_SQL

typedef struct PxLeg PxLeg;

extern PxLeg *px_create_leg(PxConnection *connection);
extern PxConnection *px_leg_connection(const PxLeg *leg);
extern void px_add_to_leg(PxLeg *leg, PxRequest *request);
extern void px_start_leg(PxLeg *leg, PxTripKind kind);
extern void px_start_command(PxLeg *leg, PxCommand *command);
extern void px_conclude_command(PxLeg *leg);
extern uint32 px_leg_events(const PxLeg *leg);
extern void px_advance_leg(PxLeg *leg);
extern bool px_start_rollback(PxLeg *leg);
extern List *px_requests_to_resend(const PxLeg *leg);
extern int px_round_trips_of_copies(const PxLeg *leg);
extern void px_interrupt_leg(PxLeg *leg, TimestampTz grace, TimestampTz deadline);
extern void px_wind_up_leg(PxLeg *leg, TimestampTz deadline);
extern void px_end_leg(PxLeg *leg);
extern const char *px_rollback_to(int level);

#endif /* PX_EXCHANGE_H */
