/*
 * facts.c
 *	  This backend's cache of facts about remote tables.
 *
 * Facts last for pxrescan.facts_lifetime, or until the foreign table, a server, a user
 * mapping or an enum changes here.  They are only a guess until stamp.c has checked them
 * in the transaction, so those that another backend has learned serve as well as our own.
 * Invalidation can come at any catalog access, so it only marks entries: a pointer to one
 * stays good, and the lists in it until the table's facts are next looked for or stored.
 */
#include "postgres.h"

#include "access/transam.h"
#include "common/hashfn.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "remote/facts.h"
#include "remote/xact.h"
#include "settings.h"

/*
 * ------------------------------------------------------------
 * The built-in functions of PostgreSQL versions older than ours.
 *
 * postgres_fdw takes every shard to have all of ours.  Work that stock does here must not
 * fail on one that does not.  A function keeps its OID from one version to the next, but
 * the OID of one that is removed may be used again, so the names must match too.
 * ------------------------------------------------------------
 */

typedef struct Catalog
{
	bool is_complete;
	uint32 *names; /* a hash of each function's, by OID */
} Catalog;

/* By major version.  They never go out of date. */
static Catalog catalogs[PG_MAJORVERSION_NUM];

static uint32
hash_of_name(const char *name)
{
	return string_hash(name, NAMEDATALEN);
}

/* Is there no need to ask a shard of that version? */
bool
px_knows_builtins(int major)
{
	return major >= PG_MAJORVERSION_NUM || catalogs[major].is_complete;
}

/* Notes a function of an older version. */
void
px_store_builtin(int major, Oid function, const char *name)
{
	Catalog *catalog = &catalogs[major];

	if (catalog->names == NULL)
		catalog->names = MemoryContextAllocZero(TopMemoryContext,
												FirstGenbkiObjectId * sizeof(uint32));
	if (function < FirstGenbkiObjectId)
		catalog->names[function] = hash_of_name(name);
}

/* To be called once all that version's functions have been stored. */
void
px_complete_builtins(int major)
{
	catalogs[major].is_complete = catalogs[major].names != NULL;
}

/* The first of these built-in functions that the version is not known to have, if any. */
Oid
px_missing_builtin(int major, const List *functions)
{
	const ListCell *lc;

	foreach(lc, major < PG_MAJORVERSION_NUM ? functions : NIL)
	{
		Oid function = lfirst_oid(lc);

		if (!catalogs[major].is_complete ||
			catalogs[major].names[function] != hash_of_name(get_func_name(function)))
			return function;
	}
	return InvalidOid;
}

/*
 * ------------------------------------------------------------
 * Stores, finds and expires the facts.
 * ------------------------------------------------------------
 */

typedef struct Entry
{
	PxTableFacts facts; /* begins with the hash key */
	bool is_valid;
	uint64 version;		   /* of the shared record that was last seen */
	uint64 latest_version; /* of any, when that was last looked for */
} Entry;

/* Facts are learned again once the table has doubled or halved, and by more than this. */
#define FEW_PAGES 16

/* The fields of PxTableFacts that are lists of integers. */
static const Size lists[] = {offsetof(PxTableFacts, matches),
							 offsetof(PxTableFacts, mismatches),
							 offsetof(PxTableFacts, indexed)};

static HTAB *tables;

static List **
list_in(PxTableFacts *facts, Size number)
{
	return (List **) ((char *) facts + lists[number]);
}

static void
invalidate_table(Oid relid)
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
create_cache(void)
{
	HASHCTL control = {.keysize = sizeof(PxTableKey), .entrysize = sizeof(Entry)};

	tables = hash_create("pxrescan remote facts", 64, &control, HASH_ELEM | HASH_BLOBS);
	px_watch_declarations(invalidate_table);
}

/* Whatever its age.  Returns NULL if there is none, or it has been invalidated. */
static Entry *
find_entry(const PxTableKey *table)
{
	Entry *entry = tables ? hash_search(tables, table, HASH_FIND, NULL) : NULL;

	return entry != NULL && entry->is_valid ? entry : NULL;
}

