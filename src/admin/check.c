/*
 * check.c
 *	  The parts of pxrescan_check() that need C, and pxrescan_forget().
 *
 * Any role may call most of these functions directly, with any OID.  So each that
 * contacts a shard first checks the caller's right to use the server or to read the
 * table, and logs in with the caller's user mapping.
 *
 * They also work on a server that is left to postgres_fdw.  Our connection to such a
 * server is closed as soon as it has answered, so that postgres_fdw's cannot come to wait
 * for its locks.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_foreign_table.h"
#include "catalog/pg_type.h"
#include "foreign/foreign.h"
#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "admin/preload.h"
#include "compat.h"
#include "handler.h"
#include "options.h"
#include "remote/connection.h"
#include "remote/describe.h"
#include "remote/owner.h"
#include "remote/recovery.h"
#include "remote/round_trip.h"
#include "remote/shared_cache.h"
#include "settings.h"

/*
 * ------------------------------------------------------------
 * What pxrescan_check() says of a server's commits and prepared transactions.
 *
 * The server is asked through the caller's user mapping, but outside the caller's
 * transaction, since it may be one that postgres_fdw is using.
 * ------------------------------------------------------------
 */

/* Another coordinator's are listed once they have plainly been left behind. */
#define PREPARED_SQL                                                                     \
	"SELECT gid FROM pg_prepared_xacts WHERE starts_with(gid, '%s') "                    \
	"OR starts_with(gid, '" PX_GID_STEM "') AND database = current_database() "          \
	"AND prepared < now() - interval '1 minute' ORDER BY prepared"

enum
{
	STATE_IS_HANDLED,
	STATE_SLOTS,
	STATE_GIDS,
	STATE_FATES,
	STATE_FAILURE,
	STATE_FIELDS
};

typedef struct Findings
{
	Oid serverid;
	int slots;
	ArrayBuildState *gids;
	ArrayBuildState *fates;
	bool needs_recovery;
} Findings;

PGDLLEXPORT PG_FUNCTION_INFO_V1(pxrescan_commit_state);

/* Several foreign servers may lead to one instance, and each has its own to report. */
static bool
is_for_another_server(const PxGid *gid, Oid serverid)
{
	return gid->serverid != serverid &&
		   GetForeignServerExtended(gid->serverid, FSV_MISSING_OK) != NULL;
}

static void
note_prepared(PxSide *side, Findings *findings, const char *name)
{
	PxFate fate = PX_FATE_UNKNOWN;
	PxGid gid;

	if (px_parse_gid(name, &gid))
	{
		fate = px_fate_of(&gid);
		if (fate == PX_FATE_UNDECIDED ||
			is_for_another_server(&gid, findings->serverid) ||
			(fate != PX_FATE_UNKNOWN && !px_is_left_behind(side, &gid)))
			return;
	}
	findings->needs_recovery |= fate != PX_FATE_UNKNOWN;
	accumArrayResult(findings->gids, CStringGetTextDatum(name), false, TEXTOID,
					 CurrentMemoryContext);
	accumArrayResult(findings->fates, BoolGetDatum(fate == PX_FATE_COMMIT),
					 fate == PX_FATE_UNKNOWN, BOOLOID, CurrentMemoryContext);
}

/* What is prepared is the primary's concern, and a standby may lag behind it. */
static bool
ask_server(PxSide *side, void *arg)
{
	Findings *findings = arg;
	const PGresult *rows =
		px_side_query(side, "SELECT current_setting('max_prepared_transactions')");
	List *names = NIL;
	ListCell *lc;

	if (rows == NULL || PQntuples(rows) != 1)
		return false;
	findings->slots = pg_strtoint32(PQgetvalue(rows, 0, 0));
	if (findings->slots == 0 || RecoveryInProgress())
		return true;
	rows = px_side_query(side, psprintf(PREPARED_SQL, px_gid_prefix()));
	for (int i = 0; i < PQntuples(rows); i++)
		names = lappend(names, pstrdup(PQgetvalue(rows, i, 0)));
	foreach(lc, names)
		note_prepared(side, findings, lfirst(lc));
	return rows != NULL;
}

