/*
 * xact.c
 *	  Follows the local transaction's nesting, the remote cursors, and remote isolation.
 *
 * Closing a cursor is put off, to save its wait.  It is then "overdue", and goes with the
 * connection's next trip or with the end of the transaction.  A cursor belongs to the
 * remote savepoint in which it was declared, and is gone if that is rolled back.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "remote/xact.h"

typedef struct Cursor
{
	const PxConnection *connection;
	uint32 number;
	int level;
	bool is_overdue;
} Cursor;

/* The lists are in TopTransactionContext. */
static List *cursors;
static List *subxacts; /* the ids of those that are open, outermost first */

static uint64 lock_epoch = 1;

/*
 * The nesting level at which stock would have joined the remote transaction for the scan:
 * that of its executor's start, or what has inherited it.  A cursor that is declared any
 * deeper would not survive a ROLLBACK TO that stock's does.
 */
int
px_level_of_scan(const PxFdwScan *scan)
{
	int level = GetCurrentTransactionNestLevel();

	for (int i = list_length(subxacts) - 1;
		 i >= 0 && list_nth_oid(subxacts, i) > scan->subxact; i--)
		level--;
	Assert(level >= 1);
	return level;
}

/* Is a savepoint in force that was set after the scan's executor started? */
bool
px_is_in_later_savepoint(const PxFdwScan *scan)
{
	return px_level_of_scan(scan) < GetCurrentTransactionNestLevel();
}

/* Changes whenever locks on the servers may have been given up.  It is never zero. */
uint64
px_lock_epoch(void)
{
	return lock_epoch;
}

/* Records that a remote transaction is about to end before the local one. */
void
px_note_lost_locks(void)
{
	lock_epoch++;
}

/* A number for PX_CURSOR_NAME, which is never zero. */
uint32
px_new_cursor_number(void)
{
	static uint32 last;

	last = last % PG_UINT32_MAX + 1;
	return last;
}

/* Records a cursor that has just been declared. */
void
px_note_open_cursor(const PxConnection *connection, uint32 number)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	Cursor *cursor = palloc(sizeof(Cursor));

	Assert(number != 0);
	*cursor = (Cursor){connection, number, connection->xact.live_depth};
	cursors = lappend(cursors, cursor);
	MemoryContextSwitchTo(caller);
}

/* Has the cursor been declared, and not lost with a savepoint? */
bool
px_cursor_exists(uint32 number)
{
	ListCell *lc;

	foreach(lc, number != 0 ? cursors : NIL)
	{
		if (((Cursor *) lfirst(lc))->number == number)
			return true;
	}
	return false;
}

/* The cursor is to be closed, if it still exists. */
void
px_note_overdue_cursor(uint32 number)
{
	ListCell *lc;

	foreach(lc, cursors)
		((Cursor *) lfirst(lc))->is_overdue |= ((Cursor *) lfirst(lc))->number == number;
}

/* Forgets the connection's overdue cursors, and returns the command that closes each. */
List *
px_take_overdue_cursors(const PxConnection *connection)
{
	List *commands = NIL;
	ListCell *lc;

	foreach(lc, cursors)
	{
		Cursor *cursor = lfirst(lc);

		if (!cursor->is_overdue || cursor->connection != connection)
			continue;
		commands = lappend(commands, psprintf("CLOSE " PX_CURSOR_NAME, cursor->number));
		cursors = foreach_delete_current(cursors, lc);
		pfree(cursor);
	}
	return commands;
}

/* Forgets the connection's cursors, which have ended with its transaction. */
void
px_forget_cursors(const PxConnection *connection)
{
	ListCell *lc;

	foreach(lc, cursors)
	{
		Cursor *cursor = lfirst(lc);

		if (cursor->connection != connection)
			continue;
		cursors = foreach_delete_current(cursors, lc);
		pfree(cursor);
	}
}

