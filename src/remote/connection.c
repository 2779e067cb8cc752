/*
 * connection.c
 *	  Keeps an object for each of postgres_fdw's connections, and gets one for a scan.
 *
 * There is one for each user mapping, and it lasts as long as the backend, so it
 * can be used during abort.  postgres_fdw opens and closes the libpq connection, with
 * all its own checks.
 *
 * A deferred scan stays so only if the connection's entry has been verified and the
 * server takes pipelines.  Otherwise postgres_fdw begins it after all.
 */
#include "postgres.h"

#include <sys/socket.h>

#include "access/xact.h"
#include "foreign/foreign.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "remote/connection.h"

/* For libpq to read what is left in a socket that has been shut down. */
#define LAST_READ_MS 1000

static HTAB *by_mapping;
static List *connections;
static void (*first_connection_callback)(void);

/*
 * The callback is called once, when postgres_fdw has registered its transaction
 * callbacks.  Any that are registered from then on run before those.
 */
void
px_on_first_connection(void (*callback)(void))
{
	first_connection_callback = callback;
}

/* Every connection that has been used, open or not.  The list must not be changed. */
List *
px_all_connections(void)
{
	return connections;
}

static PxConnection *
find_connection(Oid umid)
{
	return by_mapping ? hash_search(by_mapping, &umid, HASH_FIND, NULL) : NULL;
}

/* Returns NULL if the scan's connection has never been used.  It contacts no server. */
const PxConnection *
px_known_connection(const PxFdwScan *scan)
{
	return find_connection(scan->umid);
}

/* To be called only when postgres_fdw has handed the connection out. */
static PxConnection *
create_connection(Oid umid, Oid serverid, PxFdwEntry *entry)
{
	PxConnection *connection;
	MemoryContext caller;

	if (by_mapping == NULL)
	{
		HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(PxConnection)};

		by_mapping =
			hash_create("pxrescan connections", 8, &control, HASH_ELEM | HASH_BLOBS);
		first_connection_callback();
	}
	connection = hash_search(by_mapping, &umid, HASH_ENTER, NULL);
	*connection = (PxConnection){.umid = umid, .serverid = serverid, .entry = entry};
	caller = MemoryContextSwitchTo(TopMemoryContext);
	connections = lappend(connections, connection);
	MemoryContextSwitchTo(caller);
	return connection;
}

/*
 * Decided from the start-up packet alone.  Systems that imitate PostgreSQL
 * either leave out a parameter that it has always reported, or add their own.
 */
static bool
takes_batches(const PGconn *conn)
{
	static const char *const required[] = {"is_superuser", "session_authorization",
										   "IntervalStyle", "integer_datetimes"};
	static const char *const alien[] = {"crdb_version", "mz_version"};

	for (Size i = 0; i < lengthof(required); i++)
	{
		if (PQparameterStatus(conn, required[i]) == NULL)
			return false;
	}
	for (Size i = 0; i < lengthof(alien); i++)
	{
		if (PQparameterStatus(conn, alien[i]) != NULL)
			return false;
	}
	return PQserverVersion(conn) >= PX_OLDEST_SHARD;
}

/* postgres_fdw may have reconnected since last time.  Renaming a server makes it. */
static void
describe_session(PxConnection *connection, const PGconn *conn)
{
	const char *encoding = PQparameterStatus(conn, "server_encoding");
	const char *zone = PQparameterStatus(conn, "TimeZone");

	if (PQbackendPID(conn) == connection->backend_pid && connection->takes_batches)
		return;
	connection->backend_pid = PQbackendPID(conn);
	connection->takes_batches = takes_batches(conn);
	connection->major = PQserverVersion(conn) / 10000;
	connection->has_our_encoding =
		encoding != NULL && strcmp(encoding, GetDatabaseEncodingName()) == 0;
	connection->timeout_ms = PX_TIMEOUT_UNKNOWN;
	strlcpy(connection->zone, zone ? zone : "UTC", sizeof(connection->zone));
	list_free_deep(connection->known_zones);
	connection->known_zones = NIL;
	namestrcpy(&connection->server_name,
			   GetForeignServer(connection->serverid)->servername);
}

static PxConnection *
borrow(Oid umid, Oid serverid, PGconn *conn)
{
	PxConnection *connection = find_connection(umid);

	if (connection == NULL)
		connection = create_connection(umid, serverid, NULL);
	connection->borrowed = conn;
	describe_session(connection, conn);
	return connection;
}

