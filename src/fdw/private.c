/*
 * private.c
 *	  Reads and makes the fdw_private of postgres_fdw's paths and plans.
 *
 * The list positions below are the same in versions 14 to 18.
 */
#include "postgres.h"

#include "compat.h"
#include "fdw/private.h"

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
	return boolVal(list_nth(scan->fdw_private, DIRECT_HAS_RETURNING));
}

/* Does a direct UPDATE or DELETE give the statement its count of rows? */
bool
px_direct_write_sets_count(const ForeignScan *scan)
{
	return boolVal(list_nth(scan->fdw_private, DIRECT_SETS_COUNT));
}
