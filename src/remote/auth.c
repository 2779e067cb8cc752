/*
 * auth.c
 *	  Turns a server's and a user mapping's options into a login, by postgres_fdw's
 *	  rules.
 *
 * This file is a security boundary.  libpq runs as the operating system's user of this
 * server, and would use that user's password file, certificates and peer identity.  So
 * anyone but a superuser must bring credentials of their own, and the remote server must
 * have asked for them.  Only a superuser can waive that, with password_required.
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/guc.h"

#include "compat.h"
#include "options.h"
#include "remote/auth.h"

/* Is it an option that postgres_fdw passes on to libpq? */
bool
px_is_libpq_option(const char *name)
{
	static PQconninfoOption *options;

	if (options == NULL && (options = PQconndefaults()) == NULL)
		ereport(ERROR, (errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory")));
	if (strcmp(name, "client_encoding") == 0 ||
		strcmp(name, "fallback_application_name") == 0 ||
		strncmp(name, "oauth_", strlen("oauth_")) == 0)
		return false;
	for (const PQconninfoOption *option = options; option->keyword != NULL; option++)
	{
		if (strcmp(option->keyword, name) == 0)
			return strchr(option->dispchar, 'D') == NULL;
	}
	return false;
}

/* Of several values for one keyword, libpq takes the last that is not empty. */
static void
add_keyword(PxLogin *login, const char *keyword, const char *value)
{
	login->keywords[login->count] = keyword;
	login->values[login->count++] = value;
}

static const char *
value_of_escape(char escape)
{
	switch (escape)
	{
		case '%':
			return "%";
		case 'a':
			return application_name;
		case 'c':
			return psprintf("%llx.%x", (unsigned long long) MyStartTime, MyProcPid);
		case 'C':
			return cluster_name;
		case 'd':
			return MyProcPort ? MyProcPort->database_name : NULL;
		case 'p':
			return psprintf("%d", MyProcPid);
		case 'u':
			return MyProcPort ? MyProcPort->user_name : NULL;
		default:
			return NULL;
	}
}

static void
add_application_name(PxLogin *login, const char *pattern)
{
	StringInfoData name;

	initStringInfo(&name);
	for (const char *c = pattern; c != NULL && *c != '\0'; c++)
	{
		const char *value;

		if (*c != '%' || !PX_EXPANDS_APPLICATION_NAME)
			appendStringInfoChar(&name, *c);
		else if (c[1] != '\0' && (value = value_of_escape(*++c)) != NULL)
			appendStringInfoString(&name, value);
	}
	add_keyword(login, "application_name", name.data);
}

/* Minor versions differ on whether the server's or the mapping's counts, so both must. */
static bool
passes_scram_through(const ForeignServer *server, const UserMapping *mapping)
{
	const char *name = "use_scram_passthrough";

	return px_boolean_option(list_concat_copy(server->options, mapping->options), name,
							 false) &&
		   px_boolean_option(mapping->options, name, true);
}

static void
add_scram_keys(PxLogin *login)
{
	char *client_key;
	char *server_key;

	login->has_scram_keys = px_get_scram_keys(&client_key, &server_key);
	if (!login->has_scram_keys)
		return;
	add_keyword(login, "scram_client_key", client_key);
	add_keyword(login, "scram_server_key", server_key);
	add_keyword(login, "require_auth", "scram-sha-256");
}

/* Raises an error if the mapping's user has nothing of their own to log in with. */
PxLogin *
px_make_login(const ForeignServer *server, const UserMapping *mapping)
{
	List *options = list_concat_copy(server->options, mapping->options);
	Size room = (list_length(options) + 7) * sizeof(char *);
	PxLogin *login = palloc(sizeof(PxLogin));
	ListCell *lc;

	*login = (PxLogin){
		.keywords = palloc0(room),
		.values = palloc0(room),
		.is_trusted = superuser_arg(mapping->userid) ||
					  !px_boolean_option(mapping->options, "password_required", true),
	};
	foreach(lc, options)
	{
		DefElem *option = lfirst(lc);
		const char *value = defGetString(option);

		if (strcmp(option->defname, "application_name") == 0)
			add_application_name(login, value);
		else if (px_is_libpq_option(option->defname))
			add_keyword(login, option->defname, value);
		login->has_password |= strcmp(option->defname, "password") == 0 && *value != '\0';
	}
	if (PX_EXPANDS_APPLICATION_NAME)
		add_application_name(
			login, GetConfigOption("postgres_fdw.application_name", true, false));
	add_keyword(login, "fallback_application_name", "postgres_fdw");
	add_keyword(login, "client_encoding", GetDatabaseEncodingName());
	if (passes_scram_through(server, mapping))
		add_scram_keys(login);
	Assert(login->count * sizeof(char *) < room);

	if (!login->is_trusted && !login->has_password && !login->has_scram_keys &&
		!px_has_delegated_credentials())
		ereport(
			ERROR,
			(errcode(ERRCODE_S_R_E_PROHIBITED_SQL_STATEMENT_ATTEMPTED),
			 errmsg(PX_PASSWORD_IS_REQUIRED),
			 errdetail(
				 "The user mapping has no password, and its user is not a superuser.")));
	return login;
}

/*
 * To be called once libpq has connected, and before anything is sent.  Raises an error
 * if the server let the user in without their own credentials.
 */
void
px_check_login(const PxLogin *login, PGconn *conn)
{
	Assert(PQstatus(conn) == CONNECTION_OK);
	if (login->is_trusted || login->has_scram_keys ||
		(login->has_password && PQconnectionUsedPassword(conn)) ||
		px_used_delegated_credentials(conn))
		return;
	ereport(
		ERROR,
		(errcode(ERRCODE_S_R_E_PROHIBITED_SQL_STATEMENT_ATTEMPTED),
		 errmsg(PX_PASSWORD_IS_REQUIRED),
		 errdetail(
			 "The server did not ask for the user mapping's password, and its user is not a superuser."),
		 errhint(
			 "Have the server ask for a password, or have a superuser set password_required to false in the user mapping.")));
}
