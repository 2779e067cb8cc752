/*
 * deparsed.h
 *	  Edits to the SQL that postgres_fdw has deparsed.
 */
#ifndef PX_DEPARSED_H
#define PX_DEPARSED_H

#include "lib/stringinfo.h"
#include "nodes/pg_list.h"

/* The scan of one table, with a gap for its name. */
typedef struct PxNamelessSql
{
	const char *before;
	Size before_size;
	const char *after;
} PxNamelessSql;

extern void px_append_rebound(StringInfo out, const char *sql, const char *alias,
							  const List *positions);
extern char *px_replace_first_param(const char *sql, const char *expr);
extern bool px_may_lock_rows(const char *sql);
extern bool px_cut_table_name(const char *sql, const char *name, PxNamelessSql *rest);
extern char *px_put_table_name(const PxNamelessSql *sql, const char *name);

#endif /* PX_DEPARSED_H */
