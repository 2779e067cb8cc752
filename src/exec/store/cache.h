/*
 * cache.h
 *	  The rows that shards have returned, by key.
 */
#ifndef PX_CACHE_H
#define PX_CACHE_H

#include "access/htup.h"
#include "lib/stringinfo.h"
#include "nodes/pg_list.h"

/* What is known of one key on one leaf. */
typedef enum PxKeyState
{
	PX_KEY_UNKNOWN,
	PX_KEY_ASKED,	 /* in the batch that is being made or read */
	PX_KEY_ANSWERED, /* all of its rows are here */
	PX_KEY_STOCK	 /* it fails or has too many rows: use the stock scan */
} PxKeyState;

typedef struct PxRow
{
	struct PxRow *next;
	HeapTuple tuple; /* kept once the row proves to be read repeatedly */
	char packed[FLEXIBLE_ARRAY_MEMBER];
} PxRow;

/* The rows of one key on one leaf.  There is no answer without rows. */
typedef struct PxAnswer
{
	struct PxAnswer *next;
	PxRow *first;
	PxRow *last;
	uint32 bytes;
	int leaf;
	int nrows;
	int form; /* of the request, which decides the columns */
} PxAnswer;

typedef struct PxEntry
{
	struct PxEntry *next; /* in order of creation */
	PxAnswer *answers;
	uint32 key_size;
	uint16 batch; /* the last that it was put in, modulo 2^16 */
	uint16 uses;  /* stops counting early */
	/* the key's image, and then two bits of state for each leaf */
	char key[FLEXIBLE_ARRAY_MEMBER];
} PxEntry;

typedef struct PxCache
{
	int nleaves;
	Size budget;
	Size used;
	uint64 generation; /* counts flushes */
	PxEntry *newest;

	MemoryContext owner;
	MemoryContext memory; /* until the next flush; NULL if nothing is stored */
	List *retired;		  /* flushed contexts that a leaf may still be reading */
	struct px_keys_hash *table;
	char *free_space;
	Size free_size;
	Size block_size;
} PxCache;

extern void px_cache_init(PxCache *cache, int nleaves, Size budget);
extern PxEntry *px_cache_find(PxCache *cache, const StringInfoData *key);
extern PxEntry *px_cache_enter(PxCache *cache, const StringInfoData *key);
extern char *px_cache_add_row(PxCache *cache, PxEntry *entry, int leaf, int form,
							  Size size);
extern HeapTuple px_cache_keep_tuple(PxCache *cache, HeapTuple tuple);
extern void px_cache_forget(PxEntry *entry, int leaf, PxKeyState state);
extern void px_cache_flush(PxCache *cache, bool being_read);
extern void px_cache_free_retired(PxCache *cache);

static inline PxKeyState
px_key_state(const PxEntry *entry, int leaf)
{
	return ((uint8) entry->key[entry->key_size + leaf / 4] >> (leaf % 4 * 2)) & 3;
}

static inline void
px_set_key_state(PxEntry *entry, int leaf, PxKeyState state)
{
	uint8 *bits = (uint8 *) &entry->key[entry->key_size + leaf / 4];

	*bits = (*bits & ~(3 << (leaf % 4 * 2))) | (state << (leaf % 4 * 2));
}

static inline PxAnswer *
px_find_answer(const PxEntry *entry, int leaf)
{
	PxAnswer *answer = entry->answers;

	while (answer != NULL && answer->leaf != leaf)
		answer = answer->next;
	return answer;
}

#endif /* PX_CACHE_H */