static void
leave_level(int level, bool is_rolled_back)
{
	ListCell *lc;

	foreach(lc, cursors)
	{
		Cursor *cursor = lfirst(lc);

		if (cursor->level >= level && is_rolled_back)
		{
			cursors = foreach_delete_current(cursors, lc);
			pfree(cursor);
		}
		else
			cursor->level = Min(cursor->level, level - 1);
	}
}

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId id, SubTransactionId parent,
						void *arg)
{
	if (event == SUBXACT_EVENT_START_SUB)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

		subxacts = lappend_oid(subxacts, id);
		MemoryContextSwitchTo(caller);
	}
	else if (event == SUBXACT_EVENT_COMMIT_SUB || event == SUBXACT_EVENT_ABORT_SUB)
	{
		leave_level(GetCurrentTransactionNestLevel(), event == SUBXACT_EVENT_ABORT_SUB);
		lock_epoch += event == SUBXACT_EVENT_ABORT_SUB;
		if (subxacts != NIL && llast_oid(subxacts) == id)
			subxacts = list_delete_last(subxacts);
	}
}

static void
on_transaction_event(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PARALLEL_PRE_COMMIT ||
		event == XACT_EVENT_PRE_PREPARE)
		return;
	cursors = subxacts = NIL;
	lock_epoch++;
}

/* To be called once, when the library is loaded. */
void
px_watch_transactions(void)
{
	RegisterXactCallback(on_transaction_event, NULL);
	RegisterSubXactCallback(on_subtransaction_event, NULL);
}

/*
 * ------------------------------------------------------------
 * Chooses the isolation level of a remote transaction, and when it must begin anew.
 *
 * Under a local REPEATABLE READ or SERIALIZABLE it has that level, and lasts as long as
 * the local one.  Under READ COMMITTED, each statement must see what others have
 * committed, and yet read each server as of one moment, however many requests it sends.
 *
 * So a statement that only reads, and that no other can come between, may have a
 * REPEATABLE READ transaction of its own.  That is tied to its local snapshot, which its
 * stable functions share, and is committed when the next statement comes.  Any other
 * statement puts the server at READ COMMITTED for the rest of the local transaction.  One
 * that then needs several requests sends them through a shared cursor.
 * ------------------------------------------------------------
 */

static bool
must_last(const PxRemoteXact *xact)
{
	return xact->depth > 0 && (xact->snapshot == 0 || xact->may_have_written);
}

/*
 * Is the remote transaction that of an earlier statement, to be committed and begun anew?
 */
bool
px_must_restart(const PxConnection *connection)
{
	return connection->xact.depth > 0 && !must_last(&connection->xact) &&
		   connection->xact.snapshot != connection->wanted_snapshot;
}

/*
 * To be called as a statement starts under READ COMMITTED, for each connection that it
 * has scans on.  "snapshot" is the number of its local one if it can have a transaction
 * of its own, and otherwise 0.  Returns true if all its requests will see one remote
 * snapshot anyway.
 */
bool
px_join_connection(PxConnection *connection, uint64 snapshot)
{
	Assert(!IsolationUsesXactSnapshot());
	if (connection->nstatements++ == 0)
	{
		connection->wanted_snapshot =
			must_last(&connection->xact) ? connection->xact.snapshot : snapshot;
		if (px_must_restart(connection))
			px_note_lost_locks();
	}
	return connection->wanted_snapshot != 0;
}

/*
 * To be called when that statement will send nothing more.  If it may have left a trace
 * that gives no transaction id, such as an advisory lock, its transaction must last as a
 * writer's does.
 */
void
px_leave_connection(PxConnection *connection, bool may_have_left_trace)
{
	Assert(connection->nstatements > 0);
	if (may_have_left_trace && connection->xact.depth > 0 &&
		connection->xact.snapshot != 0)
		connection->xact.may_have_written = true;
	if (--connection->nstatements == 0)
		connection->wanted_snapshot = 0;
}

/* The command that begins the remote transaction. */
const char *
px_start_command_for(const PxConnection *connection)
{
	if (IsolationIsSerializable())
		return "START TRANSACTION ISOLATION LEVEL SERIALIZABLE";
	if (IsolationUsesXactSnapshot() || connection->wanted_snapshot != 0 ||
		!connection->session.takes_batches)
		return "START TRANSACTION ISOLATION LEVEL REPEATABLE READ";
	return "START TRANSACTION ISOLATION LEVEL READ COMMITTED";
}
