/*
 * truncate.h
 *	  TRUNCATE of foreign tables.
 */
#ifndef PX_REMOTE_TRUNCATE_H
#define PX_REMOTE_TRUNCATE_H

#include "nodes/parsenodes.h"

extern void px_truncate_tables(const List *tables, DropBehavior behavior,
							   bool restart_sequences);

#endif /* PX_REMOTE_TRUNCATE_H */
