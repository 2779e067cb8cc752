/*
 * foreign_tables.h
 *	  Which tables are foreign, or have foreign descendants.
 */
#ifndef PX_FOREIGN_TABLES_H
#define PX_FOREIGN_TABLES_H

#include "nodes/parsenodes.h"

extern void px_watch_tables(void);
extern bool px_database_has_foreign_tables(void);
extern bool px_reaches_foreign_table(const RangeTblEntry *rte);

#endif /* PX_FOREIGN_TABLES_H */