static const char *
examine_server(Findings *findings)
{
	const char *failure;

	if (!DatumGetBool(DirectFunctionCall2(has_server_privilege_id,
										  ObjectIdGetDatum(findings->serverid),
										  CStringGetTextDatum("USAGE"))))
		return "you may not use it";
	if (!px_knows_options_of(findings->serverid))
		return "it has an option that pxrescan does not know";
	failure = px_work_as_user(GetUserId(), findings->serverid, ask_server, findings);
	if (findings->needs_recovery)
		px_request_recovery(px_connection_for(GetUserId(), findings->serverid));
	return failure;
}

/*
 * Is the server pxrescan's, what is its max_prepared_transactions, which transactions are
 * in doubt there, and is each to be committed?  Or else, why could it not be asked?
 */
Datum
pxrescan_commit_state(PG_FUNCTION_ARGS)
{
	Findings findings = {PG_GETARG_OID(0),
						 .gids = initArrayResult(TEXTOID, CurrentMemoryContext, false),
						 .fates = initArrayResult(BOOLOID, CurrentMemoryContext, false)};
	Datum values[STATE_FIELDS] = {0};
	bool nulls[STATE_FIELDS] = {false};
	const char *failure;
	TupleDesc tupdesc;

	if (get_call_result_type(fcinfo, NULL, &tupdesc) != TYPEFUNC_COMPOSITE ||
		tupdesc->natts != STATE_FIELDS)
		elog(ERROR, "pxrescan_commit_state() is declared with the wrong columns");
	if (GetForeignServerExtended(findings.serverid, FSV_MISSING_OK) == NULL ||
		!px_is_postgres_fdw(findings.serverid))
		PG_RETURN_NULL();

	failure = examine_server(&findings);
	values[STATE_IS_HANDLED] =
		BoolGetDatum(px_enabled && !px_server_is_excluded(findings.serverid) &&
					 px_knows_options_of(findings.serverid));
	values[STATE_SLOTS] = Int32GetDatum(findings.slots);
	values[STATE_GIDS] = makeArrayResult(findings.gids, CurrentMemoryContext);
	values[STATE_FATES] = makeArrayResult(findings.fates, CurrentMemoryContext);
	values[STATE_FAILURE] = failure != NULL ? CStringGetTextDatum(failure) : (Datum) 0;
	nulls[STATE_FAILURE] = failure == NULL;
	PG_RETURN_DATUM(
		HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(tupdesc), values, nulls)));
}

/*
 * ------------------------------------------------------------
 * What pxrescan_check() says of preloading, exclusions and remote tables; and
 * pxrescan_forget().
 * ------------------------------------------------------------
 */

/* Each valid index, with what follows the table's name in its definition. */
#define INDEXES_SQL                                                                      \
	"SELECT indisunique, indisprimary, "                                                 \
	"substring(pg_get_indexdef(indexrelid) FROM ' (USING \\w+ \\(.*)'), "                \
	"ARRAY(SELECT attname FROM unnest(indkey) WITH ORDINALITY k(attnum, n) "             \
	"JOIN pg_attribute a USING (attnum) WHERE attrelid = indrelid AND n <= indnkeyatts " \
	"ORDER BY n) FROM pg_index WHERE indisvalid AND indrelid = $1::text::regclass"

#define INDEX_FIELDS 4

enum
{
	PROBE_RECOGNISED,
	PROBE_TAKES_BATCHES,
	PROBE_LATENCY,
	PROBE_COLUMNS,
	PROBE_TYPES,
	PROBE_FIELDS
};

PGDLLEXPORT PG_FUNCTION_INFO_V1(pxrescan_preloaded_by);
PGDLLEXPORT PG_FUNCTION_INFO_V1(pxrescan_preload_command);
PGDLLEXPORT PG_FUNCTION_INFO_V1(pxrescan_is_postgres_fdw);
PGDLLEXPORT PG_FUNCTION_INFO_V1(pxrescan_unmatched_exclusions);
PGDLLEXPORT PG_FUNCTION_INFO_V1(pxrescan_is_excluded);
PGDLLEXPORT PG_FUNCTION_INFO_V1(pxrescan_ping);
PGDLLEXPORT PG_FUNCTION_INFO_V1(pxrescan_probe);
PGDLLEXPORT PG_FUNCTION_INFO_V1(pxrescan_has_remote_children);
PGDLLEXPORT PG_FUNCTION_INFO_V1(pxrescan_has_shard_statistics);
PGDLLEXPORT PG_FUNCTION_INFO_V1(pxrescan_remote_indexes);
PGDLLEXPORT PG_FUNCTION_INFO_V1(pxrescan_forget);

