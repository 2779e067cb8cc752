/*
 * batch.c
 *	  Collects keys for the batched scans of one PxRescan, and sends them in one trip.
 *
 * A batch is opened, filled and sent, over and over.  Its size follows the room in the
 * caches, the memory that its requests will take, and a window that shrinks when a batch
 * fails and doubles when one does not.
 */
#include "postgres.h"

#include "executor/activity.h"
#include "executor/batch.h"
#include "executor/batch_request.h"
#include "remote/describe.h"
#include "remote/round_trip.h"
#include "remote/shared_cursor.h"
#include "remote/stamp.h"
#include "remote/values.h"
#include "settings.h"

#define BATCHES_PER_TRIP 8
#define SHRINK_FACTOR 8
#define SAMPLE_SIZE 16

/* A key's text is in our buffer and in libpq's, and both grow by doubling. */
#define COPIES_OF_KEY 4

/* libpq never shrinks its buffer, so a trip stays within this whatever work_mem is. */
#define LARGEST_TRIP ((Size) 8 * 1024 * 1024)

/* A group's part of the batch. */
typedef struct Share
{
	double bytes_per_key; /* of its rows */
	bool is_recalled;	  /* that figure is from an earlier run */
	Size key_size;		  /* of the latest */
	bool is_predictable;  /* its parameters can be read without running an InitPlan */
	int key_limit;
	int nkeys;
	int ntaken;			/* by the strategies; a key counts once for each batched scan */
	PxEntry *predicted; /* for the row that is being predicted */
} Share;

struct PxBatch
{
	PxMode mode;
	List *batched_scans;
	List *groups;
	Share *shares;			   /* by the group's number */
	List **asked;			   /* entries, by the batched scan's number */
	int *servers;			   /* a number for its connection, likewise */
	const PxEntry **last_keys; /* by that number */

	int window; /* the most keys for the next trip */
	int64 keys_sent;
	uint64 write_mark;
	uint64 losses;
	bool has_failed;
	bool locks_in_turn;
	PxBatchTotals totals;

	/* while it is open */
	MemoryContext memory;
	uint16 number;
	double rows_ahead;
	Size request_bytes;
	int nbatches; /* of the batched scan that has most */
};

/* The position of the OID in the list, to which it is added if it is new. */
static int
number_of(List **oids, Oid oid)
{
	int position = 0;

	*oids = list_append_unique_oid(*oids, oid);
	while (list_nth_oid(*oids, position) != oid)
		position++;
	return position;
}

/* Makes a batch that is not yet open, in the current memory context. */
PxBatch *
px_create_batch(PxMode mode, List *batched_scans, List *groups)
{
	PxBatch *batch = palloc(sizeof(PxBatch));
	List *mappings = NIL;
	ListCell *lc;

	*batch = (PxBatch){
		.mode = mode,
		.batched_scans = batched_scans,
		.groups = groups,
		.shares = palloc0(list_length(groups) * sizeof(Share)),
		.asked = palloc0(list_length(batched_scans) * sizeof(List *)),
		.servers = palloc(list_length(batched_scans) * sizeof(int)),
		.last_keys = palloc0(list_length(batched_scans) * sizeof(PxEntry *)),
		.window = INT_MAX,
	};

	foreach(lc, batched_scans)
	{
		const PxBatchedScan *batched = lfirst(lc);
		const Plan *scan = batched->scan->node->ss.ps.plan;

		batch->servers[batched->number] = number_of(
			&mappings,
			batched->scan->connection ? batched->scan->connection->umid : InvalidOid);

		/* Until a reply shows better, trust the planner on the size of a key's rows. */
		if (batched->index == 0)
			batch->shares[batched->group->number].bytes_per_key =
				Min(Max(scan->plan_rows, 1), 10) *
				(scan->plan_width + (double) sizeof(PxRow));
	}
	return batch;
}

/*
 * Once a reply has shown how large they are, several batches share a trip, and the
 * shard works on one while the last is being stored.  A trip may also be as large as
 * all those before it.  A low batch_size is taken as a wish for short trips.
 */
static int
keys_per_trip(const PxBatch *batch, const Share *share)
{
	int64 limit = px_key_limit(batch->mode);

	if ((batch->totals.batches > 0 || share->is_recalled) &&
		limit >= PX_DEFAULT_BATCH_SIZE)
		limit = Max(limit * BATCHES_PER_TRIP, batch->keys_sent);
	return (int) Min(limit, batch->window);
}

