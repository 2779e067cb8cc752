/*
 * trip.c
 *	  Starts a leg on each connection that has requests, and waits for them all.
 *
 * Nothing is in flight when a function here returns.  If one is left by an error,
 * px_abandon_trip() winds the legs up during abort.  postgres_fdw cannot do so, and
 * would lose the remote transaction.  The executor's memory may be gone by then, hence
 * trip_memory.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "remote/pipeline.h"
#include "remote/trip.h"

#define CLEANUP_LIMIT_MS 30000 /* as long as postgres_fdw waits */
#define GRACE_MS 500

static MemoryContext trip_memory; /* reset after each trip */
static List *legs;
static WaitEventSet *wait_set;

static void
drop_wait_set(void)
{
	if (wait_set != NULL)
		FreeWaitEventSet(wait_set);
	wait_set = NULL;
}

/* Returns false if there is nothing to wait for. */
static bool
build_wait_set(void)
{
	ListCell *lc;

	foreach(lc, legs)
	{
		PxLeg *leg = lfirst(lc);

		if (px_leg_events(leg) == 0)
			continue;
		if (wait_set == NULL)
		{
			wait_set = px_create_wait_set(list_length(legs) + 2);
			AddWaitEventToSet(wait_set, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, NULL);
			if (IsUnderPostmaster)
				AddWaitEventToSet(wait_set, WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, NULL,
								  NULL);
		}
		AddWaitEventToSet(wait_set, px_leg_events(leg),
						  PQsocket(px_pgconn(px_leg_connection(leg))), NULL, leg);
	}
	return wait_set != NULL;
}

static void
finish_legs(void)
{
	ListCell *lc;

	foreach(lc, legs)
		px_advance_leg(lfirst(lc));
	while (wait_set != NULL || build_wait_set())
	{
		WaitEvent events[16];
		int nevents =
			WaitEventSetWait(wait_set, -1, events, lengthof(events), px_wait_event());

		for (int i = 0; i < nevents; i++)
		{
			PxLeg *leg = events[i].user_data;
			uint32 awaited;

			if (leg == NULL)
			{
				ResetLatch(MyLatch);
				continue;
			}
			awaited = px_leg_events(leg);
			px_advance_leg(leg);
			if (px_leg_events(leg) != awaited)
				drop_wait_set();
		}
		CHECK_FOR_INTERRUPTS();
	}
}

/* Returns the memory context to switch back to. */
static MemoryContext
begin_trip(void)
{
	Assert(legs == NIL);
	if (trip_memory == NULL)
		trip_memory = AllocSetContextCreate(TopMemoryContext, "pxrescan trip",
											ALLOCSET_DEFAULT_SIZES);
	return MemoryContextSwitchTo(trip_memory);
}

static void
end_trip(void)
{
	ListCell *lc;

	foreach(lc, legs)
		px_end_leg(lfirst(lc));
	legs = NIL;
	MemoryContextReset(trip_memory);
}

static PxLeg *
leg_for(PxConnection *connection)
{
	ListCell *lc;

	foreach(lc, legs)
	{
		if (px_leg_connection(lfirst(lc)) == connection)
			return lfirst(lc);
	}
	legs = lappend(legs, px_create_leg(connection));
	return llast(legs);
}

/* Connecting can run user-defined code, so it is all done before any leg is made. */
static List *
connections_of(const List *requests)
{
	List *connections = NIL;
	const PxFdwScan *last = NULL;
	PxConnection *connection = NULL;
	const ListCell *lc;

	foreach(lc, requests)
	{
		PxFdwScan *scan = ((PxRequest *) lfirst(lc))->scan;

		if (scan != last)
			connection = px_connect(scan);
		Assert(connection != NULL);
		connections = lappend(connections, connection);
		last = scan;
	}
	return connections;
}

static void
start_legs(PxTripKind kind, const List *requests)
{
	List *connections = connections_of(requests);
	MemoryContext caller = begin_trip();
	const ListCell *request;
	ListCell *lc;

	forboth(request, requests, lc, connections)
		px_add_to_leg(leg_for(lfirst(lc)), lfirst(request));
	foreach(lc, legs)
		px_start_leg(lfirst(lc), kind);
	MemoryContextSwitchTo(caller);
}

/*
 * Runs the requests, those on one connection in list order, and fills in their replies.
 * postgres_fdw must have been recognised.  Returns the number of round trips on the
 * busiest connection.
 */
int
px_run_trip(PxTripKind kind, const List *requests)
{
	bool must_roll_back = false;
	List *to_resend = NIL;
	ListCell *lc;

	if (requests == NIL)
		return 0;
	start_legs(kind, requests);
	finish_legs();
	foreach(lc, legs)
		must_roll_back |= px_start_rollback(lfirst(lc));
	finish_legs();
	foreach(lc, legs)
		to_resend = list_concat(to_resend, px_requests_to_resend(lfirst(lc)));
	end_trip();

	/* postgres_fdw starts the transaction on a new connection, so none is stale twice. */
	return 1 + must_roll_back + px_run_trip(kind, to_resend);
}

/*
 * Runs the writes in list order, in one round trip, and raises the first failure. Nothing
 * may be in flight on the connection.
 */
void
px_run_writes(PxConnection *connection, const List *requests)
{
	MemoryContext caller = begin_trip();

	px_start_writes(leg_for(connection), requests);
	MemoryContextSwitchTo(caller);
	finish_legs();
	end_trip();
}

static void
wind_up_legs(TimestampTz deadline)
{
	ListCell *lc;

	foreach(lc, legs)
		px_wind_up_leg(lfirst(lc), deadline);
	end_trip();
}

static TimestampTz
cleanup_deadline(void)
{
	return TimestampTzPlusMilliseconds(GetCurrentTimestamp(), CLEANUP_LIMIT_MS);
}

/*
 * Runs the errand on all the connections at once, and PX_VERIFY_COMMIT on those
 * "to_verify". A failure is raised, except in aborting: that leaves the connection for
 * postgres_fdw to discard.
 */
void
px_run_errands(PxErrand errand, const List *connections, const List *to_verify)
{
	MemoryContext caller = begin_trip();
	const ListCell *lc;

	foreach(lc, connections)
		px_start_errand(leg_for(lfirst(lc)), errand);
	foreach(lc, to_verify)
		px_start_errand(leg_for(lfirst(lc)), PX_VERIFY_COMMIT);
	MemoryContextSwitchTo(caller);
	if (errand == PX_ABORT_LEVEL)
		wind_up_legs(cleanup_deadline());
	else
	{
		finish_legs();
		end_trip();
	}
}

/* To be called during abort, before postgres_fdw's own callback. */
void
px_abandon_trip(void)
{
	TimestampTz grace;
	TimestampTz deadline;
	ListCell *lc;

	if (legs == NIL)
		return;
	drop_wait_set();
	grace = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), GRACE_MS);
	deadline = cleanup_deadline();
	foreach(lc, legs)
		px_interrupt_leg(lfirst(lc), grace, deadline);
	wind_up_legs(deadline);
}
