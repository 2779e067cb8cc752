/*
 * private.h
 *	  What postgres_fdw keeps in the fdw_private of paths and plans.
 */
#ifndef PX_PRIVATE_H
#define PX_PRIVATE_H

#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"

extern char *px_scan_sql(const ForeignScan *scan);
extern List *px_scan_attrs(const ForeignScan *scan);
extern int px_scan_fetch_size(const ForeignScan *scan);
extern List *px_make_scan_private(char *sql, List *attrs, int fetch_size);
extern List *px_make_direct_private(char *sql, List *attrs, bool counts_rows);
extern void px_name_relations(ForeignScan *scan, const Bitmapset *relids);
extern bool px_direct_write_returns_rows(const ForeignScan *scan);
extern bool px_direct_write_sets_count(const ForeignScan *scan);

#endif /* PX_PRIVATE_H */
