/*
 * preload.c
 *	  Warns when CREATE or DROP EXTENSION is not the whole job.
 *
 * What batches queries is the loaded library, and not the extension's SQL objects.
 * Creating the extension does not make later connections load it.  Dropping it does not
 * stop them, and once its files are removed they fail.
 *
 * Nothing here changes a setting.  The warnings give the command for the user to run,
 * which keeps any other libraries that are listed.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_db_role_setting.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_type.h"
#include "commands/dbcommands.h"
#include "commands/extension.h"
#include "utils/array.h"
#include "utils/rel.h"
#include "utils/varlena.h"

#include "admin/preload.h"
#include "compat.h"

#define SESSION_SETTING "session_preload_libraries"
#define SHARED_SETTING "shared_preload_libraries"

/* A value of one of those settings, and the command that it belongs to. */
typedef struct Preload
{
	const char *setting;
	Oid database;
	Oid role;
	const char *value;
} Preload;

static object_access_hook_type next_object_access;

PGDLLEXPORT PG_FUNCTION_INFO_V1(pxrescan_warn_unless_preloaded);

static bool
is_this_library(const char *path)
{
	const char *slash = last_dir_separator(path);
	const char *name = slash ? slash + 1 : path;

	return strcmp(name, "pxrescan") == 0 ||
		   strncmp(name, "pxrescan.", strlen("pxrescan.")) == 0;
}

/*
 * Returns the other libraries in a setting's value, as SQL, and says whether this one is
 * listed too.
 */
static char *
other_libraries(const char *value, bool *listed)
{
	StringInfoData others;
	List *paths = NIL;
	ListCell *lc;

	*listed = false;
	initStringInfo(&others);
	SplitDirectoriesString(pstrdup(value), ',', &paths);
	foreach(lc, paths)
	{
		if (is_this_library(lfirst(lc)))
			*listed = true;
		else if (*(char *) lfirst(lc) != '\0')
			appendStringInfo(&others, "%s%s", others.len > 0 ? ", " : "",
							 quote_literal_cstr(lfirst(lc)));
	}
	return others.data;
}

static bool
lists_this_library(const Preload *preload)
{
	bool listed;

	other_libraries(preload->value, &listed);
	return listed;
}

static Preload *
make_preload(const char *setting, Oid database, Oid role, const char *value)
{
	Preload *preload = palloc(sizeof(Preload));

	*preload = (Preload){setting, database, role, value ? value : ""};
	return preload;
}

static List *
append_stored_value(List *preloads, HeapTuple tuple, TupleDesc tupdesc)
{
	const FormData_pg_db_role_setting *row = (Form_pg_db_role_setting) GETSTRUCT(tuple);
	bool isnull;
	Datum array =
		heap_getattr(tuple, Anum_pg_db_role_setting_setconfig, tupdesc, &isnull);
	Datum *items;
	int count;

	if (isnull || (OidIsValid(row->setdatabase) && row->setdatabase != MyDatabaseId))
		return preloads;
	deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT, &items,
					  NULL, &count);
	for (int i = 0; i < count; i++)
	{
		const char *item = TextDatumGetCString(items[i]);

		if (pg_strncasecmp(item, SESSION_SETTING "=", strlen(SESSION_SETTING "=")) == 0)
			preloads =
				lappend(preloads, make_preload(SESSION_SETTING, row->setdatabase,
											   row->setrole, strchr(item, '=') + 1));
	}
	return preloads;
}

