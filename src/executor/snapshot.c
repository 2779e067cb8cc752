/*
 * snapshot.c
 *	  Has a statement read each server as of one moment, whoever writes meanwhile.
 *
 * On one machine a statement reads every table as of one moment.  A remote query sees
 * all that the transaction has written so far, and a statement sends queries for as
 * long as it runs: for a later partition, or a later batch of keys.  Meanwhile it may
 * write, and so may its functions, the loop that reads it, or the client between two
 * FETCHes.
 *
 * So before anything is written to a server, each scan that has yet to read there
 * declares a cursor.  That reads no row, and sees no later write.  A batched join
 * declares one for its whole table, which it pulls if it ever needs a key that is not
 * in its cache.
 *
 * A correlated subquery is run afresh for each row, and sees earlier writes as on stock.
 *
 * None of this concerns a scan that reads through a shared cursor, which sees no later
 * write.
 */
#include "postgres.h"

#include "access/xact.h"
#include "lib/ilist.h"
#include "nodes/nodeFuncs.h"
#include "utils/memutils.h"

#include "executor/activity.h"
#include "executor/batch_request.h"
#include "executor/snapshot.h"
#include "executor/unbatched_scan.h"
#include "fdw_private.h"
#include "remote/describe.h"
#include "remote/shared_cursor.h"
#include "remote/xact.h"
#include "settings.h"

/*
 * ------------------------------------------------------------
 * Keeps a running statement's scans from seeing the writes that come after its start.
 * ------------------------------------------------------------
 */

struct PxSnapshot
{
	dlist_node link; /* in "running" */
	bool is_running;
	const EState *estate;
	SubTransactionId subxact; /* in which its executor started */
	List *unbatched_scans;	  /* those that are run only once */
	List *batched_scans;
	List *declared_on; /* the servers on which its scans have their cursors */
	MemoryContextCallback on_delete;
};

static dlist_head running = DLIST_STATIC_INIT(running);

/* To be called if the statement fails.  Its scans are not touched again. */
void
px_drop_snapshot(PxSnapshot *snapshot)
{
	if (snapshot->is_running)
		dlist_delete(&snapshot->link);
	snapshot->is_running = false;
}

static void
on_delete(void *snapshot)
{
	px_drop_snapshot(snapshot);
}

/*
 * Makes a PxSnapshot that lasts as long as the executor, whose memory context must be
 * current.
 */
PxSnapshot *
px_create_snapshot(EState *estate, List *unbatched_scans, List *batched_scans)
{
	PxSnapshot *snapshot = palloc(sizeof(PxSnapshot));
	ListCell *lc;

	Assert(CurrentMemoryContext == estate->es_query_cxt);
	*snapshot = (PxSnapshot){.estate = estate,
							 .subxact = GetCurrentSubTransactionId(),
							 .on_delete = {.func = on_delete, .arg = snapshot}};
	foreach(lc, unbatched_scans)
	{
		if (((PxUnbatchedScan *) lfirst(lc))->scan->shared == NULL)
			snapshot->unbatched_scans = lappend(snapshot->unbatched_scans, lfirst(lc));
	}
	foreach(lc, batched_scans)
	{
		if (((PxBatchedScan *) lfirst(lc))->scan->shared == NULL)
			snapshot->batched_scans = lappend(snapshot->batched_scans, lfirst(lc));
	}
	MemoryContextRegisterResetCallback(estate->es_query_cxt, &snapshot->on_delete);
	return snapshot;
}

/*
 * To be called when the statement is first run, which for a cursor is at its first
 * FETCH.
 */
void
px_take_snapshot(PxSnapshot *snapshot)
{
	Assert(!snapshot->is_running);
	dlist_push_tail(&running, &snapshot->link);
	snapshot->is_running = true;
}

/*
 * Adds the cursors that must be declared.  The planner keeps batched scans from their own
 * writes.
 */
static List *
open_cursors(PxSnapshot *snapshot, Oid serverid, const EState *writer, List *cursors)
{
	ListCell *lc;

	foreach(lc, snapshot->unbatched_scans)
	{
		PxUnbatchedScan *unbatched = lfirst(lc);

		if (unbatched->scan->serverid == serverid)
			cursors = lappend(cursors, px_open_ahead_of_write(unbatched));
	}
	foreach(lc, snapshot->estate != writer ? snapshot->batched_scans : NIL)
	{
		PxBatchedScan *batched = lfirst(lc);

		if (batched->scan->serverid == serverid &&
			batched->plan->visibility == PX_READ_ONCE)
			cursors = lappend(cursors, px_open_table_ahead_of_write(batched));
	}
	return cursors;
}

