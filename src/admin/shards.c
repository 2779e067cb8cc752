/*
 * shards.c
 *	  The SQL functions that create a table's shards, run commands on them and check
 *	  their rows.
 *
 * Commands run in the caller's remote transactions, and so commit or fail with the local
 * one.  Each command is given to PL/pgSQL's EXECUTE, which takes several statements at
 * once, and refuses any that would end a transaction or a savepoint behind our back.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/objectaddress.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "partitioning/partdesc.h"
#include "tcop/utility.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "compat.h"
#include "executor/activity.h"
#include "executor/snapshot.h"
#include "handler.h"
#include "options.h"
#include "remote/describe.h"
#include "remote/owner.h"
#include "remote/remote_scan.h"
#include "remote/round_trip.h"
#include "remote/values.h"
#include "remote/xact.h"

/*
 * ------------------------------------------------------------
 * pxrescan_run_on_shards(): runs commands on the remote tables of a sharded table.
 * ------------------------------------------------------------
 */

PGDLLEXPORT PG_FUNCTION_INFO_V1(pxrescan_run_on_shards);

/* Raises an error unless the caller owns the table. */
static void
require_ownership(Oid table)
{
	if (!px_owns_table(table))
		aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(get_rel_relkind(table)),
					   get_rel_name(table));
}

/*
 * Locks the table and its descendants, and returns the foreign ones.  There must be some.
 */
static List *
foreign_partitions_of(Oid table, LOCKMODE mode)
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
static PxFdwScan *
claim_table(Oid relid)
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

