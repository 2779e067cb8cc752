/*
 * exclude.c
 *	  Matches servers and tables against pxrescan.exclude_servers and
 *	  pxrescan.exclude_tables.
 *
 * Names are compared and never looked up, so that an exclusion does not depend
 * on the search path or the privileges of whoever runs the query.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "foreign/fdwapi.h"
#include "foreign/foreign.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "exclude.h"
#include "settings.h"

/* A name without a schema matches in every schema. */
static bool
name_matches_table(const List *name, Oid relid)
{
	const char *table = get_rel_name(relid);
	const char *schema;

	if (table == NULL || strcmp(llast(name), table) != 0)
		return false;
	if (list_length(name) == 1)
		return true;
	schema = get_namespace_name(get_rel_namespace(relid));
	return schema != NULL && strcmp(linitial(name), schema) == 0;
}

bool
px_server_is_excluded(Oid serverid)
{
	List *names;
	ListCell *lc;

	px_parse_names(px_exclude_servers, 1, &names);
	foreach(lc, names)
	{
		if (strcmp(linitial(lfirst(lc)), GetForeignServer(serverid)->servername) == 0)
			return true;
	}
	return false;
}

/*
 * Is a postgres_fdw server ours to plan for and to run?  If not, it is wholly
 * postgres_fdw's.  One that is ours may still be switched off, or have excluded tables.
 */
bool
px_handles_server(Oid serverid)
{
	return px_enabled && !px_server_is_excluded(serverid);
}

/* Could px_handles_server() be true of any server?  If not, the planner can stand aside.
 */
bool
px_may_handle_servers(void)
{
	return px_enabled;
}

static List *
append_parents(List *relids, Oid child)
{
	Relation catalog = table_open(InheritsRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_inherits_inhrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(child));
	scan = systable_beginscan(catalog, InheritsRelidSeqnoIndexId, true, NULL, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		relids = list_append_unique_oid(relids,
										((Form_pg_inherits) GETSTRUCT(tuple))->inhparent);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return relids;
}

/* Is it the name of the table, or of any that it is a partition or child of? */
bool
px_name_covers_table(const List *name, Oid relid)
{
	List *family = list_make1_oid(relid);

	for (int i = 0; i < list_length(family); i++)
	{
		if (name_matches_table(name, list_nth_oid(family, i)))
			return true;
		family = append_parents(family, list_nth_oid(family, i));
	}
	return false;
}

bool
px_table_is_excluded(Oid relid)
{
	List *names;
	ListCell *lc;

	px_parse_names(px_exclude_tables, 2, &names);
	foreach(lc, names)
	{
		if (px_name_covers_table(lfirst(lc), relid))
			return true;
	}
	return false;
}

/* Is the foreign table to get exactly postgres_fdw's own statements, by any setting? */
bool
px_is_left_to_stock(Oid table)
{
	return !px_enabled || px_table_is_excluded(table) ||
		   px_server_is_excluded(GetForeignServerIdByRelId(table));
}