/*
 * To be called before anything is sent to the server that may write.  "writer" is the
 * executor whose ModifyTable does so, or NULL.
 */
void
px_before_write(Oid serverid, const EState *writer)
{
	List *cursors = NIL;
	dlist_iter iter;

	dlist_foreach(iter, &running)
	{
		PxSnapshot *snapshot = dlist_container(PxSnapshot, link, iter.cur);
		MemoryContext caller;

		if (list_member_oid(snapshot->declared_on, serverid))
			continue;
		caller = MemoryContextSwitchTo(snapshot->estate->es_query_cxt);
		cursors = open_cursors(snapshot, serverid, writer, cursors);
		snapshot->declared_on = lappend_oid(snapshot->declared_on, serverid);
		MemoryContextSwitchTo(caller);
	}
	px_declare_cursors(cursors);
	list_free(cursors);
}

/* Would it make any difference to the statement if the server were written to now? */
static bool
minds_writes(const PxSnapshot *snapshot, Oid serverid)
{
	bool has_cursors = list_member_oid(snapshot->declared_on, serverid);
	ListCell *lc;

	foreach(lc, snapshot->batched_scans)
	{
		const PxBatchedScan *batched = lfirst(lc);

		if (batched->scan->serverid == serverid &&
			!(has_cursors && batched->plan->visibility == PX_READ_ONCE))
			return true;
	}
	foreach(lc, has_cursors ? NIL : snapshot->unbatched_scans)
	{
		const PxUnbatchedScan *unbatched = lfirst(lc);

		if (unbatched->scan->serverid == serverid && unbatched->cursor == NULL)
			return true;
	}
	return false;
}

static bool
is_known_to_be_volatile(const PxFdwScan *scan)
{
	ListCell *lc;

	foreach(lc, px_tables_of_scan(scan->node))
	{
		if (px_was_found_volatile(&(PxTableKey){lfirst_oid(lc), scan->userid}))
			return true;
	}
	return false;
}

/*
 * A batched scan whose keys are certain is its statement's only scan, and must lose no
 * answer.
 */
static bool
has_keys_to_protect(const PxSnapshot *snapshot)
{
	const PxBatchedScan *first =
		snapshot->batched_scans != NIL ? linitial(snapshot->batched_scans) : NULL;

	return first != NULL && !first->plan->keys_are_certain;
}

static bool
proves_not_volatile(PxFdwScan *scan)
{
	List *descriptions = NIL;
	ListCell *lc;

	foreach(lc, px_tables_of_scan(scan->node))
	{
		if (px_table_is_excluded(lfirst_oid(lc)))
			return false;
		descriptions =
			lappend(descriptions, px_make_description(scan, lfirst_oid(lc), NULL, 0));
	}
	px_run_checked_descriptions(descriptions);
	foreach(lc, descriptions)
	{
		if (((PxDescription *) lfirst(lc))->table.kind < PX_DERIVED_RELATION)
			return false;
	}
	return true;
}

/*
 * To be called before a scan runs stock's query or fetches from it, since a remote view
 * can write.  If that would matter to another statement, the shard is asked what the
 * relation is.  The scan's own statement goes by what has been learned, so as not to ask
 * about every table that drives a join.
 */
void
px_before_read(PxFdwScan *scan)
{
	bool may_write = false;
	dlist_iter iter;

	dlist_foreach(iter, &running)
	{
		const PxSnapshot *snapshot = dlist_container(PxSnapshot, link, iter.cur);

		if (snapshot->estate == scan->node->ss.ps.state)
			may_write |= has_keys_to_protect(snapshot) && is_known_to_be_volatile(scan);
		else if (minds_writes(snapshot, scan->serverid))
			may_write |= !proves_not_volatile(scan);
	}
	if (!may_write)
		return;
	px_before_write(scan->serverid, NULL);
	px_note_remote_write();
}

/*
 * A cursor that was declared in the savepoint is gone, but so are the writes that it was
 * declared for.  The executors that started in it may be freed only later.
 */
