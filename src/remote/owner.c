/*
 * owner.c
 *	  Decides whether a server is pxrescan's or postgres_fdw's.
 *
 * A server has one owner for a whole transaction, fixed when it is first used.  Each
 * owner has its own connection, and a second connection would miss the first one's writes
 * and wait for ever for its locks.
 *
 * Plans are made for the owner.  A change of any setting or option that chooses it
 * discards the cached ones, and so does the end of a transaction whose owners went
 * against those.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/reloptions.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_user_mapping.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/plancache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "remote/auth.h"
#include "remote/owner.h"
#include "settings.h"

/* postgres_fdw's own options for a server or a user mapping. */
static const char *const fdw_options[] = {
	"analyze_sampling", "async_capable",	   "batch_size",
	"extensions",		"fdw_startup_cost",	   "fdw_tuple_cost",
	"fetch_size",		"keep_connections",	   "parallel_abort",
	"parallel_commit",	"password_required",   "truncatable",
	"updatable",		"use_remote_estimate", "use_scram_passthrough",
};

/* In TopTransactionContext. */
static List *own_servers;
static List *stock_servers;

/* The library was loaded in this transaction, which may have used any server before. */
static bool missed_start;
static bool must_discard_plans;

/* In TopMemoryContext.  Both are found out afresh after a change to any server. */
static List *unsupported_servers;
static List *strange_servers; /* which have an option that we do not know */
static bool are_options_read;

static bool
is_known_option(const char *name)
{
	for (Size i = 0; i < lengthof(fdw_options); i++)
	{
		if (strcmp(name, fdw_options[i]) == 0)
			return true;
	}
	return px_is_libpq_option(name);
}

static List *
add_strange_servers(List *servers, Oid catalog, AttrNumber server, AttrNumber options)
{
	Relation rel = table_open(catalog, AccessShareLock);
	SysScanDesc scan = systable_beginscan(rel, InvalidOid, false, NULL, 0, NULL);
	HeapTuple row;

	while (HeapTupleIsValid(row = systable_getnext(scan)))
	{
		bool isnull;
		Oid serverid =
			DatumGetObjectId(heap_getattr(row, server, RelationGetDescr(rel), &isnull));
		Datum array = heap_getattr(row, options, RelationGetDescr(rel), &isnull);
		ListCell *lc;

		foreach(lc, isnull ? NIL : untransformRelOptions(array))
		{
			if (!is_known_option(lfirst_node(DefElem, lc)->defname))
				servers = list_append_unique_oid(servers, serverid);
		}
	}
	systable_endscan(scan);
	table_close(rel, AccessShareLock);
	return servers;
}

static void
read_options(void)
{
	List *servers;
	MemoryContext caller;

	/* An invalidation that comes while the catalogs are read is not to be lost. */
	are_options_read = true;
	PG_TRY();
	{
		servers =
			add_strange_servers(NIL, ForeignServerRelationId, Anum_pg_foreign_server_oid,
								Anum_pg_foreign_server_srvoptions);
		servers = add_strange_servers(servers, UserMappingRelationId,
									  Anum_pg_user_mapping_umserver,
									  Anum_pg_user_mapping_umoptions);
		caller = MemoryContextSwitchTo(TopMemoryContext);
		servers = list_copy(servers);
		MemoryContextSwitchTo(caller);
		list_free(strange_servers);
		strange_servers = servers;
	}
	PG_CATCH();
	{
		are_options_read = false;
		PG_RE_THROW();
	}
	PG_END_TRY();
}

/*
 * Do we know every option of the server and its user mappings?  Any other might be a new
 * rule on who may connect.
 */
bool
px_knows_options_of(Oid serverid)
{
	if (!are_options_read)
		read_options();
	return !list_member_oid(strange_servers, serverid);
}

/* Has it been found not to be a PostgreSQL of a version that we support? */
bool
px_is_unsupported_server(Oid serverid)
{
	return list_member_oid(unsupported_servers, serverid);
}

/* Is a postgres_fdw server pxrescan's, or will it be if it is first used now? */
bool
px_handles_server(Oid serverid)
{
	bool is_wanted = px_enabled && !px_server_is_excluded(serverid) &&
					 !px_is_unsupported_server(serverid) && px_knows_options_of(serverid);
	bool is_ours =
		list_member_oid(own_servers, serverid) ||
		(is_wanted && !missed_start && !list_member_oid(stock_servers, serverid));

	must_discard_plans |= is_ours != is_wanted;
	return is_ours;
}

/* The same for a server that is about to be used, whose owner is then fixed. */
bool
px_claim_server(Oid serverid)
{
	bool is_ours = px_handles_server(serverid);
	List **servers = is_ours ? &own_servers : &stock_servers;
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	Assert(!list_member_oid(is_ours ? stock_servers : own_servers, serverid));
	*servers = list_append_unique_oid(*servers, serverid);
	MemoryContextSwitchTo(caller);
	return is_ours;
}

/*
 * Could px_handles_server() be true of any server?  If not, the planner can stand aside.
 */
bool
px_may_handle_servers(void)
{
	must_discard_plans |= !px_enabled && own_servers != NIL;
	return px_enabled || own_servers != NIL;
}

/* Leaves the server to postgres_fdw from the next transaction on. */
void
px_note_unsupported_server(Oid serverid)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	unsupported_servers = list_append_unique_oid(unsupported_servers, serverid);
	MemoryContextSwitchTo(caller);
	must_discard_plans = true;
}

/*
 * For a plan that was made for the other owner.  That takes a function which changes a
 * setting and uses the server, between the planning of a statement and its start.
 */
void
px_refuse_outdated_plan(Oid serverid)
{
	ereport(
		ERROR,
		(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		 errmsg(
			 "pxrescan was switched on or off for server \"%s\" after the statement was planned",
			 GetForeignServer(serverid)->servername),
		 errhint("Run the statement again.")));
}

/* Core discards plans when a server changes, but not when a user mapping does. */
static void
on_catalog_change(Datum arg, int cache, uint32 hash)
{
	are_options_read = false;
	if (cache == USERMAPPINGOID)
		ResetPlanCache();
	else
	{
		list_free(unsupported_servers);
		unsupported_servers = NIL;
	}
}

static void
on_transaction_event(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PARALLEL_PRE_COMMIT ||
		event == XACT_EVENT_PRE_PREPARE)
		return;
	if (must_discard_plans)
		ResetPlanCache();
	own_servers = stock_servers = NIL;
	missed_start = must_discard_plans = false;
}

/* To be called once, when the library is loaded. */
void
px_watch_owners(void)
{
	missed_start = IsTransactionState();
	RegisterXactCallback(on_transaction_event, NULL);
	CacheRegisterSyscacheCallback(FOREIGNSERVEROID, on_catalog_change, (Datum) 0);
	CacheRegisterSyscacheCallback(USERMAPPINGOID, on_catalog_change, (Datum) 0);
}
