/*
 * stats.c
 *	  Keeps the counters behind the view pxrescan_stats.
 *
 * They are in shared memory if the library was loaded at server start, and in
 * the backend's own otherwise.  A backend's counts are added to them when its
 * transaction ends.  When the shared table is full, the server that has gone
 * unused longest gives way.
 */
#include "postgres.h"

#include "access/xact.h"
#include "funcapi.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "stats.h"

#define MAX_SHARED_SERVERS 4096

typedef struct ServerKey
{
	Oid database;
	Oid server;
} ServerKey;

typedef struct ServerStats
{
	ServerKey key;
	TimestampTz last_used;
	PxCounters counters;
} ServerStats;

static HASHCTL table_control = {.keysize = sizeof(ServerKey),
								.entrysize = sizeof(ServerStats)};
static HTAB *servers;
static LWLock *shared_lock; /* NULL if the table is private */

static List *pending; /* a ServerStats for each server that this backend has used */

static shmem_request_hook_type next_shmem_request;
static shmem_startup_hook_type next_shmem_startup;

PGDLLEXPORT PG_FUNCTION_INFO_V1(pxrescan_server_stats);
PGDLLEXPORT PG_FUNCTION_INFO_V1(pxrescan_server_write_stats);
PGDLLEXPORT PG_FUNCTION_INFO_V1(pxrescan_stats_reset);

static void
request_shmem(void)
{
	if (next_shmem_request != NULL)
		next_shmem_request();
	RequestAddinShmemSpace(hash_estimate_size(MAX_SHARED_SERVERS, sizeof(ServerStats)));
	RequestNamedLWLockTranche("pxrescan", 1);
}

static void
attach_shmem(void)
{
	if (next_shmem_startup != NULL)
		next_shmem_startup();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	shared_lock = &GetNamedLWLockTranche("pxrescan")->lock;
	servers = ShmemInitHash("pxrescan stats", MAX_SHARED_SERVERS, MAX_SHARED_SERVERS,
							&table_control, HASH_ELEM | HASH_BLOBS);
	LWLockRelease(AddinShmemInitLock);
}

static void
open_table(LWLockMode mode)
{
	if (shared_lock != NULL)
		LWLockAcquire(shared_lock, mode);
	else if (servers == NULL)
		servers =
			hash_create("pxrescan stats", 16, &table_control, HASH_ELEM | HASH_BLOBS);
}

static void
close_table(void)
{
	if (shared_lock != NULL)
		LWLockRelease(shared_lock);
}

static void
evict_one(void)
{
	const ServerStats *oldest = NULL;
	const ServerStats *stats;
	HASH_SEQ_STATUS scan;

	hash_seq_init(&scan, servers);
	while ((stats = hash_seq_search(&scan)) != NULL)
	{
		if (oldest == NULL || stats->last_used < oldest->last_used)
			oldest = stats;
	}
	if (oldest != NULL)
		hash_search(servers, &oldest->key, HASH_REMOVE, NULL);
}

/* Adds each counter to its total. */
void
px_add_counters(PxCounters *total, const PxCounters *more)
{
	total->batches += more->batches;
	total->keys_sent += more->keys_sent;
	total->rows_received += more->rows_received;
	total->cache_hits += more->cache_hits;
	total->rescans_avoided += more->rescans_avoided;
	total->fallbacks += more->fallbacks;
	total->wait_us += more->wait_us;
	total->write_batches += more->write_batches;
	total->rows_written += more->rows_written;
	total->planned_pulls += more->planned_pulls;
	total->switched_pulls += more->switched_pulls;
	total->rows_pulled += more->rows_pulled;
	total->round_trips += more->round_trips;
}

/*
 * This backend's counts for the server, to be added to.  The pointer is good for ever,
 * and only the first call for a server can fail.
 */
PxCounters *
px_counters_for(Oid serverid)
{
	MemoryContext caller;
	ServerStats *stats;
	ListCell *lc;

	foreach(lc, pending)
	{
		if (((ServerStats *) lfirst(lc))->key.server == serverid)
			return &((ServerStats *) lfirst(lc))->counters;
	}
	caller = MemoryContextSwitchTo(TopMemoryContext);
	stats = palloc0(sizeof(ServerStats));
	stats->key = (ServerKey){MyDatabaseId, serverid};
	pending = lappend(pending, stats);
	MemoryContextSwitchTo(caller);
	return &stats->counters;
}