static void
roll_back(SubTransactionId id)
{
	dlist_mutable_iter iter;

	dlist_foreach_modify(iter, &running)
	{
		PxSnapshot *snapshot = dlist_container(PxSnapshot, link, iter.cur);

		if (snapshot->subxact >= id)
			px_drop_snapshot(snapshot);
		else
		{
			list_free(snapshot->declared_on);
			snapshot->declared_on = NIL;
		}
	}
}

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId id, SubTransactionId parent,
						void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		roll_back(id);
}

static void
on_transaction_event(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_ABORT || event == XACT_EVENT_PARALLEL_ABORT)
		roll_back(TopSubTransactionId);
}

/* To be called once, when the library is loaded. */
void
px_watch_snapshots(void)
{
	RegisterXactCallback(on_transaction_event, NULL);
	RegisterSubXactCallback(on_subtransaction_event, NULL);
}

/*
 * ------------------------------------------------------------
 * Gives a statement at READ COMMITTED one snapshot of each of its servers.
 *
 * remote/xact.c says whether a server's transaction has one anyway.  If not, a lone
 * scan that is run once needs nothing more, and nor does one that locks rows, which reads
 * their latest versions.  The others of that server share a cursor.
 *
 * A transaction of the statement's own ends before the local one, and with it whatever a
 * remote view has done there.  So it is had only for tables that are known to leave no
 * trace, or are about to be described; or if no other statement is to follow.
 * ------------------------------------------------------------
 */

/* The statement's part in one connection. */
typedef struct Use
{
	PxConnection *connection;
	List *unbatched_scans; /* that only read, like the next */
	List *batched_scans;
	List *tables;			/* of PxTableKey: all that those read */
	bool contends;			/* some other scan writes or locks */
	PxSharedCursor *cursor; /* NULL if it needs none */
} Use;

struct PxStatement
{
	List *uses; /* NIL once it has left them */
	bool may_be_paused;
	MemoryContextCallback on_delete;
};

/*
 * Might other statements run between the plan's rows?  A SQL function that returns them
 * one by one looks just like one that returns a single value, but for how many it is
 * expected to have.
 */
bool
px_may_be_paused(const QueryDesc *query, int eflags)
{
	return px_starting_portal() == PX_CURSOR_PORTAL ||
		   (query->dest->mydest == DestSQLFunction &&
			(eflags & EXEC_FLAG_SKIP_TRIGGERS) &&
			query->plannedstmt->planTree->plan_rows > 1);
}

static Use *
use_of(List **uses, const PxFdwScan *scan)
{
	Use *use;
	ListCell *lc;

	foreach(lc, *uses)
	{
		if (((Use *) lfirst(lc))->connection == scan->connection)
			return lfirst(lc);
	}
	use = palloc(sizeof(Use));
	*use = (Use){scan->connection};
	*uses = lappend(*uses, use);
	return use;
}

/* Returns the descriptions that would tell whether the scan's tables are volatile. */
static List *
add_tables(Use *use, PxFdwScan *scan)
{
	List *descriptions = NIL;
	ListCell *lc;

	foreach(lc, px_tables_of_scan(scan->node))
	{
		PxTableKey *table = palloc(sizeof(PxTableKey));

		*table = (PxTableKey){lfirst_oid(lc), scan->userid};
		use->tables = lappend(use->tables, table);
		if (px_find_facts(table->relid, table->userid) == NULL)
			descriptions =
				lappend(descriptions, px_make_description(scan, table->relid, NULL, 0));
	}
	return descriptions;
}

static bool
has_volatile_table(const Use *use)
{
	ListCell *lc;

	foreach(lc, use->tables)
	{
		if (px_was_found_volatile(lfirst(lc)))
			return true;
	}
	return false;
}

/*
 * For a stable function the tables are described, since it has no other way to its
 * caller's snapshot.
 */
static bool
may_have_own_transaction(Use *use, const EState *estate, List **descriptions)
{
	List *unknown = NIL;
	ListCell *lc;

	if (use->contends)
		return false;
	if (px_has_last_snapshot(estate))
		return true;
	foreach(lc, use->batched_scans)
		add_tables(use, ((PxBatchedScan *) lfirst(lc))->scan);
	foreach(lc, use->unbatched_scans)
	{
		const PxUnbatchedScan *unbatched = lfirst(lc);
		List *own = add_tables(use, unbatched->scan);

		/*
		 * One whose assumptions may be deferred is described if it is reached, like a
		 * batched scan.
		 */
		if (unbatched->plan->stock_query == NULL)
			unknown = list_concat(unknown, own);
	}
	if (has_volatile_table(use) || (unknown != NIL && !px_has_callers_snapshot(estate)))
		return false;
	*descriptions = list_concat(*descriptions, unknown);
	return true;
}

