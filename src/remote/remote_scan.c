/*
 * remote_scan.c
 *	  Ties a scan, or another use of a table, to its user and connection.
 *
 * The user and the subtransaction are those in which the executor started.  A cursor may
 * be fetched from much later, under another role and in another savepoint.
 *
 * A scan that is only to be explained has no connection, and must send no request.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "remote/owner.h"
#include "remote/remote_scan.h"

static EndForeignScan_function end_own_scan;

static PxFdwScan *
make_scan(Oid serverid, Oid userid, bool is_run)
{
	PxFdwScan *scan = palloc(sizeof(PxFdwScan));

	*scan = (PxFdwScan){
		.connection = is_run ? px_connection_for(userid, serverid) : NULL,
		.serverid = serverid,
		.userid = userid,
		.subxact = GetCurrentSubTransactionId(),
	};
	return scan;
}

/* Describes a node whose executor is starting.  It contacts no server. */
PxFdwScan *
px_create_scan(ForeignScanState *node)
{
	ForeignScan *plan = (ForeignScan *) node->ss.ps.plan;
	const EState *estate = node->ss.ps.state;
	Oid view_owner = px_check_as_user(plan, estate->es_range_table);
	PxFdwScan *scan =
		make_scan(plan->fs_server, OidIsValid(view_owner) ? view_owner : GetUserId(),
				  !(estate->es_top_eflags & EXEC_FLAG_EXPLAIN_ONLY));

	scan->node = node;
	return scan;
}

/* The same for a use of the table that has no ForeignScan, such as a write or ANALYZE. */
PxFdwScan *
px_scan_of_table(Relation table, Oid userid)
{
	return make_scan(GetForeignServerIdByRelId(RelationGetRelid(table)), userid, true);
}

/* A node that has this callback has a pointer to its PxFdwScan first in its fdw_state. */
void
px_mark_own_scans(EndForeignScan_function end)
{
	end_own_scan = end;
}

/* The scan of a node that has begun, and that was planned for pxrescan to run. */
PxFdwScan *
px_scan_at(ForeignScanState *node)
{
	if (node->fdwroutine->EndForeignScan != end_own_scan)
		px_refuse_outdated_plan(((ForeignScan *) node->ss.ps.plan)->fs_server);
	return *(PxFdwScan **) node->fdw_state;
}

/* The OIDs of the foreign tables that the node reads, each once. */
List *
px_tables_of_scan(const ForeignScanState *node)
{
	const Bitmapset *relids = ((ForeignScan *) node->ss.ps.plan)->fs_relids;
	List *tables = NIL;
	int relid = -1;

	while ((relid = bms_next_member(relids, relid)) >= 0)
	{
		const RangeTblEntry *rte = exec_rt_fetch(relid, node->ss.ps.state);

		if (rte->rtekind == RTE_RELATION && rte->relkind == RELKIND_FOREIGN_TABLE)
			tables = list_append_unique_oid(tables, rte->relid);
	}
	return tables;
}

/* The input functions of the scan's columns. */
AttInMetadata *
px_scan_input(PxFdwScan *scan)
{
	if (scan->input == NULL)
	{
		MemoryContext caller =
			MemoryContextSwitchTo(scan->node->ss.ps.state->es_query_cxt);

		scan->input = TupleDescGetAttInMetadata(
			scan->node->ss.ss_ScanTupleSlot->tts_tupleDescriptor);
		MemoryContextSwitchTo(caller);
	}
	return scan->input;
}

/* Readies the scans' connections for this transaction, and opens them side by side. */
void
px_connect_all(const List *scans)
{
	List *connections = NIL;
	List *users = NIL;
	const ListCell *lc;

	foreach(lc, scans)
	{
		const PxFdwScan *scan = lfirst(lc);
		PxConnection *connection = scan->connection;

		Assert(connection != NULL);
		if (connection->xact.depth > 0 || list_member_ptr(connections, connection))
			continue;
		connections = lappend(connections, connection);
		users = lappend_oid(users, scan->userid);
	}
	px_open_connections(connections, users);
	list_free(connections);
	list_free(users);
}

/* The same for one scan.  Returns what is known of its server. */
const PxSession *
px_connect(PxFdwScan *scan)
{
	if (scan->connection->xact.depth == 0)
		px_connect_all(list_make1(scan));
	return &scan->connection->session;
}