/* Flushes the group's cache if too little room is left for a batch worth its trip. */
void
px_make_room(PxBatch *batch, PxGroup *group)
{
	double budget = (double) px_cache_budget(group->cache);
	double room = budget - (double) px_cache_used(group->cache);
	const Share *share = &batch->shares[group->number];
	double bytes_per_key =
		share->bytes_per_key + (double) (share->key_size + 4 * sizeof(PxEntry));

	if (room < budget / 2 && room < 2.0 * keys_per_trip(batch, share) * bytes_per_key)
		px_flush_group(group);
}

/*
 * Begins a batch, in the current memory context, which must last until it is sent.
 * Caches may be flushed.
 */
void
px_open_batch(PxBatch *batch)
{
	bool has_written = px_has_written_since(&batch->write_mark);
	ListCell *lc;

	batch->memory = CurrentMemoryContext;
	batch->number = batch->number % PG_UINT16_MAX + 1;
	batch->rows_ahead = 0;
	batch->request_bytes = 0;
	batch->nbatches = 0;
	memset(batch->last_keys, 0, list_length(batch->batched_scans) * sizeof(PxEntry *));

	foreach(lc, batch->groups)
	{
		PxGroup *group = lfirst(lc);
		Share *share = &batch->shares[group->number];
		const EState *estate = group->econtext->ecxt_estate;

		/* There may be a write for every row. */
		if (has_written && group->plan->visibility == PX_READ_AT_RESCAN)
			batch->window = 1;
		share->key_limit = keys_per_trip(batch, share);
		share->nkeys = share->ntaken = 0;
		share->is_predictable = px_params_are_ready(group->key.reads, estate) &&
								px_params_are_ready(group->fixed.reads, estate);
		px_check_writes(group);
		if (share->is_predictable)
			px_check_fixed_params(group);
		px_make_room(batch, group);
	}
}

/* An earlier run's reply serves as well as this one's first, and saves waiting for it. */
static void
recall_size(const PxBatch *batch, Share *share, const PxBatchedScan *batched)
{
	double bytes_per_key = px_recall_size(batched);

	if (bytes_per_key == 0)
		return;
	share->bytes_per_key = bytes_per_key;
	share->is_recalled = true;
	share->key_limit = keys_per_trip(batch, share);
}

static void
add_key(PxBatch *batch, const PxBatchedScan *batched, PxEntry *entry)
{
	Share *share = &batch->shares[batched->group->number];
	const PxEntry **last_key = &batch->last_keys[batch->servers[batched->number]];
	MemoryContext caller = MemoryContextSwitchTo(batch->memory);

	batch->asked[batched->number] = lappend(batch->asked[batched->number], entry);
	MemoryContextSwitchTo(caller);
	share->nkeys += px_mark_asked(entry, batched->index, batch->number);
	share->key_size = entry->key_size;
	if (share->nkeys == share->key_limit && batch->totals.batches == 0)
		recall_size(batch, share, batched);

	batch->request_bytes += 2 * sizeof(ListCell);
	if (*last_key != entry)
		batch->request_bytes +=
			COPIES_OF_KEY *
			px_payload_of_key_bytes(&batched->group->key, entry->key_size);
	*last_key = entry;
}

/*
 * Adds the key that the batched scan really has.  Returns false if it cannot be computed.
 */
bool
px_add_current_key(PxBatch *batch, PxBatchedScan *batched)
{
	PxEntry *entry = px_current_entry(batched->group);

	if (entry != NULL)
		add_key(batch, batched, entry);
	return entry != NULL;
}

/* To be called each time that a prediction has set the parameters. */
void
px_begin_predicted_row(PxBatch *batch)
{
	for (int i = 0; i < list_length(batch->groups); i++)
		batch->shares[i].predicted = NULL;
}

/* Adds the key that the parameters now make, if the batched scan needs and takes it. */
void
px_add_predicted_key(PxBatch *batch, PxBatchedScan *batched, ExprContext *econtext)
{
	Share *share = &batch->shares[batched->group->number];

	if (!share->is_predictable || !px_takes_predictions(batched->strategy))
		return;
	if (share->predicted == NULL)
		share->predicted = px_predicted_entry(batched->group, econtext);
	if (px_key_state(share->predicted, batched->index) == PX_KEY_UNKNOWN)
		add_key(batch, batched, share->predicted);
}

static Size
room_for_requests(void)
{
	return Min(px_work_mem(), LARGEST_TRIP);
}

