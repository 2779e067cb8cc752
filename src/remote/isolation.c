/*
 * isolation.c
 *	  Chooses the isolation level of a remote transaction, and when it must begin anew.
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
 */
#include "postgres.h"

#include "access/xact.h"

#include "remote/isolation.h"
#include "remote/xact.h"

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
