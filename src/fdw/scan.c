/*
 * scan.c
 *	  Reaches into the executor state of a postgres_fdw scan.
 *
 * postgres_fdw exports no way to use its connection, yet only that connection
 * has the right user mapping, snapshot and uncommitted writes.  The structs
 * below mirror the leading fields of its own, which are the same in versions 14
 * to 18.  Nothing is read through them until the fields that can be known
 * independently have been found in place.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/plancache.h"

#include "compat.h"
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

static bool
is_as_expected(const ForeignScanState *node)
{
	const ForeignScan *plan = (ForeignScan *) node->ss.ps.plan;
	const ScanHead *head = node->fdw_state;

	return head->rel == node->ss.ss_currentRelation && head->sql == px_scan_sql(plan) &&
		   head->attrs == px_scan_attrs(plan) && head->input != NULL &&
		   head->conn != NULL && head->connection != NULL;
}

/*
 * Describes a scan that has begun, and checks its state.  Call this as the user
 * that began it.  A scan that is only to be explained is not recognised.
 */
PxFdwScan *
px_borrow_scan(ForeignScanState *node)
{
	ForeignScan *plan = (ForeignScan *) node->ss.ps.plan;
	Oid view_owner = px_check_as_user(plan, node->ss.ps.state);
	PxFdwScan *scan = palloc(sizeof(PxFdwScan));

	*scan = (PxFdwScan){
		.node = node,
		.stock = node->fdwroutine,
		.serverid = plan->fs_server,
		.userid = OidIsValid(view_owner) ? view_owner : GetUserId(),
		.is_recognised = node->fdw_state != NULL && is_as_expected(node),
	};
	if (node->fdw_state != NULL && !scan->is_recognised && !found_mismatch)
	{
		found_mismatch = true;
		ResetPlanCache();
	}
	return scan;
}

/* False once any scan's state has been found to differ: plans are stock from then on. */
bool
px_fdw_is_recognised(void)
{
	return !found_mismatch;
}

static const ScanHead *
head_of(const PxFdwScan *scan)
{
	Assert(scan->is_recognised);
	return scan->node->fdw_state;
}

/* The input functions with which postgres_fdw converts the scan's columns. */
AttInMetadata *
px_scan_input(const PxFdwScan *scan)
{
	return head_of(scan)->input;
}

/* The scan's libpq connection, which stays postgres_fdw's to close. */
PGconn *
px_scan_pgconn(const PxFdwScan *scan)
{
	return head_of(scan)->conn;
}

/* The same for all scans under one user mapping, for the life of the backend. */
void *
px_scan_connection_id(const PxFdwScan *scan)
{
	return head_of(scan)->connection;
}

/*
 * Finishes the asynchronous fetch that another scan may have in flight on this
 * scan's connection.
 *
 * postgres_fdw does that whenever it hands out a connection, so begin and end
 * a scan that never runs.  Beginning allocates in the EState's context and
 * picks the mapping of the current user, so both are stood in for.  An error
 * leaves the user to be restored by transaction abort.
 */
void
px_finish_async_fetch(const PxFdwScan *scan)
{
	ForeignScanState node;
	ForeignScan plan;
	EState estate;
	MemoryContext caller;
	Oid user;
	int security;

	if (head_of(scan)->connection->pending_request == NULL)
		return;

	node = *scan->node;
	plan = *px_scan_plan(scan);
	estate = *node.ss.ps.state;
	plan.fdw_exprs = NIL;
	node.ss.ps.plan = &plan.scan.plan;
	node.ss.ps.state = &estate;
	estate.es_query_cxt = AllocSetContextCreate(
		CurrentMemoryContext, "pxrescan scratch scan", ALLOCSET_SMALL_SIZES);

	caller = MemoryContextSwitchTo(estate.es_query_cxt);
	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(scan->userid, security | SECURITY_LOCAL_USERID_CHANGE);
	scan->stock->BeginForeignScan(&node, 0);
	scan->stock->EndForeignScan(&node);
	SetUserIdAndSecContext(user, security);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(estate.es_query_cxt);
}