static List *
find_uses(const List *unbatched_scans, const List *batched_scans)
{
	List *uses = NIL;
	const ListCell *lc;

	foreach(lc, unbatched_scans)
	{
		PxUnbatchedScan *unbatched = lfirst(lc);
		Use *use = use_of(&uses, unbatched->scan);

		if (px_unbatched_scan_contends(unbatched))
			use->contends = true;
		else
			use->unbatched_scans = lappend(use->unbatched_scans, unbatched);
	}
	foreach(lc, batched_scans)
	{
		PxBatchedScan *batched = lfirst(lc);
		Use *use = use_of(&uses, batched->scan);

		if (px_batch_locks(batched->plan->access))
			use->contends = true;
		else
			use->batched_scans = lappend(use->batched_scans, batched);
	}
	return uses;
}

static bool
needs_several_requests(const Use *use)
{
	return use->batched_scans != NIL || list_length(use->unbatched_scans) > 1 ||
		   (use->unbatched_scans != NIL &&
			((PxUnbatchedScan *) linitial(use->unbatched_scans))->plan->may_repeat);
}

static void
share_cursor(Use *use, PxFdwScan *scan)
{
	if (use->cursor == NULL)
		use->cursor = px_create_shared_cursor(scan);
	scan->shared = use->cursor;
}

static void
offer_queries(Use *use)
{
	ListCell *lc;

	foreach(lc, use->unbatched_scans)
	{
		PxUnbatchedScan *unbatched = lfirst(lc);

		share_cursor(use, unbatched->scan);
		px_offer_unbatched_query(unbatched->scan, unbatched->plan);
	}
	foreach(lc, use->batched_scans)
	{
		PxBatchedScan *batched = lfirst(lc);

		share_cursor(use, batched->scan);
		px_offer_unbatched_query(batched->scan, NULL);
		px_offer_keyed_queries(batched);
	}
}

static void
leave_connections(void *arg)
{
	PxStatement *statement = arg;
	ListCell *lc;

	foreach(lc, statement->uses)
	{
		const Use *use = lfirst(lc);

		if (use->cursor != NULL)
			px_close_shared_cursor(use->cursor);
		px_leave_connection(use->connection, has_volatile_table(use));
	}
	statement->uses = NIL;
}

/*
 * To be called when the executor has started, in its memory context, and before anything
 * is sent.  "may_write" is said of any foreign table.
 */
PxStatement *
px_begin_statement(const QueryDesc *query, int eflags, bool may_write,
				   const List *unbatched_scans, const List *batched_scans)
{
	PxStatement *statement = palloc(sizeof(PxStatement));
	List *descriptions = NIL;
	uint64 snapshot;
	ListCell *lc;

	Assert(CurrentMemoryContext == query->estate->es_query_cxt);
	*statement =
		(PxStatement){.may_be_paused = px_may_be_paused(query, eflags),
					  .on_delete = {.func = leave_connections, .arg = statement}};
	if (IsolationUsesXactSnapshot() || (eflags & EXEC_FLAG_EXPLAIN_ONLY))
		return statement;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &statement->on_delete);
	snapshot =
		may_write || statement->may_be_paused ? 0 : px_number_of_snapshot(query->estate);
	foreach(lc, find_uses(unbatched_scans, batched_scans))
	{
		Use *use = lfirst(lc);
		bool is_alone =
			snapshot != 0 && may_have_own_transaction(use, query->estate, &descriptions);

		statement->uses = lappend(statement->uses, use);
		if (!px_join_connection(use->connection, is_alone ? snapshot : 0) &&
			needs_several_requests(use))
			offer_queries(use);
	}
	px_run_descriptions(descriptions, false);
	return statement;
}

/*
 * To be called after each run of the executor, for "count" rows.  A client's portal is
 * not ended until the next replaces it, so a statement that is done leaves its
 * connections now.
 */
void
px_finish_statement(PxStatement *statement, const QueryDesc *query, uint64 count)
{
	if (!statement->may_be_paused && !query->plannedstmt->hasModifyingCTE &&
		(count == 0 || query->estate->es_processed < count))
		leave_connections(statement);
}
