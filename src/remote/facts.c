/*
 * facts.c
 *	  This backend's cache of facts about remote tables.
 *
 * Facts last for pxrescan.facts_lifetime, or until the foreign table, a server
 * or a user mapping changes.  Invalidation can come at any catalog access, so it
 * only marks entries: a pointer to one stays good until the next store.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "remote/facts.h"
#include "settings.h"

static HTAB *tables;

static void
invalidate_table(Datum arg, Oid relid)
{
	HASH_SEQ_STATUS scan;
	PxTableFacts *facts;

	hash_seq_init(&scan, tables);
	while ((facts = hash_seq_search(&scan)) != NULL)
	{
		if (!OidIsValid(relid) || facts->key.relid == relid)
			facts->valid = false;
	}
}

static void
invalidate_all(Datum arg, int cache, uint32 hash)
{
	invalidate_table(arg, InvalidOid);
}

static void
create_cache(void)
{
	HASHCTL control = {.keysize = sizeof(PxTableKey), .entrysize = sizeof(PxTableFacts)};

	tables = hash_create("pxrescan remote facts", 64, &control, HASH_ELEM | HASH_BLOBS);
	CacheRegisterRelcacheCallback(invalidate_table, (Datum) 0);
	CacheRegisterSyscacheCallback(FOREIGNSERVEROID, invalidate_all, (Datum) 0);
	CacheRegisterSyscacheCallback(USERMAPPINGOID, invalidate_all, (Datum) 0);
}

/* Returns NULL if nothing current is known. */
const PxTableFacts *
px_find_facts(Oid relid, Oid userid)
{
	PxTableKey key = {relid, userid};
	PxTableFacts *facts = tables ? hash_search(tables, &key, HASH_FIND, NULL) : NULL;

	if (facts == NULL || !facts->valid ||
		TimestampDifferenceExceeds(facts->learned_at, GetCurrentTimestamp(),
								   px_facts_lifetime * 1000))
		return NULL;
	return facts;
}

const PxShapeFacts *
px_find_shape(const PxTableFacts *facts, uint32 shape)
{
	for (int i = 0; facts != NULL && i < Min(facts->nshapes, PX_MAX_SHAPES); i++)
	{
		if (facts->shapes[i].shape == shape)
			return &facts->shapes[i];
	}
	return NULL;
}

/* Does a condition on these columns mean the same here and on the shard? */
bool
px_columns_agree(const PxTableFacts *facts, const List *same_type, const List *same_order)
{
	const ListCell *lc;

	foreach(lc, same_type)
	{
		if (!bms_is_member(lfirst_int(lc), facts->same_type))
			return false;
	}
	foreach(lc, same_order)
	{
		if (!bms_is_member(lfirst_int(lc), facts->same_order))
			return false;
	}
	return true;
}

/* Copies the facts, which must not themselves be in the cache. */
void
px_store_facts(const PxTableFacts *facts)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	Bitmapset *same_type = bms_copy(facts->same_type);
	Bitmapset *same_order = bms_copy(facts->same_order);
	PxTableFacts *entry;
	bool found;

	MemoryContextSwitchTo(caller);
	if (tables == NULL)
		create_cache();
	entry = hash_search(tables, &facts->key, HASH_ENTER, &found);
	if (found)
	{
		bms_free(entry->same_type);
		bms_free(entry->same_order);
	}
	*entry = *facts;
	entry->valid = true;
	entry->same_type = same_type;
	entry->same_order = same_order;
}
