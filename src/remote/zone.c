/*
 * zone.c
 *	  Runs a request in the user's time zone.
 *
 * postgres_fdw keeps its sessions in UTC, and other queries rely on that.  So the zone is
 * set just before such a request and set back just after it, and a rollback does the
 * same.  A shard's zone database may lack a name, so each is tried once in a remote
 * session.
 */
#include "postgres.h"

#include "pgtime.h"
#include "utils/builtins.h"

#include "remote/trip.h"
#include "remote/zone.h"

/* It is whatever each machine's own is. */
#define MACHINE_ZONE "localtime"

/* Returns the user's zone if the scan needs it and the session has another; else NULL. */
static const char *
zone_for(const PxFdwScan *scan, const PxConnection *connection)
{
	const char *zone = pg_get_timezone_name(session_timezone);

	return scan->uses_time_zone && strcmp(zone, connection->zone) != 0 ? zone : NULL;
}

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
 * Adds requests for those of the zones, which are Strings, that the scan's server has yet
 * to show that it knows; and for the user's, if the scan is to be run in that.
 */
List *
px_ask_for_zones(List *requests, PxFdwScan *scan, const List *zones)
{
	const ListCell *lc;

	foreach(lc, zones)
		requests = ask_for_zone(requests, scan, strVal(lfirst(lc)));
	if (scan->uses_time_zone && zone_for(scan, px_known_connection(scan)) != NULL)
		requests = ask_for_zone(requests, scan, pg_get_timezone_name(session_timezone));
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

static void
queue_zone(PxPipeline *pipeline, const char *zone)
{
	px_queue_command(pipeline,
					 psprintf("SET LOCAL timezone = %s", quote_literal_cstr(zone)), NULL);
}

/* Queues a scan's request, in the zone that the scan needs. */
void
px_queue_in_zone(PxPipeline *pipeline, const PxConnection *connection, PxRequest *request)
{
	const char *zone = zone_for(request->scan, connection);

	if (zone != NULL)
		queue_zone(pipeline, zone);
	px_queue_request(pipeline, request);
	if (zone != NULL)
		queue_zone(pipeline, connection->zone);
}
