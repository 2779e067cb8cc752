/*
 * shards.c
 *	  pxrescan_run_on_shards(): runs commands on the remote tables of a sharded table.
 *
 * They run in the caller's remote transactions, and so commit or fail with the local one.
 * Each is given to PL/pgSQL's EXECUTE, which takes several statements at once, and
 * refuses any that would end a transaction or a savepoint behind our back.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_inherits.h"
#include "foreign/foreign.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "admin/shards.h"
#include "compat.h"
#include "exec/fetch/snapshot.h"
#include "exec/support/activity.h"
#include "fdw/handler.h"
#include "fdw/options.h"
#include "remote/owner.h"
#include "remote/trip.h"
#include "remote/xact.h"

PGDLLEXPORT PG_FUNCTION_INFO_V1(pxrescan_run_on_shards);

/* Raises an error unless the caller owns it. */
void
px_require_ownership(Oid table)
{
	if (!px_owns_table(table))
		aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(get_rel_relkind(table)),
					   get_rel_name(table));
}

/*
 * Locks the table and its descendants, and returns the foreign ones.  There must be some.
 */
List *
px_foreign_partitions_of(Oid table, LOCKMODE mode)
{
	List *partitions = NIL;
	ListCell *lc;

	table_close(table_open(table, mode), NoLock);
	foreach(lc, find_all_inheritors(table, mode, NULL))
	{
		if (get_rel_relkind(lfirst_oid(lc)) == RELKIND_FOREIGN_TABLE)
			partitions = lappend_oid(partitions, lfirst_oid(lc));
	}
	if (partitions == NIL)
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("\"%s\" is not a foreign table, and has no foreign partition",
						get_rel_name(table))));
	return partitions;
}

/*
 * Readies a locked foreign table's server for the caller.  Returns NULL if that is not
 * pxrescan's in this transaction.
 */
PxFdwScan *
px_claim_table(Oid relid)
{
	Oid server = GetForeignServerIdByRelId(relid);
	Relation table;
	PxFdwScan *scan;

	if (!px_is_postgres_fdw(server) || !px_claim_server(server))
		return NULL;
	table = table_open(relid, NoLock);
	scan = px_scan_of_table(table, GetUserId());
	table_close(table, NoLock);
	return scan;
}

/* Unlike format(), it leaves any other percent sign alone, as in "id % 2". */
static const char *
fill_in_name(const char *command, const char *name)
{
	StringInfoData filled;

	initStringInfo(&filled);
	for (const char *c = command; *c != '\0'; c++)
	{
		if (c[0] == '%' && c[1] == 's')
			appendStringInfoString(&filled, name);
		else
			appendStringInfoChar(&filled, *c);
		c += c[0] == '%' && (c[1] == 's' || c[1] == '%');
	}
	return filled.data;
}

/*
 * Runs the command for each of these locked foreign tables, on all servers at once.  It
 * has the remote user's own search_path, and the caller's time zone.
 */
void
px_run_on_shards(const List *partitions, const char *command)
{
	List *requests = NIL;
	const ListCell *lc;

	foreach(lc, partitions)
	{
		PxFdwScan *scan = px_claim_table(lfirst_oid(lc));
		const char *sql;
		const char *block;

		if (scan == NULL)
			ereport(
				ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg(
					 "the server of foreign table \"%s\" is not handled by pxrescan in this transaction",
					 get_rel_name(lfirst_oid(lc)))));
		sql = fill_in_name(command, px_declaration_of(lfirst_oid(lc)).name);
		block = psprintf("BEGIN SET LOCAL search_path TO DEFAULT; EXECUTE %s; "
						 "SET LOCAL search_path = pg_catalog; END",
						 quote_literal_cstr(sql));
		scan->uses_time_zone = true;
		px_before_write(scan->serverid, NULL);
		requests = lappend(requests, palloc(sizeof(PxRequest)));
		*(PxRequest *) llast(requests) = (PxRequest){
			scan, psprintf("DO %s", quote_literal_cstr(block)), sql, .writes = true};
	}
	px_run_trip(PX_TRIP_PLAIN, requests);

	/* The command may have changed the session, and the tables that have been checked. */
	foreach(lc, requests)
		px_retire_connection(((PxRequest *) lfirst(lc))->scan->connection);
	px_note_lost_locks();
	px_note_remote_write();
}

/* See the manual. */
Datum
pxrescan_run_on_shards(PG_FUNCTION_ARGS)
{
	Oid table = PG_GETARG_OID(0);
	List *partitions;
	ListCell *lc;

	PreventCommandIfReadOnly("pxrescan_run_on_shards()");
	px_require_ownership(table);
	partitions = px_foreign_partitions_of(table, RowExclusiveLock);
	foreach(lc, partitions)
		px_require_ownership(lfirst_oid(lc));
	px_run_on_shards(partitions, text_to_cstring(PG_GETARG_TEXT_PP(1)));
	PG_RETURN_VOID();
}
