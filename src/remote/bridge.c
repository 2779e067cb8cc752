/*
 * bridge.c
 *	  The only file that knows postgres_fdw's private structures.
 *
 * postgres_fdw exports no way to use its connection, yet only that connection
 * has the right user mapping, snapshot and uncommitted writes.  The structs
 * below mirror the leading fields of its own, which are the same in versions 14
 * to 18.  Nothing is read through them until the fields that can be known
 * independently have been found in place.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "compat.h"
#include "remote/bridge.h"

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

/* PgFdwRelationInfo */
typedef struct RelationHead
{
	bool pushdown_safe;
	List *remote_conds;
	List *local_conds;
	List *final_remote_exprs;
	Bitmapset *attrs_used;
} RelationHead;

/* Positions in ForeignScan.fdw_private, and in ForeignPath.fdw_private. */
enum
{
	SCAN_SQL,
	SCAN_ATTRS,
	SCAN_FETCH_SIZE
};
enum
{
	PATH_HAS_FINAL_SORT,
	PATH_HAS_LIMIT
};

static char *
function_text(HeapTuple function, AttrNumber column)
{
	bool isnull;
	Datum value = SysCacheGetAttr(PROCOID, function, column, &isnull);

	return isnull ? "" : TextDatumGetCString(value);
}

/* A wrapper of any name counts, if its handler is postgres_fdw's. */
bool
px_is_postgres_fdw(Oid serverid)
{
	Oid handler = GetForeignDataWrapper(GetForeignServer(serverid)->fdwid)->fdwhandler;
	HeapTuple function = SearchSysCache1(PROCOID, ObjectIdGetDatum(handler));
	const char *library;
	const char *slash;
	bool result;

	if (!HeapTupleIsValid(function))
		return false;
	library = function_text(function, Anum_pg_proc_probin);
	slash = last_dir_separator(library);
	result =
		strcmp(slash ? slash + 1 : library, "postgres_fdw") == 0 &&
		strcmp(function_text(function, Anum_pg_proc_prosrc), "postgres_fdw_handler") == 0;
	ReleaseSysCache(function);
	return result;
}

const char *
px_scan_sql(const ForeignScan *scan)
{
	return strVal(list_nth(scan->fdw_private, SCAN_SQL));
}

List *
px_scan_attrs(const ForeignScan *scan)
{
	return list_nth(scan->fdw_private, SCAN_ATTRS);
}

int
px_scan_fetch_size(const ForeignScan *scan)
{
	return intVal(list_nth(scan->fdw_private, SCAN_FETCH_SIZE));
}

/* The fdw_private of a scan that fetches the same columns as another. */
List *
px_scan_private_like(const List *other, char *sql, int fetch_size)
{
	List *private = list_copy(other);

	lfirst(list_nth_cell(private, SCAN_SQL)) = makeString(sql);
	lfirst(list_nth_cell(private, SCAN_FETCH_SIZE)) = makeInteger(fetch_size);
	return private;
}

bool
px_path_has_limit(const ForeignPath *path)
{
	return path->fdw_private != NIL &&
		   boolVal(list_nth(path->fdw_private, PATH_HAS_LIMIT));
}

/*
 * Where postgres_fdw keeps the set of columns that a scan of a base relation
 * fetches, or NULL if its planner state is not laid out as expected.
 */
Bitmapset **
px_fetched_columns(RelOptInfo *rel)
{
	RelationHead *head = rel->fdw_private;

	if (head == NULL || !head->pushdown_safe ||
		list_length(head->remote_conds) + list_length(head->local_conds) !=
			list_length(rel->baserestrictinfo))
		return NULL;
	return &head->attrs_used;
}

/* The members of baserestrictinfo that postgres_fdw cannot send. */
List *
px_local_conditions(const RelOptInfo *rel)
{
	return ((const RelationHead *) rel->fdw_private)->local_conds;
}

