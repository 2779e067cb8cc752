/*
 * connection.c
 *	  Keeps an object for each of postgres_fdw's connections.
 *
 * There is one for each user mapping, and it lasts as long as the backend, so it
 * can be used during abort.  postgres_fdw opens and closes the libpq connection.
 */
#include "postgres.h"

#include <sys/socket.h>

#include "foreign/foreign.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/timestamp.h"

#include "remote/connection.h"

/* For libpq to read what is left in a socket that has been shut down. */
#define LAST_READ_MS 1000

struct PxConnection
{
	void *id;	  /* the hash key */
	PGconn *conn; /* good for as long as the scan that last led here */
	NameData server_name;
};

static HTAB *connections;

/* Returns the scan's connection, with nothing in flight on it. */
PxConnection *
px_connection_of(const PxFdwScan *scan)
{
	void *id = px_scan_connection_id(scan);
	const char *server_name = GetForeignServer(scan->serverid)->servername;
	PxConnection *connection;

	if (connections == NULL)
	{
		HASHCTL control = {.keysize = sizeof(void *), .entrysize = sizeof(PxConnection)};

		connections =
			hash_create("pxrescan connections", 8, &control, HASH_ELEM | HASH_BLOBS);
	}
	px_finish_async_fetch(scan);
	connection = hash_search(connections, &id, HASH_ENTER, NULL);
	connection->conn = px_scan_pgconn(scan);
	namestrcpy(&connection->server_name, server_name);
	return connection;
}

/* The libpq connection.  It changes when postgres_fdw reconnects, so keep no copy. */
PGconn *
px_pgconn(const PxConnection *connection)
{
	return connection->conn;
}

/*
 * Is the server a PostgreSQL that understands more than postgres_fdw's own SQL?
 *
 * Decided from the start-up packet alone.  Systems that imitate PostgreSQL
 * either leave out a parameter that it has always reported, or add their own.
 */
bool
px_takes_batches(const PxConnection *connection)
{
	static const char *const required[] = {"is_superuser", "session_authorization",
										   "IntervalStyle", "integer_datetimes"};
	static const char *const alien[] = {"crdb_version", "mz_version"};
	const PGconn *conn = px_pgconn(connection);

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

/* Does the remote database have the same encoding as this one? */
bool
px_has_our_encoding(const PxConnection *connection)
{
	const char *encoding = PQparameterStatus(px_pgconn(connection), "server_encoding");

	return encoding != NULL && strcmp(encoding, GetDatabaseEncodingName()) == 0;
}

/* The foreign server's name, which can be had during abort. */
char *
px_server_name(PxConnection *connection)
{
	return NameStr(connection->server_name);
}

/* An error context callback, given a foreign server's name. */
void
px_name_server_in_error(void *name)
{
	errcontext("foreign server \"%s\"", (const char *) name);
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
