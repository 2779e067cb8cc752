/*
 * maintenance.h
 *	  ANALYZE and TRUNCATE of foreign tables.
 */
#ifndef PX_MAINTENANCE_H
#define PX_MAINTENANCE_H

#include "foreign/fdwapi.h"
#include "nodes/parsenodes.h"

extern bool px_analyze_table(Relation table, AcquireSampleRowsFunc *sample,
							 BlockNumber *npages);

extern void px_truncate_tables(const List *tables, DropBehavior behavior,
							   bool restart_sequences);

#endif /* PX_MAINTENANCE_H */
