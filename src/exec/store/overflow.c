/*
 * overflow.c
 *	  Keeps on disk the wide records that a cache has no room for.
 *
 * Reading one back costs far less than fetching or converting it again.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "exec/store/overflow.h"
#include "exec/store/spool.h"

/* For a narrower record, what stays in memory would be about as large. */
#define NARROWEST_RECORD 128

struct PxOverflow
{
	PxSpool spool;
	int64 count;
};

/* May a record of that size go to disk? */
bool
px_may_overflow(Size size)
{
	return size >= NARROWEST_RECORD && px_may_spill();
}

/*
 * Returns the room for a record, to fill at once, and sets its position.  If *overflow
 * is NULL, it is made in that memory context.
 */
char *
px_overflow_add(PxOverflow **overflow, MemoryContext memory, Size size, int64 *position)
{
	if (*overflow == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(memory);

		*overflow = palloc0(sizeof(PxOverflow));
		px_spool_init(&(*overflow)->spool, MaxAllocSize, MaxAllocSize);
		MemoryContextSwitchTo(caller);
	}
	(*overflow)->count++;
	*position = (*overflow)->spool.size;
	return px_spool_add(&(*overflow)->spool, 0, size);
}

/*
 * Returns a record that is good until the next call.  The caller expects to read about
 * "count" that lie together.
 */
const char *
px_overflow_read(PxOverflow *overflow, int64 position, int count, uint32 *size)
{
	PxSpool *spool = &overflow->spool;
	int64 end = Min(position + count * (spool->size / overflow->count + 1), spool->size);
	uint32 tag;

	return px_spool_read(spool, &position, end, &tag, size);
}

/* Removes its file.  "overflow" may be NULL. */
void
px_free_overflow(PxOverflow *overflow)
{
	if (overflow != NULL)
		px_spool_free(&overflow->spool);
}