static PxConnection *
borrow_from_scan(const PxFdwScan *scan)
{
	if (px_stock_is_fetching(scan))
		px_get_connection(scan, NULL);
	return borrow(scan->umid, scan->serverid, px_stock_pgconn(scan));
}

/* The connection on which postgres_fdw has begun the write, and its transaction. */
PxConnection *
px_connection_of_write(const PxFdwModify *modify)
{
	return borrow(modify->umid, modify->serverid, modify->conn);
}

/* Leaves the entry with a connection, and postgres_fdw ready to end its transaction. */
static void
prepare_entry(const PxFdwScan *scan, PxConnection *connection)
{
	PxEntryState state = px_read_entry(connection->entry);

	/* Only postgres_fdw can connect, and it raises the error for one left changing. */
	if (state.conn == NULL || state.is_changing ||
		(state.depth == 0 && state.is_outdated))
	{
		px_get_connection(scan, NULL);
		connection->excess_level = GetCurrentTransactionNestLevel();
	}
	else if (state.is_fetching)
		px_get_connection(scan, NULL);
	else if (state.depth == 0)
		px_get_connection_quietly(scan, connection->entry);
}

/* Returns NULL if the scan cannot stay deferred. */
static PxConnection *
connect_deferred(const PxFdwScan *scan, PxConnection *connection)
{
	PxFdwEntry *entry = NULL;

	if (connection != NULL && connection->entry != NULL)
		prepare_entry(scan, connection);
	else if (px_fdw_is_recognised())
		px_get_connection(scan, &entry);

	if (entry != NULL && connection == NULL)
		connection = create_connection(scan->umid, scan->serverid, entry);
	else if (entry != NULL)
		connection->entry = entry;
	if (connection == NULL || connection->entry == NULL || px_pgconn(connection) == NULL)
		return NULL;
	describe_session(connection, px_pgconn(connection));
	return connection->takes_batches ? connection : NULL;
}

/*
 * Returns the scan's connection, with nothing in flight on it.  If the scan is still
 * deferred afterwards, the remote transaction may have yet to begin.  Returns NULL if
 * postgres_fdw is not recognised.
 */
PxConnection *
px_connect(PxFdwScan *scan)
{
	if (scan->kind == PX_SCAN_DEFERRED)
	{
		PxConnection *connection = connect_deferred(scan, find_connection(scan->umid));

		if (connection != NULL)
			return connection;
		px_begin_stock_scan(scan);
	}
	return scan->kind == PX_SCAN_STOCK ? borrow_from_scan(scan) : NULL;
}

/*
 * The libpq connection.  Keep no copy: until a remote transaction has begun, any catalog
 * access may close it, and this is then NULL.
 */
PGconn *
px_pgconn(const PxConnection *connection)
{
	return connection->entry ? px_read_entry(connection->entry).conn
							 : connection->borrowed;
}

/* Records the remote session's statement_timeout, as SHOW prints it. */
void
px_note_timeout(PxConnection *connection, const char *setting)
{
	if (!parse_int(setting, &connection->timeout_ms, GUC_UNIT_MS, NULL))
		connection->timeout_ms = PX_TIMEOUT_UNKNOWN;
}

/* Records that the remote session knows a time zone of that name. */
void
px_note_known_zone(PxConnection *connection, const char *zone)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	connection->known_zones = lappend(connection->known_zones, pstrdup(zone));
	MemoryContextSwitchTo(caller);
}

/*
 * If postgres_fdw has just reconnected for us, returns the nesting level that it took
 * the remote transaction to; otherwise 0.  Nothing has been done in its savepoints.
 */
int
px_take_excess_level(PxConnection *connection)
{
	int level = connection->excess_level;

	connection->excess_level = 0;
	return level;
}

/* Makes the connection fail, so that postgres_fdw will notice and discard it. */
void
px_break_connection(const PxConnection *connection)
{
	PGconn *conn = px_pgconn(connection);
	TimestampTz began = GetCurrentTimestamp();

	if (PQsocket(conn) < 0)
		return;
	shutdown(PQsocket(conn), SHUT_RDWR);
	while (PQconsumeInput(conn) &&
		   !TimestampDifferenceExceeds(began, GetCurrentTimestamp(), LAST_READ_MS))
		;
}
