/*
 * cache.c
 *	  Stores keys and their rows, within a budget.
 *
 * Nothing is freed singly: when the cache is full it is flushed whole.  That
 * lets small pieces be packed into blocks with no overhead of their own.
 *
 * What is stored between two flushes is a generation.  A flushed one is retired
 * until its last reader is closed, and meanwhile counts against the budget.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "executor/cache.h"
#include "executor/spool.h"
#include "nodes.h"

/*
 * ------------------------------------------------------------
 * Turns the values of a key into bytes, and back.
 *
 * Keys are compared as bytes, because 1.0 and 1.00 are equal but a remote query
 * can tell them apart, and because not every type has an equality operator.
 *
 * Each value is a word with its size, or NULL_SIZE, and then its bytes, padded
 * with zeros to a whole word.  Values are detoasted, so that storage does not
 * show in the bytes, and can be used in place as Datums.
 * ------------------------------------------------------------
 */

#define WORD sizeof(int64)
#define NULL_SIZE (-1)

/* Describes the expressions at those positions. */
void
px_init_params(PxParamSet *set, const List *exprs, const List *positions)
{
	const ListCell *lc;

	*set = (PxParamSet){.params = palloc(list_length(positions) * sizeof(PxParam))};
	foreach(lc, positions)
	{
		PxParam *param = &set->params[set->count++];
		Node *expr = list_nth(exprs, lfirst_int(lc));
		Oid output;
		bool is_varlena;

		param->position = lfirst_int(lc);
		param->type = exprType(expr);
		get_typlenbyval(param->type, &param->typlen, &param->typbyval);
		param->is_array = OidIsValid(get_base_element_type(param->type));
		getTypeOutputInfo(param->type, &output, &is_varlena);
		fmgr_info(output, &param->output);
		set->exprs = lappend(set->exprs, expr);
		set->reads = bms_join(set->reads, px_exec_params_of(expr));
	}
}

/* Returns where the value's bytes go. */
static char *
append_room(StringInfo key_bytes, int64 size)
{
	int length = (int) (WORD + TYPEALIGN(WORD, Max(size, 0)));
	char *start;

	if (key_bytes->len + length >= key_bytes->maxlen)
		enlargeStringInfo(key_bytes, length);
	start = key_bytes->data + key_bytes->len;
	key_bytes->len += length;
	*(int64 *) (start + length - WORD) = 0;
	*(int64 *) start = size;
	return start + WORD;
}

/* Adds a value to a key's bytes.  Detoasting it may leave garbage. */
void
px_append_value(StringInfo key_bytes, const PxParam *param, Datum value, bool isnull)
{
	if (isnull)
		append_room(key_bytes, NULL_SIZE);
	else if (param->typbyval)
	{
		Datum stored;

		/* The bits beyond a narrow value's width are not always the same. */
		store_att_byval(&stored, value, param->typlen);
		*(Datum *) append_room(key_bytes, sizeof(Datum)) =
			fetch_att(&stored, true, param->typlen);
	}
	else if (param->typlen == -1)
	{
		struct varlena *flat = PG_DETOAST_DATUM_PACKED(value);
		Size size = VARSIZE_ANY_EXHDR(flat);
		char *to = append_room(key_bytes, (int64) (VARHDRSZ + size));

		SET_VARSIZE(to, VARHDRSZ + size);
		memcpy(VARDATA(to), VARDATA_ANY(flat), size);
	}
	else
	{
		Size size = datumGetSize(value, false, param->typlen);

		memcpy(append_room(key_bytes, (int64) size), DatumGetPointer(value), size);
	}
}

/*
 * Replaces the bytes with those of the set's values.  "states" has an ExprState for
 * each, which works in the context's per-tuple memory.
 */
void
px_compute_key_bytes(StringInfo key_bytes, const PxParamSet *set, const List *states,
					 ExprContext *econtext)
{
	MemoryContext caller = MemoryContextSwitchTo(econtext->ecxt_per_tuple_memory);

	key_bytes->len = 0;
	for (int i = 0; i < set->count; i++)
	{
		bool isnull;
		Datum value = ExecEvalExpr(list_nth(states, i), econtext, &isnull);

		px_append_value(key_bytes, &set->params[i], value, isnull);
	}
	MemoryContextSwitchTo(caller);
}