/* Would one more key be too many, or it or its rows not fit? */
bool
px_batch_is_full(const PxBatch *batch)
{
	ListCell *lc;

	foreach(lc, batch->groups)
	{
		const PxGroup *group = lfirst(lc);
		const Share *share = &batch->shares[group->number];

		if (share->nkeys >= share->key_limit ||
			(share->nkeys > 0 && (double) px_cache_used(group->cache) +
										 (share->nkeys + 1) * share->bytes_per_key >
									 0.9 * (double) px_cache_budget(group->cache)))
			return true;
	}
	return batch->request_bytes >= room_for_requests();
}

/* Says how many outer rows are to come, for each row that the batch covers. */
void
px_expect_more_rows(PxBatch *batch, double rows_ahead)
{
	batch->rows_ahead = rows_ahead;
}

/* A batched scan that has keys to send. */
typedef struct Requester
{
	PxBatch *batch;
	PxBatchedScan *batched;
	List *descriptions;
	List *key_arrays; /* one for each batch of the trip */
} Requester;

/* The batched scan that missed comes first, so that no other's failure can hold it up. */
static List *
find_requesters(const List *batches, const PxBatchedScan *first)
{
	List *requesters = NIL;
	const ListCell *outer;

	foreach(outer, batches)
	{
		PxBatch *batch = lfirst(outer);
		ListCell *lc;

		foreach(lc, batch->batched_scans)
		{
			PxBatchedScan *batched = lfirst(lc);
			Requester *requester;

			if (batch->asked[batched->number] == NIL)
				continue;
			requester = palloc(sizeof(Requester));
			*requester = (Requester){batch, batched};
			requesters = batched == first ? lcons(requester, requesters)
										  : lappend(requesters, requester);
		}
	}
	return requesters;
}

static List **
keys_of(const Requester *requester)
{
	return &requester->batch->asked[requester->batched->number];
}

/* Takes back all but the batched scan's first keys.  They will be predicted again. */
static void
withdraw_keys(const Requester *requester, int keep)
{
	const PxBatchedScan *batched = requester->batched;
	List **asked = keys_of(requester);
	ListCell *lc;

	for_each_from(lc, *asked, Min(keep, list_length(*asked)))
		px_settle_entry(batched->group->cache, lfirst(lc), batched->index,
						PX_KEY_UNKNOWN);
	requester->batch->losses += keep < list_length(*asked);
	*asked = list_truncate(*asked, keep);
}

/* The keys' size is judged by a sample. */
static PxPendingKeys
describe_pending_keys(const Requester *requester, bool is_needed)
{
	const PxGroup *group = requester->batched->group;
	const List *asked = *keys_of(requester);
	PxPendingKeys pending = {.nkeys = list_length(asked),
							 .rows_ahead = requester->batch->rows_ahead,
							 .uses = group->uses,
							 .is_needed = is_needed};
	int count = Min(pending.nkeys, SAMPLE_SIZE);

	for (int i = 0; i < count; i++)
	{
		const PxEntry *entry = list_nth(asked, i * (pending.nkeys / count));

		pending.lookups +=
			(double) px_lookups_in_key_bytes(&group->key, entry->key) / count;
		pending.bytes +=
			(double) px_payload_of_key_bytes(&group->key, entry->key_size) / count;
	}
	return pending;
}

/* Gives each strategy the facts that it lacks.  Returns the round trips taken. */
static int
describe_remote_tables(const List *requesters)
{
	List *descriptions = NIL;
	const ListCell *lc;
	int round_trips;

	foreach(lc, requesters)
	{
		Requester *requester = lfirst(lc);

		requester->descriptions = px_descriptions_needed(requester->batched->strategy);
		descriptions = list_concat(descriptions, requester->descriptions);
	}
	round_trips = px_run_descriptions(descriptions, false);
	foreach(lc, requesters)
		px_note_descriptions(((Requester *) lfirst(lc))->batched->strategy,
							 ((Requester *) lfirst(lc))->descriptions);
	return round_trips;
}

static void
connect_requesters(const List *requesters)
{
	List *scans = NIL;
	const ListCell *lc;

	foreach(lc, requesters)
	{
		if (*keys_of(lfirst(lc)) != NIL)
			scans = lappend(scans, ((Requester *) lfirst(lc))->batched->scan);
	}
	px_connect_all(scans);
}

static List *
request_checks(const List *requesters, const List *others)
{
	List *checks = list_copy(others);
	const ListCell *lc;

	foreach(lc, requesters)
		checks = list_concat(
			checks, px_checks_needed(((Requester *) lfirst(lc))->batched->strategy));
	return px_request_checks(checks);
}

