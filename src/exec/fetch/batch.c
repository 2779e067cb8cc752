/*
 * batch.c
 *	  Collects keys for the leaves of one PxRescan, and sends them in one trip.
 *
 * A batch is opened, filled and sent, over and over.  Its size follows the room in the
 * caches, and a window that shrinks when a batch fails and doubles when one does not.
 */
#include "postgres.h"

#include "exec/fetch/batch.h"
#include "exec/fetch/keyed.h"
#include "exec/support/activity.h"
#include "remote/survey.h"
#include "remote/trip.h"
#include "remote/values.h"
#include "settings.h"

#define BATCHES_PER_TRIP 8
#define SHRINK_FACTOR 8

/* A group's part of the batch. */
typedef struct Share
{
	double bytes_per_key;
	bool is_predictable; /* its parameters can be read without running an InitPlan */
	int nkeys;
	PxEntry *predicted; /* for the row that is being routed */
} Share;

struct PxBatch
{
	PxMode mode;
	List *leaves;
	List *groups;
	Share *shares; /* by the group's number */
	List **asked;  /* entries, by the leaf's number */

	int window; /* the most keys for the next trip */
	uint64 write_mark;
	uint64 losses;
	bool has_failed;
	PxBatchTotals totals;

	/* while it is open */
	MemoryContext memory;
	uint16 number;
	int key_limit;
	double rows_ahead;
};

/* Makes a batch that is not yet open, in the current memory context. */
PxBatch *
px_create_batch(PxMode mode, List *leaves, List *groups)
{
	PxBatch *batch = palloc(sizeof(PxBatch));
	ListCell *lc;

	*batch = (PxBatch){
		.mode = mode,
		.leaves = leaves,
		.groups = groups,
		.shares = palloc0(list_length(groups) * sizeof(Share)),
		.asked = palloc0(list_length(leaves) * sizeof(List *)),
		.window = INT_MAX,
	};

	/* Until a reply shows better, trust the planner on the size of a key's rows. */
	foreach(lc, leaves)
	{
		const PxLeaf *leaf = lfirst(lc);
		const Plan *scan = leaf->scan->node->ss.ps.plan;

		if (leaf->index == 0)
			batch->shares[leaf->group->number].bytes_per_key =
				Min(Max(scan->plan_rows, 1), 10) *
				(scan->plan_width + (double) sizeof(PxRow));
	}
	return batch;
}

/*
 * Once a reply has shown how large they are, several batches share a trip, and the
 * shard works on one while the last is being stored.  A low batch_size is taken as a
 * wish for short trips.
 */
static int
keys_per_trip(const PxBatch *batch)
{
	int64 limit = px_key_limit(batch->mode);

	if (batch->totals.batches > 0 && limit >= PX_DEFAULT_BATCH_SIZE)
		limit *= BATCHES_PER_TRIP;
	return (int) Min(limit, batch->window);
}

/* Flushes the group's cache if too little room is left for a batch worth its trip. */
void
px_make_room(PxBatch *batch, PxGroup *group)
{
	double budget = (double) px_cache_budget(group->cache);
	double room = budget - (double) px_cache_used(group->cache);
	double bytes_per_key =
		batch->shares[group->number].bytes_per_key + 4 * sizeof(PxEntry);

	if (room < budget / 2 && room < 2.0 * keys_per_trip(batch) * bytes_per_key)
		px_flush_group(group);
}

/*
 * Begins a batch, in the current memory context, which must last until it is sent.
 * Caches may be flushed.
 */
void
px_open_batch(PxBatch *batch)
{
	ListCell *lc;

	/* There may be a write for every row. */
	if (px_has_written_since(&batch->write_mark))
		batch->window = 1;
	batch->memory = CurrentMemoryContext;
	batch->number = batch->number % PG_UINT16_MAX + 1;
	batch->key_limit = keys_per_trip(batch);
	batch->rows_ahead = 0;

	foreach(lc, batch->groups)
	{
		PxGroup *group = lfirst(lc);
		Share *share = &batch->shares[group->number];
		const EState *estate = group->econtext->ecxt_estate;

		share->nkeys = 0;
		share->is_predictable = px_params_are_ready(group->key.reads, estate) &&
								px_params_are_ready(group->fixed.reads, estate);
		px_check_writes(group);
		if (share->is_predictable)
			px_check_fixed_params(group);
		px_make_room(batch, group);
	}
}

