/*
 * connections.c
 *	  Has postgres_fdw_get_connections() and postgres_fdw_disconnect() cover ours.
 *
 * Each wrapper calls postgres_fdw's function first, which checks the arguments and deals
 * with its own connections, and then adds ours.  A connection that the transaction is
 * using is never closed.  Any other may be closed at any catalog access, by an
 * invalidation.
 */
#include "postgres.h"

#include "catalog/pg_user_mapping.h"
#include "foreign/foreign.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/syscache.h"
#include "utils/tuplestore.h"

#include "admin/connections.h"
#include "handler.h"
#include "remote/connection.h"

/* postgres_fdw's own.  Version 1.2 of its extension lists more columns. */
static PGFunction stock_list;
static PGFunction stock_list_1_2;
static PGFunction stock_disconnect;
static PGFunction stock_disconnect_all;

/* Returns NULL if the mapping or its user has been dropped. */
static const char *
mapped_user_of(const PxConnection *connection)
{
	HeapTuple row = SearchSysCache1(USERMAPPINGOID, ObjectIdGetDatum(connection->umid));
	Oid userid;

	if (!HeapTupleIsValid(row))
		return NULL;
	userid = ((Form_pg_user_mapping) GETSTRUCT(row))->umuser;
	ReleaseSysCache(row);
	return OidIsValid(userid) ? GetUserNameFromId(userid, true) : "public";
}

/* Returns NULL if the server has been dropped. */
static const char *
server_of(const PxConnection *connection)
{
	const ForeignServer *server =
		GetForeignServerExtended(connection->serverid, FSV_MISSING_OK);

	return server != NULL ? server->servername : NULL;
}

static const char *
boolean_text(bool value)
{
	return value ? "true" : "false";
}

/* The text of a column of the list, or NULL for a null. */
static const char *
describe(const PxConnection *connection, const char *column, bool checks_socket)
{
	if (strcmp(column, "server_name") == 0)
		return server_of(connection);
	if (strcmp(column, "user_name") == 0)
		return mapped_user_of(connection);
	if (strcmp(column, "valid") == 0)
		return boolean_text(!connection->session.is_outdated);
	if (strcmp(column, "used_in_xact") == 0)
		return boolean_text(connection->xact.is_in_use);
	if (strcmp(column, "closed") == 0 && checks_socket)
		return boolean_text(px_peer_has_closed(connection));
	if (strcmp(column, "remote_backend_pid") == 0)
		return psprintf("%d", connection->session.pid);
	return NULL;
}

static Datum
list_connections(FunctionCallInfo fcinfo, PGFunction stock)
{
	Datum result = stock(fcinfo);
	const ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	AttInMetadata *input = TupleDescGetAttInMetadata(set->setDesc);
	const char **values = palloc(set->setDesc->natts * sizeof(char *));
	ListCell *lc;

	foreach(lc, px_all_connections())
	{
		const PxConnection *connection = lfirst(lc);

		/* Any catalog access may close it. */
		for (int i = 0; i < set->setDesc->natts && connection->conn != NULL; i++)
			values[i] =
				describe(connection, NameStr(TupleDescAttr(set->setDesc, i)->attname),
						 PG_NARGS() > 0 && PG_GETARG_BOOL(0));
		if (connection->conn != NULL)
			tuplestore_puttuple(set->setResult,
								BuildTupleFromCStrings(input, (char **) values));
	}
	return result;
}

static Datum
get_connections(PG_FUNCTION_ARGS)
{
	return list_connections(fcinfo, stock_list);
}

static Datum
get_connections_1_2(PG_FUNCTION_ARGS)
{
	return list_connections(fcinfo, stock_list_1_2);
}

/* Worded as postgres_fdw words it, for those who match on the message. */
static void
warn_of_use(const char *server)
{
	if (server == NULL)
		ereport(
			WARNING,
			(errmsg(
				"cannot close dropped server connection because it is still in use")));
	else
		ereport(
			WARNING,
			(errmsg(
				"cannot close connection for server \"%s\" because it is still in use",
				server)));
}

/*
 * Closes those to the server, or all if it is invalid.  Returns true if there were any.
 */
static bool
close_connections(Oid serverid)
{
	bool has_closed = false;
	ListCell *lc;

	foreach(lc, px_all_connections())
	{
		PxConnection *connection = lfirst(lc);

		if (connection->conn == NULL ||
			(OidIsValid(serverid) && connection->serverid != serverid))
			continue;
		if (connection->xact.is_in_use)
			warn_of_use(server_of(connection));
		else
		{
			px_close_connection(connection);
			has_closed = true;
		}
	}
	return has_closed;
}

static Datum
disconnect(PG_FUNCTION_ARGS)
{
	bool has_closed = DatumGetBool(stock_disconnect(fcinfo));
	Oid serverid = get_foreign_server_oid(text_to_cstring(PG_GETARG_TEXT_PP(0)), false);

	PG_RETURN_BOOL(close_connections(serverid) || has_closed);
}

static Datum
disconnect_all(PG_FUNCTION_ARGS)
{
	bool has_closed = DatumGetBool(stock_disconnect_all(fcinfo));

	PG_RETURN_BOOL(close_connections(InvalidOid) || has_closed);
}

/* To be called once, when the library is loaded. */
void
px_wrap_connection_functions(void)
{
	px_wrap_fdw_function("postgres_fdw_get_connections", get_connections, &stock_list);
	px_wrap_fdw_function("postgres_fdw_get_connections_1_2", get_connections_1_2,
						 &stock_list_1_2);
	px_wrap_fdw_function("postgres_fdw_disconnect", disconnect, &stock_disconnect);
	px_wrap_fdw_function("postgres_fdw_disconnect_all", disconnect_all,
						 &stock_disconnect_all);
}
