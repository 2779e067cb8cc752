/*
 * misplaced.c
 *	  pxrescan_check_rows(): counts the rows that lie outside their partition's bounds.
 *
 * A shard counts its own if it can apply the bound as we would.  It does not have the
 * parent, which satisfies_hash_partition() needs, so that is spelled out as arithmetic.
 * Otherwise the keys are fetched and counted here, as for an enum, which hashes by OID.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/partition.h"
#include "executor/spi.h"
#include "nodes/makefuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "admin/shards.h"
#include "compat.h"
#include "fdw/options.h"
#include "remote/survey.h"
#include "remote/trip.h"
#include "remote/values.h"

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
print_remote_count(const PxSurvey *survey)
{
	Oid partition = survey->relid;
	List *bound = bound_of(partition);
	PxDeclaration declared = px_declaration_of(partition);
	StringInfoData sql;
	ListCell *lc;

	foreach(lc, pull_vars_of_level((Node *) bound, 0))
	{
		const Var *key = lfirst(lc);

		if (key->varattno <= 0 || key->vartype >= FirstGenbkiObjectId ||
			px_agreement_of(&survey->table, key->varattno) < PX_AGREE_IN_ALL)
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
	List *surveys = NIL;
	List *requests = NIL;
	ListCell *survey;
	const ListCell *lc;
	int modes;

	foreach(lc, counts)
	{
		Count *count = lfirst(lc);

		count->request.scan = px_claim_table(count->partition);
		if (count->request.scan == NULL)
			continue;
		surveys = lappend(surveys,
						  px_make_survey(count->request.scan, count->partition, NULL, 0));
		requests = lappend(requests, count);
	}
	px_run_checked_surveys(surveys);
	modes = px_set_transmission_modes();
	forboth(lc, requests, survey, surveys)
		((PxRequest *) lfirst(lc))->sql = print_remote_count(lfirst(survey));
	px_reset_transmission_modes(modes);
	foreach(survey, requests)
	{
		if (((PxRequest *) lfirst(survey))->sql == NULL)
			requests = foreach_delete_current(requests, survey);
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

/* See the manual. */
Datum
pxrescan_check_rows(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = px_begin_result_set(fcinfo);
	List *counts = NIL;
	ListCell *lc;

	foreach(lc, px_foreign_partitions_of(PG_GETARG_OID(0), AccessShareLock))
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