static void
add_key(PxBatch *batch, const PxLeaf *leaf, PxEntry *entry)
{
	MemoryContext caller = MemoryContextSwitchTo(batch->memory);

	batch->asked[leaf->number] = lappend(batch->asked[leaf->number], entry);
	MemoryContextSwitchTo(caller);
	batch->shares[leaf->group->number].nkeys +=
		px_mark_asked(entry, leaf->index, batch->number);
}

/* Adds the key that the leaf really has.  Returns false if it cannot be computed. */
bool
px_add_current_key(PxBatch *batch, PxLeaf *leaf)
{
	PxEntry *entry = px_current_entry(leaf->group);

	if (entry != NULL)
		add_key(batch, leaf, entry);
	return entry != NULL;
}

/* To be called each time that a prediction has set the parameters. */
void
px_begin_predicted_row(PxBatch *batch)
{
	for (int i = 0; i < list_length(batch->groups); i++)
		batch->shares[i].predicted = NULL;
}

/* Adds the key that the parameters now make, if the leaf needs and takes it. */
void
px_add_predicted_key(PxBatch *batch, PxLeaf *leaf, ExprContext *econtext)
{
	Share *share = &batch->shares[leaf->group->number];

	if (!share->is_predictable || !px_takes_predictions(leaf->strategy))
		return;
	if (share->predicted == NULL)
		share->predicted = px_predicted_entry(leaf->group, econtext);
	if (px_key_state(share->predicted, leaf->index) == PX_KEY_UNKNOWN)
		add_key(batch, leaf, share->predicted);
}

/* Would one more key be too many, or its rows not fit? */
bool
px_batch_is_full(const PxBatch *batch)
{
	ListCell *lc;

	foreach(lc, batch->groups)
	{
		const PxGroup *group = lfirst(lc);
		const Share *share = &batch->shares[group->number];

		if (share->nkeys >= batch->key_limit ||
			(share->nkeys > 0 && (double) px_cache_used(group->cache) +
										 (share->nkeys + 1) * share->bytes_per_key >
									 0.9 * (double) px_cache_budget(group->cache)))
			return true;
	}
	return false;
}

/* Says how many driving rows are to come, for each row that the batch covers. */
void
px_expect_more_rows(PxBatch *batch, double rows_ahead)
{
	batch->rows_ahead = rows_ahead;
}

/* A leaf that has keys to send. */
typedef struct Asker
{
	PxBatch *batch;
	PxLeaf *leaf;
	List *surveys;
} Asker;

/* The leaf that missed comes first, so that no other's failure can hold it up. */
static List *
find_askers(const List *batches, const PxLeaf *first)
{
	List *askers = NIL;
	const ListCell *outer;

	foreach(outer, batches)
	{
		PxBatch *batch = lfirst(outer);
		ListCell *lc;

		foreach(lc, batch->leaves)
		{
			PxLeaf *leaf = lfirst(lc);
			Asker *asker;

			if (batch->asked[leaf->number] == NIL)
				continue;
			asker = palloc(sizeof(Asker));
			*asker = (Asker){batch, leaf, px_surveys_needed(leaf->strategy)};
			askers = leaf == first ? lcons(asker, askers) : lappend(askers, asker);
		}
	}
	return askers;
}

/* Has each strategy decide, and withdraws the keys that it does not take after all. */
static int
consult_strategies(const List *askers)
{
	List *surveys = NIL;
	const ListCell *outer;
	int round_trips;

	foreach(outer, askers)
		surveys = list_concat(surveys, ((Asker *) lfirst(outer))->surveys);
	round_trips = px_run_surveys(surveys, false);

	foreach(outer, askers)
	{
		const Asker *asker = lfirst(outer);
		const PxLeaf *leaf = asker->leaf;
		List **asked = &asker->batch->asked[leaf->number];
		ListCell *lc;

		px_note_surveys(leaf->strategy, asker->surveys);
		px_decide_on_batch(leaf->strategy, list_length(*asked), asker->batch->rows_ahead);

		/* The first is the leaf that missed. */
		if (foreach_current_index(outer) == 0 ? px_method(leaf->strategy) == PX_BY_KEYS
											  : px_takes_predictions(leaf->strategy))
			continue;
		foreach(lc, *asked)
			px_settle_entry(leaf->group->cache, lfirst(lc), leaf->index, PX_KEY_UNKNOWN);
		*asked = NIL;
	}
	return round_trips;
}

