/*
 * xact.h
 *	  Follows the local transaction's nesting, the remote cursors, and remote isolation.
 */
#ifndef PX_XACT_H
#define PX_XACT_H

#include "remote/connection.h"
#include "remote/remote_scan.h"

extern void px_watch_transactions(void);
extern int px_level_of_scan(const PxFdwScan *scan);
extern bool px_is_in_later_savepoint(const PxFdwScan *scan);
extern uint64 px_lock_epoch(void);
extern void px_note_lost_locks(void);
extern void px_forget_cursors(const PxConnection *connection);
extern uint32 px_new_cursor_number(void);
extern void px_note_open_cursor(const PxConnection *connection, uint32 number);
extern bool px_cursor_exists(uint32 number);
extern void px_note_overdue_cursor(uint32 number);
extern List *px_take_overdue_cursors(const PxConnection *connection);

#define PX_CURSOR_NAME "pxrescan_%u"

extern bool px_join_connection(PxConnection *connection, uint64 snapshot);
extern void px_leave_connection(PxConnection *connection, bool may_have_left_trace);
extern bool px_must_restart(const PxConnection *connection);
extern const char *px_start_command_for(const PxConnection *connection);

#endif /* PX_XACT_H */
