/*
 * ending.h
 *	  Ends the remote transactions that only read, side by side.
 */
#ifndef PX_ENDING_H
#define PX_ENDING_H

#include "nodes/pg_list.h"

extern void px_watch_endings(void);
extern void px_close_overdue_cursors(const List *connections);
extern void px_leave_to_stock(Oid serverid);

#endif /* PX_ENDING_H */
