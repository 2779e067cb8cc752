/*
 * sql.c
 *	  Wraps the query that postgres_fdw deparsed for one key, to run it for many.
 *
 * postgres_fdw's text holds no comments and no dollar quotes.  It doubles any
 * quote inside a name or a literal, and in an E'' literal any backslash too, so
 * that every quote character opens or closes something.  It writes each
 * parameter as $n::type.  No server encoding has ASCII bytes inside a character.
 *
 * It does not qualify the columns of a single table.  The names added here hold
 * a space, so that they do not stand in for a missing remote column.  They are
 * qualified by an alias that is nowhere in the text, so no column stands in for them.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "remote/sql.h"

/*
 * Copies the query with the key's parameters replaced by columns of "alias", or,
 * given no alias, with every parameter replaced by an unknown value.
 */
static void
append_rebound(StringInfo out, const char *sql, const char *alias, const List *key_params)
{
	char quote = '\0';

	while (*sql != '\0')
	{
		/* A name that holds a dollar sign is always quoted. */
		if (quote == '\0' && sql[0] == '$' && isdigit((unsigned char) sql[1]))
		{
			char *end;
			int number = (int) strtol(sql + 1, &end, 10);

			if (alias == NULL)
				appendStringInfoString(out, "(SELECT NULL)");
			else if (list_member_int(key_params, number - 1))
				appendStringInfo(out, "%s.\"px %d\"", alias, number);
			else
				appendStringInfo(out, "$%d", number);
			sql = end;
			continue;
		}
		if (*sql == quote)
			quote = '\0';
		else if (quote == '\0' && (*sql == '\'' || *sql == '"'))
			quote = *sql;
		appendStringInfoCharMacro(out, *sql);
		sql++;
	}
}

static const char *
alias_for_keys(const char *sql)
{
	const char *alias = "\"px key\"";

	for (int i = 2; strstr(sql, alias) != NULL; i++)
		alias = psprintf("\"px key %d\"", i);
	return alias;
}

/*
 * The element type of the array that carries keys.  unnest() would take an
 * array or a row apart, and other people's types may have no array type on the
 * shard, so those travel as text for the deparsed cast to convert.
 */
static Oid
carrier_type(Oid key_type)
{
	if (key_type < FirstGenbkiObjectId && OidIsValid(get_array_type(key_type)) &&
		!type_is_array(key_type) && !type_is_rowtype(key_type))
		return key_type;
	return TEXTOID;
}

static char *
carrier_name(Oid key_type)
{
	return format_type_extended(carrier_type(key_type), -1, FORMAT_TYPE_TYPEMOD_GIVEN);
}

static void
append_array_param(StringInfo out, int position, Oid key_type)
{
	appendStringInfo(out, "$%d::%s[]", position + 1, carrier_name(key_type));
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
					bool has_limit, int bound, bool exists_only)
{
	const char *alias = alias_for_keys(scan_sql);
	StringInfoData out;
	ListCell *param;
	ListCell *type;

	initStringInfo(&out);
	appendStringInfo(&out, "SELECT %s.\"px n\"%s FROM unnest(", alias,
					 exists_only ? "" : ", \"px row\".*");
	forboth(param, key_params, type, key_types)
	{
		if (param != list_head(key_params))
			appendStringInfoString(&out, ", ");
		append_array_param(&out, lfirst_int(param), lfirst_oid(type));
	}
	appendStringInfo(&out, ") WITH ORDINALITY %s(", alias);
	foreach(param, key_params)
		appendStringInfo(&out, "\"px %d\", ", lfirst_int(param) + 1);
	appendStringInfoString(&out, "\"px n\"), LATERAL (");
	append_rebound(&out, scan_sql, alias, key_params);
	if (!has_limit && bound > 0)
		appendStringInfo(&out, " LIMIT %d", bound);
	else if (!has_limit)
		appendStringInfoString(&out, " OFFSET 0");
	appendStringInfoString(&out, ") \"px row\"");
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
				   Oid key_type, bool exists_only, bool opaque)
{
	StringInfoData out;

	initStringInfo(&out);
	if (exists_only)
		appendStringInfo(&out, "SELECT DISTINCT c%d", key_column + 1);
	else
		appendStringInfoString(&out, "SELECT *");
	appendStringInfo(&out, " FROM (%s) \"px row\"(", table_sql);
	for (int i = 0; i < ncolumns; i++)
		appendStringInfo(&out, "%sc%d", i > 0 ? ", " : "", i + 1);
	appendStringInfo(&out, ") WHERE c%d = ANY (", key_column + 1);
	appendStringInfoString(&out, opaque ? "(SELECT " : "");
	append_array_param(&out, key_param, key_type);
	if (opaque)
		appendStringInfo(&out, ")::%s[]", carrier_name(key_type));
	appendStringInfoChar(&out, ')');
	return out.data;
}

/* Asks for the scan's plan, with parameters that the shard cannot see through. */
char *
px_sql_to_explain(const char *scan_sql)
{
	StringInfoData out;

	initStringInfo(&out);
	appendStringInfoString(&out, "EXPLAIN ");
	append_rebound(&out, scan_sql, NULL, NIL);
	return out.data;
}

/* Returns false unless the query reads the table of that name. */
bool
px_cut_table_name(const char *sql, const char *name, PxNamelessSql *rest)
{
	const char *from = psprintf(" FROM %s", name);
	Size size = strlen(from);
	bool quoted = false;

	/* Only the names of columns come before it. */
	for (const char *c = sql; *c != '\0'; c++)
	{
		quoted ^= *c == '"';
		if (quoted || strncmp(c, " FROM ", strlen(" FROM ")) != 0)
			continue;
		if (strncmp(c, from, size) != 0 || (c[size] != ' ' && c[size] != '\0'))
			return false;
		*rest = (PxNamelessSql){sql, c - sql + strlen(" FROM "), c + size};
		return true;
	}
	return false;
}

char *
px_put_table_name(const PxNamelessSql *sql, const char *name)
{
	Size name_size = strlen(name);
	Size after_size = strlen(sql->after);
	char *result = palloc(sql->before_size + name_size + after_size + 1);

	memcpy(result, sql->before, sql->before_size);
	memcpy(result + sql->before_size, name, name_size + 1);
	memcpy(result + sql->before_size + name_size, sql->after, after_size + 1);
	return result;
}

char
px_array_delimiter(Oid key_type)
{
	return carrier_type(key_type) == BOXOID ? ';' : ',';
}

void
px_append_array_element(StringInfo array, const char *value)
{
	appendStringInfoCharMacro(array, '"');
	for (const char *c = value; *c != '\0'; c++)
	{
		if (*c == '"' || *c == '\\')
			appendStringInfoCharMacro(array, '\\');
		appendStringInfoCharMacro(array, *c);
	}
	appendStringInfoCharMacro(array, '"');
}
