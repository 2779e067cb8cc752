/*
 * side_connection.c
 *	  Opens a connection for a few queries of pxrescan's own, and closes it again.
 *
 * It is for what cannot go through a transaction's connection, because that is busy or
 * lost, or because there is no transaction.  The login follows the same rules.
 *
 * Such work is never what the user asked for, so a failure is returned and not raised.
 * Every wait has a limit, and can be cancelled.
 */
#include "postgres.h"

#include <sys/socket.h>

#include "storage/fd.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "remote/error.h"
#include "remote/side_connection.h"

#define PATIENCE_MS 10000 /* for one step of connecting, or one query */

struct PxSide
{
	PGconn *conn;
	PGresult *result;
	const List *awaited; /* the connections whose replies matter more than this work */
	const char *failure;
};

typedef enum Wakeup
{
	READY,
	TIMED_OUT,
	GAVE_WAY /* to a reply on an awaited connection */
} Wakeup;

static bool
fail(PxSide *side, const char *message)
{
	side->failure = pchomp(message);
	return false;
}

static Wakeup
wait_in_set(WaitEventSet *set, const PxSide *side, TimestampTz deadline)
{
	for (;;)
	{
		long left = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline);
		WaitEvent event;

		if (WaitEventSetWait(set, left, &event, 1, px_wait_event()) == 0)
			return TIMED_OUT;
		if (event.user_data != NULL)
			return event.user_data == side ? READY : GAVE_WAY;
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}

static Wakeup
wait_for_socket(PxSide *side, uint32 events, int timeout_ms)
{
	WaitEventSet *set = px_create_wait_set(list_length(side->awaited) + 1);
	Wakeup wakeup;

	PG_TRY();
	{
		const ListCell *lc;

		AddWaitEventToSet(set, events, PQsocket(side->conn), NULL, side);
		foreach(lc, side->awaited)
			AddWaitEventToSet(set, WL_SOCKET_READABLE,
							  PQsocket(((PxConnection *) lfirst(lc))->conn), NULL,
							  lfirst(lc));
		wakeup = wait_in_set(
			set, side, TimestampTzPlusMilliseconds(GetCurrentTimestamp(), timeout_ms));
	}
	PG_FINALLY();
	{
		FreeWaitEventSet(set);
	}
	PG_END_TRY();
	return wakeup;
}

static void
close_side(PxSide *side)
{
	if (side->conn == NULL)
		return;
	PQfinish(side->conn);
	ReleaseExternalFD();
	side->conn = NULL;
}

static bool
open_side(PxSide *side, PxLogin *login)
{
	PostgresPollingStatusType status = PGRES_POLLING_WRITING;
	int timeout_ms;

	if (!AcquireExternalFD())
		return fail(side, "too many open files");
	side->conn = PQconnectStartParams(login->keywords, login->values, false);
	if (side->conn == NULL)
	{
		ReleaseExternalFD();
		return fail(side, "out of memory");
	}
	timeout_ms = px_connect_timeout_ms(side->conn);
	while (status != PGRES_POLLING_OK)
	{
		Wakeup wakeup;

		if (status == PGRES_POLLING_FAILED || PQstatus(side->conn) == CONNECTION_BAD)
			return fail(side, PQerrorMessage(side->conn));
		wakeup = wait_for_socket(side,
								 status == PGRES_POLLING_READING ? WL_SOCKET_READABLE
																 : WL_SOCKET_WRITEABLE,
								 timeout_ms > 0 ? timeout_ms : PATIENCE_MS);
		if (wakeup == GAVE_WAY)
			return fail(side, "no longer needed");
		if (wakeup == TIMED_OUT && px_drop_current_host(login, side->conn))
		{
			close_side(side);
			return open_side(side, login);
		}

		/* When its socket fails, libpq goes on to any other address of the host. */
		if (wakeup == TIMED_OUT)
			shutdown(PQsocket(side->conn), SHUT_RDWR);
		status = PQconnectPoll(side->conn);
	}
	px_check_login(login, side->conn);
	return true;
}

/* Runs the SQL, and keeps its last result.  It must be short, since sending may block. */
static bool
run(PxSide *side, const char *sql)
{
	PQclear(side->result);
	side->result = NULL;
	if (!PQsendQuery(side->conn, sql))
		return fail(side, PQerrorMessage(side->conn));
	for (;;)
	{
		PGresult *result;

		while (PQisBusy(side->conn))
		{
			if (wait_for_socket(side, WL_SOCKET_READABLE, PATIENCE_MS) != READY)
				return fail(side, "the server did not answer in time");
			if (!PQconsumeInput(side->conn))
				return fail(side, PQerrorMessage(side->conn));
		}
		if ((result = PQgetResult(side->conn)) == NULL)
			return true;
		PQclear(side->result);
		side->result = result;
	}
}

