/*
 * fdw_private.h
 *	  Reads and makes the fdw_private of foreign scans, and the SQL in it.
 */
#ifndef PX_FDW_PRIVATE_H
#define PX_FDW_PRIVATE_H

#include "lib/stringinfo.h"
#include "nodes/pathnodes.h"
#include "nodes/pg_list.h"
#include "nodes/plannodes.h"

extern char *px_scan_sql(const ForeignScan *scan);
extern List *px_scan_attrs(const ForeignScan *scan);
extern int px_scan_fetch_size(const ForeignScan *scan);
extern List *px_make_scan_private(char *sql, List *attrs, int fetch_size);
extern List *px_make_direct_private(char *sql, List *attrs, bool counts_rows);
extern void px_name_relations(ForeignScan *scan, const Bitmapset *relids);
extern bool px_direct_write_returns_rows(const ForeignScan *scan);
extern bool px_direct_write_sets_count(const ForeignScan *scan);

extern char *px_replace_params(const char *sql, const List *replacements);
extern void px_append_rebound(StringInfo out, const char *sql, const char *alias,
							  const List *positions);

#endif /* PX_FDW_PRIVATE_H */
