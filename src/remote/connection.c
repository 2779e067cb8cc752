/*
 * connection.c
 *	  Opens, keeps and closes connections.
 *
 * There is one for each user mapping, as in postgres_fdw.  All that a round trip needs
 * are opened side by side, and the wait can be cancelled.  Nothing is sent here: a
 * session's settings go ahead of its first request.
 *
 * A connection whose server or user mapping changes is closed at once, unless the
 * transaction has used it.  It then serves until that ends.
 *
 * A connection has a remote transaction only while it is marked as in use by the local
 * one.  If that remote transaction is lost, the connection is not opened again until the
 * local one has ended.  A PxConnection is never freed, so pointers to it stay good.
 */
#include "postgres.h"

#include <poll.h>
#include <sys/socket.h>

#include "commands/defrem.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "options.h"
#include "remote/auth.h"
#include "remote/connection.h"
#include "remote/lock_waits.h"
#include "remote/owner.h"

/* How long a connection that is being closed is given to deliver its last reply. */
#define LAST_REPLY_MS 500

/* A connection that is being opened. */
typedef struct Attempt
{
	PxConnection *connection;
	PxLogin *login;
	PGconn *conn; /* NULL before it starts, and once the connection has it */
	PostgresPollingStatusType status;
	int timeout_ms; /* for each address; 0 if there is none */
	TimestampTz deadline;
	const char *address; /* that the deadline is for */
	bool has_timed_out;
	bool is_kept;
} Attempt;

static HTAB *by_mapping;
static List *connections; /* in TopMemoryContext, as is the next */
static List *in_use;

/* What pg_stat_activity shows while a server is waited for. */
uint32
px_wait_event(void)
{
	static uint32 event;

	if (event == 0)
		event = px_named_wait_event("PxRescanBatch");
	return event;
}

/*
 * Discards what has arrived of the reply that was not waited for, and returns true if
 * none of it is left.  The caller is to have libpq read the socket first.
 */
bool
px_skip_unread_reply(PxConnection *connection)
{
	PGconn *conn = connection->conn;
	int nends = 0; /* libpq marks the end of a command's results once, and no more */

	while (connection->session.has_unread_reply && PQstatus(conn) == CONNECTION_OK &&
		   !PQisBusy(conn) && nends < 2)
	{
		PGresult *result = PQgetResult(conn);

		nends = result == NULL ? nends + 1 : 0;
		if (PQresultStatus(result) == PGRES_PIPELINE_SYNC)
			connection->session.has_unread_reply = false;
		PQclear(result);
	}
	return !connection->session.has_unread_reply;
}

static bool
awaits_reply(PxConnection *connection)
{
	return connection->session.has_unread_reply && PQconsumeInput(connection->conn) &&
		   !px_skip_unread_reply(connection);
}

/*
 * Closes it if it is open, and raises no error.  A reply that was left in the socket
 * would make the server log that its client had gone wrong.
 */
void
px_close_connection(PxConnection *connection)
{
	if (connection->conn == NULL)
		return;
	if (awaits_reply(connection))
	{
		/* Core's waits need a resource owner, which may have been released by now. */
		poll(&(struct pollfd){PQsocket(connection->conn), POLLIN}, 1, LAST_REPLY_MS);
		awaits_reply(connection);
	}
	px_publish_backend(&connection->wait_slot, (PxProcess){0});
	PQfinish(connection->conn);
	ReleaseExternalFD();
	connection->conn = NULL;
	list_free_deep(connection->session.known_zones);
	list_free_deep(connection->session.statements);
	connection->session = (PxSession){.timeout_ms = PX_TIMEOUT_UNKNOWN};
	connection->xact = (PxRemoteXact){.is_in_use = connection->xact.is_in_use};
}

/*
 * Closes a connection whose state is in doubt.  Any remote transaction is lost with it.
 */