static void
publish(ServerStats *own)
{
	static const PxCounters nothing;
	ServerStats *stats;

	if (memcmp(&own->counters, &nothing, sizeof(PxCounters)) == 0)
		return;
	open_table(LW_EXCLUSIVE);
	stats = hash_search(servers, &own->key, HASH_FIND, NULL);
	if (stats == NULL)
	{
		if (shared_lock != NULL && hash_get_num_entries(servers) >= MAX_SHARED_SERVERS)
			evict_one();
		stats = hash_search(servers, &own->key, HASH_ENTER, NULL);
		stats->counters = nothing;
	}
	stats->last_used = GetCurrentStatementStartTimestamp();
	px_add_counters(&stats->counters, &own->counters);
	close_table();
	own->counters = nothing;
}

static void
publish_all(void)
{
	ListCell *lc;

	foreach(lc, pending)
		publish(lfirst(lc));
}

static void
on_transaction_event(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT)
		publish_all();
}

/* Asks for shared memory, if the library is being loaded at server start. */
void
px_init_stats(void)
{
	RegisterXactCallback(on_transaction_event, NULL);
	if (!process_shared_preload_libraries_in_progress)
		return;
	px_request_shmem(request_shmem, next_shmem_request);
	next_shmem_startup = shmem_startup_hook;
	shmem_startup_hook = attach_shmem;
}

/* Zeros, if the server has none. */
static PxCounters
counters_of(Oid serverid)
{
	ServerKey key = {MyDatabaseId, serverid};
	PxCounters counters = {0};
	const ServerStats *stats;

	publish_all();
	open_table(LW_SHARED);
	stats = hash_search(servers, &key, HASH_FIND, NULL);
	if (stats != NULL)
		counters = stats->counters;
	close_table();
	return counters;
}

static Datum
values_as_row(FunctionCallInfo fcinfo, Datum *values, int count)
{
	TupleDesc tupdesc;

	if (get_call_result_type(fcinfo, NULL, &tupdesc) != TYPEFUNC_COMPOSITE ||
		tupdesc->natts != count)
		elog(ERROR, "function %u is declared with the wrong columns",
			 fcinfo->flinfo->fn_oid);
	return HeapTupleGetDatum(
		heap_form_tuple(BlessTupleDesc(tupdesc), values, palloc0(count * sizeof(bool))));
}

/* A server's counters of reads, and its waits, as a row. */
Datum
pxrescan_server_stats(PG_FUNCTION_ARGS)
{
	PxCounters counters = counters_of(PG_GETARG_OID(0));
	Datum values[] = {
		Int64GetDatum(counters.batches),
		Int64GetDatum(counters.keys_sent),
		Int64GetDatum(counters.rows_received),
		Int64GetDatum(counters.cache_hits),
		Int64GetDatum(counters.rescans_avoided),
		Int64GetDatum(counters.fallbacks),
		Float8GetDatum((double) counters.wait_us / 1000),
	};

	return values_as_row(fcinfo, values, lengthof(values));
}

/* Its counters of writes. */
Datum
pxrescan_server_write_stats(PG_FUNCTION_ARGS)
{
	PxCounters counters = counters_of(PG_GETARG_OID(0));
	Datum values[] = {Int64GetDatum(counters.write_batches),
					  Int64GetDatum(counters.rows_written)};

	return values_as_row(fcinfo, values, lengthof(values));
}

/* Forgets the counters of this database's servers. */
Datum
pxrescan_stats_reset(PG_FUNCTION_ARGS)
{
	const ServerStats *stats;
	HASH_SEQ_STATUS scan;

	publish_all();
	open_table(LW_EXCLUSIVE);
	hash_seq_init(&scan, servers);
	while ((stats = hash_seq_search(&scan)) != NULL)
	{
		if (stats->key.database == MyDatabaseId)
			hash_search(servers, &stats->key, HASH_REMOVE, NULL);
	}
	close_table();
	PG_RETURN_VOID();
}
