/*
 * ending.c
 *	  Commits, releases or aborts on all the servers that were only read from at once.
 *
 * This runs just before postgres_fdw's own callback, which skips a connection whose
 * depth is already right.  Any server on which postgres_fdw has scanned or written by
 * itself is left to it, so those that were written to commit one after another, in
 * stock's order, and only after every reader has.
 *
 * If there are several of those, a failure would leave the earlier ones committed.  So
 * in the readers' trip each is first made to check its deferred constraints, which also
 * shows that it is alive.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "foreign/foreign.h"
#include "utils/memutils.h"

#include "exclude.h"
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

static bool
has_only_read(const PxConnection *connection)
{
	return px_enable_pipelining && !px_was_used_by_stock(connection->serverid) &&
		   !px_read_entry(connection->entry).has_prepared;
}

/* The caller must free the list. */
static List *
find_readers(void)
{
	List *readers = NIL;
	ListCell *lc;

	foreach(lc, px_enabled ? px_all_connections() : NIL)
	{
		if (is_at_hand(lfirst(lc), GetCurrentTransactionNestLevel()) &&
			has_only_read(lfirst(lc)))
			readers = lappend(readers, lfirst(lc));
	}
	return readers;
}

/* One reader alone has nothing to gain. */
static void
end_level(PxErrand errand)
{
	List *readers = find_readers();

	if (list_length(readers) > 1)
		px_run_errands(errand, readers, NIL);
	list_free(readers);
}

/*
 * Core keeps a subtransaction's memory until commit, if anything has ever been put in
 * it.
 */
static void
release_level(void)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	end_level(PX_COMMIT_LEVEL);
	MemoryContextSwitchTo(caller);
}

static void
commit_before_writers(void)
{
	List *readers = find_readers();
	List *others = NIL;
	ListCell *lc;

	foreach(lc, list_difference_ptr(px_all_connections(), readers))
	{
		PxConnection *connection = lfirst(lc);

		/*
		 * postgres_fdw would raise this too, but perhaps after another server's COMMIT.
		 */
		if (connection->entry != NULL && px_read_entry(connection->entry).is_changing)
			ereport(ERROR, (errcode(ERRCODE_CONNECTION_EXCEPTION),
							errmsg("connection to server \"%s\" was lost",
								   NameStr(connection->server_name))));
		if (connection->entry != NULL && px_read_entry(connection->entry).depth > 0 &&
			connection->takes_batches && !px_server_is_excluded(connection->serverid))
			others = lappend(others, connection);
	}
	if (readers != NIL || list_length(others) > 1)
		px_run_errands(PX_COMMIT_LEVEL, readers, list_length(others) > 1 ? others : NIL);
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
	if (event == XACT_EVENT_PRE_COMMIT && px_has_written_remotely())
		commit_before_writers();
	else if (event == XACT_EVENT_PRE_COMMIT)
		end_level(PX_COMMIT_LEVEL);
	else if (event == XACT_EVENT_ABORT || event == XACT_EVENT_PARALLEL_ABORT)
		abort_level();
}

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId id, SubTransactionId parent,
						void *arg)
{
	if (event == SUBXACT_EVENT_PRE_COMMIT_SUB)
		release_level();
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
		px_run_errands(PX_CLOSE_CURSORS, owed, NIL);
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

/*
 * To be called once postgres_fdw has begun to write to the table, or to scan it by
 * itself, as that user.  Its connection is then among those that are verified before a
 * commit.
 */
void
px_join_commit(Oid relid, Oid userid, bool is_write)
{
	Relation table;
	PxFdwScan *scan;
	const PxConnection *known;

	if (!px_enabled || px_server_is_excluded(GetForeignServerIdByRelId(relid)))
		return;
	if (is_write)
		px_note_remote_writer();
	table = table_open(relid, NoLock);
	scan = px_scan_of_table(table, userid);
	known = px_known_connection(scan);
	if (known == NULL || known->entry == NULL)
		px_connect(scan);
	table_close(table, NoLock);
}
