/*
 * scan.c
 *	  Reaches into the executor state of a postgres_fdw scan.
 *
 * postgres_fdw exports no way to use its connection, yet only that connection
 * has the right user mapping, snapshot and uncommitted writes.  It hands one out
 * whenever it begins a scan, so to get one we begin and end a scan that never runs.
 *
 * The structs below mirror the leading fields of its own, which are the same in
 * versions 14 to 18.  Nothing is read through them until the fields that can be known
 * independently have been found in place.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/plancache.h"
#include "utils/rel.h"

#include "compat.h"
#include "fdw/handler.h"
#include "fdw/private.h"
#include "fdw/scan.h"

/* PgFdwConnState */
typedef struct ConnectionHead
{
	AsyncRequest *pending_request;
} ConnectionHead;

/* PgFdwScanState */
typedef struct ScanHead
{
	Relation rel;
	TupleDesc tupdesc;
	AttInMetadata *input;
	char *sql;
	List *attrs;
	PGconn *conn;
	ConnectionHead *connection;
} ScanHead;

static bool found_mismatch;
static EndForeignScan_function end_taken_scan;

/* Records that postgres_fdw's state is not as expected. */
void
px_note_mismatch(void)
{
	if (!found_mismatch)
		ResetPlanCache();
	found_mismatch = true;
}

/* False once postgres_fdw's state has been found to differ: all is stock from then on. */
bool
px_fdw_is_recognised(void)
{
	return !found_mismatch;
}

static bool
check_head(const ForeignScanState *node)
{
	const ForeignScan *plan = (ForeignScan *) node->ss.ps.plan;
	const ScanHead *head = node->fdw_state;

	if (head->rel == node->ss.ss_currentRelation && head->sql == px_scan_sql(plan) &&
		head->attrs == px_scan_attrs(plan) && head->input != NULL && head->conn != NULL &&
		head->connection != NULL)
		return true;
	px_note_mismatch();
	return false;
}

static void
adopt_stock_state(PxFdwScan *scan)
{
	scan->stock_state = scan->node->fdw_state;
	scan->kind = check_head(scan->node) ? PX_SCAN_STOCK : PX_SCAN_UNRECOGNISED;
}

/* Like postgres_fdw, it needs a user mapping, unless the scan is only to be explained. */
static PxFdwScan *
describe_scan(ForeignScanState *node, Oid userid)
{
	ForeignScan *plan = (ForeignScan *) node->ss.ps.plan;
	EState *estate = node->ss.ps.state;
	PxFdwScan *scan = palloc(sizeof(PxFdwScan));

	*scan = (PxFdwScan){
		.node = node,
		.kind = PX_SCAN_DEFERRED,
		.serverid = plan->fs_server,
		.userid = userid,
		.subxact = GetCurrentSubTransactionId(),
	};
	if (!(estate->es_top_eflags & EXEC_FLAG_EXPLAIN_ONLY))
		scan->umid = GetUserMapping(scan->userid, scan->serverid)->umid;
	if (node->fdw_state != NULL)
		adopt_stock_state(scan);
	return scan;
}

/*
 * A node that has this callback has been taken over, and its fdw_state begins with a
 * pointer to its PxFdwScan.
 */
void
px_mark_taken_scans(EndForeignScan_function end)
{
	end_taken_scan = end;
}

/* The user whose mapping the node goes by, as its executor starts. */
Oid
px_user_of_scan(const ForeignScanState *node)
{
	Oid view_owner = px_check_as_user((ForeignScan *) node->ss.ps.plan,
									  node->ss.ps.state->es_range_table);

	return OidIsValid(view_owner) ? view_owner : GetUserId();
}

/* Describes a postgres_fdw scan at executor start, whether or not that has begun it. */
PxFdwScan *
px_scan_at(ForeignScanState *node)
{
	if (node->fdwroutine->EndForeignScan == end_taken_scan)
		return *(PxFdwScan **) node->fdw_state;
	return describe_scan(node, px_user_of_scan(node));
}

/*
 * Describes a scan of the table that is never run, and only leads to the user's
 * connection. It is in the current memory context, and good while the table is open.
 */
PxFdwScan *
px_scan_of_table(Relation table, Oid userid)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	EState *estate = makeNode(EState);
	ForeignScan *plan = makeNode(ForeignScan);
	ForeignScanState *node = makeNode(ForeignScanState);

	rte->rtekind = RTE_RELATION;
	rte->relid = RelationGetRelid(table);
	estate->es_range_table = list_make1(rte);
	estate->es_query_cxt = CurrentMemoryContext;
	plan->scan.scanrelid = 1;
	plan->fs_relids = bms_make_singleton(1);
	plan->fs_server = GetForeignServerIdByRelId(rte->relid);
	plan->fdw_private = px_make_scan_private("", NIL, 1);
	node->ss.ps.plan = &plan->scan.plan;
	node->ss.ps.state = estate;
	node->ss.ss_currentRelation = table;
	return describe_scan(node, userid);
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

/*
 * postgres_fdw picks the mapping of the current user, who may have changed since the
 * executor started.  An error leaves the user to be restored by transaction abort.
 */
