/*
 * create.c
 *	  pxrescan_create_shards(): gives a hash-partitioned table a shard on each server.
 *
 * Core refuses a foreign partition while its parent has a unique index, but allows one to
 * be declared on ONLY the parent afterwards.  So those are dropped and declared again.
 *
 * The shards get no defaults, since every row that is sent has all its values.  All the
 * SQL here is run with search_path at pg_catalog, so that definitions name their schemas.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "partitioning/partdesc.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"

#include "admin/shards.h"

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

/* The command for px_run_on_shards(), in which a percent sign must be doubled. */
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

/* They belong to the table's owner, whoever makes them. */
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

/* See the manual. */
Datum
pxrescan_create_shards(PG_FUNCTION_ARGS)
{
	Oid table = PG_GETARG_OID(0);
	List *servers = names_in(PG_GETARG_ARRAYTYPE_P(1));
	const char *remote_command;
	List *declarations;

	px_require_ownership(table);
	SPI_connect();
	require_unsharded_table(table);
	remote_command = linitial(strings_from(REMOTE_COMMAND_SQL, table));
	declarations = strings_from(DECLARE_KEYS_SQL, table);

	run_locally(strings_from(DROP_KEYS_SQL, table));
	run_locally(commands_for_partitions(table, servers));
	run_locally(declarations);
	px_run_on_shards(px_foreign_partitions_of(table, RowExclusiveLock), remote_command);
	SPI_finish();
	PG_RETURN_VOID();
}
