/*
 * zone.c
 *	  Finds out whether a shard knows a time zone.
 *
 * Its zone database may lack a name that ours has, so each is tried once in a remote
 * session, before a plan relies on it.
 */
#include "postgres.h"

#include "pgtime.h"

#include "remote/trip.h"
#include "remote/zone.h"

/* It is whatever each machine's own is. */
#define MACHINE_ZONE "localtime"

static List *
ask_for_zone(List *requests, PxFdwScan *scan, const char *zone)
{
	PxRequest *request;
	ListCell *lc;

	foreach(lc, px_known_connection(scan)->known_zones)
	{
		if (strcmp(lfirst(lc), zone) == 0)
			return requests;
	}
	foreach(lc, requests)
	{
		request = lfirst(lc);
		if (request->scan->umid == scan->umid && strcmp(request->params[0], zone) == 0)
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
	const char *users = pg_get_timezone_name(session_timezone);
	const ListCell *lc;

	Assert(!scan->uses_time_zone);
	foreach(lc, premise->zones)
		requests = ask_for_zone(requests, scan, strVal(lfirst(lc)));
	if (premise->uses_time_zone && strcmp(users, px_known_connection(scan)->zone) != 0)
		requests = ask_for_zone(requests, scan, users);
	return requests;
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
		px_note_known_zone(px_connect(request->scan), request->params[0]);
	}
	return true;
}
