/*
 * stats.c
 *	  Keeps the counters behind the views pxrescan_stats and pxrescan_statements.
 *
 * A backend counts in its own memory, which needs no lock and cannot fail, and moves its
 * counts to a shared table when its transaction ends.  If it could not attach to that, it
 * keeps them.  When the table is full, the server that has gone unused longest gives way.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_authid.h"
#include "common/hashfn.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/hsearch.h"

#include "compat.h"
#include "stats.h"

/*
 * ------------------------------------------------------------
 * The view pxrescan_statements: traffic for each statement.
 *
 * A statement is charged with what the backend's traffic has grown by while it was run,
 * and so with that of the statements that it has run in turn.  The charges stay in this
 * backend until its transaction ends, and then go to a shared table of fixed size.  There
 * a statement has a few slots to choose from, and takes the one that has been idle
 * longest.
 * ------------------------------------------------------------
 */

#define NSLOTS 8192
#define SLOTS_TO_CHOOSE_FROM 16

/* A transaction may run any number of different statements.  Any more go uncounted. */
#define MOST_PENDING NSLOTS

typedef struct Key
{
	int64 queryid; /* 0 in a slot that is free */
	Oid user;
	Oid database;
} Key;

typedef struct Entry
{
	Key key;
	TimestampTz last_used;
	int64 calls;
	PxTraffic traffic;
} Entry;

PxTraffic px_traffic;

static Entry *slots; /* NULL if there is no shared memory */
static LWLock *lock;
static HTAB *pending; /* in TopTransactionContext; NULL until there is any */

PGDLLEXPORT PG_FUNCTION_INFO_V1(pxrescan_statement_stats);

/* Adds the difference between two readings. */
static void
add_traffic(PxTraffic *total, const PxTraffic *after, const PxTraffic *before)
{
	total->waits += after->waits - before->waits;
	total->wait_us += after->wait_us - before->wait_us;
	total->bytes_sent += after->bytes_sent - before->bytes_sent;
	total->bytes_received += after->bytes_received - before->bytes_received;
	total->rows_received += after->rows_received - before->rows_received;
	total->rows_written += after->rows_written - before->rows_written;
}