/* The values given by ALTER DATABASE and ALTER ROLE that bear on this database. */
static List *
stored_preloads(void)
{
	Relation catalog = table_open(DbRoleSettingRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	List *preloads = NIL;
	HeapTuple tuple;

	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		preloads = append_stored_value(preloads, tuple, RelationGetDescr(catalog));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return preloads;
}

/* The server's own value, or "" if this connection's has overridden it. */
static Preload *
server_preload(const char *setting)
{
	const struct config_string *variable =
		(struct config_string *) px_find_setting(setting);

	return make_preload(setting, InvalidOid, InvalidOid,
						variable->gen.reset_source <= PGC_S_ARGV ? variable->reset_val
																 : "");
}

/* The session_preload_libraries of a new connection, for a role or for any. */
static const Preload *
effective_preload(Oid role)
{
	const Preload *best = server_preload(SESSION_SETTING);
	int best_rank = -1;
	ListCell *lc;

	foreach(lc, stored_preloads())
	{
		const Preload *preload = lfirst(lc);
		int rank = 2 * OidIsValid(preload->role) + OidIsValid(preload->database);

		if ((!OidIsValid(preload->role) || preload->role == role) && rank > best_rank)
		{
			best = preload;
			best_rank = rank;
		}
	}
	return best;
}

/* Returns the setting by which this user's new connections load it, or NULL. */
const char *
px_preloading_setting(void)
{
	if (lists_this_library(server_preload(SHARED_SETTING)))
		return SHARED_SETTING;
	return lists_this_library(effective_preload(GetSessionUserId())) ? SESSION_SETTING
																	 : NULL;
}

static const char *
command_target(Oid database, Oid role)
{
	const char *name = quote_identifier(get_database_name(MyDatabaseId));

	if (!OidIsValid(role))
		return OidIsValid(database) ? psprintf("DATABASE %s", name) : "ROLE ALL";
	return psprintf("ROLE %s%s%s", quote_identifier(GetUserNameFromId(role, false)),
					OidIsValid(database) ? " IN DATABASE " : "",
					OidIsValid(database) ? name : "");
}

/*
 * The command that would make this user's new connections load the library.  A role's own
 * setting overrides the database's, so if there is one, the command changes that.
 */
char *
px_command_to_preload(void)
{
	const Preload *preload = effective_preload(GetSessionUserId());
	bool listed;
	const char *others = other_libraries(preload->value, &listed);

	return psprintf("ALTER %s SET " SESSION_SETTING " = %s%s'pxrescan';",
					command_target(MyDatabaseId, preload->role), others,
					others[0] != '\0' ? ", " : "");
}

/* Called by the extension script, to give the command that is still to be run. */
Datum
pxrescan_warn_unless_preloaded(PG_FUNCTION_ARGS)
{
	if (px_preloading_setting() == NULL)
		ereport(
			WARNING,
			(errmsg(
				 "pxrescan works in this connection, but later ones will not preload it"),
			 errhint("To turn it on for them, run: %s", px_command_to_preload())));
	PG_RETURN_VOID();
}

static void
warn_of_preload(const Preload *preload, bool of_server)
{
	bool listed;
	const char *others = other_libraries(preload->value, &listed);
	const char *target =
		of_server ? "SYSTEM" : command_target(preload->database, preload->role);
	const char *command;

	if (!listed)
		return;
	if (others[0] != '\0')
		command = psprintf("ALTER %s SET %s = %s;", target, preload->setting, others);
	else
		command = psprintf("ALTER %s RESET %s;", target, preload->setting);

	ereport(
		WARNING,
		(errmsg("pxrescan is still in %s, and goes on batching", preload->setting),
		 errdetail(
			 "If its files are removed while it is listed there, no one can connect.%s",
			 of_server ? " Take it out of postgresql.conf too, if it is set there, "
						 "and restart the server."
					   : ""),
		 errhint("To undo the preload, run: %s", command)));
}

static void
on_object_access(ObjectAccessType access, Oid class, Oid object, int part, void *arg)
{
	ListCell *lc;

	if (next_object_access != NULL)
		next_object_access(access, class, object, part, arg);
	if (access != OAT_DROP || class != ExtensionRelationId ||
		object != get_extension_oid("pxrescan", true))
		return;

	warn_of_preload(server_preload(SHARED_SETTING), true);
	warn_of_preload(server_preload(SESSION_SETTING), true);
	foreach(lc, stored_preloads())
		warn_of_preload(lfirst(lc), false);
}

/* Has DROP EXTENSION warn of any preload that remains. */
void
px_watch_for_drop(void)
{
	next_object_access = object_access_hook;
	object_access_hook = on_object_access;
}
