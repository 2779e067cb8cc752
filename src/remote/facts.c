/*
 * facts.c
 *	  This backend's cache of facts about remote tables.
 *
 * Facts last for pxrescan.facts_lifetime, or until the foreign table, a server, a user
 * mapping or an enum changes here.  They are only a guess until stamp.c has checked them
 * in the transaction.  Invalidation can come at any catalog access, so it only marks
 * entries: a pointer to one stays good until the next store.
 */
#include "postgres.h"

#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "remote/builtins.h"
#include "remote/facts.h"
#include "remote/xact.h"
#include "settings.h"

typedef struct Entry
{
	PxTableFacts facts; /* begins with the hash key */
	bool is_valid;
} Entry;

static HTAB *tables;

static void
invalidate_table(Datum arg, Oid relid)
{
	HASH_SEQ_STATUS scan;
	Entry *entry;

	hash_seq_init(&scan, tables);
	while ((entry = hash_seq_search(&scan)) != NULL)
	{
		if (!OidIsValid(relid) || entry->facts.key.relid == relid)
			entry->is_valid = false;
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
	HASHCTL control = {.keysize = sizeof(PxTableKey), .entrysize = sizeof(Entry)};

	tables = hash_create("pxrescan remote facts", 64, &control, HASH_ELEM | HASH_BLOBS);
	CacheRegisterRelcacheCallback(invalidate_table, (Datum) 0);
	CacheRegisterSyscacheCallback(FOREIGNSERVEROID, invalidate_all, (Datum) 0);
	CacheRegisterSyscacheCallback(USERMAPPINGOID, invalidate_all, (Datum) 0);
	CacheRegisterSyscacheCallback(ENUMOID, invalidate_all, (Datum) 0);
}

/* Whatever its age.  Returns NULL if there is none, or it has been invalidated. */
static Entry *
find_entry(const PxTableKey *table)
{
	Entry *entry = tables ? hash_search(tables, table, HASH_FIND, NULL) : NULL;

	return entry != NULL && entry->is_valid ? entry : NULL;
}

/* Returns NULL if nothing current is known.  The result is good until the next store. */
const PxTableFacts *
px_find_facts(Oid relid, Oid userid)
{
	const Entry *entry = find_entry(&(PxTableKey){relid, userid});

	if (entry == NULL ||
		(entry->facts.is_provisional &&
		 entry->facts.stamp.checked_in != px_lock_epoch()) ||
		TimestampDifferenceExceeds(entry->facts.learned_at, GetCurrentTimestamp(),
								   px_facts_lifetime * 1000))
		return NULL;
	return &entry->facts;
}

/* Returns NULL if the shape has not been surveyed, or "facts" is NULL. */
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

/* How alike the column and its declaration were found to be. */
PxAgreement
px_agreement_of(const PxTableFacts *facts, AttrNumber attno)
{
	Assert(attno > 0);
	return attno <= list_length(facts->agreement)
			   ? list_nth_int(facts->agreement, attno - 1)
			   : PX_AGREE_IN_NOTHING;
}

/* Would the condition give the same result in either place? */
bool
px_condition_holds(const PxTableFacts *facts, const PxConditionPlan *condition)
{
	ListCell *lc;

	foreach(lc, condition->columns)
	{
		if (px_agreement_of(facts, (AttrNumber) lfirst_int(lc)) < condition->needs)
			return false;
	}
	return condition->needs != PX_AGREE_NEVER &&
		   (facts->same_encoding || !condition->needs_encoding) &&
		   (facts->same_locale || !condition->needs_locale) &&
		   (facts->has_ctids || !condition->needs_ctid) &&
		   (facts->major == PG_MAJORVERSION_NUM || !condition->needs_version) &&
		   facts->major >= condition->oldest_major &&
		   !OidIsValid(px_missing_builtin(facts->major, condition->functions));
}

/* May all the PxConditionPlans that stock evaluates at "from" go to the other place? */
bool
px_can_move(const PxTableFacts *facts, const List *conditions, PxPlace from)
{
	const ListCell *lc;

	foreach(lc, conditions)
	{
		const PxConditionPlan *condition = lfirst(lc);

		if (condition->place == from && !px_condition_holds(facts, condition))
			return false;
	}
	return true;
}

/* Returns a copy whose lists are in the current memory context. */
PxTableFacts
px_copy_facts(const PxTableFacts *facts)
{
	PxTableFacts copy = *facts;

	copy.agreement = list_copy(facts->agreement);
	copy.misfits = list_copy(facts->misfits);
	copy.indexed = list_copy(facts->indexed);
	return copy;
}

/* Caches a copy of the facts, which must not themselves be in the cache. */
void
px_store_facts(const PxTableFacts *facts)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	PxTableFacts copy = px_copy_facts(facts);
	Entry *entry;
	bool found;

	MemoryContextSwitchTo(caller);
	if (tables == NULL)
		create_cache();
	entry = hash_search(tables, &facts->key, HASH_ENTER, &found);
	Assert(facts != &entry->facts);
	if (found)
	{
		list_free(entry->facts.agreement);
		list_free(entry->facts.misfits);
		list_free(entry->facts.indexed);
	}
	*entry = (Entry){copy, true};
}

/* Did the last survey find it so, however long ago that was? */
bool
px_was_found_volatile(const PxTableKey *table)
{
	const Entry *entry = find_entry(table);

	return entry != NULL && entry->facts.kind == PX_VOLATILE_RELATION;
}

/* Has the table been found to have that stamp, under a lock that is still held? */
bool
px_stamp_is_checked(const PxTableKey *table, const PxStamp *stamp)
{
	const Entry *entry = find_entry(table);

	return entry != NULL && entry->facts.kind >= PX_DERIVED_RELATION &&
		   entry->facts.stamp.value == stamp->value &&
		   entry->facts.stamp.checked_in == px_lock_epoch();
}

/* Records that the stamp has been checked.  If it failed, its facts are dropped. */
void
px_note_check(const PxTableKey *table, const PxStamp *stamp, bool has_passed)
{
	Entry *entry = find_entry(table);

	if (entry == NULL || entry->facts.stamp.value != stamp->value)
		return;
	entry->is_valid = has_passed;
	entry->facts.stamp.checked_in = px_lock_epoch();
}

static PxShapeFacts *
cached_shape(const PxTableKey *table, uint32 shape)
{
	return unconstify(PxShapeFacts *,
					  px_find_shape(px_find_facts(table->relid, table->userid), shape));
}

/* Adds what a run has measured to the facts of a shape, if those are still cached. */
void
px_store_times(const PxTableKey *table, uint32 shape, const PxSearchTimes *times)
{
	PxShapeFacts *facts = cached_shape(table, shape);

	if (facts == NULL)
		return;
	facts->is_measured = true;
	facts->measured = *times;
}

/* The same for the size of a key's rows.  "query" tells those of one shape apart. */
void
px_store_size(const PxTableKey *table, uint32 shape, uint32 query, double bytes_per_key)
{
	PxShapeFacts *facts = cached_shape(table, shape);

	if (facts == NULL)
		return;
	facts->sized_query = query;
	facts->bytes_per_key = bytes_per_key;
}

/* What px_store_size() was given, or 0. */
double
px_find_size(const PxTableKey *table, uint32 shape, uint32 query)
{
	const PxShapeFacts *facts = cached_shape(table, shape);

	return facts != NULL && facts->sized_query == query ? facts->bytes_per_key : 0;
}
