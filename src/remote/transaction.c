/*
 * transaction.c
 *	  Ends the remote transactions and savepoints with the local ones.
 *
 * A server that has only been read from is sent its COMMIT or ROLLBACK, and not waited
 * for.  The reply is read with that of its next request.  A savepoint is released with
 * the next request too.
 *
 * A server that may have been written to is always waited for.  If there are several,
 * each is first made to check its deferred constraints, which also shows that it is
 * alive.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "remote/error.h"
#include "remote/leg.h"
#include "remote/transaction.h"
#include "remote/trip.h"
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

	connection->xact.depth = connection->xact.live_depth = 0;
	connection->session.unnamed = 0;
	connection->session.has_unread_reply =
		PQsendQueryParams(conn, sql, 0, NULL, NULL, NULL, NULL, 0) &&
		PQpipelineSync(conn) && PQflush(conn) == 0;
	if (!connection->session.has_unread_reply)
		px_close_connection(connection);
}

/* A server would answer COMMIT with a rollback, and no error. */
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

static List *
make_commits(const List *connections)
{
	List *commands = NIL;
	const ListCell *lc;

	foreach(lc, connections)
		commands =
			lappend(commands, px_make_command(lfirst(lc), "COMMIT TRANSACTION", 0));
	return commands;
}

static List *
make_checks(const List *writers)
{
	List *commands = NIL;
	const ListCell *lc;

	foreach(lc, list_length(writers) > 1 ? writers : NIL)
	{
		PxConnection *connection = lfirst(lc);

		if (connection->session.takes_batches)
			commands = lappend(commands, px_make_command(connection,
														 "SET CONSTRAINTS ALL IMMEDIATE",
														 connection->xact.depth));
	}
	return commands;
}

static void
append_name(StringInfo names, const PxCommand *commit)
{
	appendStringInfo(names, "%s\"%s\"", names->len > 0 ? ", " : "",
					 NameStr(commit->connection->server_name));
}

static const char *
names_or_none(const StringInfoData *names)
{
	return names->len > 0 ? names->data : "none";
}

/*
 * Raises the error of a COMMIT that has failed.  If others may have succeeded, it must
 * not have a code after which clients run the transaction again.
 */
static void
report_failed_commit(const List *commits, const PxCommand *failed)
{
	StringInfoData committed;
	StringInfoData refused;
	StringInfoData unknown;
	const ListCell *lc;

	initStringInfo(&committed);
	initStringInfo(&refused);
	initStringInfo(&unknown);
	foreach(lc, commits)
	{
		const PxCommand *commit = lfirst(lc);

		if (commit->has_succeeded)
			append_name(&committed, commit);
		else if (commit->error != NULL && px_is_connection_failure(commit->error))
			append_name(&unknown, commit);
		else
			append_name(&refused, commit);
	}
	if (committed.len == 0 && (unknown.len == 0 || list_length(commits) == 1))
		px_raise_error(failed->error);
	ereport(ERROR, (errcode(ERRCODE_TRANSACTION_RESOLUTION_UNKNOWN),
					errmsg("transaction may have committed on only some of its servers"),
					errdetail("Committed: %s. Not committed: %s. Unknown: %s.",
							  names_or_none(&committed), names_or_none(&refused),
							  names_or_none(&unknown)),
					errcontext("COMMIT on server \"%s\": %s",
							   NameStr(failed->connection->server_name),
							   px_error_message(failed->error))));
}

/*
 * Under SERIALIZABLE a COMMIT can be refused after the check, so each waits for the last.
 */
static void
commit_writers(const List *writers)
{
	List *commits = make_commits(writers);
	const PxCommand *failed = NULL;
	ListCell *lc;

	if (!IsolationIsSerializable())
		failed = px_try_commands(commits);
	foreach(lc, IsolationIsSerializable() ? commits : NIL)
	{
		if (failed == NULL)
			failed = px_try_commands(list_make1(lfirst(lc)));
	}
	if (failed != NULL)
		report_failed_commit(commits, failed);
}

static void
commit_all(void)
{
	List *readers = NIL;
	List *writers = NIL;
	ListCell *lc;

	require_sound_transactions();
	foreach(lc, px_connections_in_use())
	{
		PxConnection *connection = lfirst(lc);

		if (connection->xact.depth == 0)
			continue;
		if (connection->xact.may_have_written)
			writers = lappend(writers, connection);
		else if (must_be_awaited(connection))
			readers = lappend(readers, connection);
		else
			end_without_waiting(connection, "COMMIT TRANSACTION");
	}
	px_run_commands(list_concat(make_commits(readers), make_checks(writers)));
	commit_writers(writers);
}

static void
abort_all(void)
{
	List *commands = NIL;
	ListCell *lc;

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
			px_release_connections();
			break;
		case XACT_EVENT_PRE_PREPARE:
			refuse_to_prepare();
			px_release_connections();
			break;
		case XACT_EVENT_ABORT:
		case XACT_EVENT_PARALLEL_ABORT:
			abort_level(abort_all);
			px_release_connections();
			break;
		case XACT_EVENT_COMMIT:
		case XACT_EVENT_PARALLEL_COMMIT:
		case XACT_EVENT_PREPARE:
			/* Another extension's callback has used a server since ours was called. */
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