void
px_lose_connection(PxConnection *connection)
{
	bool is_lost = connection->xact.is_lost || connection->xact.depth > 0;

	px_close_connection(connection);
	connection->xact.is_lost = is_lost;
}

/*
 * Has the other end closed an open connection?  Its last words, if any, are read first.
 */
bool
px_peer_has_closed(const PxConnection *connection)
{
	Assert(connection->conn != NULL);
	PQconsumeInput(connection->conn);
	return !PQconsumeInput(connection->conn);
}

static void
on_catalog_change(Datum arg, int cache, uint32 hash)
{
	ListCell *lc;

	foreach(lc, connections)
	{
		PxConnection *connection = lfirst(lc);

		Assert(connection->xact.is_in_use || connection->xact.depth == 0);
		if (hash != 0 && hash != (cache == USERMAPPINGOID ? connection->mapping_hash
														  : connection->server_hash))
			continue;
		if (connection->xact.is_in_use)
			connection->session.is_outdated = true;
		else
			px_close_connection(connection);
	}
}

static void
close_all(int code, Datum arg)
{
	ListCell *lc;

	foreach(lc, connections)
		px_close_connection(lfirst(lc));
}

static void
create_table(void)
{
	HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(PxConnection)};

	/* Registering the event could fail, so it is not left to abort. */
	px_wait_event();
	by_mapping = hash_create("pxrescan connections", 8, &control, HASH_ELEM | HASH_BLOBS);
	CacheRegisterSyscacheCallback(FOREIGNSERVEROID, on_catalog_change, (Datum) 0);
	CacheRegisterSyscacheCallback(USERMAPPINGOID, on_catalog_change, (Datum) 0);
	on_shmem_exit(close_all, (Datum) 0);
}

/* The user's connection, which need not be open.  It is an error to have no mapping. */
PxConnection *
px_connection_for(Oid userid, Oid serverid)
{
	Oid umid = GetUserMapping(userid, serverid)->umid;
	uint32 mapping_hash = GetSysCacheHashValue1(USERMAPPINGOID, ObjectIdGetDatum(umid));
	uint32 server_hash =
		GetSysCacheHashValue1(FOREIGNSERVEROID, ObjectIdGetDatum(serverid));
	PxConnection *connection;
	MemoryContext caller;
	bool found;

	if (by_mapping == NULL)
		create_table();
	connection = hash_search(by_mapping, &umid, HASH_ENTER, &found);
	if (found)
		return connection;
	*connection = (PxConnection){.umid = umid,
								 .serverid = serverid,
								 .mapping_hash = mapping_hash,
								 .server_hash = server_hash,
								 .session.timeout_ms = PX_TIMEOUT_UNKNOWN};
	caller = MemoryContextSwitchTo(TopMemoryContext);
	connections = lappend(connections, connection);
	MemoryContextSwitchTo(caller);
	return connection;
}

/*
 * Every connection that has been asked for, open or not.  The list must not be changed.
 */
List *
px_all_connections(void)
{
	return connections;
}

/*
 * The connections that this transaction has opened, or found open.  The list must not be
 * changed.
 */
List *
px_connections_in_use(void)
{
	return in_use;
}

/* To be called when the local transaction has ended, and so have the remote ones. */
void
px_release_connections(void)
{
	ListCell *lc;

	foreach(lc, in_use)
	{
		PxConnection *connection = lfirst(lc);

		if (connection->session.is_outdated || !connection->session.is_kept ||
			connection->xact.depth > 0)
			px_close_connection(connection);
		else if (!connection->session.is_direct)
			px_publish_backend(&connection->wait_slot, (PxProcess){0});
		connection->xact = (PxRemoteXact){0};
	}
	list_free(in_use);
	in_use = NIL;
}