/* The setting by which new connections load the library, or NULL. */
Datum
pxrescan_preloaded_by(PG_FUNCTION_ARGS)
{
	const char *setting = px_preloading_setting();

	if (setting == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(setting));
}

/* The command names the other preloaded libraries, which not everyone may see. */
Datum
pxrescan_preload_command(PG_FUNCTION_ARGS)
{
	if (!has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_SETTINGS))
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(px_command_to_preload()));
}

/* Does the server exist, and use postgres_fdw's handler? */
Datum
pxrescan_is_postgres_fdw(PG_FUNCTION_ARGS)
{
	Oid server = PG_GETARG_OID(0);

	PG_RETURN_BOOL(GetForeignServerExtended(server, FSV_MISSING_OK) != NULL &&
				   px_is_postgres_fdw(server));
}

static ArrayBuildState *
append_text(ArrayBuildState *array, const char *value)
{
	return accumArrayResult(array, value ? CStringGetTextDatum(value) : (Datum) 0,
							value == NULL, TEXTOID, CurrentMemoryContext);
}

static List *
all_foreign_tables(void)
{
	Relation catalog = table_open(ForeignTableRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	List *oids = NIL;
	HeapTuple tuple;

	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		oids = lappend_oid(oids, ((Form_pg_foreign_table) GETSTRUCT(tuple))->ftrelid);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return oids;
}

static bool
names_a_foreign_table(const List *name)
{
	ListCell *lc;

	foreach(lc, all_foreign_tables())
	{
		if (px_name_covers_table(name, lfirst_oid(lc)))
			return true;
	}
	return false;
}

/* The names in one of the two lists of exclusions that match nothing. */
Datum
pxrescan_unmatched_exclusions(PG_FUNCTION_ARGS)
{
	bool of_tables = PG_GETARG_BOOL(0);
	ArrayBuildState *unmatched = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	List *names;
	ListCell *lc;

	px_parse_names(of_tables ? px_exclude_tables : px_exclude_servers, 2, &names);
	foreach(lc, names)
	{
		const List *name = lfirst(lc);

		if (of_tables ? !names_a_foreign_table(name)
					  : GetForeignServerByName(linitial(name), true) == NULL)
			append_text(unmatched,
						quote_qualified_identifier(
							list_length(name) > 1 ? linitial(name) : NULL, llast(name)));
	}
	PG_RETURN_DATUM(makeArrayResult(unmatched, CurrentMemoryContext));
}

/*
 * For a server with no table to probe: imports no tables from it, and returns the
 * milliseconds that each of the import's two queries took.
 */
Datum
pxrescan_ping(PG_FUNCTION_ARGS)
{
	Oid server = PG_GETARG_OID(0);
	ImportForeignSchemaStmt *import = makeNode(ImportForeignSchemaStmt);
	TimestampTz began = 0;

	if (GetForeignServerExtended(server, FSV_MISSING_OK) == NULL ||
		!DatumGetBool(DirectFunctionCall2(has_server_privilege_id,
										  ObjectIdGetDatum(server),
										  CStringGetTextDatum("USAGE"))) ||
		!px_is_postgres_fdw(server))
		PG_RETURN_NULL();
	import->remote_schema = "pg_catalog";
	import->list_type = FDW_IMPORT_SCHEMA_LIMIT_TO;
	import->table_list = list_make1(makeRangeVar(NULL, "no such table", -1));

	/* The first also connects. */
	for (int i = 0; i < 2; i++)
	{
		began = GetCurrentTimestamp();
		GetFdwRoutineByServerId(server)->ImportForeignSchema(import, server);
	}
	PG_RETURN_FLOAT8((double) (GetCurrentTimestamp() - began) / 2000);
}

/* Opens the table with the privileges that a SELECT of it would need. */
static Relation
open_for_reading(Oid relid)
{
	Relation table = table_open(relid, AccessShareLock);

	LookupExplicitNamespace(get_namespace_name(RelationGetNamespace(table)), false);
	if (pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) != ACLCHECK_OK &&
		pg_attribute_aclcheck_all(relid, GetUserId(), ACL_SELECT, ACLMASK_ANY) !=
			ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FOREIGN_TABLE,
					   RelationGetRelationName(table));
	return table;
}