/* A partitionwise join makes copies of conditions, which are in neither list. */
bool
px_is_remote_condition(const RelOptInfo *rel, const RestrictInfo *condition)
{
	return list_member_ptr(((const RelationHead *) rel->fdw_private)->remote_conds,
						   condition);
}

/* Call this as the user that began the scan. */
bool
px_borrow_scan(ForeignScanState *state, PxRemoteScan *scan)
{
	ForeignScan *plan = (ForeignScan *) state->ss.ps.plan;
	const ScanHead *head = state->fdw_state;
	Oid view_owner = px_check_as_user(plan, state->ss.ps.state);

	if (head == NULL || head->rel != state->ss.ss_currentRelation ||
		head->sql != px_scan_sql(plan) || head->attrs != px_scan_attrs(plan) ||
		head->input == NULL || head->conn == NULL || head->connection == NULL)
		return false;

	*scan = (PxRemoteScan){
		.state = state,
		.stock = state->fdwroutine,
		.conn = head->conn,
		.serverid = plan->fs_server,
		.userid = OidIsValid(view_owner) ? view_owner : GetUserId(),
		.input = head->input,
	};
	return true;
}

/*
 * Decided from the start-up packet alone.  Systems that imitate PostgreSQL
 * either leave out a parameter that it has always reported, or add their own.
 */
bool
px_shard_takes_batches(PGconn *conn)
{
	static const char *const required[] = {"is_superuser", "session_authorization",
										   "IntervalStyle", "integer_datetimes"};
	static const char *const alien[] = {"crdb_version", "mz_version"};

	for (Size i = 0; i < lengthof(required); i++)
	{
		if (PQparameterStatus(conn, required[i]) == NULL)
			return false;
	}
	for (Size i = 0; i < lengthof(alien); i++)
	{
		if (PQparameterStatus(conn, alien[i]) != NULL)
			return false;
	}
	return PQserverVersion(conn) >= PX_OLDEST_SHARD;
}

/*
 * Finishes the asynchronous fetch that another scan may have in flight.
 *
 * postgres_fdw does that whenever it hands out a connection, so begin and end
 * a scan that never runs.  Beginning allocates in the EState's context and
 * picks the mapping of the current user, so both are stood in for.  An error
 * leaves the user to be restored by transaction abort.
 */
void
px_free_connection(const PxRemoteScan *scan)
{
	const ScanHead *head = scan->state->fdw_state;
	ForeignScanState state;
	ForeignScan plan;
	EState estate;
	MemoryContext caller;
	Oid user;
	int security;

	if (head->connection->pending_request == NULL)
		return;

	state = *scan->state;
	plan = *(ForeignScan *) state.ss.ps.plan;
	estate = *state.ss.ps.state;
	plan.fdw_exprs = NIL;
	state.ss.ps.plan = &plan.scan.plan;
	state.ss.ps.state = &estate;
	estate.es_query_cxt = AllocSetContextCreate(
		CurrentMemoryContext, "pxrescan scratch scan", ALLOCSET_SMALL_SIZES);

	caller = MemoryContextSwitchTo(estate.es_query_cxt);
	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(scan->userid, security | SECURITY_LOCAL_USERID_CHANGE);
	scan->stock->BeginForeignScan(&state, 0);
	scan->stock->EndForeignScan(&state);
	SetUserIdAndSecContext(user, security);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(estate.es_query_cxt);
}

static void
set_for_transmission(const char *name, const char *value)
{
	set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
					  false);
}

/* Makes output functions print what postgres_fdw's remote session reads back. */
int
px_set_transmission_modes(void)
{
	int level = NewGUCNestLevel();

	if (DateStyle != USE_ISO_DATES)
		set_for_transmission("datestyle", "ISO");
	if (IntervalStyle != INTSTYLE_POSTGRES)
		set_for_transmission("intervalstyle", "postgres");
	if (extra_float_digits < 3)
		set_for_transmission("extra_float_digits", "3");
	set_for_transmission("search_path", "pg_catalog");
	return level;
}

void
px_reset_transmission_modes(int level)
{
	AtEOXact_GUC(true, level);
}
