/*
 * shared_cache.c
 *	  Lets a backend use what another has learned about a remote table.
 *
 * Records are strings of bytes in a ring of fixed size, where new ones overwrite the
 * oldest.  Losing one only means that a shard is asked again, since each backend keeps
 * its own copy of those that it uses.
 *
 * Nothing here is invalidated.  Instead a record has a hash of all that the local
 * catalogs said about the table when it was learned, and is of no use to a backend that
 * sees anything else.  That covers changes which are not committed, and those made by
 * backends without this library.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/pg_enum.h"
#include "commands/defrem.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "options.h"
#include "remote/auth.h"
#include "remote/shared_cache.h"

/* Enough for about a thousand tables with ten columns of statistics each. */
#define RING_SIZE (8 * 1024 * 1024)
#define LARGEST_RECORD (RING_SIZE / 16)
#define BUCKETS 1024
#define SLOTS_IN_BUCKET 8

typedef struct RecordKey
{
	Oid database;
	PxTableKey table;
	PxRecordKind kind;
} RecordKey;

typedef struct Slot
{
	RecordKey key;
	uint64 declaration;
	uint64 version;	 /* 0 if the slot is free */
	uint64 position; /* in the ring, counted from its first round */
	uint32 size;
	uint32 room;
} Slot;

typedef struct SharedCache
{
	uint64 latest_version;
	uint64 emptied_at; /* the latest version when any records were last dropped */
	uint64 end;		   /* the position of the next record */
	Slot buckets[BUCKETS][SLOTS_IN_BUCKET];
	char ring[RING_SIZE];
} SharedCache;

static SharedCache *cache; /* may be NULL */
static LWLock *cache_lock;

static void
adopt_block(void *address, LWLock *lock)
{
	cache = address;
	cache_lock = lock;
}

const PxSharedBlock px_cache_block = {sizeof(SharedCache), adopt_block};

static uint64
add_text(uint64 hash, const char *text)
{
	return hash_bytes_extended((const unsigned char *) text, (int) strlen(text), hash);
}

/* Options that only tune postgres_fdw do not change whom a server takes us for. */
static uint64
add_login_options(uint64 hash, const List *options)
{
	const ListCell *lc;

	foreach(lc, options)
	{
		DefElem *option = lfirst(lc);

		if (px_is_libpq_option(option->defname))
			hash = add_text(add_text(hash, option->defname), defGetString(option));
	}
	return hash;
}

/* Any change to the mapping counts, so that no password need be hashed. */
static uint64
add_mapping(uint64 hash, Oid userid, Oid serverid)
{
	HeapTuple mapping = SearchSysCache2(USERMAPPINGUSERSERVER, ObjectIdGetDatum(userid),
										ObjectIdGetDatum(serverid));

	if (!HeapTupleIsValid(mapping))
		mapping = SearchSysCache2(USERMAPPINGUSERSERVER, ObjectIdGetDatum(InvalidOid),
								  ObjectIdGetDatum(serverid));
	if (!HeapTupleIsValid(mapping))
		return hash;
	hash = hash_combine64(hash, HeapTupleHeaderGetRawXmin(mapping->t_data));
	hash = hash_bytes_extended((const unsigned char *) &mapping->t_self,
							   sizeof(ItemPointerData), hash);
	ReleaseSysCache(mapping);
	return hash;
}

/* A type that is not built in is known to a shard by its name, and an enum's labels. */
static uint64
add_type(uint64 hash, Oid type)
{
	CatCList *labels;

	hash = hash_bytes_uint32_extended(type, hash);
	if (type < FirstGenbkiObjectId)
		return hash;
	hash = add_text(hash, format_type_be_qualified(type));
	labels = SearchSysCacheList1(ENUMTYPOIDNAME, ObjectIdGetDatum(type));
	for (int i = 0; i < labels->n_members; i++)
	{
		Form_pg_enum label = (Form_pg_enum) GETSTRUCT(&labels->members[i]->tuple);

		hash += add_text(label->oid, NameStr(label->enumlabel));
	}
	ReleaseSysCacheList(labels);
	return getBaseType(type) != type ? add_type(hash, getBaseType(type)) : hash;
}

/*
 * A hash of which remote table the foreign one stands for, as whom the user reaches it,
 * and what its columns are declared to be.  The table must be locked.
 */
uint64
px_hash_declaration(const PxTableKey *table)
{
	PxDeclaration declared = px_declaration_of(table->relid);
	Relation rel = table_open(table->relid, NoLock);
	uint64 hash = add_text(declared.serverid, declared.name);

	hash = add_login_options(hash, GetForeignServer(declared.serverid)->options);
	hash = add_mapping(hash, table->userid, declared.serverid);
	for (int i = 0; i < RelationGetNumberOfAttributes(rel); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(rel), i);

		if (column->attisdropped)
			continue;
		hash = add_text(hash + i, px_remote_column_name(rel, column->attnum));
		hash = add_type(hash, column->atttypid);
		hash = hash_bytes_uint32_extended((uint32) column->atttypmod, hash);
		hash = hash_bytes_uint32_extended(column->attcollation, hash);
	}
	table_close(rel, NoLock);
	return hash;
}