/* Reads one value, which points into the bytes.  Returns where the next starts. */
const char *
px_read_value(const char *key_bytes, const PxParam *param, Datum *value, bool *isnull)
{
	int64 size = *(const int64 *) key_bytes;

	key_bytes += WORD;
	*isnull = size == NULL_SIZE;
	if (*isnull)
		*value = (Datum) 0;
	else
		*value =
			param->typbyval ? *(const Datum *) key_bytes : PointerGetDatum(key_bytes);
	return key_bytes + TYPEALIGN(WORD, Max(size, 0));
}

/* Returns the text of a value that is not NULL. */
char *
px_print_value(const PxParam *param, Datum value)
{
	return OutputFunctionCall(unconstify(FmgrInfo *, &param->output), value);
}

/* Puts the text of each value at its position.  Needs the transmission modes. */
void
px_print_key_bytes(const PxParamSet *set, const char *key_bytes, const char **values)
{
	for (int i = 0; i < set->count; i++)
	{
		const PxParam *param = &set->params[i];
		Datum value;
		bool isnull;

		key_bytes = px_read_value(key_bytes, param, &value, &isnull);
		values[param->position] = isnull ? NULL : px_print_value(param, value);
	}
}

/* The look-ups that the values call for: one, or one for each element of their arrays. */
int
px_lookups_in_key_bytes(const PxParamSet *set, const char *key_bytes)
{
	int lookups = 0;

	for (int i = 0; i < set->count; i++)
	{
		Datum value;
		bool isnull;

		key_bytes = px_read_value(key_bytes, &set->params[i], &value, &isnull);
		if (set->params[i].is_array && !isnull)
		{
			const ArrayType *array = (ArrayType *) DatumGetPointer(value);

			lookups += ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
		}
	}
	return Max(lookups, 1);
}

/* The bytes of the values themselves, in a key of that size. */
Size
px_payload_of_key_bytes(const PxParamSet *set, Size size)
{
	return size - set->count * WORD;
}

/* Of a key that holds one value, which is passed by value.  NULL gives 0. */
Datum
px_sole_value(const char *key_bytes)
{
	return *(const int64 *) key_bytes == NULL_SIZE ? (Datum) 0
												   : *(const Datum *) (key_bytes + WORD);
}

/* Can these parameters be read without setting off an InitPlan? */
bool
px_params_are_ready(const Bitmapset *ids, const EState *estate)
{
	int id = -1;

	while ((id = bms_next_member(ids, id)) >= 0)
	{
		if (estate->es_param_exec_vals[id].execPlan != NULL)
			return false;
	}
	return true;
}

/*
 * ------------------------------------------------------------
 * The hash table of keys, their rows, and the readers of those.
 * ------------------------------------------------------------
 */

#define FIRST_BLOCK_SIZE 2048
#define MAX_BLOCK_SIZE 32768

/* Converting a row again costs more than keeping it, from about so many uses on. */
#define USES_BEFORE_KEEPING 4

/* The key's size is kept in its entry, so that four buckets fit a cache line. */
typedef struct Bucket
{
	const void *key; /* a PxEntry, though lookups pass a StringInfoData */
	uint32 hash;
	char status;
} Bucket;

/* The size of a key that has one value, which is passed by value. */
#define SMALL_KEY (2 * WORD)

static inline uint32
hash_key_bytes(const StringInfoData *key)
{
	const uint64 *words = (const uint64 *) key->data;

	if (key->len == SMALL_KEY)
		return murmurhash32((uint32) words[1] ^ murmurhash32((uint32) (words[1] >> 32)));
	return hash_bytes((const unsigned char *) key->data, key->len);
}