/*
 * Puts the name in place of each %s, and % in place of %%.  Unlike format(), it leaves
 * any other percent sign alone, as in "id % 2".
 */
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
static void
run_on_shards(const List *partitions, const char *command)
{
	List *requests = NIL;
	const ListCell *lc;

	foreach(lc, partitions)
	{
		PxFdwScan *scan = claim_table(lfirst_oid(lc));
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

/* Runs a command for each foreign partition.  The caller must own them all. */
Datum
pxrescan_run_on_shards(PG_FUNCTION_ARGS)
{
	Oid table = PG_GETARG_OID(0);
	List *partitions;
	ListCell *lc;

	PreventCommandIfReadOnly("pxrescan_run_on_shards()");
	require_ownership(table);
	partitions = foreign_partitions_of(table, RowExclusiveLock);
	foreach(lc, partitions)
		require_ownership(lfirst_oid(lc));
	run_on_shards(partitions, text_to_cstring(PG_GETARG_TEXT_PP(1)));
	PG_RETURN_VOID();
}

/*
 * ------------------------------------------------------------
 * pxrescan_create_shards(): gives a hash-partitioned table a shard on each server.
 *
 * Core refuses a foreign partition while its parent has a unique index, but allows one to
 * be declared on ONLY the parent afterwards.  So those are dropped and declared again.
 *
 * The shards get no defaults, since every row that is sent has all its values.  All the
 * SQL here is run with search_path at pg_catalog, so that definitions name their schemas.
 * ------------------------------------------------------------
 */

/* clang-format off */

/* A constraint that a unique index implements. */
#define KEYS "FROM pg_constraint WHERE conrelid = $1 AND contype IN ('p', 'u', 'x')"

/* The other indexes, each with what follows the table's name in its definition. */
#define INDEXES \
	"FROM pg_index, LATERAL (SELECT relname FROM pg_class WHERE oid = indexrelid) i, " \
	"format('CREATE %sINDEX', CASE WHEN indisunique THEN 'UNIQUE ' END) command, " \
	"substr(pg_get_indexdef(indexrelid), " \
	"length(format('%s %I ON ONLY %s  ', command, relname, $1))) definition " \
	"WHERE indrelid = $1 AND indexrelid NOT IN (SELECT conindid " KEYS ")"

/* The command for run_on_shards(), in which a percent sign must be doubled. */
#define REMOTE_COMMAND_SQL \
	"SELECT 'CREATE TABLE %s (' || replace(concat_ws(', ', " \
	"(SELECT string_agg(concat_ws(' ', quote_ident(attname), " \
	"format_type(atttypid, atttypmod), " \
	"CASE WHEN attcollation <> typcollation " \
	"THEN 'COLLATE ' || attcollation::regcollation END, " \
	"CASE WHEN attnotnull THEN 'NOT NULL' END, " \
	"CASE WHEN attgenerated <> '' THEN format('GENERATED ALWAYS AS (%s) %s', " \
	"pg_get_expr(adbin, adrelid), " \
	"CASE attgenerated WHEN 's' THEN 'STORED' ELSE 'VIRTUAL' END) END), " \
	"', ' ORDER BY attnum) " \
	"FROM pg_attribute JOIN pg_type t ON t.oid = atttypid " \
	"LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) " \
	"WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped), " \
	"(SELECT string_agg(format('CONSTRAINT %I %s', conname, pg_get_constraintdef(oid)), " \
	"', ' ORDER BY oid) FROM pg_constraint WHERE conrelid = $1 AND contype = 'c'), " \
	"(SELECT string_agg(pg_get_constraintdef(oid), ', ' ORDER BY oid) " KEYS ")), " \
	"'%', '%%') || ')' || coalesce((SELECT string_agg(format('; %s ON %%s %s', command, " \
	"replace(definition, '%', '%%')), '' ORDER BY indexrelid) " INDEXES "), '')"

#define DROP_KEYS_SQL \
	"SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', $1, conname) " KEYS \
	" UNION ALL SELECT format('DROP INDEX %s', indexrelid::regclass) " INDEXES \
	" AND indisunique"

#define DECLARE_KEYS_SQL \
	"SELECT format('ALTER TABLE ONLY %s ADD CONSTRAINT %I %s', $1, conname, " \
	"pg_get_constraintdef(oid)) " KEYS \
	" UNION ALL SELECT pg_get_indexdef(indexrelid) " INDEXES " AND indisunique"

#define FOREIGN_KEYS_SQL \
	"SELECT conname FROM pg_constraint WHERE contype = 'f' AND $1::oid IN (conrelid, confrelid)"

/* clang-format on */

PGDLLEXPORT PG_FUNCTION_INFO_V1(pxrescan_create_shards);

/* The first column of each row, of a query whose $1 is the table. */
static List *
strings_from(const char *sql, Oid table)
{
	List *strings = NIL;

	if (SPI_execute_with_args(sql, 1, &(Oid){REGCLASSOID},
							  &(Datum){ObjectIdGetDatum(table)}, NULL, false,
							  0) != SPI_OK_SELECT)
		elog(ERROR, "could not read the definition of table %u", table);
	for (uint64 row = 0; row < SPI_processed; row++)
		strings = lappend(
			strings, SPI_getvalue(SPI_tuptable->vals[row], SPI_tuptable->tupdesc, 1));
	return strings;
}

static void
run_locally(const List *commands)
{
	const ListCell *lc;

	foreach(lc, commands)
	{
		if (SPI_execute(lfirst(lc), false, 0) != SPI_OK_UTILITY)
			elog(ERROR, "could not run \"%s\"", (char *) lfirst(lc));
	}
}

static void
require_unsharded_table(Oid relid)
{
	Relation table = table_open(relid, AccessExclusiveLock);
	List *foreign_keys = strings_from(FOREIGN_KEYS_SQL, relid);

	if (table->rd_rel->relkind != RELKIND_PARTITIONED_TABLE ||
		RelationGetPartitionKey(table)->strategy != PARTITION_STRATEGY_HASH)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("table \"%s\" is not partitioned by hash",
							   RelationGetRelationName(table))));
	if (RelationGetPartitionDesc(table, false)->nparts > 0)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("table \"%s\" already has partitions",
							   RelationGetRelationName(table))));
	if (foreign_keys != NIL)
		ereport(
			ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("foreign key \"%s\" cannot be enforced across servers",
					(char *) linitial(foreign_keys)),
			 errhint(
				 "Drop it. Between tables that are sharded alike, each shard can have its own.")));
	table_close(table, NoLock);
}

static List *
names_in(ArrayType *servers)
{
	List *names = NIL;
	Datum *values;
	bool *nulls;
	int count;

	deconstruct_array(servers, TEXTOID, -1, false, TYPALIGN_INT, &values, &nulls, &count);
	for (int i = 0; i < count && !nulls[i]; i++)
		names = lappend(names, TextDatumGetCString(values[i]));
	if (names == NIL || list_length(names) < count)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("the list of servers must not be empty, or hold a null")));
	return names;
}

/*
 * The commands that create a foreign partition on each server.  The partitions belong to
 * the table's owner, whoever makes them.
 */
