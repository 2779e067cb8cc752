/*
 * private.c
 *	  Reads the fdw_private of postgres_fdw's relations, paths and plans.
 *
 * The struct and the list positions below are the same in versions 14 to 18.  A
 * relation is not batched unless px_fetched_columns() has found its state as expected.
 */
#include "postgres.h"

#include "compat.h"
#include "fdw/private.h"

/* The leading fields of PgFdwRelationInfo. */
typedef struct RelationHead
{
	bool pushdown_safe;
	List *remote_conds;
	List *local_conds;
	List *final_remote_exprs;
	Bitmapset *attrs_used;
} RelationHead;

/* Positions in ForeignScan.fdw_private, and in ForeignPath.fdw_private. */
enum
{
	SCAN_SQL,
	SCAN_ATTRS,
	SCAN_FETCH_SIZE
};
enum
{
	DIRECT_SQL,
	DIRECT_HAS_RETURNING
};
enum
{
	PATH_HAS_FINAL_SORT,
	PATH_HAS_LIMIT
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
	return list_nth(scan->fdw_private, SCAN_ATTRS);
}

/* The rows that postgres_fdw would fetch at a time. */
int
px_scan_fetch_size(const ForeignScan *scan)
{
	return intVal(list_nth(scan->fdw_private, SCAN_FETCH_SIZE));
}

/* Makes the fdw_private of a scan that fetches the same columns as another. */
List *
px_scan_private_like(const List *other, char *sql, int fetch_size)
{
	List *private = list_copy(other);

	lfirst(list_nth_cell(private, SCAN_SQL)) = makeString(sql);
	lfirst(list_nth_cell(private, SCAN_FETCH_SIZE)) = makeInteger(fetch_size);
	return private;
}

/* The fdw_private of a scan that is begun, and never run. */
List *
px_empty_scan_private(void)
{
	return list_make3(makeString(""), NIL, makeInteger(1));
}

/* Has the statement of a direct UPDATE or DELETE a RETURNING clause? */
bool
px_direct_write_returns_rows(const ForeignScan *scan)
{
	return boolVal(list_nth(scan->fdw_private, DIRECT_HAS_RETURNING));
}

/* Will the path's remote query end in LIMIT or OFFSET? */
bool
px_path_has_limit(const ForeignPath *path)
{
	return path->fdw_private != NIL &&
		   boolVal(list_nth(path->fdw_private, PATH_HAS_LIMIT));
}

/*
 * Where postgres_fdw keeps the set of columns that a scan of a base relation
 * fetches, or NULL if its planner state is not laid out as expected.
 */
Bitmapset **
px_fetched_columns(RelOptInfo *rel)
{
	RelationHead *head = rel->fdw_private;

	if (head == NULL || !head->pushdown_safe ||
		list_length(head->remote_conds) + list_length(head->local_conds) !=
			list_length(rel->baserestrictinfo))
		return NULL;
	return &head->attrs_used;
}

/* Has postgres_fdw found that it can send the table's scan, or the join? */
bool
px_is_pushed_down(const RelOptInfo *rel)
{
	return rel->fdw_private != NULL &&
		   ((const RelationHead *) rel->fdw_private)->pushdown_safe;
}

/* The conditions of a table, or of a join that it pushes down, that it cannot send. */
List *
px_local_conditions(const RelOptInfo *rel)
{
	return ((const RelationHead *) rel->fdw_private)->local_conds;
}

/*
 * Is it a member of baserestrictinfo that postgres_fdw sends?  A partitionwise join
 * makes copies of conditions, which count as neither remote nor local.
 */
bool
px_is_remote_condition(const RelOptInfo *rel, const RestrictInfo *condition)
{
	return list_member_ptr(((const RelationHead *) rel->fdw_private)->remote_conds,
						   condition);
}
