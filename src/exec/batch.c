/*
 * batch.c
 *	  What happens when a leaf's key is not in the cache.
 *
 * The missing key, and those predicted for this rescan and for the other
 * subqueries on the same driving rows, go to all their shards in one trip.
 *
 * A batch can fail because of a key that the query would never have sent.  Then
 * the window shrinks and the missing key is tried again, in the end alone.  If
 * it fails alone it goes to the stock scan, which raises what stock would.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "exec/pull.h"
#include "exec/request.h"
#include "exec/state.h"
#include "settings.h"

#define BATCHES_PER_TRIP 8
#define SHRINK_FACTOR 8
#define MAX_BACKOFF_SHIFT 10

/*
 * The most keys for the rescan's next trip.  Once a reply has shown how large
 * they are, several batches share a trip, and the shard works on one while the
 * last is being stored.  A low batch_size is taken as a wish for short trips.
 */
int
px_keys_per_trip(const PxRescanState *rescan)
{
	int64 limit = px_key_limit(rescan->plan->mode);

	if (rescan->batches > 0 && limit >= PX_DEFAULT_BATCH_SIZE)
		limit *= BATCHES_PER_TRIP;
	return (int) Min(limit, rescan->window);
}

/* Puts a key in the leaf's next request. */
void
px_ask(PxLeaf *leaf, PxEntry *entry)
{
	MemoryContext caller = MemoryContextSwitchTo(leaf->rescan->batch_memory);

	leaf->asked = lappend(leaf->asked, entry);
	MemoryContextSwitchTo(caller);
	px_set_key_state(entry, leaf->index, PX_KEY_ASKED);
	if (entry->batch != leaf->rescan->batch_number)
		leaf->group->nkeys++;
	entry->batch = leaf->rescan->batch_number;
}

static void
withdraw_keys(PxLeaf *leaf)
{
	ListCell *lc;

	foreach(lc, leaf->asked)
		px_set_key_state(lfirst(lc), leaf->index, PX_KEY_UNKNOWN);
	leaf->asked = NIL;
}

/* Until a reply shows better, trust the planner on the size of a key's rows. */
static double
estimate_bytes_per_key(const PxGroup *group)
{
	const Plan *scan = &px_leaf_scan(linitial(group->leaves))->scan.plan;

	return Min(Max(scan->plan_rows, 1), 10) * (scan->plan_width + (double) sizeof(PxRow));
}

/* Is there too little room left for a batch that is worth its trip? */
static bool
needs_flush(const PxRescanState *rescan, const PxGroup *group)
{
	double keys = px_keys_per_trip(rescan);
	double room = (double) group->cache.budget - (double) group->cache.used;

	return room < (double) group->cache.budget / 2 &&
		   room < 2 * keys * (group->bytes_per_key + 4 * sizeof(PxEntry));
}

static void
open_batch(PxRescanState *rescan, MemoryContext memory)
{
	EState *estate = rescan->css.ss.ps.state;
	ListCell *lc;

	px_check_writes(rescan);
	rescan->batch_memory = memory;
	rescan->batch_number = rescan->batch_number % PG_UINT16_MAX + 1;
	foreach(lc, rescan->groups)
	{
		PxGroup *group = lfirst(lc);

		group->nkeys = 0;
		group->predictable = px_params_are_ready(group->key.reads, estate) &&
							 px_params_are_ready(group->fixed.reads, estate);
		if (group->predictable)
			px_check_fixed_params(rescan, group);
		if (group->bytes_per_key == 0)
			group->bytes_per_key = estimate_bytes_per_key(group);
		if (needs_flush(rescan, group) && group->cache.retired == NIL)
			px_flush_group(rescan, group);
	}
}

/* The rescan, and the others on its driving rows that can go along with it. */
static List *
gather_keys(PxLeaf *leaf, bool alone)
{
	PxRescanState *rescan = leaf->rescan;
	List *rescans = list_make1(rescan);
	ListCell *lc;

	open_batch(rescan, CurrentMemoryContext);
	px_ask(leaf, px_current_entry(rescan, leaf->group));
	px_predict_keys(rescan, true);

	foreach(lc, rescan->feed && !alone ? rescan->feed->driver->feeds : NIL)
	{
		const PxFeed *feed = lfirst(lc);
		PxRescanState *sibling = feed->rescan;

		if (sibling == NULL || sibling == rescan || sibling->has_failed ||
			sibling->feed != feed)
			continue;
		open_batch(sibling, CurrentMemoryContext);
		px_predict_keys(sibling, false);
		rescans = lappend(rescans, sibling);
	}
	return rescans;
}

/* The leaf that missed comes first, so that no other's failure can hold it up. */
static List *
leaves_with_keys(PxLeaf *first, const List *rescans)
{
	List *leaves = list_make1(first);
	const ListCell *outer;

	foreach(outer, rescans)
	{
		ListCell *lc;

		foreach(lc, ((PxRescanState *) lfirst(outer))->leaves)
		{
			if (lfirst(lc) != first && ((PxLeaf *) lfirst(lc))->asked != NIL)
				leaves = lappend(leaves, lfirst(lc));
		}
	}
	return leaves;
}

static int
batches_in_trip(const PxRescanState *rescan, const PxGroup *group)
{
	return (Max(group->nkeys, 1) - 1) / px_key_limit(rescan->plan->mode) + 1;
}

static int
compare_keys(const ListCell *a, const ListCell *b)
{
	int64 left = (int64) px_sole_value(((PxEntry *) lfirst(a))->key);
	int64 right = (int64) px_sole_value(((PxEntry *) lfirst(b))->key);

	return (left > right) - (left < right);
}