/* Returns a copy whose lists are in the current memory context. */
PxTableFacts
px_copy_facts(const PxTableFacts *facts)
{
	PxTableFacts copy = *facts;

	for (Size i = 0; i < lengthof(lists); i++)
		*list_in(&copy, i) = list_copy(*list_in(&copy, i));
	return copy;
}

static Entry *
store_locally(const PxTableFacts *facts)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	PxTableFacts copy = px_copy_facts(facts);
	Entry *entry;
	bool found;

	MemoryContextSwitchTo(caller);
	entry = hash_search(tables, &facts->key, HASH_ENTER, &found);
	Assert(facts != &entry->facts);
	for (Size i = 0; found && i < lengthof(lists); i++)
		list_free(*list_in(&entry->facts, i));
	if (found && copy.settled_latency_us == 0)
		copy.settled_latency_us = entry->facts.settled_latency_us;
	*entry = (Entry){copy, true, found ? entry->version : 0};
	return entry;
}

/* A failure to learn anything may have been this backend's alone. */
static void
share_facts(Entry *entry)
{
	StringInfoData record;

	if (entry->facts.is_provisional || entry->facts.kind == PX_UNVERIFIED)
		return;
	initStringInfo(&record);
	appendBinaryStringInfo(&record, (char *) &entry->facts, sizeof(PxTableFacts));
	for (Size i = 0; i < lengthof(lists); i++)
	{
		const List *list = *list_in(&entry->facts, i);
		int length = list_length(list);

		appendBinaryStringInfo(&record, (char *) &length, sizeof(int));
		for (int j = 0; j < length; j++)
			appendBinaryStringInfo(&record, (char *) &(int){list_nth_int(list, j)},
								   sizeof(int));
	}
	px_share_record(PX_RECORD_OF_FACTS, &entry->facts.key, entry->facts.declaration,
					&record, &entry->version);
	pfree(record.data);
}

/* Caches a copy of the facts, which must not themselves be in the cache. */
void
px_store_facts(const PxTableFacts *facts)
{
	if (tables == NULL)
		create_cache();
	share_facts(store_locally(facts));
}

static bool
has_expired(const PxTableFacts *facts)
{
	return (facts->is_provisional && facts->stamp.checked_in != px_lock_epoch()) ||
		   TimestampDifferenceExceeds(facts->learned_at, GetCurrentTimestamp(),
									  px_facts_lifetime * 1000);
}

/* What the other backend has checked or measured for its own queries is left out. */
static PxTableFacts *
unpack_facts(char *record)
{
	PxTableFacts *facts = (PxTableFacts *) record;
	const int *next = (int *) (facts + 1);

	for (Size i = 0; i < lengthof(lists); i++)
	{
		*list_in(facts, i) = NIL;
		for (int left = *next++; left > 0; left--)
			*list_in(facts, i) = lappend_int(*list_in(facts, i), *next++);
	}
	facts->stamp.checked_in = 0;
	for (int i = 0; i < PX_MAX_SHAPES; i++)
	{
		facts->shapes[i].nmeasured = 0;
		facts->shapes[i].bytes_per_key = 0;
	}
	return facts;
}

/*
 * Facts that this backend has dropped are not taken back from another.  Nor are ours
 * replaced while they are checked, since that check would have to be made again.
 */
static void
adopt_shared_facts(const PxTableKey *table)
{
	Entry *old = hash_search(tables, table, HASH_FIND, NULL);
	uint64 version = old != NULL ? old->version : 0;
	char *record;
	const PxTableFacts *facts;

	if (old != NULL &&
		(old->latest_version == px_latest_version() ||
		 (old->is_valid && old->facts.stamp.checked_in == px_lock_epoch())))
		return;
	if (old != NULL)
		old->latest_version = px_latest_version();
	record = px_read_newer_record(PX_RECORD_OF_FACTS, table, &version);
	if (record == NULL)
		return;
	facts = unpack_facts(record);
	if (!has_expired(facts) && px_knows_builtins(facts->major) &&
		(old == NULL || facts->learned_at > old->facts.learned_at ||
		 (facts->learned_at == old->facts.learned_at && old->is_valid)))
		store_locally(facts)->version = version;
}

