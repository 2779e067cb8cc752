/*
 * batch_sql.h
 *	  The text of batched queries.
 */
#ifndef PX_BATCH_SQL_H
#define PX_BATCH_SQL_H

#include "nodes/pg_list.h"

#include "nodes.h"

/* What a batched query calls the rows of the scan. */
#define PX_ROW_ALIAS "\"px row\""

/* Puts $2 into the setting named $1, until the end of the transaction. */
#define PX_STASH_SQL "SELECT WHERE set_config($1, $2, true) IS NULL"
#define PX_STASH_NAME "pxrescan_keys.k%d_%d"

typedef struct PxSqlOptions
{
	bool exists_only; /* it says only which keys have rows */
	bool is_opaque;	  /* for ANY: the shard's planner is not to see the keys */
	bool is_joined;	  /* for ANY: it is to hash them, though they are of another type */
	bool is_ordered;  /* for ANY: the rows must keep the order of the scan */
	bool is_stashed;  /* a parameter names the setting that holds its array */
} PxSqlOptions;

extern char *px_sql_for_each_key(const char *scan_sql, List *key_params, List *key_types,
								 bool has_limit, const char *limit, PxSqlOptions options);
extern char *px_sql_for_any_key(const char *table_sql, int ncolumns, int key_column,
								int key_param, Oid key_type, PxSqlOptions options);
extern const char *px_locking_clause(LockClauseStrength strength,
									 LockWaitPolicy wait_policy, const char *table);
extern char *px_sql_to_lock_rows(const char *table, const char *columns,
								 const char *locking_clause);
extern char *px_sql_to_explain(const char *scan_sql, bool with_costs);

#endif /* PX_BATCH_SQL_H */