/*
 * Decided from the start-up packet alone.  Systems that imitate PostgreSQL either leave
 * out a parameter that it has always reported, or add their own.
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

static void
fail_attempt(const Attempt *attempt, const char *detail)
{
	ereport(ERROR, (errcode(ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION),
					errmsg("could not connect to server \"%s\"",
						   NameStr(attempt->connection->server_name)),
					errdetail_internal("%s", pchomp(detail))));
}

static void
finish_attempt(Attempt *attempt)
{
	PxConnection *connection = attempt->connection;
	PGconn *conn = attempt->conn;
	const char *encoding = PQparameterStatus(conn, "server_encoding");

	Assert(connection->conn == NULL);
	px_check_login(attempt->login, conn);
	if (!PQenterPipelineMode(conn) || PQsetnonblocking(conn, 1) != 0)
		fail_attempt(attempt, PQerrorMessage(conn));
	connection->conn = conn;
	attempt->conn = NULL;
	connection->session = (PxSession){
		.takes_batches = takes_batches(conn),
		.has_our_encoding =
			encoding != NULL && strcmp(encoding, GetDatabaseEncodingName()) == 0,
		.major = PQserverVersion(conn) / 10000,
		.pid = PQbackendPID(conn),
		.is_outdated = connection->session.is_outdated,
		.is_kept = attempt->is_kept,
		.timeout_ms = PX_TIMEOUT_UNKNOWN,
	};
	connection->login = (PxLogin){.is_trusted = attempt->login->is_trusted,
								  .has_password = attempt->login->has_password,
								  .has_scram_keys = attempt->login->has_scram_keys};
	if (!connection->session.takes_batches)
		px_note_unsupported_server(connection->serverid);
}

/*
 * The connection's connect_timeout, or 0 if it has none.  We must enforce it ourselves,
 * since libpq does so only when it blocks.
 */
int
px_connect_timeout_ms(PGconn *conn)
{
	PQconninfoOption *options = PQconninfo(conn);
	long seconds = 0;

	for (PQconninfoOption *option = options; option && option->keyword; option++)
	{
		if (strcmp(option->keyword, "connect_timeout") == 0 && option->val != NULL)
			seconds = strtol(option->val, NULL, 10);
	}
	PQconninfoFree(options);
	return (int) Min(Max(seconds, 0), INT_MAX / 1000) * 1000;
}

/* The comma-separated items of one of a login's options. */
static List *
items_of_option(const PxLogin *login, const char *keyword)
{
	List *items = NIL;

	for (int i = 0; i < login->count; i++)
	{
		char *rest;

		if (strcmp(login->keywords[i], keyword) != 0)
			continue;
		for (rest = pstrdup(login->values[i]); rest != NULL;)
			items = lappend(items, strsep(&rest, ","));
	}
	return items;
}

static void
drop_item(PxLogin *login, const char *keyword, int position)
{
	List *items = items_of_option(login, keyword);
	const char *value = NULL;
	ListCell *lc;

	/* One port serves every host. */
	if (list_length(items) <= Max(position, 1))
		return;
	foreach(lc, list_delete_nth_cell(items, position))
		value = value ? psprintf("%s,%s", value, (char *) lfirst(lc)) : lfirst(lc);
	for (int i = 0; i < login->count; i++)
	{
		if (strcmp(login->keywords[i], keyword) == 0)
			login->values[i] = value;
	}
}

/*
 * Takes the host that libpq is trying out of the login, and returns false if it has no
 * other.  Unless it blocks, libpq cannot be made to leave a host that has accepted the
 * connection and says nothing, so the attempt must be started again.
 */
bool
px_drop_current_host(PxLogin *login, const PGconn *conn)
{
	List *hosts = items_of_option(login, "host");
	List *ports = items_of_option(login, "port");
	ListCell *lc;

	if (hosts == NIL)
		hosts = items_of_option(login, "hostaddr");
	foreach(lc, list_length(hosts) > 1 ? hosts : NIL)
	{
		int position = foreach_current_index(lc);
		const char *port =
			list_length(ports) == list_length(hosts) ? list_nth(ports, position) : "";

		if (strcmp(lfirst(lc), PQhost(conn)) != 0 ||
			(*port != '\0' && strcmp(port, PQport(conn)) != 0))
			continue;
		drop_item(login, "host", position);
		drop_item(login, "hostaddr", position);
		drop_item(login, "port", position);
		return true;
	}
	return false;
}