/*
 * Undoes open_for_reading().  If the server is left to postgres_fdw, our connection is
 * closed, so that postgres_fdw's own cannot wait for its locks.
 */
static void
end_reading(Relation table, const PxFdwScan *scan)
{
	if (px_handles_server(scan->serverid))
		px_claim_server(scan->serverid);
	else
		px_close_connection(scan->connection);
	table_close(table, NoLock);
}

static void
require_postgres_fdw(Oid table)
{
	if (get_rel_relkind(table) != RELKIND_FOREIGN_TABLE ||
		!px_is_postgres_fdw(GetForeignTable(table)->serverid))
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("relation with OID %u is not a postgres_fdw table", table)));
}

/* Does either list of exclusions cover the foreign table? */
Datum
pxrescan_is_excluded(PG_FUNCTION_ARGS)
{
	Oid table = PG_GETARG_OID(0);

	require_postgres_fdw(table);
	PG_RETURN_BOOL(px_table_is_excluded(table) ||
				   px_server_is_excluded(GetForeignTable(table)->serverid));
}

/* Raises the server's own error, if it cannot find the table. */
static void
require_remote_table(PxFdwScan *scan, Oid table)
{
	const char *name = px_declaration_of(table).name;
	PxRequest request = {.scan = scan,
						 .sql = "SELECT WHERE $1::pg_catalog.regclass IS NULL",
						 .nparams = 1,
						 .params = &name};

	px_run_trip(PX_TRIP_PLAIN, list_make1(&request));
}

static void
describe_table(PxFdwScan *scan, Relation table, Datum *values)
{
	TupleDesc tupdesc = RelationGetDescr(table);
	ArrayBuildState *columns = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	ArrayBuildState *types = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	PxDescription *description =
		px_make_description(scan, RelationGetRelid(table), NULL, 0);

	px_run_descriptions(list_make1(description), true);
	if (description->columns == NIL)
		require_remote_table(scan, description->relid);

	/* A server that will not list the columns has not said that any is missing. */
	for (int i = 0; i < tupdesc->natts && description->columns != NIL; i++)
	{
		Form_pg_attribute local = TupleDescAttr(tupdesc, i);
		const PxRemoteColumn *remote;

		if (local->attisdropped ||
			px_column_match(&description->table, local->attnum) > PX_AGREE_IN_NOTHING)
			continue;
		remote = px_remote_column(description, local->attnum);
		append_text(columns, NameStr(local->attname));
		append_text(types, remote ? remote->type : NULL);
	}
	values[PROBE_LATENCY] = Float8GetDatum(description->table.latency_us / 1000);
	values[PROBE_COLUMNS] = makeArrayResult(columns, CurrentMemoryContext);
	values[PROBE_TYPES] = makeArrayResult(types, CurrentMemoryContext);
}

/*
 * Describes a foreign table afresh, with the caller's privileges.  Fails if it is gone.
 */
Datum
pxrescan_probe(PG_FUNCTION_ARGS)
{
	Oid table = PG_GETARG_OID(0);
	Datum values[PROBE_FIELDS] = {0};
	bool nulls[PROBE_FIELDS] = {false};
	Relation rel;
	PxFdwScan *scan;
	TupleDesc tupdesc;
	bool recognised;
	bool takes_batches;

	require_postgres_fdw(table);
	if (get_call_result_type(fcinfo, NULL, &tupdesc) != TYPEFUNC_COMPOSITE ||
		tupdesc->natts != PROBE_FIELDS)
		elog(ERROR, "pxrescan_probe() is declared with the wrong columns");

	rel = open_for_reading(table);
	scan = px_scan_of_table(rel, GetUserId());
	recognised = px_knows_options_of(scan->serverid);
	takes_batches = recognised && px_connect(scan)->takes_batches;
	if (takes_batches)
		describe_table(scan, rel, values);
	end_reading(rel, scan);

	values[PROBE_RECOGNISED] = BoolGetDatum(recognised);
	values[PROBE_TAKES_BATCHES] = BoolGetDatum(takes_batches);
	nulls[PROBE_LATENCY] = nulls[PROBE_COLUMNS] = nulls[PROBE_TYPES] = !takes_batches;
	PG_RETURN_DATUM(
		HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(tupdesc), values, nulls)));
}

