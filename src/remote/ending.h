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
extern void px_join_commit(Oid relid, Oid userid, bool is_write);

#endif /* PX_ENDING_H */
