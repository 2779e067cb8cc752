/*
 * private.h
 *	  What postgres_fdw keeps in the fdw_private of relations, paths and plans.
 */
#ifndef PX_PRIVATE_H
#define PX_PRIVATE_H

#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"

extern char *px_scan_sql(const ForeignScan *scan);
extern List *px_scan_attrs(const ForeignScan *scan);
extern int px_scan_fetch_size(const ForeignScan *scan);
extern List *px_scan_private_like(const List *other, char *sql, int fetch_size);
extern List *px_empty_scan_private(void);
extern bool px_direct_write_returns_rows(const ForeignScan *scan);
extern bool px_path_has_limit(const ForeignPath *path);
extern Bitmapset **px_fetched_columns(RelOptInfo *rel);
extern bool px_is_pushed_down(const RelOptInfo *rel);
extern List *px_local_conditions(const RelOptInfo *rel);
extern bool px_is_remote_condition(const RelOptInfo *rel, const RestrictInfo *condition);

#endif /* PX_PRIVATE_H */
