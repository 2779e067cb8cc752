/*
 * zone.c
 *	  Finds out whether a shard knows a time zone.
 *
 * Its zone database may lack a name that ours has, so each is tried once in a remote
 * session, before a plan relies on it.
 */
#include "postgres.h"

#include "pgtime.h"
#include "utils/memutils.h"

#include "remote/trip.h"
#include "remote/values.h"
#include "remote/zone.h"

/* It is whatever each machine's own is. */
#define MACHINE_ZONE "localtime"

static List *
ask_for_zone(List *requests, PxFdwScan *scan, const char *zone)
{
	PxRequest *request;
	ListCell *lc;

	foreach(lc, scan->connection->session.known_zones)
	{
		if (strcmp(lfirst(lc), zone) == 0)
			return requests;
	}
	foreach(lc, requests)
	{
		request = lfirst(lc);
		if (request->scan->connection == scan->connection &&
			strcmp(request->params[0], zone) == 0)
			return requests;
	}
	request = palloc(sizeof(PxRequest));
	*request = (PxRequest){scan, "SELECT now() AT TIME ZONE $1::text", .nparams = 1,
						   .params = palloc(sizeof(char *))};
	request->params[0] = zone;
	return lappend(requests, request);
}

/*
 * Adds requests for the zones of a premise that the scan's server has yet to show it
 * knows.
 */
List *
px_ask_for_zones(List *requests, PxFdwScan *scan, const PxPremisePlan *premise)
{
	const ListCell *lc;

	Assert(!scan->uses_time_zone);
	foreach(lc, premise->zones)
		requests = ask_for_zone(requests, scan, strVal(lfirst(lc)));
	if (premise->uses_time_zone && px_zone_to_set() != NULL)
		requests = ask_for_zone(requests, scan, px_zone_to_set());
	return requests;
}

static void
note_known_zone(PxSession *session, const char *zone)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	session->known_zones = lappend(session->known_zones, pstrdup(zone));
	MemoryContextSwitchTo(caller);
}

/* Runs those requests, and returns false if any fails. */
bool
px_zones_are_known(const List *requests)
{
	const ListCell *lc;

	px_run_trip(PX_TRIP_SPECULATIVE, requests);
	foreach(lc, requests)
	{
		const PxRequest *request = lfirst(lc);

		if (request->reply.outcome != PX_SUCCEEDED ||
			pg_strcasecmp(request->params[0], MACHINE_ZONE) == 0)
			return false;
		note_known_zone(&request->scan->connection->session, request->params[0]);
	}
	return true;
}
