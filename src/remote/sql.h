/*
 * sql.h
 *	  The text of batched queries.
 */
#ifndef PX_SQL_H
#define PX_SQL_H

#include "nodes/pg_list.h"

extern char *px_sql_for_each_key(const char *scan_sql, List *key_params, List *key_types,
								 bool has_limit, int bound, bool exists_only);
extern char *px_sql_for_any_key(const char *table_sql, int ncolumns, int key_column,
								int key_param, Oid key_type, bool exists_only,
								bool opaque);
extern char *px_sql_to_explain(const char *scan_sql);

#endif /* PX_SQL_H */
