/*
 * statement.c
 *	  Gives a statement at READ COMMITTED one snapshot of each of its servers.
 *
 * remote/isolation.c says whether a server's transaction has one anyway.  If not, a lone
 * scan that is run once needs nothing more, and nor does one that locks rows, which reads
 * their latest versions.  The others of that server share a cursor.
 *
 * A transaction of the statement's own ends before the local one, and with it whatever a
 * remote view has done there.  So it is had only for tables that are known to leave no
 * trace, or are about to be surveyed; or if no other statement is to follow.
 */
#include "postgres.h"

#include "access/xact.h"
#include "nodes/nodeFuncs.h"

#include "exec/fetch/keyed.h"
#include "exec/fetch/plain.h"
#include "exec/statement.h"
#include "exec/support/activity.h"
#include "fdw/private.h"
#include "remote/isolation.h"
#include "remote/shared_cursor.h"
#include "remote/survey.h"

/* The statement's part in one connection. */
typedef struct Use
{
	PxConnection *connection;
	List *plain_scans; /* that only read, like the next */
	List *leaves;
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

/* Returns the surveys that would tell whether the scan's tables are volatile. */
static List *
add_tables(Use *use, PxFdwScan *scan)
{
	List *surveys = NIL;
	ListCell *lc;

	foreach(lc, px_tables_of_scan(scan->node))
	{
		PxTableKey *table = palloc(sizeof(PxTableKey));

		*table = (PxTableKey){lfirst_oid(lc), scan->userid};
		use->tables = lappend(use->tables, table);
		if (px_find_facts(table->relid, table->userid) == NULL)
			surveys = lappend(surveys, px_make_survey(scan, table->relid, NULL, 0));
	}
	return surveys;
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
 * A stable function is surveyed for, since it has no other way to its caller's snapshot.
 */
static bool
may_have_own_transaction(Use *use, const EState *estate, List **surveys)
{
	List *unknown = NIL;
	ListCell *lc;

	if (use->contends)
		return false;
	if (px_has_last_snapshot(estate))
		return true;
	foreach(lc, use->leaves)
		add_tables(use, ((PxLeaf *) lfirst(lc))->scan);
	foreach(lc, use->plain_scans)
	{
		const PxPlainScan *plain = lfirst(lc);
		List *own = add_tables(use, plain->scan);

		/*
		 * One whose premises may be deferred is surveyed if it is reached, like a leaf.
		 */
		if (plain->plan->stock_query == NULL)
			unknown = list_concat(unknown, own);
	}
	if (has_volatile_table(use) || (unknown != NIL && !px_has_callers_snapshot(estate)))
		return false;
	*surveys = list_concat(*surveys, unknown);
	return true;
}

static List *
find_uses(const List *plain_scans, const List *leaves)
{
	List *uses = NIL;
	const ListCell *lc;

	foreach(lc, plain_scans)
	{
		PxPlainScan *plain = lfirst(lc);
		Use *use = use_of(&uses, plain->scan);

		if (px_plain_scan_contends(plain))
			use->contends = true;
		else
			use->plain_scans = lappend(use->plain_scans, plain);
	}
	foreach(lc, leaves)
	{
		PxLeaf *leaf = lfirst(lc);
		Use *use = use_of(&uses, leaf->scan);

		if (px_batch_locks(leaf->plan->access))
			use->contends = true;
		else
			use->leaves = lappend(use->leaves, leaf);
	}
	return uses;
}

static bool
needs_several_requests(const Use *use)
{
	return use->leaves != NIL || list_length(use->plain_scans) > 1 ||
		   (use->plain_scans != NIL &&
			((PxPlainScan *) linitial(use->plain_scans))->plan->may_repeat);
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

	foreach(lc, use->plain_scans)
	{
		PxPlainScan *plain = lfirst(lc);

		share_cursor(use, plain->scan);
		px_offer_plain_query(plain->scan, plain->plan);
	}
	foreach(lc, use->leaves)
	{
		PxLeaf *leaf = lfirst(lc);

		share_cursor(use, leaf->scan);
		px_offer_plain_query(leaf->scan, NULL);
		px_offer_keyed_queries(leaf);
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
				   const List *plain_scans, const List *leaves)
{
	PxStatement *statement = palloc(sizeof(PxStatement));
	List *surveys = NIL;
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
	foreach(lc, find_uses(plain_scans, leaves))
	{
		Use *use = lfirst(lc);
		bool is_alone =
			snapshot != 0 && may_have_own_transaction(use, query->estate, &surveys);

		statement->uses = lappend(statement->uses, use);
		if (!px_join_connection(use->connection, is_alone ? snapshot : 0) &&
			needs_several_requests(use))
			offer_queries(use);
	}
	px_run_surveys(surveys, false);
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