/* Acts on the attempt's status.  Each address that libpq tries has its own deadline. */
static void
review_attempt(Attempt *attempt)
{
	PGconn *conn = attempt->conn;
	const char *address;

	if (attempt->status == PGRES_POLLING_OK)
	{
		finish_attempt(attempt);
		return;
	}
	if (attempt->status == PGRES_POLLING_FAILED)
		fail_attempt(attempt,
					 attempt->has_timed_out ? "timeout expired" : PQerrorMessage(conn));
	address = psprintf("%s %s %s", PQhost(conn), PQhostaddr(conn), PQport(conn));
	if (attempt->address != NULL && strcmp(address, attempt->address) == 0 &&
		!attempt->has_timed_out)
		return;
	attempt->address = address;
	attempt->has_timed_out = false;
	attempt->deadline =
		attempt->timeout_ms > 0
			? TimestampTzPlusMilliseconds(GetCurrentTimestamp(), attempt->timeout_ms)
			: DT_NOEND;
}

static void
start_attempt(Attempt *attempt)
{
	if (!AcquireExternalFD())
		fail_attempt(attempt, "There are too many open files on the local server.");
	attempt->conn =
		PQconnectStartParams(attempt->login->keywords, attempt->login->values, false);
	if (attempt->conn == NULL)
	{
		ReleaseExternalFD();
		fail_attempt(attempt, "Out of memory.");
	}
	attempt->timeout_ms = px_connect_timeout_ms(attempt->conn);
	attempt->status = PQstatus(attempt->conn) == CONNECTION_BAD ? PGRES_POLLING_FAILED
																: PGRES_POLLING_WRITING;
	review_attempt(attempt);
}

static void
poll_attempt(Attempt *attempt)
{
	attempt->status = PQconnectPoll(attempt->conn);
	review_attempt(attempt);
}

static void
time_out_attempt(Attempt *attempt)
{
	if (px_drop_current_host(attempt->login, attempt->conn))
	{
		PQfinish(attempt->conn);
		ReleaseExternalFD();
		attempt->conn = NULL;
		attempt->address = NULL;
		start_attempt(attempt);
		return;
	}

	/* When its socket fails, libpq goes on to any other address of the host. */
	attempt->has_timed_out = true;
	shutdown(PQsocket(attempt->conn), SHUT_RDWR);
	poll_attempt(attempt);
}

/* libpq may change its socket at any step, so the set is good for one wait. */
static int
wait_for_attempts(const List *attempts, WaitEvent *events)
{
	int room = list_length(attempts) + 2;
	WaitEventSet *set = px_create_wait_set(list_length(attempts));
	int nevents;

	PG_TRY();
	{
		TimestampTz deadline = DT_NOEND;
		const ListCell *lc;

		foreach(lc, attempts)
		{
			Attempt *attempt = lfirst(lc);

			deadline = Min(deadline, attempt->deadline);
			AddWaitEventToSet(set,
							  attempt->status == PGRES_POLLING_READING
								  ? WL_SOCKET_READABLE
								  : WL_SOCKET_WRITEABLE,
							  PQsocket(attempt->conn), NULL, attempt);
		}
		nevents = WaitEventSetWait(
			set,
			deadline == DT_NOEND
				? -1
				: TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline),
			events, room, px_wait_event());
	}
	PG_FINALLY();
	{
		FreeWaitEventSet(set);
	}
	PG_END_TRY();
	return nevents;
}

