/*
 * transaction.c
 *	  Ends the remote transactions and savepoints with the local ones.
 *
 * A server that has only been read from is sent its COMMIT or ROLLBACK, and not waited
 * for.  The reply is read with that of its next request.  A savepoint is released with
 * the next request too.
 *
 * A server that may have been written to is always waited for.  commit.c commits those.
 *
 * A local transaction cannot commit if any remote one has failed or been lost.  During
 * abort nothing here may raise an error, so a connection that cannot be rolled back is
 * closed.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "remote/commit.h"
#include "remote/exchange.h"
#include "remote/recovery.h"
#include "remote/round_trip.h"
#include "remote/transaction.h"
#include "settings.h"

/* For the commands that end a level, which may be during abort.  Reset after each. */
static MemoryContext ending_memory;

/* A serializable transaction can be refused though it has only read. */
static bool
must_be_awaited(const PxConnection *connection)
{
	return connection->xact.may_have_written || IsolationIsSerializable() ||
		   !px_enable_pipelining;
}

static void
end_without_waiting(PxConnection *connection, const char *sql)
{
	PGconn *conn = connection->conn;

	Assert(connection->xact.depth > 0 && !connection->xact.may_have_written);
	connection->xact.depth = connection->xact.live_depth = 0;
	connection->session.unnamed = 0;
	connection->session.has_unread_reply =
		PQsendQueryParams(conn, sql, 0, NULL, NULL, NULL, NULL, 0) &&
		PQpipelineSync(conn) && PQflush(conn) == 0;
	if (!connection->session.has_unread_reply)
		px_close_connection(connection);
}

/*
 * Raises an error if any remote transaction has failed or been lost.  A server would
 * answer the COMMIT of a failed one with a rollback, and no error.
 */
static void
require_sound_transactions(void)
{
	ListCell *lc;

	foreach(lc, px_connections_in_use())
	{
		const PxConnection *connection = lfirst(lc);

		if (connection->xact.is_lost)
			ereport(ERROR, (errcode(ERRCODE_CONNECTION_EXCEPTION),
							errmsg("connection to server \"%s\" was lost",
								   NameStr(connection->server_name))));
		if (connection->xact.depth > 0 &&
			PQtransactionStatus(connection->conn) != PQTRANS_INTRANS)
			ereport(ERROR, (errcode(ERRCODE_IN_FAILED_SQL_TRANSACTION),
							errmsg("the transaction on server \"%s\" has failed",
								   NameStr(connection->server_name))));
	}
}

static void
commit_all(void)
{
	List *readers = NIL;
	List *writers = NIL;
	ListCell *lc;

	require_sound_transactions();
	px_recover_without_worker();
	foreach(lc, px_connections_in_use())
	{
		PxConnection *connection = lfirst(lc);

		if (connection->xact.depth == 0)
			continue;
		if (connection->xact.may_have_written)
			writers = lappend(writers, connection);
		else if (must_be_awaited(connection))
			readers =
				lappend(readers, px_make_command(connection, "COMMIT TRANSACTION", 0));
		else
			end_without_waiting(connection, "COMMIT TRANSACTION");
	}
	px_commit_writers(writers, readers);
}

static void
abort_all(void)
{
	List *commands = NIL;
	ListCell *lc;

	px_finish_prepared(false);
	foreach(lc, px_connections_in_use())
	{
		PxConnection *connection = lfirst(lc);

		if (connection->xact.depth == 0)
			continue;
		if (PQtransactionStatus(connection->conn) == PQTRANS_IDLE)
			connection->xact.depth = 0; /* its COMMIT was refused */
		else if (must_be_awaited(connection))
			commands =
				lappend(commands, px_make_command(connection, "ABORT TRANSACTION", 0));
		else
			end_without_waiting(connection, "ABORT TRANSACTION");
	}
	px_run_cleanup(commands);
}

static void
abort_savepoints(void)
{
	int level = GetCurrentTransactionNestLevel();
	List *commands = NIL;
	ListCell *lc;

	foreach(lc, px_connections_in_use())
	{
		PxConnection *connection = lfirst(lc);

		if (connection->xact.live_depth < level)
			continue;
		commands =
			lappend(commands, px_make_command(connection, px_rollback_to(level), level));
		if (connection->xact.has_set_lock_timeout)
			connection->xact.lock_timeout_ms = PX_TIMEOUT_UNKNOWN;
	}
	px_run_cleanup(commands);
}

/* If errors are piling up, nothing more is tried. */
static void
abort_level(void (*send_rollbacks)(void))
{
	ListCell *lc;

	px_abandon_trip();
	if (!in_error_recursion_trouble())
	{
		send_rollbacks();
		return;
	}
	foreach(lc, px_connections_in_use())
		px_lose_connection(lfirst(lc));
}

static void
refuse_to_prepare(void)
{
	ListCell *lc;

	foreach(lc, px_connections_in_use())
	{
		const PxRemoteXact *xact = &((PxConnection *) lfirst(lc))->xact;

		if (xact->depth > 0 || xact->is_lost)
			ereport(
				ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg(
					 "cannot PREPARE a transaction that has operated on postgres_fdw foreign tables")));
	}
}

static void
on_transaction_event(XactEvent event, void *arg)
{
	MemoryContext caller;

	if (px_connections_in_use() == NIL)
		return;
	caller = MemoryContextSwitchTo(ending_memory);
	switch (event)
	{
		case XACT_EVENT_PRE_COMMIT:
		case XACT_EVENT_PARALLEL_PRE_COMMIT:
			commit_all();
			if (!px_has_prepared())
				px_release_connections();
			break;
		case XACT_EVENT_PRE_PREPARE:
			refuse_to_prepare();
			px_release_connections();
			break;
		case XACT_EVENT_ABORT:
		case XACT_EVENT_PARALLEL_ABORT:
			abort_level(abort_all);
			px_hand_over_prepared();
			px_release_connections();
			break;
		case XACT_EVENT_COMMIT:
		case XACT_EVENT_PARALLEL_COMMIT:
		case XACT_EVENT_PREPARE:
			/* There is a second phase, or another extension's callback used a server. */
			px_finish_prepared(true);
			px_hand_over_prepared();
			px_release_connections();
			break;
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(ending_memory);
}

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId id, SubTransactionId parent,
						void *arg)
{
	ListCell *lc;

	if (event != SUBXACT_EVENT_COMMIT_SUB && event != SUBXACT_EVENT_ABORT_SUB)
		return;
	if (event == SUBXACT_EVENT_ABORT_SUB && px_connections_in_use() != NIL)
	{
		MemoryContext caller = MemoryContextSwitchTo(ending_memory);

		abort_level(abort_savepoints);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(ending_memory);
	}
	foreach(lc, px_connections_in_use())
	{
		PxRemoteXact *xact = &((PxConnection *) lfirst(lc))->xact;

		xact->live_depth = Min(xact->live_depth, GetCurrentTransactionNestLevel() - 1);
	}
}

/* To be called once, when the library is loaded. */
void
px_watch_endings(void)
{
	ending_memory =
		AllocSetContextCreate(TopMemoryContext, "pxrescan endings", ALLOCSET_SMALL_SIZES);
	RegisterXactCallback(on_transaction_event, NULL);
	RegisterSubXactCallback(on_subtransaction_event, NULL);
}
