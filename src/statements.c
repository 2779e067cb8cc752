/*
 * statements.c
 *	  Keeps the counters behind the view pxrescan_statements.
 *
 * A statement is charged with what the backend's traffic has grown by while it was run,
 * and so with that of the statements that it has run in turn.  The charges stay in this
 * backend until its transaction ends, and then go to a shared table of fixed size.  There
 * a statement has a few slots to choose from, and takes the one that has been idle
 * longest.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_authid.h"
#include "common/hashfn.h"
#include "utils/hsearch.h"

#include "compat.h"
#include "statements.h"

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
on_transaction_event(XactEvent event, void *arg)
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
	RegisterXactCallback(on_transaction_event, NULL);
}

/* Forgets this database's statements. */
void
px_reset_statements(void)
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