static void
note_answer(void *answer, const PGresult *result, int row)
{
	*(bool *) answer = PQgetvalue(result, row, 0)[0] == 't';
}

/*
 * Asks a question about the remote table, which is $1.  False if the server will not say.
 */
static bool
server_affirms(Oid table, const char *sql)
{
	const char *name;
	bool answer = false;
	PxRequest request = {
		.sql = sql, .nparams = 1, .params = &name, .on_row = note_answer, .arg = &answer};
	Relation rel;

	require_postgres_fdw(table);
	rel = open_for_reading(table);
	name = px_declaration_of(table).name;
	request.scan = px_scan_of_table(rel, GetUserId());
	if (px_knows_options_of(request.scan->serverid) &&
		px_connect(request.scan)->takes_batches)
		px_run_trip(PX_TRIP_SPECULATIVE, list_make1(&request));
	end_reading(rel, request.scan);
	return answer;
}

/* Is the remote table known to have partitions or children, which share its ctids? */
Datum
pxrescan_has_remote_children(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(server_affirms(PG_GETARG_OID(0),
								  "SELECT EXISTS (SELECT FROM pg_catalog.pg_inherits "
								  "WHERE inhparent = $1::pg_catalog.regclass)"));
}

/*
 * Has the shard statistics for us?  A table of one page may be too small for autovacuum.
 */
Datum
pxrescan_has_shard_statistics(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(server_affirms(
		PG_GETARG_OID(0),
		"SELECT relkind = 'r' AND NOT relhassubclass AND pg_relation_size(c.oid) <= 8192 "
		"OR EXISTS (SELECT FROM pg_stats WHERE schemaname = nspname AND tablename = relname "
		"AND inherited = relhassubclass) FROM pg_class c, pg_namespace n "
		"WHERE c.oid = $1::regclass AND n.oid = relnamespace"));
}

static void
keep_index(void *indexes, const PGresult *result, int row)
{
	char **fields = palloc(INDEX_FIELDS * sizeof(char *));

	for (int i = 0; i < INDEX_FIELDS; i++)
		fields[i] =
			PQgetisnull(result, row, i) ? NULL : pstrdup(PQgetvalue(result, row, i));
	*(List **) indexes = lappend(*(List **) indexes, fields);
}

/* The indexes of a remote table.  Fails if its server cannot say. */
Datum
pxrescan_remote_indexes(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = px_begin_result_set(fcinfo);
	Oid table = PG_GETARG_OID(0);
	List *indexes = NIL;
	const char *name;
	Relation rel;
	PxRequest request = {.sql = INDEXES_SQL,
						 .nparams = 1,
						 .params = &name,
						 .on_row = keep_index,
						 .arg = &indexes};
	ListCell *lc;

	require_postgres_fdw(table);
	if (result->setDesc->natts != INDEX_FIELDS)
		elog(ERROR, "pxrescan_remote_indexes() is declared with the wrong columns");
	rel = open_for_reading(table);
	name = px_declaration_of(table).name;
	request.scan = px_scan_of_table(rel, GetUserId());
	if (!px_knows_options_of(request.scan->serverid))
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("the server of foreign table \"%s\" is left to postgres_fdw",
						RelationGetRelationName(rel))));
	px_run_trip(PX_TRIP_PLAIN, list_make1(&request));
	end_reading(rel, request.scan);
	foreach(lc, indexes)
		tuplestore_puttuple(result->setResult,
							BuildTupleFromCStrings(
								TupleDescGetAttInMetadata(result->setDesc), lfirst(lc)));
	return (Datum) 0;
}

/*
 * Has every backend drop what it has learned of remote tables, and the plans that rest on
 * that.  Both depend on a table's relcache entry, so others do so when we commit.
 */
Datum
pxrescan_forget(PG_FUNCTION_ARGS)
{
	ListCell *lc;

	PreventCommandDuringRecovery("pxrescan_forget()");
	foreach(lc, all_foreign_tables())
	{
		HeapTuple table = SearchSysCache1(RELOID, ObjectIdGetDatum(lfirst_oid(lc)));

		if (!HeapTupleIsValid(table))
			continue;
		CacheInvalidateRelcacheByTuple(table);
		ReleaseSysCache(table);
	}
	px_empty_shared_cache();
	CommandCounterIncrement();
	PG_RETURN_VOID();
}