/* Deals the leaf's keys out among the batches of this trip. */
static List *
append_requests(List *requests, PxLeaf *leaf)
{
	const PxParamSet *key = &leaf->group->key;
	int nbatches = batches_in_trip(leaf->rescan, leaf->group);
	int size = (list_length(leaf->asked) + nbatches - 1) / nbatches;
	List *entries = NIL;
	ListCell *lc;

	/* Each batch then works in its own part of the shard's index. */
	if (nbatches > 1 && key->count == 1 && key->params[0].typbyval)
		list_sort(leaf->asked, compare_keys);
	foreach(lc, leaf->asked)
	{
		entries = lappend(entries, lfirst(lc));
		if (list_length(entries) < size && lnext(leaf->asked, lc) != NULL)
			continue;
		requests = lappend(requests, px_make_request(leaf, entries));
		entries = NIL;
	}
	leaf->asked = NIL;
	return requests;
}

static List *
make_requests(const List *leaves)
{
	List *requests = NIL;
	const ListCell *lc;
	int level;

	foreach(lc, leaves)
	{
		PxLeaf *leaf = lfirst(lc);

		px_choose_tactic(leaf, list_length(leaf->asked));
		if (leaf->tactic >= PX_TACTIC_PULL)
			withdraw_keys(leaf);
	}

	level = px_set_transmission_modes();
	foreach(lc, leaves)
		requests = append_requests(requests, lfirst(lc));
	px_reset_transmission_modes(level);
	return requests;
}

/* A leaf whose every key fails should not cost two extra trips for each. */
static void
note_failure(const PxKeyRequest *request)
{
	PxLeaf *leaf = request->leaf;

	leaf->rescan->has_failed = true;
	if (list_length(request->entries) > 1)
		return;
	leaf->stock_for = (1 << leaf->failures) - 1;
	leaf->failures = Min(leaf->failures + 1, MAX_BACKOFF_SHIFT);
}

static void
count_request(const PxKeyRequest *request)
{
	PxLeaf *leaf = request->leaf;

	leaf->counters.batches++;
	leaf->counters.keys_sent += list_length(request->entries);
	leaf->counters.rows_received += request->nrows;
	leaf->counters.wait_us += (int64) request->request.reply.elapsed_us;
	if (request->request.reply.outcome == PX_FAILED)
		note_failure(request);
	if (request->request.reply.outcome != PX_SUCCEEDED)
		return;
	leaf->failures = 0;
	px_note_batch_time(leaf, list_length(request->entries), request->nrows,
					   request->request.reply.elapsed_us);
}

/* Settles the rescan's keys, and sizes its next batch by how this one went. */
static void
close_batch(PxRescanState *rescan, const List *requests, int trips)
{
	int nbatches = 0;
	bool shrink = false;
	int nkeys = 1;
	Size memory = 0;
	ListCell *outer;

	foreach(outer, rescan->groups)
	{
		PxGroup *group = lfirst(outer);
		double bytes = 0;
		const ListCell *lc;

		foreach(lc, requests)
		{
			PxKeyRequest *request = lfirst(lc);

			if (request->leaf->group != group)
				continue;
			nbatches = Max(nbatches, batches_in_trip(rescan, group));
			shrink |= !px_finish_request(request);
			if (request->request.reply.outcome != PX_SUCCEEDED || request->overflowed ||
				request->nrows >= request->row_cap)
				rescan->setbacks++;
			bytes += request->bytes;
			count_request(request);
		}
		if (bytes > 0)
			group->bytes_per_key = bytes / Max(group->nkeys, 1);
		nkeys = Max(nkeys, group->nkeys);
		memory += group->cache.used;
	}
	if (nbatches == 0)
		return;

	rescan->batches += nbatches;
	rescan->round_trips += trips;
	rescan->peak_memory = Max(rescan->peak_memory, memory);
	if (shrink)
		rescan->window = Max(nkeys / SHRINK_FACTOR, 1);
	else if (nkeys >= rescan->window)
		rescan->window = (int) Min((int64) rescan->window * 2, INT_MAX);
}

/* Returns the number of keys that the leaf's group had in the batch. */
static int
run_batch(PxLeaf *leaf, bool alone)
{
	List *rescans = gather_keys(leaf, alone);
	List *leaves = leaves_with_keys(leaf, rescans);
	List *requests;
	int trips;
	ListCell *lc;

	leaf->rescan->round_trips += px_survey_leaves(leaves);
	requests = make_requests(leaves);
	trips = px_run_trip(PX_TRIP_SPECULATIVE, requests);
	foreach(lc, rescans)
		close_batch(lfirst(lc), requests, lfirst(lc) == leaf->rescan ? trips : 0);
	return leaf->group->nkeys;
}

/*
 * Tries to get the leaf's current key answered.  If its state is anything else
 * afterwards, the leaf's tactic says where its rows come from.
 */
void
px_settle_key(PxLeaf *leaf)
{
	PxRescanState *rescan = leaf->rescan;
	MemoryContext memory;
	MemoryContext caller;

	if (leaf->stock_for > 0)
	{
		leaf->stock_for--;
		if (needs_flush(rescan, leaf->group))
			px_flush_group(rescan, leaf->group);
		return;
	}

	memory = AllocSetContextCreate(CurrentMemoryContext, "pxrescan batch",
								   ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(memory);
	for (int attempt = 0;; attempt++)
	{
		int nkeys = run_batch(leaf, attempt > 0);

		if (nkeys <= 1 || leaf->tactic >= PX_TACTIC_PULL ||
			px_key_state(px_current_entry(rescan, leaf->group), leaf->index) !=
				PX_KEY_UNKNOWN)
			break;
		if (attempt > 0)
			rescan->window = Min(rescan->window, nkeys / 2);
		MemoryContextReset(memory);
		CHECK_FOR_INTERRUPTS();
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
}
