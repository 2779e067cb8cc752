/*
 * sql.h
 *	  The text of batched queries, and of their parameters.
 */
#ifndef PX_SQL_H
#define PX_SQL_H

#include "lib/stringinfo.h"
#include "nodes/pg_list.h"

/* The scan of one table, with a gap for its name. */
typedef struct PxNamelessSql
{
	const char *before;
	Size before_size;
	const char *after;
} PxNamelessSql;

extern bool px_cut_table_name(const char *sql, const char *name, PxNamelessSql *rest);
extern char *px_put_table_name(const PxNamelessSql *sql, const char *name);
extern char *px_sql_for_each_key(const char *scan_sql, List *key_params, List *key_types,
								 bool has_limit, int bound, bool exists_only);
extern char *px_sql_for_any_key(const char *table_sql, int ncolumns, int key_column,
								int key_param, Oid key_type, bool exists_only,
								bool opaque);
extern char *px_sql_to_explain(const char *scan_sql);
extern char px_array_delimiter(Oid key_type);
extern void px_append_array_element(StringInfo array, const char *value);

#endif /* PX_SQL_H */
