/*
 * miss.c
 *	  What happens when a leaf's key is not in the cache.
 *
 * The missing key, and those predicted for this rescan and for the other
 * subqueries on the same driving rows, go to all their shards in one trip.
 *
 * A batch can fail because of a key that the query would never have sent.  Then
 * the window shrinks and the missing key is tried again, in the end alone.  If
 * it fails alone it goes to stock's scan, which raises what stock would.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "exec/miss.h"
#include "exec/predict.h"

/* Fills a batch for each of the links, which are at a driving row that has yet to run. */
static List *
predict_for(const List *links)
{
	List *batches = NIL;
	const ListCell *lc;

	foreach(lc, links)
	{
		PxLink *link = lfirst(lc);

		if (px_batch_has_failed(link->batch))
			continue;
		px_open_batch(link->batch);
		px_predict_keys(link, false);
		batches = lappend(batches, link->batch);
	}
	return batches;
}

/* Returns the number of keys that the leaf's group had in the batch. */
static int
run_batch(PxLink *link, PxLeaf *leaf, bool with_siblings, bool *was_stale)
{
	px_open_batch(link->batch);
	if (!px_add_current_key(link->batch, leaf))
		return 0;
	px_predict_keys(link, true);
	return px_send_batches(
		lcons(link->batch, with_siblings ? predict_for(px_sibling_links(link)) : NIL),
		leaf, was_stale);
}

static bool
is_settled(PxLeaf *leaf)
{
	return px_method(leaf->strategy) != PX_BY_KEYS ||
		   px_key_state(px_current_entry(leaf->group), leaf->index) != PX_KEY_UNKNOWN;
}

static void
send_until_settled(PxLink *link, PxLeaf *leaf)
{
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "pxrescan batch",
												 ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);

	for (int attempt = 0;; attempt++)
	{
		bool was_stale = false;
		int nkeys = run_batch(link, leaf, attempt == 0, &was_stale);

		if ((nkeys <= 1 && !(was_stale && attempt == 0)) || is_settled(leaf))
			break;
		if (attempt > 0)
			px_narrow_batch(link->batch, nkeys / 2);
		MemoryContextReset(memory);
		CHECK_FOR_INTERRUPTS();
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
}

/*
 * Tries to get the leaf's current key answered.  Whether it does or not, the leaf can
 * be started afterwards.
 */
void
px_handle_miss(PxLink *link, PxLeaf *leaf)
{
	if (px_decide_on_miss(leaf->strategy))
		send_until_settled(link, leaf);
	else
		px_make_room(link->batch, leaf->group);
}

/*
 * Sends the keys of a read-ahead's first rows before any is missed, behind these
 * PxChecks.
 */
void
px_forestall_misses(const List *links, const List *checks)
{
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "pxrescan batch",
												 ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);

	px_send_batches_behind(predict_for(links), checks);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
}