static inline bool
has_key_bytes(const PxEntry *entry, const StringInfoData *key)
{
	if (entry->key_size != (uint32) key->len)
		return false;

	/* With a constant size, the compiler can inline memcmp(). */
	return (key->len == SMALL_KEY ? memcmp(entry->key, key->data, SMALL_KEY)
								  : memcmp(entry->key, key->data, key->len)) == 0;
}

#define SH_PREFIX px_keys
#define SH_ELEMENT_TYPE Bucket
#define SH_KEY_TYPE const void *
#define SH_KEY key
#define SH_HASH_KEY(table, key) hash_key_bytes(key)
#define SH_EQUAL(table, a, b) has_key_bytes(a, b)
#define SH_STORE_HASH
#define SH_GET_HASH(table, bucket) ((bucket)->hash)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

typedef struct PxGeneration
{
	MemoryContext memory; /* holds this struct too */
	Size used;
	int nreaders;
	px_keys_hash *table;
	PxEntry *newest;
	char *free_space;
	Size free_size;
	Size block_size;

} PxGeneration;

struct PxCache
{
	MemoryContext owner;
	int nbatched;
	Size budget;
	PxGeneration *current; /* NULL if nothing is stored */
	Size retired;		   /* the bytes that retired generations use */
	uint64 flushes;
	dlist_head readers;
};

/* Makes an empty cache, which lasts as long as the current memory context. */
PxCache *
px_create_cache(int nbatched, Size budget)
{
	PxCache *cache = palloc(sizeof(PxCache));

	*cache =
		(PxCache){.owner = CurrentMemoryContext, .nbatched = nbatched, .budget = budget};
	dlist_init(&cache->readers);
	return cache;
}

/* The bytes that it may now use.  Retired rows never leave it less than a quarter. */
Size
px_cache_budget(const PxCache *cache)
{
	return cache->budget - Min(cache->retired, cache->budget / 4 * 3);
}

/* The bytes that a flush would make available. */
Size
px_cache_used(const PxCache *cache)
{
	return cache->current ? cache->current->used : 0;
}

/* How often it has been flushed.  An entry is good for as long as this stays the same. */
uint64
px_cache_flushes(const PxCache *cache)
{
	return cache->flushes;
}

static PxGeneration *
create_generation(MemoryContext owner)
{
	MemoryContext memory =
		AllocSetContextCreate(owner, "pxrescan cache", ALLOCSET_DEFAULT_SIZES);
	PxGeneration *generation = MemoryContextAlloc(memory, sizeof(PxGeneration));

	*generation = (PxGeneration){.memory = memory,
								 .table = px_keys_create(memory, 32, NULL),
								 .block_size = FIRST_BLOCK_SIZE};
	return generation;
}

static void *
allocate(PxGeneration *generation, Size size)
{
	void *piece;

	size = MAXALIGN(size);
	generation->used += size;
	if (size > generation->free_size)
	{
		if (size > generation->block_size / 8)
			return MemoryContextAllocHuge(generation->memory, size);
		generation->free_space =
			MemoryContextAlloc(generation->memory, generation->block_size);
		generation->free_size = generation->block_size;
		generation->block_size = Min(2 * generation->block_size, MAX_BLOCK_SIZE);
	}
	piece = generation->free_space;
	generation->free_space += size;
	generation->free_size -= size;
	return piece;
}

/* Returns NULL if the key, as px_compute_key_bytes() gave it, has no entry. */
PxEntry *
px_cache_find(PxCache *cache, const StringInfoData *key)
{
	const Bucket *bucket =
		cache->current ? px_keys_lookup(cache->current->table, key) : NULL;

	return bucket ? (PxEntry *) bucket->key : NULL;
}

static void
create_entry(PxCache *cache, Bucket *bucket, const StringInfoData *key)
{
	PxGeneration *generation = cache->current;
	Size state_size = (cache->nbatched + 3) / 4;
	PxEntry *entry = allocate(generation, offsetof(PxEntry, key) + key->len + state_size);

	memset(entry, 0, offsetof(PxEntry, key));
	entry->key_size = key->len;
	memcpy(entry->key, key->data, key->len);
	memset(entry->key + key->len, 0, state_size);
	bucket->key = entry;
	generation->used += 2 * sizeof(Bucket); /* the table is half empty after it grows */

	if (generation->newest != NULL)
		generation->newest->next = entry;
	generation->newest = entry;
}

