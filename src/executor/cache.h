/*
 * cache.h
 *	  Stores keys and their rows, within a budget.
 *
 * A cache serves several batched scans, which it knows by number.  Only cache.c writes
 * the structs here; they are visible so that a look-up need not call it.
 */
#ifndef PX_CACHE_H
#define PX_CACHE_H

#include "access/htup.h"
#include "lib/ilist.h"
#include "lib/stringinfo.h"
#include "nodes/execnodes.h"

typedef struct PxParam
{
	int position; /* in the batched scan's params */
	Oid type;
	int16 typlen;
	bool typbyval;
	bool is_array;
	FmgrInfo output;
} PxParam;

/* Only cache.c writes these. */
typedef struct PxParamSet
{
	PxParam *params;
	int count;
	List *exprs;
	Bitmapset *reads; /* the PARAM_EXEC ids that the expressions read */
} PxParamSet;

extern void px_init_params(PxParamSet *set, const List *exprs, const List *positions);
extern void px_append_value(StringInfo key_bytes, const PxParam *param, Datum value,
							bool isnull);
extern void px_compute_key_bytes(StringInfo key_bytes, const PxParamSet *set,
								 const List *states, ExprContext *econtext);
extern const char *px_read_value(const char *key_bytes, const PxParam *param,
								 Datum *value, bool *isnull);
extern char *px_print_value(const PxParam *param, Datum value);
extern void px_print_key_bytes(const PxParamSet *set, const char *key_bytes,
							   const char **values);
extern Datum px_sole_value(const char *key_bytes);
extern bool px_params_are_ready(const Bitmapset *ids, const EState *estate);
extern int px_lookups_in_key_bytes(const PxParamSet *set, const char *key_bytes);
extern Size px_payload_of_key_bytes(const PxParamSet *set, Size size);

/* What is known of one key on one batched scan. */
typedef enum PxKeyState
{
	PX_KEY_UNKNOWN,
	PX_KEY_ASKED,	 /* in the batch that is being made or read */
	PX_KEY_ANSWERED, /* all of its rows are here */
	PX_KEY_FAILED,	 /* the shard raised an error for it */
	PX_KEY_OVERSIZED /* it has more rows than are kept */
} PxKeyState;

typedef struct PxRow
{
	struct PxRow *next;
	HeapTuple tuple; /* kept if the row is to be read repeatedly; otherwise NULL */
	char packed[FLEXIBLE_ARRAY_MEMBER];
} PxRow;

/*
 * The rows of one key on one batched scan, or some of an oversized key's.  A key without
 * rows has none, unless it is oversized.
 */
typedef struct PxAnswer
{
	struct PxAnswer *next;
	PxRow *first;
	PxRow *last;
	uint32 bytes;
	int batched;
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
	/* the key's bytes, and then two bits of state for each batched scan */
	char key[FLEXIBLE_ARRAY_MEMBER];
} PxEntry;

/* A scan of one answer, whose rows stay valid while it is open.  It starts as zeros. */
typedef struct PxReader
{
	dlist_node link;
	struct PxGeneration *generation; /* NULL while it is closed */
	const PxAnswer *answer;			 /* NULL if there are no rows */
	PxRow *current;					 /* NULL before the first row */
	bool keeps_tuples;
} PxReader;

typedef struct PxCache PxCache;

extern PxCache *px_create_cache(int nbatched, Size budget);
extern Size px_cache_budget(const PxCache *cache);
extern Size px_cache_used(const PxCache *cache);
extern uint64 px_cache_flushes(const PxCache *cache);
extern PxEntry *px_cache_find(PxCache *cache, const StringInfoData *key);
extern PxEntry *px_cache_enter(PxCache *cache, const StringInfoData *key);
extern bool px_mark_asked(PxEntry *entry, int batched, uint16 batch);
extern char *px_cache_add_row(PxCache *cache, PxEntry *entry, int batched, int form,
							  Size size);
extern void px_settle_entry(PxCache *cache, PxEntry *entry, int batched,
							PxKeyState state);
extern void px_use_up_entry(PxEntry *entry, int batched);
extern void px_cache_flush(PxCache *cache);

extern void px_open_reader(PxCache *cache, PxReader *reader, const PxEntry *entry,
						   int batched);
extern const PxRow *px_read_row(PxReader *reader);
extern void px_keep_tuple(PxCache *cache, PxReader *reader, HeapTuple tuple);
extern bool px_rewind_reader(PxReader *reader);
extern void px_close_reader(PxCache *cache, PxReader *reader);
extern void px_close_readers(PxCache *cache);
extern bool px_would_be_oversized(const PxCache *cache, const PxAnswer *answer,
								  Size size);
extern void px_cut_entry_short(PxEntry *entry, int batched);
extern void px_drop_first_rows(PxEntry *entry, int batched);

static inline PxAnswer *
px_find_answer(const PxEntry *entry, int batched)
{
	PxAnswer *answer = entry->answers;

	while (answer != NULL && answer->batched != batched)
		answer = answer->next;
	return answer;
}

/* Two bits hold five states: an oversized key is a failed one with an answer. */
static inline PxKeyState
px_key_state(const PxEntry *entry, int batched)
{
	PxKeyState state =
		((uint8) entry->key[entry->key_size + batched / 4] >> (batched % 4 * 2)) & 3;

	return state == PX_KEY_FAILED && px_find_answer(entry, batched) ? PX_KEY_OVERSIZED
																	: state;
}

/* Is the key oversized, with some of its rows here? */
static inline bool
px_is_cut_short(const PxEntry *entry, int batched)
{
	return px_key_state(entry, batched) == PX_KEY_OVERSIZED &&
		   px_find_answer(entry, batched)->nrows > 0;
}

#endif /* PX_CACHE_H */