static void
run_attempts(const List *attempts)
{
	WaitEvent *events = palloc((list_length(attempts) + 2) * sizeof(WaitEvent));
	List *waiting = list_copy(attempts);
	ListCell *lc;

	foreach(lc, waiting)
		start_attempt(lfirst(lc));
	while (waiting != NIL)
	{
		int nevents = wait_for_attempts(waiting, events);

		for (int i = 0; i < nevents; i++)
		{
			if (events[i].user_data != NULL)
				poll_attempt(events[i].user_data);
			else
				ResetLatch(MyLatch);
		}
		CHECK_FOR_INTERRUPTS();
		foreach(lc, waiting)
		{
			Attempt *attempt = lfirst(lc);

			if (attempt->conn != NULL && GetCurrentTimestamp() >= attempt->deadline)
				time_out_attempt(attempt);
			if (attempt->conn == NULL)
				waiting = foreach_delete_current(waiting, lc);
		}
	}
}

/* The user's mapping may have been replaced since the statement began. */
static Attempt *
prepare_attempt(PxConnection *connection, Oid userid)
{
	const ForeignServer *server = GetForeignServer(connection->serverid);
	const UserMapping *mapping = GetUserMapping(userid, connection->serverid);
	Attempt *attempt = palloc(sizeof(Attempt));

	namestrcpy(&connection->server_name, server->servername);
	connection->userid = userid;
	*attempt = (Attempt){
		.connection = connection,
		.login = px_make_login(server, mapping),
		.is_kept = mapping->umid == connection->umid &&
				   px_boolean_option(server->options, "keep_connections", true),
	};
	return attempt;
}

/*
 * Waits for the reply to the last transaction's COMMIT or ROLLBACK.  A pooler gives its
 * server away at the end of a transaction, whatever has been sent since.
 */
static void
read_last_reply(PxConnection *connection)
{
	while (awaits_reply(connection))
	{
		WaitLatchOrSocket(MyLatch,
						  WL_LATCH_SET | WL_SOCKET_READABLE | WL_EXIT_ON_PM_DEATH,
						  PQsocket(connection->conn), -1, px_wait_event());
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
	if (PQstatus(connection->conn) != CONNECTION_OK)
		px_close_connection(connection);
}

static void
begin_use(PxConnection *connection)
{
	if (connection->xact.is_lost)
		ereport(ERROR, (errcode(ERRCODE_CONNECTION_EXCEPTION),
						errmsg("connection to server \"%s\" was lost",
							   NameStr(connection->server_name))));
	if (!connection->xact.is_in_use)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		in_use = lappend(in_use, connection);
		connection->xact.is_in_use = true;
		MemoryContextSwitchTo(caller);
	}
	if (connection->session.has_unread_reply && !connection->session.is_direct)
		read_last_reply(connection);
}

/*
 * Readies the connections for this transaction, each of which is listed once.  Any that
 * is closed is opened for the user at the same place in "users".
 */
void
px_open_connections(const List *wanted, const List *users)
{
	List *attempts = NIL;
	const ListCell *lc;
	const ListCell *user;

	Assert(list_length(wanted) == list_length(users));
	forboth(lc, wanted, user, users)
	{
		PxConnection *connection = lfirst(lc);

		begin_use(connection);
		if (connection->conn == NULL)
			attempts = lappend(attempts, prepare_attempt(connection, lfirst_oid(user)));
	}
	if (attempts == NIL)
		return;
	PG_TRY();
	{
		run_attempts(attempts);
	}
	PG_CATCH();
	{
		foreach(lc, attempts)
		{
			if (((Attempt *) lfirst(lc))->conn == NULL)
				continue;
			PQfinish(((Attempt *) lfirst(lc))->conn);
			ReleaseExternalFD();
		}
		PG_RE_THROW();
	}
	PG_END_TRY();
}

/*
 * Has it closed when the transaction ends, since its session is no longer as we left it.
 */
void
px_retire_connection(PxConnection *connection)
{
	connection->session.is_outdated = true;
}