/* Returns NULL if nothing current is known.  The table must be locked. */
const PxTableFacts *
px_find_facts(Oid relid, Oid userid)
{
	PxTableKey table = {relid, userid};
	const Entry *entry;

	if (tables == NULL)
		create_cache();
	adopt_shared_facts(&table);
	entry = find_entry(&table);
	return entry != NULL && !has_expired(&entry->facts) ? &entry->facts : NULL;
}

/* Has the table described again if it has quite another size than when it last was. */
void
px_expire_facts_unless_of_size(const PxTableKey *table, double pages)
{
	Entry *entry = find_entry(table);

	if (entry != NULL &&
		Max(pages, entry->facts.pages) > 2 * Min(pages, entry->facts.pages) + FEW_PAGES)
		entry->facts.is_provisional = true;
}

/*
 * Takes in how long the table's server took to answer.  Delays only ever add to that, so
 * the least counts.  Plans go by it only once there are two, and only by its magnitude,
 * so that chance does not change them.
 */
void
px_note_latency(const PxTableKey *table, double latency_us)
{
	Entry *entry = find_entry(table);
	double settled_us = PX_DEFAULT_LATENCY_US;

	if (entry == NULL || latency_us <= 0)
		return;
	entry->facts.latency_us = Min(entry->facts.latency_us, latency_us);
	while (2 * settled_us <= entry->facts.latency_us)
		settled_us *= 2;
	if (settled_us != entry->facts.settled_latency_us)
	{
		entry->facts.settled_latency_us = settled_us;
		share_facts(entry);
	}
}

/* Returns NULL if the shape has not been described, or "facts" is NULL. */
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
PxColumnMatch
px_column_match(const PxTableFacts *facts, AttrNumber attno)
{
	Assert(attno > 0);
	return attno <= list_length(facts->matches) ? list_nth_int(facts->matches, attno - 1)
												: PX_AGREE_IN_NOTHING;
}

/* Would the condition give the same result in either place? */
bool
px_condition_holds(const PxTableFacts *facts, const PxConditionPlan *condition)
{
	ListCell *lc;

	foreach(lc, condition->columns)
	{
		if (px_column_match(facts, (AttrNumber) lfirst_int(lc)) < condition->needs)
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

/* Do the facts bear out what the assumption asks of its table? */
bool
px_assumption_holds(const PxTableFacts *facts, const PxAssumptionPlan *assumption)
{
	return facts->kind >=
			   (assumption->uses_time_zone ? PX_STORED_RELATION : PX_DERIVED_RELATION) &&
		   px_can_move(facts, assumption->conditions, PX_LOCAL);
}

/* Did the last description find it so, however long ago that was? */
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
	const Entry *entry = find_entry(table);

	return unconstify(PxShapeFacts *, px_find_shape(entry ? &entry->facts : NULL, shape));
}

/*
 * Adds what a reply has shown to the facts of a shape, if those are still cached.  One
 * slow reply may be chance, so later runs go by the quicker of the last two.
 */
void
px_store_times(const PxTableKey *table, uint32 shape, const PxSearchTimes *times)
{
	PxShapeFacts *facts = cached_shape(table, shape);

	if (facts == NULL)
		return;
	facts->measured =
		(PxSearchTimes){Min(times->any_us, facts->last_measured.any_us),
						Min(times->each_us, facts->last_measured.each_us),
						Min(times->worst_us, facts->last_measured.worst_us)};
	facts->last_measured = *times;
	facts->nmeasured = Min(facts->nmeasured + 1, 2);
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