/*
 * Runs a query on the system catalogs.  Returns NULL if it fails, or else rows that last
 * until the next.  A pooler's next client will find no setting changed.
 */
const PGresult *
px_side_query(PxSide *side, const char *sql)
{
	if (!run(side, psprintf("SET LOCAL search_path = pg_catalog; %s", sql)))
		return NULL;
	if (PQresultStatus(side->result) == PGRES_TUPLES_OK)
		return side->result;
	fail(side, PQresultErrorMessage(side->result));
	return NULL;
}

/* Runs a command outside any transaction block.  One SQLSTATE counts as success. */
bool
px_side_command(PxSide *side, const char *sql, int harmless_code)
{
	if (!run(side, sql))
		return false;
	return PQresultStatus(side->result) == PGRES_COMMAND_OK ||
		   px_sqlstate_of(side->result) == harmless_code ||
		   fail(side, PQresultErrorMessage(side->result));
}

/* Of several values for one keyword, libpq takes the last. */
static PxLogin *
with_keyword(const PxLogin *login, const char *keyword, const char *value)
{
	PxLogin *longer = palloc(sizeof(PxLogin));

	*longer = *login;
	longer->keywords = palloc0((login->count + 2) * sizeof(char *));
	longer->values = palloc0((login->count + 2) * sizeof(char *));
	for (int i = 0; i < login->count; i++)
	{
		longer->keywords[i] = login->keywords[i];
		longer->values[i] = login->values[i];
	}
	longer->keywords[longer->count] = keyword;
	longer->values[longer->count++] = value;
	return longer;
}

/* The connection's own options, but with only the one address that it has reached. */
static PxLogin *
login_of_connection(const void *source)
{
	const PxConnection *connection = source;
	PQconninfoOption *options = PQconninfo(connection->conn);
	const PxLogin *login = &connection->login;

	for (PQconninfoOption *option = options; option && option->keyword; option++)
	{
		if (option->val != NULL && strcmp(option->keyword, "hostaddr") != 0)
			login = with_keyword(login, pstrdup(option->keyword), pstrdup(option->val));
	}
	PQconninfoFree(options);
	login = with_keyword(login, "host", PQhost(connection->conn));
	login = with_keyword(login, "hostaddr", PQhostaddr(connection->conn));
	return with_keyword(login, "port", PQport(connection->conn));
}

static PxLogin *
login_of_mapping(const void *source)
{
	const UserMapping *mapping = source;

	return px_make_login(GetForeignServer(mapping->serverid), mapping);
}

/* auth.c holds nothing when it refuses a login, so that needs no subtransaction. */
static const char *
work_on_side(PxLogin *(*make_login)(const void *source), const void *source,
			 const List *awaited, PxSideWork work, void *arg)
{
	MemoryContext caller = CurrentMemoryContext;
	PxSide *side = palloc0(sizeof(PxSide));
	ErrorData *volatile error = NULL;

	side->awaited = awaited;
	side->failure = "it could not be finished yet";
	PG_TRY();
	{
		PxLogin *login = with_keyword(make_login(source), "application_name", "pxrescan");

		if (open_side(side, login) && work(side, arg))
			side->failure = NULL;
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();

	PQclear(side->result);
	close_side(side);
	if (error != NULL &&
		error->sqlerrcode != ERRCODE_S_R_E_PROHIBITED_SQL_STATEMENT_ATTEMPTED)
		ReThrowError(error);
	return error != NULL ? error->message : side->failure;
}

/*
 * Does the work on a connection that is opened as the user's would be.  Returns NULL if
 * that has succeeded, or else the reason.  It reads the catalogs.
 */
const char *
px_work_as_user(Oid userid, Oid serverid, PxSideWork work, void *arg)
{
	if (!SearchSysCacheExists2(USERMAPPINGUSERSERVER, ObjectIdGetDatum(userid),
							   ObjectIdGetDatum(serverid)) &&
		!SearchSysCacheExists2(USERMAPPINGUSERSERVER, ObjectIdGetDatum(InvalidOid),
							   ObjectIdGetDatum(serverid)))
		return "there is no user mapping";
	return work_on_side(login_of_mapping, GetUserMapping(userid, serverid), NIL, work,
						arg);
}

/*
 * The same with the login of an open connection, and without reading the catalogs.  It
 * gives up as soon as any of the awaited connections has something to read.
 */
const char *
px_work_beside(const PxConnection *connection, const List *awaited, PxSideWork work,
			   void *arg)
{
	Assert(connection->conn != NULL);
	return work_on_side(login_of_connection, connection, awaited, work, arg);
}
