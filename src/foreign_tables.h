/*
 * foreign_tables.h
 *	  Says which tables have foreign descendants, and what bounds those have.
 */
#ifndef PX_FOREIGN_TABLES_H
#define PX_FOREIGN_TABLES_H

#include "nodes/bitmapset.h"
#include "nodes/parsenodes.h"
#include "nodes/pg_list.h"
#include "utils/relcache.h"

extern void px_watch_tables(void);
extern bool px_database_has_foreign_tables(void);
extern bool px_reaches_foreign_table(const RangeTblEntry *rte);

extern List *px_bound_of(Relation table);
extern bool px_bound_reads_any(const List *bound, const Bitmapset *columns);

#endif /* PX_FOREIGN_TABLES_H */