/* Has each strategy decide, and withdraws the keys that it does not take after all. */
static void
consult_strategies(const List *requesters, const PxBatchedScan *first)
{
	bool locks =
		px_batch_locks(((Requester *) linitial(requesters))->batched->plan->access);
	const ListCell *lc;

	foreach(lc, requesters)
	{
		const Requester *requester = lfirst(lc);
		PxPendingKeys pending =
			describe_pending_keys(requester, requester->batched == first);

		withdraw_keys(requester,
					  px_decide_on_batch(requester->batched->strategy, &pending));

		/* A trip either takes locks or can be rolled back. */
		if (px_batch_locks(requester->batched->plan->access) != locks)
			withdraw_keys(requester, 0);
		requester->batch->shares[requester->batched->group->number].ntaken +=
			list_length(*keys_of(requester));
	}
}

/* How many of the group's keys were sent; at least 1, so that it can divide. */
static int
keys_in_trip(const Share *share)
{
	return Max(Min(share->nkeys, share->ntaken), 1);
}

typedef struct SortedKey
{
	int64 value;
	PxEntry *entry;
} SortedKey;

#define ST_SORT sort_by_value
#define ST_ELEMENT_TYPE SortedKey
#define ST_COMPARE(a, b) (((a)->value > (b)->value) - ((a)->value < (b)->value))
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/* The entries' keys must be single values that are passed by value. */
static void
sort_keys(List *entries)
{
	SortedKey *keys = palloc(list_length(entries) * sizeof(SortedKey));
	ListCell *lc;

	foreach(lc, entries)
		keys[foreach_current_index(lc)] =
			(SortedKey){(int64) px_sole_value(((PxEntry *) lfirst(lc))->key), lfirst(lc)};
	sort_by_value(keys, list_length(entries));
	foreach(lc, entries)
		lfirst(lc) = keys[foreach_current_index(lc)].entry;
	pfree(keys);
}

/* Deals the batched scan's keys out among as few batches as will hold them. */
static void
deal_keys(Requester *requester, List **key_arrays, Size *bytes)
{
	const PxBatchedScan *batched = requester->batched;
	List *asked = *keys_of(requester);
	const PxParamSet *key = &batched->group->key;
	int limit = px_key_limit(requester->batch->mode);
	int nbatches = Max(list_length(asked) - 1, 0) / limit + 1;
	int size = (list_length(asked) + nbatches - 1) / nbatches;
	List *entries = NIL;
	ListCell *lc;

	/* Each batch then works in its own part of the shard's index. */
	if (requester->batch->shares[batched->group->number].nkeys > limit &&
		key->count == 1 && key->params[0].typbyval)
		sort_keys(asked);

	foreach(lc, asked)
	{
		entries = lappend(entries, lfirst(lc));
		if (list_length(entries) < size && lnext(asked, lc) != NULL)
			continue;
		requester->key_arrays =
			lappend(requester->key_arrays,
					px_address_key_array(key_arrays, key, entries, batched->scan, bytes));
		entries = NIL;
	}
	*keys_of(requester) = NIL;
	requester->batch->nbatches =
		Max(requester->batch->nbatches, list_length(requester->key_arrays));
}

/* Returns the PxKeyedRequests, and adds their PxRequests to *to_send. */
static List *
make_requests(const List *requesters, List **to_send)
{
	int level = px_set_transmission_modes();
	List *key_arrays = NIL;
	List *requests = NIL;
	Size bytes = 0;
	const ListCell *outer;

	/*
	 * add_key() counted a key's bytes once for each server.  If its batched scans have
	 * different keys, the trip may be too large.
	 */
	foreach(outer, requesters)
	{
		if (bytes > room_for_requests() / 2)
			withdraw_keys(lfirst(outer), 0);
		deal_keys(lfirst(outer), &key_arrays, &bytes);
	}

	foreach(outer, requesters)
	{
		const Requester *requester = lfirst(outer);
		ListCell *lc;

		foreach(lc, requester->key_arrays)
		{
			requests =
				lappend(requests, px_make_keyed_request(requester->batched, lfirst(lc)));
			*to_send = lappend(
				px_append_stashing(*to_send, lfirst(lc), requester->batched->scan),
				px_request_to_send(llast(requests)));
		}
	}
	px_reset_transmission_modes(level);
	return requests;
}

/*
 * Runs requests that lock rows on all their servers at once, unless one has had to wait.
 * From then on they go to one server after another.  The keys of a trip that is undone
 * are asked for again.
 */