/*
 * Finds or makes the key's entry, even if that exceeds the budget.  It counts a use,
 * which may be real or predicted.
 */
PxEntry *
px_cache_enter(PxCache *cache, const StringInfoData *key)
{
	Bucket *bucket;
	PxEntry *entry;
	bool found;

	if (cache->current == NULL)
		cache->current = create_generation(cache->owner);
	bucket = px_keys_insert(cache->current->table, key, &found);
	if (!found)
		create_entry(cache, bucket, key);
	entry = (PxEntry *) bucket->key;
	entry->uses += entry->uses < USES_BEFORE_KEEPING;
	return entry;
}

static inline void
set_state_bits(PxEntry *entry, int batched, PxKeyState state)
{
	uint8 *bits = (uint8 *) &entry->key[entry->key_size + batched / 4];

	Assert(state < 4);
	*bits = (*bits & ~(3 << (batched % 4 * 2))) | (state << (batched % 4 * 2));
}

/*
 * Marks an unknown key as asked of the batched scan.  Returns true if it is new to the
 * batch.
 */
bool
px_mark_asked(PxEntry *entry, int batched, uint16 batch)
{
	bool is_new = entry->batch != batch;

	Assert(px_key_state(entry, batched) == PX_KEY_UNKNOWN);
	set_state_bits(entry, batched, PX_KEY_ASKED);
	entry->batch = batch;
	return is_new;
}

static PxAnswer *
add_answer(PxCache *cache, PxEntry *entry, int batched, int form)
{
	PxAnswer *answer = allocate(cache->current, sizeof(PxAnswer));

	*answer = (PxAnswer){.next = entry->answers, .batched = batched, .form = form};
	entry->answers = answer;
	return answer;
}

/* Would one more row of that size leave the key with too much of the cache? */
bool
px_would_be_oversized(const PxCache *cache, const PxAnswer *answer, Size size)
{
	return (answer ? answer->bytes : 0) + size > px_cache_budget(cache) / 4;
}

/* Returns room for a packed row of a key that is asked, or NULL if the cache is full. */
char *
px_cache_add_row(PxCache *cache, PxEntry *entry, int batched, int form, Size size)
{
	PxGeneration *generation = cache->current;
	PxAnswer *answer = px_find_answer(entry, batched);
	Size in_memory = offsetof(PxRow, packed) + size;
	PxRow *row;

	Assert(px_key_state(entry, batched) == PX_KEY_ASKED);
	if (generation->used + in_memory > px_cache_budget(cache))
		return NULL;
	if (answer == NULL)
		answer = add_answer(cache, entry, batched, form);

	row = allocate(generation, in_memory);
	row->next = NULL;
	row->tuple = NULL;
	*(answer->last ? &answer->last->next : &answer->first) = row;
	answer->last = row;
	answer->bytes += in_memory;
	answer->nrows++;
	return row->packed;
}

/* Makes a key that is asked oversized, but keeps the rows that it has so far. */
void
px_cut_entry_short(PxEntry *entry, int batched)
{
	Assert(px_key_state(entry, batched) == PX_KEY_ASKED &&
		   px_find_answer(entry, batched));
	set_state_bits(entry, batched, PX_KEY_FAILED);
}

/* Leaves a key that was cut short oversized, and without rows. */
void
px_drop_first_rows(PxEntry *entry, int batched)
{
	PxAnswer *answer = px_find_answer(entry, batched);

	*answer = (PxAnswer){.next = answer->next, .batched = batched};
}

static void
unlink_answer(PxEntry *entry, int batched)
{
	PxAnswer **link = &entry->answers;

	while (*link != NULL && (*link)->batched != batched)
		link = &(*link)->next;
	if (*link != NULL)
		*link = (*link)->next;
}

/*
 * Gives a key that is asked its outcome.  Unless it is answered its rows are dropped,
 * since a part must not pass for the whole.
 */
