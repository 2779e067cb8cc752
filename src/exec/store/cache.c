/*
 * cache.c
 *	  Stores keys and their rows, within a budget.
 *
 * Nothing is freed singly: when the cache is full it is flushed whole.  That
 * lets small pieces be packed into blocks with no overhead of their own.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "common/hashfn.h"
#include "utils/memutils.h"

#include "exec/store/cache.h"

#define FIRST_BLOCK_SIZE 2048
#define MAX_BLOCK_SIZE 32768

typedef struct Image
{
	const char *data;
	uint32 size;
} Image;

typedef struct Bucket
{
	Image key; /* points into a PxEntry */
	uint32 hash;
	char status;
} Bucket;

static inline uint32
hash_image(Image image)
{
	const uint64 *words = (const uint64 *) image.data;

	/* A single value that is passed by value. */
	if (image.size == 2 * sizeof(uint64))
		return murmurhash32((uint32) words[1] ^ murmurhash32((uint32) (words[1] >> 32)));
	return hash_bytes((const unsigned char *) image.data, (int) image.size);
}

static inline bool
same_image(Image a, Image b)
{
	const uint64 *left = (const uint64 *) a.data;
	const uint64 *right = (const uint64 *) b.data;

	if (a.size != b.size)
		return false;
	if (a.size == 2 * sizeof(uint64))
		return left[0] == right[0] && left[1] == right[1];
	return memcmp(a.data, b.data, a.size) == 0;
}

#define SH_PREFIX px_keys
#define SH_ELEMENT_TYPE Bucket
#define SH_KEY_TYPE Image
#define SH_KEY key
#define SH_HASH_KEY(table, key) hash_image(key)
#define SH_EQUAL(table, a, b) same_image(a, b)
#define SH_STORE_HASH
#define SH_GET_HASH(table, bucket) ((bucket)->hash)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

void
px_cache_init(PxCache *cache, int nleaves, Size budget)
{
	*cache =
		(PxCache){.nleaves = nleaves, .budget = budget, .owner = CurrentMemoryContext};
}

static void *
allocate(PxCache *cache, Size size)
{
	void *piece;

	size = MAXALIGN(size);
	cache->used += size;
	if (size > cache->free_size)
	{
		if (size > cache->block_size / 8)
			return MemoryContextAllocHuge(cache->memory, size);
		cache->free_space = MemoryContextAlloc(cache->memory, cache->block_size);
		cache->free_size = cache->block_size;
		cache->block_size = Min(2 * cache->block_size, MAX_BLOCK_SIZE);
	}
	piece = cache->free_space;
	cache->free_space += size;
	cache->free_size -= size;
	return piece;
}

static inline PxEntry *
entry_in(const Bucket *bucket)
{
	return (PxEntry *) (bucket->key.data - offsetof(PxEntry, key));
}

PxEntry *
px_cache_find(PxCache *cache, const StringInfoData *key)
{
	const Bucket *bucket =
		cache->table ? px_keys_lookup(cache->table, (Image){key->data, key->len}) : NULL;

	return bucket ? entry_in(bucket) : NULL;
}

/* Finds or makes the key's entry, even if that exceeds the budget. */
PxEntry *
px_cache_enter(PxCache *cache, const StringInfoData *key)
{
	Size state_size = (cache->nleaves + 3) / 4;
	Bucket *bucket;
	PxEntry *entry;
	bool found;

	if (cache->table == NULL)
	{
		cache->memory =
			AllocSetContextCreate(cache->owner, "pxrescan cache", ALLOCSET_DEFAULT_SIZES);
		cache->block_size = FIRST_BLOCK_SIZE;
		cache->table = px_keys_create(cache->memory, 32, NULL);
	}
	bucket = px_keys_insert(cache->table, (Image){key->data, key->len}, &found);
	if (found)
		return entry_in(bucket);

	entry = allocate(cache, offsetof(PxEntry, key) + key->len + state_size);
	memset(entry, 0, offsetof(PxEntry, key));
	entry->key_size = key->len;
	memcpy(entry->key, key->data, key->len);
	memset(entry->key + key->len, 0, state_size);
	bucket->key.data = entry->key;
	cache->used += 2 * sizeof(Bucket); /* the table is half empty after it grows */

	if (cache->newest != NULL)
		cache->newest->next = entry;
	cache->newest = entry;
	return entry;
}

/* Returns room for a packed row, or NULL if the cache is full. */
char *
px_cache_add_row(PxCache *cache, PxEntry *entry, int leaf, int form, Size size)
{
	PxAnswer *answer = px_find_answer(entry, leaf);
	PxRow *row;

	size += offsetof(PxRow, packed);
	if (cache->used + size > cache->budget)
		return NULL;
	if (answer == NULL)
	{
		answer = allocate(cache, sizeof(PxAnswer));
		*answer = (PxAnswer){.next = entry->answers, .leaf = leaf, .form = form};
		entry->answers = answer;
	}

	row = allocate(cache, size);
	row->next = NULL;
	row->tuple = NULL;
	*(answer->last ? &answer->last->next : &answer->first) = row;
	answer->last = row;
	answer->bytes += size;
	answer->nrows++;
	return row->packed;
}

/* Returns a copy in the cache, or NULL if the room is better kept for new keys. */
HeapTuple
px_cache_keep_tuple(PxCache *cache, HeapTuple tuple)
{
	HeapTuple copy;

	if (cache->used + tuple->t_len > cache->budget / 4 * 3 || cache->retired != NIL)
		return NULL;
	copy = allocate(cache, HEAPTUPLESIZE + tuple->t_len);
	*copy = *tuple;
	copy->t_data = (HeapTupleHeader) ((char *) copy + HEAPTUPLESIZE);
	memcpy(copy->t_data, tuple->t_data, tuple->t_len);
	return copy;
}

/* Drops what has arrived for a key, since a part must not pass for the whole. */
void
px_cache_forget(PxEntry *entry, int leaf, PxKeyState state)
{
	PxAnswer **link = &entry->answers;

	while (*link != NULL && (*link)->leaf != leaf)
		link = &(*link)->next;
	if (*link != NULL)
		*link = (*link)->next;
	px_set_key_state(entry, leaf, state);
}

void
px_cache_flush(PxCache *cache, bool being_read)
{
	if (cache->memory != NULL && being_read)
	{
		MemoryContext caller = MemoryContextSwitchTo(cache->owner);

		cache->retired = lappend(cache->retired, cache->memory);
		MemoryContextSwitchTo(caller);
	}
	else if (cache->memory != NULL)
		MemoryContextDelete(cache->memory);

	cache->memory = NULL;
	cache->table = NULL;
	cache->newest = NULL;
	cache->used = cache->free_size = 0;
	cache->generation++;
}

void
px_cache_free_retired(PxCache *cache)
{
	ListCell *lc;

	foreach(lc, cache->retired)
		MemoryContextDelete(lfirst(lc));
	list_free(cache->retired);
	cache->retired = NIL;
}
