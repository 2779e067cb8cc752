/*
 * batch_sql.c
 *	  Wraps the query for one key, to run it for many.
 *
 * The columns of a single table are not qualified there.  The names added here hold
 * a space, so that they do not stand in for a missing remote column.  They are
 * qualified by an alias that is nowhere in the text, so no column stands in for them.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "fdw_private.h"
#include "remote/batch_sql.h"
#include "remote/values.h"

static const char *
alias_for_keys(const char *sql)
{
	const char *alias = "\"px key\"";

	for (int i = 2; strstr(sql, alias) != NULL; i++)
		alias = psprintf("\"px key %d\"", i);
	return alias;
}

static char *
carrier_name(Oid key_type)
{
	return format_type_extended(
		px_carrier_type(key_type), -1,
		FORMAT_TYPE_TYPEMOD_GIVEN |
			(type_is_enum(key_type) ? FORMAT_TYPE_FORCE_QUALIFY : 0));
}

static void
append_array_param(StringInfo out, int position, Oid key_type, bool is_stashed)
{
	appendStringInfo(out, is_stashed ? "current_setting($%d)::%s[]" : "$%d::%s[]",
					 position + 1, carrier_name(key_type));
}

/*
 * Runs the scan once for each key.  A row begins with the ordinal of its key,
 * and rows arrive in that order.  The parameters keep their numbers.
 *
 * LIMIT or OFFSET keeps the shard from flattening the query into a join, which
 * it would plan with no statistics on the keys.
 */
char *
px_sql_for_each_key(const char *scan_sql, List *key_params, List *key_types,
					bool has_limit, const char *limit, PxSqlOptions options)
{
	const char *alias = alias_for_keys(scan_sql);
	StringInfoData out;
	ListCell *param;
	ListCell *type;

	initStringInfo(&out);
	appendStringInfo(&out, "SELECT %s.\"px n\"%s FROM unnest(", alias,
					 options.exists_only ? "" : ", " PX_ROW_ALIAS ".*");
	forboth(param, key_params, type, key_types)
	{
		if (param != list_head(key_params))
			appendStringInfoString(&out, ", ");
		append_array_param(&out, lfirst_int(param), lfirst_oid(type), options.is_stashed);
	}
	appendStringInfo(&out, ") WITH ORDINALITY %s(", alias);
	foreach(param, key_params)
		appendStringInfo(&out, "\"px %d\", ", lfirst_int(param) + 1);
	appendStringInfoString(&out, "\"px n\"), LATERAL (");
	px_append_rebound(&out, scan_sql, alias, key_params);
	if (!has_limit && limit != NULL)
		appendStringInfo(&out, " LIMIT %s", limit);
	else if (!has_limit)
		appendStringInfoString(&out, " OFFSET 0");
	appendStringInfoString(&out, ") " PX_ROW_ALIAS);
	return out.data;
}

/*
 * Scans the table once, for rows whose key_column (from zero) is among the keys.
 *
 * An opaque array is hidden from the shard's planner, which then assumes ten
 * keys and uses the index.  Seeing them, it would estimate each one, and would
 * price their pages as random reads from disk and often scan the table instead.
 */
char *
px_sql_for_any_key(const char *table_sql, int ncolumns, int key_column, int key_param,
				   Oid key_type, PxSqlOptions options)
{
	bool is_subquery = options.is_opaque || options.is_joined || options.is_stashed;
	bool is_join = is_subquery && !options.is_opaque && !options.is_ordered;
	StringInfoData out;

	initStringInfo(&out);
	if (options.exists_only)
		appendStringInfo(&out, "SELECT DISTINCT c%d", key_column + 1);
	else
		appendStringInfoString(&out, "SELECT *");
	appendStringInfo(&out, " FROM (%s) " PX_ROW_ALIAS "(", table_sql);
	for (int i = 0; i < ncolumns; i++)
		appendStringInfo(&out, "%sc%d", i > 0 ? ", " : "", i + 1);
	appendStringInfo(&out, ") WHERE c%d = ANY (", key_column + 1);

	/*
	 * Outside a subquery, a stashed array would be parsed again for each row.  A join
	 * with the keys may return the rows in any order.
	 */
	if (is_subquery)
		appendStringInfoString(&out, is_join ? "SELECT unnest(" : "(SELECT ");
	append_array_param(&out, key_param, key_type, options.is_stashed);
	if (is_join)
		appendStringInfoChar(&out, ')');
	else if (is_subquery)
		appendStringInfo(&out, ")::%s[]", carrier_name(key_type));
	appendStringInfoChar(&out, ')');
	return out.data;
}

/* Asks for the scan's plan, with parameters that the shard cannot see through. */
char *
px_sql_to_explain(const char *scan_sql, bool with_costs)
{
	StringInfoData out;

	initStringInfo(&out);
	appendStringInfoString(&out, with_costs ? "EXPLAIN " : "EXPLAIN (COSTS OFF) ");
	px_append_rebound(&out, scan_sql, NULL, NIL);
	return out.data;
}

/* The clause, after a space; empty for LCS_NONE.  "table" is NULL to lock them all. */
const char *
px_locking_clause(LockClauseStrength strength, LockWaitPolicy wait_policy,
				  const char *table)
{
	static const char *const strengths[] = {[LCS_FORKEYSHARE] = "KEY SHARE",
											[LCS_FORSHARE] = "SHARE",
											[LCS_FORNOKEYUPDATE] = "NO KEY UPDATE",
											[LCS_FORUPDATE] = "UPDATE"};
	static const char *const policies[] = {[LockWaitBlock] = "",
										   [LockWaitSkip] = " SKIP LOCKED",
										   [LockWaitError] = " NOWAIT"};

	if (strength == LCS_NONE)
		return "";
	return psprintf(" FOR %s%s%s%s", strengths[strength], table ? " OF " : "",
					table ? table : "", policies[wait_policy]);
}

/*
 * Locks the rows that were read at the ctids $1, in that order.  $2 is the table's name.
 * For each it returns the ordinal; then, if it was not locked, the ctid of its latest
 * version; and otherwise the columns, which must include ctid.
 *
 * A row that has been updated is no longer visible at its ctid, so currtid2() is asked
 * where it is now.  That may be too new for the query's snapshot, so both are tried.
 */
char *
px_sql_to_lock_rows(const char *table, const char *columns, const char *locking_clause)
{
	return psprintf(
		"SELECT \"px n\", CASE WHEN ctid IS NULL THEN currtid2($2, \"px old\") END, r.* "
		"FROM (SELECT *, currtid2($2, \"px old\") \"px new\" "
		"FROM unnest($1::tid[]) WITH ORDINALITY u(\"px old\", \"px n\")) k "
		"LEFT JOIN LATERAL (SELECT %s FROM %s "
		"WHERE ctid = ANY (ARRAY[\"px old\", \"px new\"])%s) r ON true",
		columns, table, locking_clause);
}