static int
lock_rows(PxBatch *batch, const List *requests)
{
	List *servers = NIL;
	int round_trips = 0;
	const ListCell *lc;
	ListCell *server;

	if (!batch->locks_in_turn && px_spans_connections(requests))
	{
		batch->locks_in_turn = !px_try_tentatively(requests);
		return 1 + batch->locks_in_turn;
	}
	foreach(lc, requests)
		servers =
			list_append_unique_oid(servers, ((PxRequest *) lfirst(lc))->scan->serverid);
	list_sort(servers, list_oid_cmp);
	foreach(server, servers)
	{
		List *own = NIL;

		foreach(lc, requests)
		{
			if (((PxRequest *) lfirst(lc))->scan->serverid == lfirst_oid(server))
				own = lappend(own, lfirst(lc));
		}
		round_trips += px_run_trip(PX_TRIP_PLAIN, own);
	}
	return round_trips;
}

/* Fewer keys than fill a batch are too small a sample. */
static void
remember_sizes(const PxBatch *batch, bool is_reliable)
{
	ListCell *lc;

	foreach(lc, batch->batched_scans)
	{
		const PxBatchedScan *batched = lfirst(lc);
		const Share *share = &batch->shares[batched->group->number];

		if (!is_reliable)
			px_remember_size(batched, 0);
		else if (keys_in_trip(share) >= px_key_limit(batch->mode))
			px_remember_size(batched, share->bytes_per_key);
	}
}

/* Settles the batch's keys, and sizes the next by how this one went. */
static void
close_batch(PxBatch *batch, const List *requests)
{
	bool shrink = false;
	int nkeys = 1;
	uint64 losses = batch->losses;
	Size memory = batch->request_bytes;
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

			if (px_requesting_batched_scan(lfirst(lc))->group != group)
				continue;
			report = px_finish_keyed_request(lfirst(lc));
			bytes += report.bytes;
			shrink |= report.too_large;
			batch->has_failed |= report.has_failed;
			batch->losses += report.lost_keys;
		}
		if (bytes > 0)
			share->bytes_per_key = bytes / keys_in_trip(share);
		nkeys = Max(nkeys, keys_in_trip(share));
		memory += px_cache_used(group->cache);
	}
	if (batch->nbatches == 0)
		return;

	if (batch->totals.batches == 0)
		remember_sizes(batch, batch->losses == losses);
	batch->keys_sent += nkeys;
	batch->totals.batches += batch->nbatches;
	batch->totals.peak_memory = Max(batch->totals.peak_memory, memory);
	if (shrink)
		batch->window = Max(nkeys / SHRINK_FACTOR, 1);
	else if (nkeys >= batch->window)
		batch->window = (int) Min((int64) batch->window * 2, INT_MAX);
}

/*
 * Returns false if keys must be sent again, for a changed table or a trip that was
 * undone.
 */
static bool
send_keys(const List *batches, const List *requesters, const PxBatchedScan *first,
		  const List *other_checks)
{
	PxBatch *own = linitial(batches);
	bool locked_in_turn = own->locks_in_turn;
	List *checks;
	List *to_send;
	List *requests;
	const ListCell *lc;

	own->totals.round_trips += describe_remote_tables(requesters);
	consult_strategies(requesters, first);
	checks = request_checks(requesters, other_checks);
	connect_requesters(requesters);
	to_send = list_copy(checks);
	requests = make_requests(requesters, &to_send);
	own->totals.round_trips += first != NULL && px_batch_locks(first->plan->access)
								   ? lock_rows(own, to_send)
								   : px_run_reads(PX_TRIP_SPECULATIVE, to_send);
	foreach(lc, batches)
		close_batch(lfirst(lc), requests);
	if (px_conclude_checks(checks))
		return own->locks_in_turn == locked_in_turn;
	own->totals.round_trips += describe_remote_tables(requesters);
	return false;
}

/*
 * Sends the open batches in one trip, and stores what comes back.  The first batch holds
 * the key that "first" has missed, and is charged with the round trips.  Returns how many
 * keys that batched scan's group had.  Sets *was_stale if some of them must be sent
 * again.  If that is because a remote table had changed, the strategies have its new
 * facts.
 */
int
px_send_batches(const List *batches, PxBatchedScan *first, bool *was_stale)
{
	List *requesters = find_requesters(batches, first);

	Assert(((Requester *) linitial(requesters))->batched == first);
	*was_stale = !send_keys(batches, requesters, first, NIL);
	return keys_in_trip(&((PxBatch *) linitial(batches))->shares[first->group->number]);
}

/*
 * The same before any key has been missed, behind these PxChecks.  If there are no keys,
 * nothing is sent.  None of the batched scans may lock rows.
 */
void
px_send_batches_behind(const List *batches, const List *checks)
{
	List *requesters = find_requesters(batches, NULL);

	if (requesters != NIL)
		send_keys(batches, requesters, NULL, checks);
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