static List *
commands_for_partitions(Oid relid, const List *servers)
{
	Relation table = table_open(relid, NoLock);
	const char *schema = get_namespace_name(RelationGetNamespace(table));
	List *commands = NIL;
	const ListCell *lc;

	foreach(lc, servers)
	{
		const char *name =
			psprintf("%s_%d", RelationGetRelationName(table), foreach_current_index(lc));

		if (strlen(name) >= NAMEDATALEN)
			ereport(ERROR, (errcode(ERRCODE_NAME_TOO_LONG),
							errmsg("partition name \"%s\" is too long", name)));
		commands = lappend(
			commands,
			psprintf(
				"CREATE FOREIGN TABLE %1$s PARTITION OF %2$s "
				"FOR VALUES WITH (MODULUS %3$d, REMAINDER %4$d) "
				"SERVER %5$s OPTIONS (schema_name %6$s, table_name %7$s); "
				"ALTER FOREIGN TABLE %1$s OWNER TO %8$s",
				quote_qualified_identifier(schema, name),
				quote_qualified_identifier(schema, RelationGetRelationName(table)),
				list_length(servers), foreach_current_index(lc),
				quote_identifier(lfirst(lc)), quote_literal_cstr(schema),
				quote_literal_cstr(name),
				quote_identifier(GetUserNameFromId(table->rd_rel->relowner, false))));
	}
	table_close(table, NoLock);
	return commands;
}

/* Creates the foreign partitions here, and their tables and indexes on the servers. */
Datum
pxrescan_create_shards(PG_FUNCTION_ARGS)
{
	Oid table = PG_GETARG_OID(0);
	List *servers = names_in(PG_GETARG_ARRAYTYPE_P(1));
	const char *remote_command;
	List *declarations;

	require_ownership(table);
	SPI_connect();
	require_unsharded_table(table);
	remote_command = linitial(strings_from(REMOTE_COMMAND_SQL, table));
	declarations = strings_from(DECLARE_KEYS_SQL, table);

	run_locally(strings_from(DROP_KEYS_SQL, table));
	run_locally(commands_for_partitions(table, servers));
	run_locally(declarations);
	run_on_shards(foreign_partitions_of(table, RowExclusiveLock), remote_command);
	SPI_finish();
	PG_RETURN_VOID();
}

/*
 * ------------------------------------------------------------
 * pxrescan_check_rows(): counts the rows that lie outside their partition's bounds.
 *
 * A shard counts its own if it can apply the bound as we would.  It does not have the
 * parent, which satisfies_hash_partition() needs, so that is spelled out as arithmetic.
 * Otherwise the keys are fetched and counted here, as for an enum, which hashes by OID.
 * ------------------------------------------------------------
 */

/* The text of a hash is four times as long for each further key. */
#define MOST_HASH_KEYS 4

/* The arguments of satisfies_hash_partition(). */
enum
{
	HASH_PARENT,
	HASH_MODULUS,
	HASH_REMAINDER,
	HASH_FIRST_KEY
};

/* One partition's count. */
typedef struct Count
{
	PxRequest request; /* NOT_RUN unless its shard has been asked */
	Oid partition;
	int64 nrows;
} Count;

PGDLLEXPORT PG_FUNCTION_INFO_V1(pxrescan_check_rows);

static List *
bound_of(Oid partition)
{
	Relation table = table_open(partition, NoLock);
	List *bound = RelationGetPartitionQual(table);

	table_close(table, NoLock);
	return bound;
}

static const char *
print_expression(Node *expr, Oid partition)
{
	return deparse_expression(expr, deparse_context_for("t", partition), false, false);
}

/*
 * What hash_combine64() computes, on bigints.  The sum is taken as a numeric, and wrapped
 * with the help of a multiple of 2^63 that is odd, and large enough to make it positive.
 */
static const char *
print_combination(const char *hash, const char *more)
{
	return psprintf("(%1$s # ((%2$s::numeric + 5305509591434766563 + (%1$s << 54) + "
					"((%1$s >> 7) & 144115188075855871) + 83010348331692982272) "
					"%% 18446744073709551616 - 9223372036854775808)::bigint)",
					hash, more);
}

static Datum
constant_at(const FuncExpr *call, int position)
{
	return list_nth_node(Const, call->args, position)->constvalue;
}

/* A null adds nothing to the hash. */
static const char *
print_hash_test(const FuncExpr *call, Oid partition)
{
	Relation parent =
		table_open(DatumGetObjectId(constant_at(call, HASH_PARENT)), AccessShareLock);
	PartitionKey key = RelationGetPartitionKey(parent);
	const char *hash = "0::bigint";

	for (int i = 0; i < key->partnatts; i++)
	{
		const char *value =
			print_expression(list_nth(call->args, HASH_FIRST_KEY + i), partition);
		Oid function = key->partsupfunc[i].fn_oid;
		const char *own = psprintf(
			"%s(%s, " INT64_FORMAT ")",
			quote_qualified_identifier(get_namespace_name(get_func_namespace(function)),
									   get_func_name(function)),
			value, (int64) HASH_PARTITION_SEED);

		hash = psprintf("coalesce(%s, %s)", print_combination(hash, own), hash);
	}
	table_close(parent, NoLock);
	return psprintf(
		"(%s::numeric + 18446744073709551616) %% 18446744073709551616 %% %d = %d", hash,
		DatumGetInt32(constant_at(call, HASH_MODULUS)),
		DatumGetInt32(constant_at(call, HASH_REMAINDER)));
}

