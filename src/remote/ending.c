/*
 * ending.c
 *	  Commits, releases or aborts on all the servers that were only read from at once.
 *
 * This runs just before postgres_fdw's own callback, which skips a connection whose
 * depth is already right.  Any server on which postgres_fdw has scanned or written by
 * itself is left to it, so those that were written to commit one after another, in
 *stock's order, and only after every reader has.
 */
#include "postgres.h"

#include "access/xact.h"

#include "remote/ending.h"
#include "remote/trip.h"
#include "remote/xact.h"
#include "settings.h"

/* Is it in a transaction of at least that depth, and free to take a command? */
static bool
is_at_hand(const PxConnection *connection, int depth)
{
	PxEntryState state =
		connection->entry ? px_read_entry(connection->entry) : (PxEntryState){0};

	return state.depth >= depth && !state.is_changing && !state.is_fetching &&
		   connection->takes_batches && PQstatus(state.conn) == CONNECTION_OK &&
		   PQtransactionStatus(state.conn) != PQTRANS_ACTIVE;
}

static void
end_level(PxErrand errand)
{
	int level = GetCurrentTransactionNestLevel();
	List *readers = NIL;
	ListCell *lc;

	foreach(lc, px_enabled && px_enable_pipelining ? px_all_connections() : NIL)
	{
		PxConnection *connection = lfirst(lc);

		if (is_at_hand(connection, level) &&
			!px_was_used_by_stock(connection->serverid) &&
			!px_read_entry(connection->entry).has_prepared)
			readers = lappend(readers, connection);
	}

	/* One alone has nothing to gain. */
	if (list_length(readers) > 1)
		px_run_errands(errand, readers);
	list_free(readers);
}

static void
abort_level(void)
{
	px_abandon_trip();
	if (!in_error_recursion_trouble())
		end_level(PX_ABORT_LEVEL);
}

static void
on_transaction_event(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT)
		end_level(PX_COMMIT_LEVEL);
	else if (event == XACT_EVENT_ABORT || event == XACT_EVENT_PARALLEL_ABORT)
		abort_level();
}

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId id, SubTransactionId parent,
						void *arg)
{
	if (event == SUBXACT_EVENT_PRE_COMMIT_SUB)
		end_level(PX_COMMIT_LEVEL);
	else if (event == SUBXACT_EVENT_ABORT_SUB)
		abort_level();
}

static void
register_callbacks(void)
{
	RegisterXactCallback(on_transaction_event, NULL);
	RegisterSubXactCallback(on_subtransaction_event, NULL);
}

/* To be called once, when the library is loaded. */
void
px_watch_endings(void)
{
	px_on_first_connection(register_callbacks);
}

/* Closes them now, on any of the connections that has some. */
void
px_close_overdue_cursors(const List *connections)
{
	List *owed = NIL;
	const ListCell *lc;

	foreach(lc, connections)
	{
		if (px_has_overdue_cursors(lfirst(lc)))
			owed = lappend(owed, lfirst(lc));
	}
	if (owed != NIL)
		px_run_errands(PX_CLOSE_CURSORS, owed);
}

/*
 * To be called before postgres_fdw uses a server by itself.  It then ends that server's
 * transaction too, and finds no cursor open there that it would have closed.
 */
void
px_leave_to_stock(Oid serverid)
{
	List *connections = NIL;
	ListCell *lc;

	px_note_stock_use(serverid);
	foreach(lc, px_all_connections())
	{
		PxConnection *connection = lfirst(lc);

		if (connection->serverid == serverid && is_at_hand(connection, 1))
			connections = lappend(connections, connection);
	}
	px_close_overdue_cursors(connections);
}
