/*
 * fdw_private.c
 *	  Reads and makes the fdw_private of foreign scans, and the SQL in it.
 *
 * Our scans keep postgres_fdw's layout, so that its EXPLAIN can print them.  That layout
 * is private to postgres_fdw, but is the same in versions 14 to 18.  A direct UPDATE or
 * DELETE has another layout than a SELECT, and the scan's "operation" tells them apart.
 */
#include "postgres.h"

#include "compat.h"
#include "fdw_private.h"

/* Positions in ForeignScan.fdw_private. */
enum
{
	SCAN_SQL,
	SCAN_ATTRS,
	SCAN_FETCH_SIZE
};
enum
{
	DIRECT_SQL,
	DIRECT_HAS_RETURNING,
	DIRECT_ATTRS,
	DIRECT_SETS_COUNT
};

/* The scan's remote query, whose $n is the nth of its fdw_exprs. */
char *
px_scan_sql(const ForeignScan *scan)
{
	return strVal(list_nth(scan->fdw_private, SCAN_SQL));
}

/* For each column of the remote query, its attribute number in the scan tuple. */
List *
px_scan_attrs(const ForeignScan *scan)
{
	return list_nth(scan->fdw_private,
					scan->operation == CMD_SELECT ? SCAN_ATTRS : DIRECT_ATTRS);
}

/* The rows that postgres_fdw would fetch at a time. */
int
px_scan_fetch_size(const ForeignScan *scan)
{
	return scan->operation == CMD_SELECT
			   ? intVal(list_nth(scan->fdw_private, SCAN_FETCH_SIZE))
			   : INT_MAX;
}

/* Makes the fdw_private of a scan that postgres_fdw can run. */
List *
px_make_scan_private(char *sql, List *attrs, int fetch_size)
{
	return list_make3(makeString(sql), attrs, makeInteger(fetch_size));
}

/* The same for a direct UPDATE or DELETE, which returns these attributes, or none. */
List *
px_make_direct_private(char *sql, List *attrs, bool counts_rows)
{
	return list_make4(makeString(sql), makeBoolean(attrs != NIL), attrs,
					  makeBoolean(counts_rows));
}

/* Has EXPLAIN name these range table entries, for a scan that is of no one table. */
void
px_name_relations(ForeignScan *scan, const Bitmapset *relids)
{
	char *names = NULL;
	int relid = -1;

	while ((relid = bms_next_member(relids, relid)) >= 0)
		names = names ? psprintf("%s, %d", names, relid) : psprintf("%d", relid);
	scan->fdw_private = lappend(scan->fdw_private, makeString(names));
}

/* Has the statement of a direct UPDATE or DELETE a RETURNING clause? */
bool
px_direct_write_returns_rows(const ForeignScan *scan)
{
	Assert(scan->operation != CMD_SELECT);
	return boolVal(list_nth(scan->fdw_private, DIRECT_HAS_RETURNING));
}

/* Does a direct UPDATE or DELETE give the statement its count of rows? */
bool
px_direct_write_sets_count(const ForeignScan *scan)
{
	Assert(scan->operation != CMD_SELECT);
	return boolVal(list_nth(scan->fdw_private, DIRECT_SETS_COUNT));
}

/*
 * ------------------------------------------------------------
 * Finds the parameters in a scan's SQL, whether ours or postgres_fdw's.
 *
 * Its text holds no comments and no dollar quotes.  It doubles any quote inside a name or
 * a literal, and in an E'' literal any backslash too, so that every quote character opens
 * or closes something.  Each parameter has a cast, unless it is assigned to a column.  No
 * server encoding has ASCII bytes inside a character.
 * ------------------------------------------------------------
 */

/*
 * Copies the query up to its next parameter, and returns that one's number with *sql left
 * after it.  Returns 0 at the end.
 */
static int
copy_to_param(StringInfo out, const char **sql)
{
	char quote = '\0';

	for (const char *c = *sql; *c != '\0'; c++)
	{
		/* A name that holds a dollar sign is always quoted. */
		if (quote == '\0' && c[0] == '$' && isdigit((unsigned char) c[1]))
			return (int) strtol(c + 1, (char **) sql, 10);
		if (*c == quote)
			quote = '\0';
		else if (quote == '\0' && (*c == '\'' || *c == '"'))
			quote = *c;
		appendStringInfoCharMacro(out, *c);
	}
	return 0;
}

/* Returns the SQL with each $n replaced by the nth of the strings. */
char *
px_replace_params(const char *sql, const List *replacements)
{
	StringInfoData out;
	int number;

	initStringInfo(&out);
	while ((number = copy_to_param(&out, &sql)) > 0)
		appendStringInfoString(&out, list_nth(replacements, number - 1));
	return out.data;
}

/*
 * Copies the query with each $n whose n - 1 is in "positions" replaced by the
 * column "px n" of the alias.  Given no alias, every parameter is replaced by a
 * value that the shard's planner cannot see.
 */
void
px_append_rebound(StringInfo out, const char *sql, const char *alias,
				  const List *positions)
{
	int number;

	while ((number = copy_to_param(out, &sql)) > 0)
	{
		if (alias == NULL)
			appendStringInfoString(out, strncmp(sql + (*sql == ')'), "::", 2) == 0
											? "(SELECT NULL)"
											: "NULL");
		else if (list_member_int(positions, number - 1))
			appendStringInfo(out, "%s.\"px %d\"", alias, number);
		else
			appendStringInfo(out, "$%d", number);
	}
}