/* Returns NULL if the shard might place a row otherwise. */
static const char *
print_remote_count(const PxDescription *description)
{
	Oid partition = description->relid;
	List *bound = bound_of(partition);
	PxDeclaration declared = px_declaration_of(partition);
	StringInfoData sql;
	ListCell *lc;

	foreach(lc, pull_vars_of_level((Node *) bound, 0))
	{
		const Var *key = lfirst(lc);

		if (key->varattno <= 0 || key->vartype >= FirstGenbkiObjectId ||
			px_column_match(&description->table, key->varattno) < PX_AGREE_IN_ALL)
			return NULL;
	}
	initStringInfo(&sql);
	appendStringInfo(&sql, "SELECT count(*) FROM %s WHERE false", declared.name);
	foreach(lc, bound)
	{
		const FuncExpr *call = lfirst(lc);
		bool is_hash = IsA(call, FuncExpr) && call->funcid == F_SATISFIES_HASH_PARTITION;

		if (is_hash && list_length(call->args) > HASH_FIRST_KEY + MOST_HASH_KEYS)
			return NULL;
		appendStringInfo(&sql, " OR NOT (%s)",
						 is_hash ? print_hash_test(call, partition)
								 : print_expression(lfirst(lc), partition));
	}
	return declared.renames_columns ? NULL : sql.data;
}

static void
read_count(void *count, const PGresult *result, int row)
{
	((Count *) count)->nrows = strtoll(PQgetvalue(result, row, 0), NULL, 10);
}

/*
 * A shard that lacks a function of the key fails, and its count is left to be made here.
 */
static void
count_on_shards(const List *counts)
{
	List *descriptions = NIL;
	List *requests = NIL;
	ListCell *description;
	const ListCell *lc;
	int modes;

	foreach(lc, counts)
	{
		Count *count = lfirst(lc);

		count->request.scan = claim_table(count->partition);
		if (count->request.scan == NULL)
			continue;
		descriptions =
			lappend(descriptions,
					px_make_description(count->request.scan, count->partition, NULL, 0));
		requests = lappend(requests, count);
	}
	px_run_checked_descriptions(descriptions);
	modes = px_set_transmission_modes();
	forboth(lc, requests, description, descriptions)
		((PxRequest *) lfirst(lc))->sql = print_remote_count(lfirst(description));
	px_reset_transmission_modes(modes);
	foreach(description, requests)
	{
		if (((PxRequest *) lfirst(description))->sql == NULL)
			requests = foreach_delete_current(requests, description);
	}
	px_run_trip(PX_TRIP_SPECULATIVE, requests);
}

static int64
count_here(Oid partition)
{
	const char *sql = psprintf(
		"SELECT count(*) FROM %s t WHERE NOT (%s)",
		DatumGetCString(DirectFunctionCall1(regclassout, ObjectIdGetDatum(partition))),
		print_expression((Node *) make_ands_explicit(bound_of(partition)), partition));

	if (SPI_execute(sql, true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not count the rows of table %u", partition);
	return DatumGetInt64(
		SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &(bool){false}));
}

/* Returns each foreign partition, with the number of its rows that break its bound. */
Datum
pxrescan_check_rows(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = px_begin_result_set(fcinfo);
	List *counts = NIL;
	ListCell *lc;

	foreach(lc, foreign_partitions_of(PG_GETARG_OID(0), AccessShareLock))
	{
		Count *count = palloc(sizeof(Count));

		if (pg_class_aclcheck(lfirst_oid(lc), GetUserId(), ACL_SELECT) != ACLCHECK_OK)
			aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FOREIGN_TABLE,
						   get_rel_name(lfirst_oid(lc)));
		*count = (Count){{.on_row = read_count, .arg = count}, lfirst_oid(lc)};
		if (get_rel_relispartition(count->partition))
			counts = lappend(counts, count);
	}
	count_on_shards(counts);
	SPI_connect();
	foreach(lc, counts)
	{
		const Count *count = lfirst(lc);
		Datum values[] = {ObjectIdGetDatum(count->partition),
						  Int64GetDatum(count->request.reply.outcome == PX_SUCCEEDED
											? count->nrows
											: count_here(count->partition))};

		tuplestore_putvalues(result->setResult, result->setDesc, values,
							 (bool[]){false, false});
	}
	SPI_finish();
	return (Datum) 0;
}
