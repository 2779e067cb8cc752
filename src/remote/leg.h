/*
 * leg.h
 *	  One connection's part of a trip.
 */
#ifndef PX_LEG_H
#define PX_LEG_H

#include "datatype/timestamp.h"

#include "remote/request.h"

typedef struct PxLeg PxLeg;

/* What a leg without requests is for. */
typedef enum PxErrand
{
	PX_CLOSE_CURSORS, /* those that are overdue */
	PX_VERIFY_COMMIT, /* find out whether the remote transaction could commit */
	PX_COMMIT_LEVEL,  /* the remote transaction, or its innermost savepoint */
	PX_ABORT_LEVEL
} PxErrand;

extern PxLeg *px_create_leg(PxConnection *connection);
extern PxConnection *px_leg_connection(const PxLeg *leg);
extern void px_add_to_leg(PxLeg *leg, PxRequest *request);
extern void px_start_leg(PxLeg *leg, PxTripKind kind);
extern void px_start_writes(PxLeg *leg, const List *requests);
extern void px_start_errand(PxLeg *leg, PxErrand errand);
extern uint32 px_leg_events(const PxLeg *leg);
extern void px_advance_leg(PxLeg *leg);
extern bool px_start_rollback(PxLeg *leg);
extern List *px_requests_to_resend(const PxLeg *leg);
extern void px_interrupt_leg(PxLeg *leg, TimestampTz grace, TimestampTz deadline);
extern void px_wind_up_leg(PxLeg *leg, TimestampTz deadline);
extern void px_end_leg(PxLeg *leg);

#endif /* PX_LEG_H */