/* Charges a statement with the traffic since "before", if there has been any. */
void
px_charge_statement(int64 queryid, const PxTraffic *before)
{
	Key key = {queryid, GetUserId(), MyDatabaseId};
	Entry *entry;
	bool found;

	if (px_traffic.waits == before->waits || queryid == 0 || slots == NULL ||
		!IsTransactionState())
		return;
	if (pending == NULL)
		pending = hash_create("pxrescan statements", 8,
							  &(HASHCTL){.keysize = sizeof(Key),
										 .entrysize = sizeof(Entry),
										 .hcxt = TopTransactionContext},
							  HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	entry = hash_search(
		pending, &key,
		hash_get_num_entries(pending) < MOST_PENDING ? HASH_ENTER : HASH_FIND, &found);
	if (entry == NULL)
		return;
	if (!found)
		*entry = (Entry){key};
	add_traffic(&entry->traffic, &px_traffic, before);
}

/* To be called when a statement has ended.  It counts if it has been charged. */
void
px_count_call(int64 queryid)
{
	Entry *entry = pending != NULL
					   ? hash_search(pending, &(Key){queryid, GetUserId(), MyDatabaseId},
									 HASH_FIND, NULL)
					   : NULL;

	if (entry != NULL)
		entry->calls++;
}

static Entry *
slot_for(const Key *key)
{
	uint32 first = hash_bytes((const unsigned char *) key, sizeof(Key));
	Entry *idlest = &slots[first % NSLOTS];

	Assert(LWLockHeldByMeInMode(lock, LW_EXCLUSIVE));
	Assert(key->queryid != 0);
	for (uint32 i = 0; i < SLOTS_TO_CHOOSE_FROM; i++)
	{
		Entry *slot = &slots[(first + i) % NSLOTS];

		if (memcmp(&slot->key, key, sizeof(Key)) == 0)
			return slot;
		if (slot->last_used < idlest->last_used)
			idlest = slot;
	}
	*idlest = (Entry){*key};
	return idlest;
}

static void
share_pending(void)
{
	HASH_SEQ_STATUS scan;
	const Entry *entry;

	LWLockAcquire(lock, LW_EXCLUSIVE);
	hash_seq_init(&scan, pending);
	while ((entry = hash_seq_search(&scan)) != NULL)
	{
		Entry *slot = slot_for(&entry->key);

		slot->last_used = GetCurrentStatementStartTimestamp();
		slot->calls += entry->calls;
		add_traffic(&slot->traffic, &entry->traffic, &(PxTraffic){0});
	}
	LWLockRelease(lock);
	pending = NULL;
}

static void
flush_at_transaction_end(XactEvent event, void *arg)
{
	if (pending != NULL && event != XACT_EVENT_PRE_COMMIT &&
		event != XACT_EVENT_PARALLEL_PRE_COMMIT && event != XACT_EVENT_PRE_PREPARE)
		share_pending();
}

static void
adopt_slots(void *address, LWLock *given)
{
	slots = address;
	lock = given;
}

const PxSharedBlock px_statements_block = {NSLOTS * sizeof(Entry), adopt_slots};

/* To be called once, when the library is loaded. */
void
px_watch_statements(void)
{
	RegisterXactCallback(flush_at_transaction_end, NULL);
}

/* Forgets this database's statements. */
static void
reset_statements(void)
{
	pending = NULL;
	if (slots == NULL)
		return;
	LWLockAcquire(lock, LW_EXCLUSIVE);
	for (int i = 0; i < NSLOTS; i++)
	{
		if (slots[i].key.database == MyDatabaseId)
			slots[i] = (Entry){0};
	}
	LWLockRelease(lock);
}

/* As in pg_stat_statements, another role's statement shows its figures but not its id. */
static void
return_entry(const ReturnSetInfo *result, const Entry *entry, bool sees_all)
{
	const PxTraffic *traffic = &entry->traffic;
	Datum values[] = {ObjectIdGetDatum(entry->key.user),
					  ObjectIdGetDatum(entry->key.database),
					  Int64GetDatum(entry->key.queryid),
					  Int64GetDatum(entry->calls),
					  Int64GetDatum(traffic->waits),
					  Float8GetDatum((double) traffic->wait_us / 1000),
					  Int64GetDatum(traffic->bytes_sent),
					  Int64GetDatum(traffic->bytes_received),
					  Int64GetDatum(traffic->rows_received),
					  Int64GetDatum(traffic->rows_written)};
	bool nulls[lengthof(values)] = {false, false,
									!sees_all && entry->key.user != GetUserId()};

	if (result->setDesc->natts != lengthof(values))
		elog(ERROR, "pxrescan_statement_stats() is declared with the wrong columns");
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

/* The rows of the view.  They include the caller's own transaction so far. */
Datum
pxrescan_statement_stats(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = px_begin_result_set(fcinfo);
	bool sees_all = has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS);
	Entry *copy;

	if (slots == NULL)
		return (Datum) 0;
	if (pending != NULL)
		share_pending();
	copy = palloc(NSLOTS * sizeof(Entry));
	LWLockAcquire(lock, LW_SHARED);
	memcpy(copy, slots, NSLOTS * sizeof(Entry));
	LWLockRelease(lock);
	for (int i = 0; i < NSLOTS; i++)
	{
		if (copy[i].key.database == MyDatabaseId)
			return_entry(result, &copy[i], sees_all);
	}
	pfree(copy);
	return (Datum) 0;
}

/*
 * ------------------------------------------------------------
 * The view pxrescan_stats: counters for each server.
 * ------------------------------------------------------------
 */

#define MAX_SLOTS 4096

typedef struct Slot
{
	Oid database;
	Oid server;
	TimestampTz last_used;
	PxCounters counters;
} Slot;

typedef struct SharedTable
{
	int nslots; /* in use */
	Slot slots[MAX_SLOTS];
} SharedTable;

/* What this backend has counted for a server, and not yet shared. */
typedef struct OwnCounts
{
	Oid server;
	int last_slot; /* only a guess, since slots move */
	PxCounters counters;
} OwnCounts;

static const PxCounters zeros;
static SharedTable *shared; /* may be NULL */
static LWLock *shared_lock;
static HTAB *own_counts;
static bool has_counted; /* in this transaction */

PGDLLEXPORT PG_FUNCTION_INFO_V1(pxrescan_server_stats);
PGDLLEXPORT PG_FUNCTION_INFO_V1(pxrescan_server_traffic);
PGDLLEXPORT PG_FUNCTION_INFO_V1(pxrescan_stats_reset);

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
 * This backend's counters for the server, which may be added to until the transaction
 * ends.  Only the first call for a server can fail.
 */
PxCounters *
px_counters_for(Oid serverid)
{
	bool found;
	OwnCounts *own = hash_search(own_counts, &serverid, HASH_ENTER, &found);

	if (!found)
		*own = (OwnCounts){.server = serverid};
	has_counted = true;
	return &own->counters;
}

/* Searches from the guess on.  Returns NULL if the server has none. */
static Slot *
find_slot(Oid serverid, int guess)
{
	Assert(LWLockHeldByMe(shared_lock));
	for (int i = 0; i < shared->nslots; i++)
	{
		Slot *slot = &shared->slots[(guess + i) % shared->nslots];

		if (slot->server == serverid && slot->database == MyDatabaseId)
			return slot;
	}
	return NULL;
}

static Slot *
claim_slot(Oid serverid)
{
	Slot *slot = &shared->slots[0];

	Assert(LWLockHeldByMeInMode(shared_lock, LW_EXCLUSIVE));
	if (shared->nslots < MAX_SLOTS)
		slot = &shared->slots[shared->nslots++];
	else
	{
		for (int i = 1; i < MAX_SLOTS; i++)
		{
			if (shared->slots[i].last_used < slot->last_used)
				slot = &shared->slots[i];
		}
	}
	*slot = (Slot){.database = MyDatabaseId, .server = serverid};
	return slot;
}

static void
share_counts(OwnCounts *own)
{
	Slot *slot;

	LWLockAcquire(shared_lock, LW_EXCLUSIVE);
	slot = find_slot(own->server, own->last_slot);
	if (slot == NULL)
		slot = claim_slot(own->server);
	slot->last_used = GetCurrentStatementStartTimestamp();
	px_add_counters(&slot->counters, &own->counters);
	LWLockRelease(shared_lock);

	own->last_slot = (int) (slot - shared->slots);
	own->counters = zeros;
}

/*
 * Shares this backend's counts once the transaction has ended.  It must raise no error.
 */
static void
on_transaction_event(XactEvent event, void *arg)
{
	HASH_SEQ_STATUS scan;
	OwnCounts *own;

	if (!has_counted || shared == NULL || event == XACT_EVENT_PRE_COMMIT ||
		event == XACT_EVENT_PARALLEL_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
		return;
	hash_seq_init(&scan, own_counts);
	while ((own = hash_seq_search(&scan)) != NULL)
	{
		if (memcmp(&own->counters, &zeros, sizeof(PxCounters)) != 0)
			share_counts(own);
	}
	has_counted = false;
}

static void
adopt_table(void *address, LWLock *lock)
{
	shared = address;
	shared_lock = lock;
}

const PxSharedBlock px_stats_block = {sizeof(SharedTable), adopt_table};

/* To be called once, when the library is loaded. */
void
px_init_stats(void)
{
	HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(OwnCounts)};

	own_counts = hash_create("pxrescan stats", 8, &control, HASH_ELEM | HASH_BLOBS);
	RegisterXactCallback(on_transaction_event, NULL);
}

/* The server's shared counters plus this backend's own; zeros if it has neither. */
static PxCounters
counters_of(Oid serverid)
{
	const OwnCounts *own = hash_search(own_counts, &serverid, HASH_FIND, NULL);
	PxCounters counters = own ? own->counters : zeros;
	const Slot *slot;

	if (shared == NULL)
		return counters;
	LWLockAcquire(shared_lock, LW_SHARED);
	slot = find_slot(serverid, own ? own->last_slot : 0);
	if (slot != NULL)
		px_add_counters(&counters, &slot->counters);
	LWLockRelease(shared_lock);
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

/* A server's counters as a row, with the columns that version 1.0.0 declared. */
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

/* The server's counters that were added after version 1.0.0, as a row. */
Datum
pxrescan_server_traffic(PG_FUNCTION_ARGS)
{
	PxCounters counters = counters_of(PG_GETARG_OID(0));
	Datum values[] = {
		Int64GetDatum(counters.round_trips),
		Int64GetDatum(counters.planned_pulls + counters.switched_pulls),
		Int64GetDatum(counters.switched_pulls),
		Int64GetDatum(counters.rows_pulled),
		Int64GetDatum(counters.write_batches),
		Int64GetDatum(counters.rows_written),
	};

	return values_as_row(fcinfo, values, lengthof(values));
}

/* Forgets the counters of this database's servers and statements. */
Datum
pxrescan_stats_reset(PG_FUNCTION_ARGS)
{
	HASH_SEQ_STATUS scan;
	OwnCounts *own;

	reset_statements();
	hash_seq_init(&scan, own_counts);
	while ((own = hash_seq_search(&scan)) != NULL)
		own->counters = zeros;
	if (shared == NULL)
		PG_RETURN_VOID();

	LWLockAcquire(shared_lock, LW_EXCLUSIVE);
	for (int i = shared->nslots - 1; i >= 0; i--)
	{
		if (shared->slots[i].database == MyDatabaseId)
			shared->slots[i] = shared->slots[--shared->nslots];
	}
	LWLockRelease(shared_lock);
	PG_RETURN_VOID();
}