static void
begin_as_first_user(const PxFdwScan *scan, ForeignScanState *node)
{
	MemoryContext caller = MemoryContextSwitchTo(node->ss.ps.state->es_query_cxt);
	Oid user;
	int security;

	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(scan->userid, security | SECURITY_LOCAL_USERID_CHANGE);
	px_stock_routine()->BeginForeignScan(node, 0);
	SetUserIdAndSecContext(user, security);
	MemoryContextSwitchTo(caller);
}

/* Has postgres_fdw begin a deferred scan after all.  The node's fdw_state is kept. */
void
px_begin_stock_scan(PxFdwScan *scan)
{
	void *own_state = scan->node->fdw_state;

	Assert(scan->kind == PX_SCAN_DEFERRED);
	begin_as_first_user(scan, scan->node);
	adopt_stock_state(scan);
	scan->node->fdw_state = own_state;
}

/* A pushed-down join returns a whole-row reference as text, which needs its real type. */
static TupleDesc
tupdesc_for_input(const PxFdwScan *scan)
{
	TupleDesc tupdesc = scan->node->ss.ss_ScanTupleSlot->tts_tupleDescriptor;
	ListCell *lc;

	if (px_scan_plan(scan)->scan.scanrelid > 0)
		return tupdesc;
	tupdesc = CreateTupleDescCopy(tupdesc);
	foreach(lc, px_scan_plan(scan)->fdw_scan_tlist)
	{
		const Var *var = (Var *) lfirst_node(TargetEntry, lc)->expr;
		Form_pg_attribute column = TupleDescAttr(tupdesc, foreach_current_index(lc));
		const RangeTblEntry *rte;

		if (!IsA(var, Var) || var->varattno != InvalidAttrNumber ||
			var->vartype != RECORDOID)
			continue;
		rte = exec_rt_fetch(var->varno, scan->node->ss.ps.state);
		if (rte->rtekind == RTE_RELATION && column->atttypmod < 0)
			column->atttypid = get_rel_type_id(rte->relid);
	}
	return tupdesc;
}

/* The input functions of the scan's columns. */
AttInMetadata *
px_scan_input(PxFdwScan *scan)
{
	if (scan->input == NULL)
	{
		MemoryContext caller =
			MemoryContextSwitchTo(scan->node->ss.ps.state->es_query_cxt);

		scan->input = TupleDescGetAttInMetadata(tupdesc_for_input(scan));
		MemoryContextSwitchTo(caller);
	}
	return scan->input;
}

/* The libpq connection of a scan that postgres_fdw has begun. */
PGconn *
px_stock_pgconn(const PxFdwScan *scan)
{
	Assert(scan->kind == PX_SCAN_STOCK);
	return ((const ScanHead *) scan->stock_state)->conn;
}

/* Has some scan an asynchronous fetch in flight on that connection? */
bool
px_stock_is_fetching(const PxFdwScan *scan)
{
	Assert(scan->kind == PX_SCAN_STOCK);
	return ((const ScanHead *) scan->stock_state)->connection->pending_request != NULL;
}

static void
find_entry(const PxFdwScan *scan, const ForeignScanState *begun, PxFdwEntry **entry)
{
	const ScanHead *head = begun->fdw_state;

	/* Under a mapping that has replaced the scan's, this is another connection. */
	if (check_head(begun) &&
		GetUserMapping(scan->userid, scan->serverid)->umid == scan->umid &&
		!px_verify_entry(head->connection, head->conn, scan->serverid, scan->umid, entry))
		px_note_mismatch();
}

/*
 * Has postgres_fdw hand out the scan's connection.  It connects if need be, finishes any
 * asynchronous fetch, and brings the remote transaction to the current nesting level.
 *
 * Unless "entry" is NULL, it is set to the connection's entry if that passes its checks.
 */
void
px_get_connection(const PxFdwScan *scan, PxFdwEntry **entry)
{
	ForeignScanState node = *scan->node;
	ForeignScan plan = *px_scan_plan(scan);
	EState estate = *node.ss.ps.state;

	/* Beginning allocates in the EState's context, so that is stood in for too. */
	plan.fdw_exprs = NIL;
	node.ss.ps.plan = &plan.scan.plan;
	node.ss.ps.state = &estate;
	estate.es_query_cxt = AllocSetContextCreate(
		CurrentMemoryContext, "pxrescan scratch scan", ALLOCSET_SMALL_SIZES);

	begin_as_first_user(scan, &node);
	if (entry != NULL)
		find_entry(scan, &node, entry);
	px_stock_routine()->EndForeignScan(&node);
	MemoryContextDelete(estate.es_query_cxt);
}

/*
 * The same for an idle connection, but nothing is sent: postgres_fdw is told meanwhile
 * that the remote transaction is open.  Unless it has handed out a connection, its
 * callbacks do nothing at the end of the local one.
 */
void
px_get_connection_quietly(const PxFdwScan *scan, PxFdwEntry *entry)
{
	Assert(px_read_entry(entry).conn != NULL && px_read_entry(entry).depth == 0);
	px_set_entry_depth(entry, GetCurrentTransactionNestLevel(), false);
	PG_TRY();
	{
		px_get_connection(scan, NULL);
	}
	PG_FINALLY();
	{
		px_set_entry_depth(entry, 0, false);
	}
	PG_END_TRY();
}
