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

typedef struct PxExchange PxExchange;

extern PxExchange *px_create_exchange(PxConnection *connection);
extern PxConnection *px_exchange_connection(const PxExchange *exchange);
extern void px_add_to_exchange(PxExchange *exchange, PxRequest *request);
extern void px_start_exchange(PxExchange *exchange, PxTripKind kind);
extern void px_start_command(PxExchange *exchange, PxCommand *command);
extern void px_conclude_command(PxExchange *exchange);
extern void px_begin_to_wait(PxExchange *exchange);
extern uint32 px_exchange_events(const PxExchange *exchange);
extern void px_advance_exchange(PxExchange *exchange);
extern bool px_start_rollback(PxExchange *exchange);
extern List *px_requests_to_resend(const PxExchange *exchange);
extern int px_round_trips_of_copies(const PxExchange *exchange);
extern void px_interrupt_exchange(PxExchange *exchange, TimestampTz grace,
								  TimestampTz deadline);
extern void px_wind_up_exchange(PxExchange *exchange, TimestampTz deadline);
extern void px_end_exchange(PxExchange *exchange);
extern const char *px_rollback_to(int level);

#endif /* PX_EXCHANGE_H */