void
px_settle_entry(PxCache *cache, PxEntry *entry, int batched, PxKeyState state)
{
	Assert(px_key_state(entry, batched) == PX_KEY_ASKED && state != PX_KEY_ASKED);
	set_state_bits(entry, batched, state == PX_KEY_OVERSIZED ? PX_KEY_FAILED : state);
	if (state == PX_KEY_ANSWERED)
		return;
	unlink_answer(entry, batched);
	if (state == PX_KEY_OVERSIZED)
		add_answer(cache, entry, batched, 0);
}

/*
 * Takes an answered key's rows from it, though an open reader keeps them.  It then counts
 * as failed, so that it is in no later batch.
 */
void
px_use_up_entry(PxEntry *entry, int batched)
{
	Assert(px_key_state(entry, batched) == PX_KEY_ANSWERED);
	set_state_bits(entry, batched, PX_KEY_FAILED);
	unlink_answer(entry, batched);
}

/* Forgets every key.  Open readers go on with the rows that they have. */
void
px_cache_flush(PxCache *cache)
{
	PxGeneration *generation = cache->current;

	cache->current = NULL;
	cache->flushes++;
	if (generation != NULL && generation->nreaders > 0)
		cache->retired += generation->used;
	else if (generation != NULL)
		MemoryContextDelete(generation->memory);
}

/* Begins to read the rows that a key has here.  The reader must be closed. */
void
px_open_reader(PxCache *cache, PxReader *reader, const PxEntry *entry, int batched)
{
	Assert(reader->generation == NULL);
	Assert(px_key_state(entry, batched) == PX_KEY_ANSWERED ||
		   px_is_cut_short(entry, batched));
	reader->generation = cache->current;
	reader->generation->nreaders++;
	reader->answer = px_find_answer(entry, batched);
	reader->current = NULL;
	reader->keeps_tuples = entry->uses >= USES_BEFORE_KEEPING;
	dlist_push_head(&cache->readers, &reader->link);
}

/* Returns the next row, or NULL after the last or if the reader has been closed. */
const PxRow *
px_read_row(PxReader *reader)
{
	PxRow *row;

	if (reader->answer == NULL)
		return NULL;
	row = reader->current ? reader->current->next : reader->answer->first;
	if (row != NULL)
		reader->current = row;
	return row;
}

/* Keeps a copy with the row just read, unless the room is better kept for new keys. */
void
px_keep_tuple(PxCache *cache, PxReader *reader, HeapTuple tuple)
{
	PxGeneration *generation = reader->generation;
	HeapTuple copy;

	if (generation != cache->current ||
		generation->used + tuple->t_len > px_cache_budget(cache) / 4 * 3)
		return;
	copy = allocate(generation, HEAPTUPLESIZE + tuple->t_len);
	*copy = *tuple;
	copy->t_data = (HeapTupleHeader) ((char *) copy + HEAPTUPLESIZE);
	memcpy(copy->t_data, tuple->t_data, tuple->t_len);
	reader->current->tuple = copy;
}

/* Goes back to before the first row, or returns false if the reader is closed. */
bool
px_rewind_reader(PxReader *reader)
{
	reader->current = NULL;
	return reader->generation != NULL;
}

/* Closes the reader, if it is open.  Its rows may be freed. */
void
px_close_reader(PxCache *cache, PxReader *reader)
{
	PxGeneration *generation = reader->generation;

	if (generation == NULL)
		return;
	dlist_delete(&reader->link);
	reader->generation = NULL;
	reader->answer = NULL;
	if (--generation->nreaders == 0 && generation != cache->current)
	{
		Assert(cache->retired >= generation->used);
		cache->retired -= generation->used;
		MemoryContextDelete(generation->memory);
	}
}

/* Closes every reader that is open. */
void
px_close_readers(PxCache *cache)
{
	while (!dlist_is_empty(&cache->readers))
		px_close_reader(cache, dlist_head_element(PxReader, link, &cache->readers));
	Assert(cache->retired == 0);
}