static void
on_table_change(Datum callback, Oid relid)
{
	((PxDeclarationCallback) DatumGetPointer(callback))(relid);
}

static void
on_catalog_change(Datum callback, int cache, uint32 hash)
{
	on_table_change(callback, InvalidOid);
}

/*
 * Has the function called whenever a foreign table, a server, a user mapping or an enum
 * changes here.  That can be at any catalog access.
 */
void
px_watch_declarations(PxDeclarationCallback callback)
{
	Datum arg = PointerGetDatum((void *) callback);

	CacheRegisterRelcacheCallback(on_table_change, arg);
	CacheRegisterSyscacheCallback(FOREIGNSERVEROID, on_catalog_change, arg);
	CacheRegisterSyscacheCallback(USERMAPPINGOID, on_catalog_change, arg);
	CacheRegisterSyscacheCallback(ENUMOID, on_catalog_change, arg);
}

static bool
has_record(const Slot *slot)
{
	return slot->version != 0 && cache->end - slot->position <= RING_SIZE;
}

static bool
is_slot_of(const Slot *slot, const RecordKey *key)
{
	return has_record(slot) && memcmp(&slot->key, key, sizeof(RecordKey)) == 0;
}

/* Returns the slot that has the key's record, or else the one that it should take. */
static Slot *
slot_for(const RecordKey *key)
{
	Slot *bucket =
		cache->buckets[hash_bytes((const unsigned char *) key, sizeof(RecordKey)) %
					   BUCKETS];
	Slot *oldest = bucket;

	Assert(LWLockHeldByMe(cache_lock));
	for (Slot *slot = bucket; slot < bucket + SLOTS_IN_BUCKET; slot++)
	{
		if (is_slot_of(slot, key))
			return slot;
		if (has_record(oldest) && (!has_record(slot) || slot->version < oldest->version))
			oldest = slot;
	}
	return oldest;
}

/* A record lies in one piece, so the last bytes of a round may go unused. */
static void
make_room(Slot *slot, uint32 size)
{
	uint32 left = RING_SIZE - cache->end % RING_SIZE;

	Assert(LWLockHeldByMeInMode(cache_lock, LW_EXCLUSIVE));
	slot->position = cache->end + (size > left ? left : 0);
	slot->room = size;
	cache->end = slot->position + size;
}

/*
 * Replaces the table's record of that kind, and sets *version to that of the new one.
 * "declaration" is what px_hash_declaration() gave before the shard was asked.
 */
void
px_share_record(PxRecordKind kind, const PxTableKey *table, uint64 declaration,
				const StringInfoData *record, uint64 *version)
{
	RecordKey key = {MyDatabaseId, *table, kind};
	Slot *slot;

	if (cache == NULL || record->len > LARGEST_RECORD)
		return;
	LWLockAcquire(cache_lock, LW_EXCLUSIVE);
	slot = slot_for(&key);
	if (!is_slot_of(slot, &key) || slot->room < (uint32) record->len)
		make_room(slot, record->len);
	slot->key = key;
	slot->declaration = declaration;
	slot->size = record->len;
	*version = slot->version = ++cache->latest_version;
	Assert(slot->position % RING_SIZE + slot->size <= RING_SIZE);
	memcpy(cache->ring + slot->position % RING_SIZE, record->data, record->len);
	LWLockRelease(cache_lock);
}

/*
 * Returns a copy of the table's record, and advances *version, if it is newer than that
 * and fits the table's declaration.  Otherwise returns NULL.  The table must be locked.
 */
char *
px_read_newer_record(PxRecordKind kind, const PxTableKey *table, uint64 *version)
{
	RecordKey key = {MyDatabaseId, *table, kind};
	char *record = NULL;
	Slot slot;

	if (cache == NULL)
		return NULL;
	LWLockAcquire(cache_lock, LW_SHARED);
	slot = *slot_for(&key);
	if (is_slot_of(&slot, &key) && slot.version > *version)
		record =
			memcpy(palloc(slot.size), cache->ring + slot.position % RING_SIZE, slot.size);
	LWLockRelease(cache_lock);
	if (record == NULL || slot.declaration != px_hash_declaration(table))
		return NULL;
	*version = slot.version;
	return record;
}

/*
 * Changes whenever a record is written, so that a backend can mostly do without the lock.
 * A torn read costs at worst a needless look.
 */
uint64
px_latest_version(void)
{
	return cache != NULL ? ((volatile SharedCache *) cache)->latest_version : 0;
}

/* Drops this database's records. */
void
px_empty_shared_cache(void)
{
	if (cache == NULL)
		return;
	LWLockAcquire(cache_lock, LW_EXCLUSIVE);
	cache->emptied_at = ++cache->latest_version;
	for (int i = 0; i < BUCKETS; i++)
	{
		for (int j = 0; j < SLOTS_IN_BUCKET; j++)
		{
			if (cache->buckets[i][j].key.database == MyDatabaseId)
				cache->buckets[i][j].version = 0;
		}
	}
	LWLockRelease(cache_lock);
}

/*
 * Might a backend's copy of the record that had this version have been dropped with it?
 */
bool
px_was_emptied_since(uint64 version)
{
	return cache == NULL || ((volatile SharedCache *) cache)->emptied_at > version;
}