static int
batches_in_trip(const PxBatch *batch, const PxGroup *group)
{
	return (Max(batch->shares[group->number].nkeys, 1) - 1) / px_key_limit(batch->mode) +
		   1;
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
append_requests(List *requests, const Asker *asker)
{
	PxLeaf *leaf = asker->leaf;
	List *asked = asker->batch->asked[leaf->number];
	const PxParamSet *key = &leaf->group->key;
	int nbatches = batches_in_trip(asker->batch, leaf->group);
	int size = (list_length(asked) + nbatches - 1) / nbatches;
	List *entries = NIL;
	ListCell *lc;

	/* Each batch then works in its own part of the shard's index. */
	if (nbatches > 1 && key->count == 1 && key->params[0].typbyval)
		list_sort(asked, compare_keys);
	foreach(lc, asked)
	{
		entries = lappend(entries, lfirst(lc));
		if (list_length(entries) < size && lnext(asked, lc) != NULL)
			continue;
		requests = lappend(requests, px_make_keyed_request(leaf, entries));
		entries = NIL;
	}
	asker->batch->asked[leaf->number] = NIL;
	return requests;
}

/* Settles the batch's keys, and sizes the next by how this one went. */
static void
close_batch(PxBatch *batch, const List *requests)
{
	int nbatches = 0;
	bool shrink = false;
	int nkeys = 1;
	Size memory = 0;
	ListCell *outer;

	foreach(outer, batch->groups)
	{
		const PxGroup *group = lfirst(outer);
		Share *share = &batch->shares[group->number];
		double bytes = 0;
		const ListCell *lc;

		foreach(lc, requests)
		{
			PxKeyedReport report;

			if (px_requesting_leaf(lfirst(lc))->group != group)
				continue;
			report = px_finish_keyed_request(lfirst(lc));
			nbatches = Max(nbatches, batches_in_trip(batch, group));
			bytes += report.bytes;
			shrink |= report.too_large;
			batch->has_failed |= report.has_failed;
			batch->losses += report.lost_keys;
		}
		if (bytes > 0)
			share->bytes_per_key = bytes / Max(share->nkeys, 1);
		nkeys = Max(nkeys, share->nkeys);
		memory += px_cache_used(group->cache);
	}
	if (nbatches == 0)
		return;

	batch->totals.batches += nbatches;
	batch->totals.peak_memory = Max(batch->totals.peak_memory, memory);
	if (shrink)
		batch->window = Max(nkeys / SHRINK_FACTOR, 1);
	else if (nkeys >= batch->window)
		batch->window = (int) Min((int64) batch->window * 2, INT_MAX);
}

/*
 * Sends the open batches in one trip, and stores what comes back.  The first batch
 * holds the key that "first" has missed, and is charged with the round trips.  Returns
 * how many keys that leaf's group had.
 */
int
px_send_batches(const List *batches, PxLeaf *first)
{
	PxBatch *own = linitial(batches);
	List *askers = find_askers(batches, first);
	List *requests = NIL;
	List *to_send = NIL;
	const ListCell *lc;
	int level;

	Assert(((Asker *) linitial(askers))->leaf == first);
	own->totals.round_trips += consult_strategies(askers);
	level = px_set_transmission_modes();
	foreach(lc, askers)
		requests = append_requests(requests, lfirst(lc));
	px_reset_transmission_modes(level);

	foreach(lc, requests)
		to_send = lappend(to_send, px_request_to_send(lfirst(lc)));
	own->totals.round_trips += px_run_trip(PX_TRIP_SPECULATIVE, to_send);
	foreach(lc, batches)
		close_batch(lfirst(lc), requests);
	return own->shares[first->group->number].nkeys;
}

/* The next batch is to have no more keys than this. */
void
px_narrow_batch(PxBatch *batch, int most_keys)
{
	Assert(most_keys > 0);
	batch->window = Min(batch->window, most_keys);
}

/* Has any of its requests ever failed on a shard? */
bool
px_batch_has_failed(const PxBatch *batch)
{
	return batch->has_failed;
}

/* Changes whenever keys that were predicted have been lost, and may be wanted again. */
uint64
px_batch_losses(const PxBatch *batch)
{
	uint64 losses = batch->losses;
	ListCell *lc;

	foreach(lc, batch->groups)
		losses += px_cache_flushes(((PxGroup *) lfirst(lc))->cache);
	return losses;
}

/* What has been sent so far. */
const PxBatchTotals *
px_batch_totals(const PxBatch *batch)
{
	return &batch->totals;
}
