/*
 * error.c
 *	  Turns a remote error into a local one.
 *
 * The error of a scan that stock would run is worded as postgres_fdw words it.  That of
 * a request of our own also names the server, and leaves out the remote context, which
 * can quote keys.
 *
 * An error is copied out of its PGresult, so that it can be kept, and raised later or
 * never.  A shard's FATAL becomes a connection failure, since its own code would tell the
 * client that this server is going down.
 */
#include "postgres.h"

#include "remote/error.h"

struct PxRemoteError
{
	int sqlstate;
	const char *message;
	const char *detail;
	const char *hint;
	const char *context;
	const char *sql;
	const char *server_name;
};

/* An error of libpq's own, or none at all, counts as a connection failure. */
int
px_sqlstate_of(const PGresult *error)
{
	const char *code = PQresultErrorField(error, PG_DIAG_SQLSTATE);

	if (code == NULL || strlen(code) != 5)
		return ERRCODE_CONNECTION_FAILURE;
	return MAKE_SQLSTATE(code[0], code[1], code[2], code[3], code[4]);
}

static const char *
copy_field(const PGresult *result, int field)
{
	const char *value = PQresultErrorField(result, field);

	return value ? pstrdup(value) : NULL;
}

/*
 * Describes, in the current memory context, the failure of a request or else of the
 * command "sql".  No result means that the connection was lost.
 */
PxRemoteError *
px_make_error(const PGresult *result, const PxConnection *connection,
			  const PxRequest *request, const char *sql)
{
	PxRemoteError *error = palloc(sizeof(PxRemoteError));
	bool is_stocks = request != NULL && request->is_stocks;
	const char *severity = PQresultErrorField(result, PG_DIAG_SEVERITY_NONLOCALIZED);

	if (request != NULL)
		sql = request->shown_sql ? request->shown_sql : request->sql;
	*error = (PxRemoteError){
		.sqlstate = px_sqlstate_of(result),
		.message = copy_field(result, PG_DIAG_MESSAGE_PRIMARY),
		.detail = copy_field(result, PG_DIAG_MESSAGE_DETAIL),
		.hint = copy_field(result, PG_DIAG_MESSAGE_HINT),
		.context = is_stocks ? copy_field(result, PG_DIAG_CONTEXT) : NULL,
		.sql = pstrdup(sql),
		.server_name = is_stocks ? NULL : NameStr(connection->server_name),
	};

	/* The code of a FATAL would tell the client that this server is going down. */
	if (severity != NULL && strcmp(severity, "ERROR") != 0)
		*error = (PxRemoteError){
			.sqlstate = ERRCODE_CONNECTION_FAILURE,
			.message = is_stocks ? pchomp(PQresultErrorMessage(result)) : error->message,
			.sql = error->sql,
			.server_name = error->server_name};
	if (error->message == NULL)
		error->message = pchomp(PQerrorMessage(connection->conn));
	if (error->message[0] == '\0')
		error->message = "lost the connection to the remote server";
	return error;
}

/* Did the connection fail, so that there is no telling what the server did? */
bool
px_is_connection_failure(const PxRemoteError *error)
{
	return error->sqlstate == ERRCODE_CONNECTION_FAILURE;
}

/* The error's code. */
int
px_error_code(const PxRemoteError *error)
{
	return error->sqlstate;
}

/* The error's primary message. */
const char *
px_error_message(const PxRemoteError *error)
{
	return error->message;
}

/*
 * Returns the line of a COPY's data at which it failed, or 0 if the server has not said.
 * That part of the context is dropped, since the line is not the user's.  The protocol
 * has no field for it, but the wording is "COPY name, line 7" in most languages.
 */
int64
px_take_copy_line(PxRemoteError *error)
{
	const char *context = error->context ? psprintf("\n%s", error->context) : "";
	const char *start = strstr(context, "\nCOPY ");
	const char *comma = start ? strstr(start, ", ") : NULL;

	if (comma == NULL)
		return 0;
	error->context = start > context ? pnstrdup(context + 1, start - context - 1) : NULL;
	return strtoll(comma + strcspn(comma, "0123456789\n"), NULL, 10);
}

/* An error context callback, given a foreign server's name. */
void
px_name_server_in_error(void *name)
{
	errcontext("foreign server \"%s\"", (const char *) name);
}

/* Raises the remote error as a local one, and so does not return. */
void
px_raise_error(const PxRemoteError *error)
{
	ErrorContextCallback context = {error_context_stack, px_name_server_in_error,
									unconstify(char *, error->server_name)};

	/* Whatever catches the error restores the stack. */
	if (error->server_name != NULL)
		error_context_stack = &context;
	ereport(ERROR, (errcode(error->sqlstate), errmsg_internal("%s", error->message),
					error->detail ? errdetail_internal("%s", error->detail) : 0,
					error->hint ? errhint("%s", error->hint) : 0,
					error->context ? errcontext("%s", error->context) : 0,
					errcontext("remote SQL command: %s", error->sql)));
}
