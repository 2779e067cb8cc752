/*
 * batched_scan.c
 *	  Returns the rows of a leaf's current key, by the method that its strategy chooses.
 *
 * Correctness never rests on reading ahead.  A leaf looks up the values that its
 * parameters really have.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "executor/executor.h"
#include "miscadmin.h"

#include "executor/activity.h"
#include "executor/batched_scan.h"
#include "executor/cursor.h"
#include "executor/full_scan.h"
#include "executor/spool.h"
#include "fdw_private.h"
#include "remote/batch_sql.h"
#include "remote/values.h"

static PxLeaf *
create_leaf(const PxLeafPlan *plan, ForeignScanState *node, List **groups)
{
	const PxAccessPlan *access = plan->access;
	PxLeaf *leaf = palloc0(sizeof(PxLeaf));

	leaf->plan = plan;
	leaf->scan = px_scan_at(node);
	leaf->routine = node->fdwroutine;
	leaf->group = px_join_group(groups, plan, &leaf->index);
	if (plan->exists_only)
		return leaf;

	/* ANY also returns the key's column, which stock may neither fetch nor convert. */
	leaf->layouts[PX_FORM_EACH].attrs = access->keyed->attrs;
	if (access->any_column != InvalidAttrNumber)
		leaf->layouts[PX_FORM_ANY] =
			px_row_layout(access->whole->attrs, px_column_set(access->keyed->attrs));
	return leaf;
}

/*
 * Makes a leaf of each PxLeafPlan and its ForeignScanState, which has just begun.
 * Their groups are returned too, and have yet to be started.
 */
List *
px_create_leaves(const PxRescanPlan *rescan, const List *plans, const List *nodes,
				 List **groups)
{
	List *leaves = NIL;
	const ListCell *plan;
	const ListCell *node;
	ListCell *lc;

	*groups = NIL;
	forboth(plan, plans, node, nodes)
		leaves = lappend(leaves, create_leaf(lfirst(plan), lfirst(node), groups));
	foreach(lc, leaves)
	{
		PxLeaf *leaf = lfirst(lc);

		leaf->rescan = rescan;
		leaf->number = foreach_current_index(lc);
		leaf->siblings = leaves;
		leaf->strategy =
			px_create_strategy(leaf->plan, leaf->scan, rescan, leaf->group->nleaves);
	}
	return leaves;
}

static MemoryContext
query_memory(const PxLeaf *leaf)
{
	return leaf->scan->node->ss.ps.state->es_query_cxt;
}

static PxFallback *
fallback_of(PxLeaf *leaf)
{
	MemoryContext caller = MemoryContextSwitchTo(query_memory(leaf));

	if (leaf->fallback == NULL)
		leaf->fallback = px_create_fallback(leaf->plan, leaf->scan, leaf->routine);
	MemoryContextSwitchTo(caller);
	return leaf->fallback;
}

/* Frees any copy of the table's rows. */
static void
drop_table(PxLeaf *leaf)
{
	if (leaf->table != NULL)
		px_read_table_from(leaf->fallback, NULL, NIL);
	leaf->table = NULL;
	px_unload_pull(leaf->pull);
}

/* Tells the strategy what has happened since the last key. */
static void
catch_up(PxLeaf *leaf)
{
	/* A setting may have changed since another leaf computed the key. */
	if (leaf->rescan->effects >= PX_EFFECTS_SETTINGS)
		px_forget_current_key(leaf->group);

	px_check_writes(leaf->group);
	if (px_has_written_since(&leaf->write_mark))
		px_note_write(leaf->strategy);
	if (leaf->nstreamed > 0 && px_note_streamed_rows(leaf->strategy, leaf->nstreamed))
		px_flush_group(leaf->group);
	leaf->nstreamed = 0;
	if (leaf->pull == NULL && leaf->table == NULL)
		return;

	px_check_fixed_params(leaf->group);
	if ((px_pull_is_loaded(leaf->pull) || leaf->table != NULL) &&
		leaf->fixed_version != leaf->group->fixed_version)
	{
		px_note_stale_pull(leaf->strategy);
		drop_table(leaf);
	}
	if (leaf->table == NULL && px_method(leaf->strategy) != PX_BY_PULL)
		drop_table(leaf);
}

/* A key that cannot be computed has failed. */
static PxKeyState
state_of_current_key(PxLeaf *leaf)
{
	const PxEntry *entry = px_current_entry(leaf->group);

	return entry != NULL ? px_key_state(entry, leaf->index) : PX_KEY_FAILED;
}

/* The first step in the scan of a key.  Returns true if a batch should be sent for it. */
bool
px_leaf_misses(PxLeaf *leaf)
{
	PxKeyState state;

	px_close_reader(leaf->group->cache, &leaf->reader);
	catch_up(leaf);
	if (px_method(leaf->strategy) != PX_BY_KEYS)
		return false;
	state = state_of_current_key(leaf);
	Assert(state != PX_KEY_ASKED);
	leaf->counters.cache_hits += state == PX_KEY_ANSWERED;
	return state == PX_KEY_UNKNOWN;
}

/* "first" is the leaf whose key is wanted, and may be this one. */
static PxLoading
prepare_pull(PxLeaf *leaf, const PxLeaf *first)
{
	if (leaf->pull == NULL)
		leaf->pull = px_create_pull(leaf->plan, leaf->scan, leaf->group,
									list_length(leaf->siblings), first->pull);
	leaf->fixed_version = leaf->group->fixed_version;
	return (PxLoading){.pull = leaf->pull, .converts = px_pull_converts(leaf->strategy)};
}

/* The leaf, and the partitions that have lost their bets with it. */
static List *
leaves_to_pull(PxLeaf *first)
{
	List *leaves = list_make1(first);
	ListCell *lc;

	foreach(lc, px_pull_is_a_choice(first->strategy) ? first->siblings : NIL)
	{
		PxLeaf *leaf = lfirst(lc);

		/* Loading would overwrite a row that a MergeAppend still holds. */
		if (leaf == first || leaf->group != first->group ||
			px_pull_is_loaded(leaf->pull) ||
			!TupIsNull(leaf->scan->node->ss.ss_ScanTupleSlot) ||
			list_length(leaves) > work_mem / 4 / PX_SMALLEST_SHARE_KB)
			continue;
		if (px_has_written_since(&leaf->write_mark))
			px_note_write(leaf->strategy);
		if (px_pull_is_a_choice(leaf->strategy))
			leaves = lappend(leaves, leaf);
	}
	return leaves;
}

static void
count_pull(PxLeaf *leaf, const PxLoading *loading)
{
	leaf->counters.switched_pulls += px_pull_is_loaded(leaf->pull);
	leaf->pull_memory = Max(leaf->pull_memory, loading->memory);
	leaf->counters.rows_received += loading->nrows;
	leaf->counters.rows_pulled += loading->nrows;
	if (loading->has_failed)
		px_note_failed_pull(leaf->strategy);
}

/* Returns false, having told the strategy, if the table cannot be pulled after all. */
static bool
load_pull(PxLeaf *leaf)
{
	MemoryContext caller;
	PxLoading *loadings;
	List *leaves;
	ListCell *lc;

	if (px_pull_is_loaded(leaf->pull))
		return true;

	/* The cache's memory is better spent on sorting. */
	px_flush_group(leaf->group);
	px_check_fixed_params(leaf->group);

	/* Loading resets the memory that we were called in. */
	caller = MemoryContextSwitchTo(query_memory(leaf));
	leaves = leaves_to_pull(leaf);
	loadings = palloc(list_length(leaves) * sizeof(PxLoading));
	foreach(lc, leaves)
		loadings[foreach_current_index(lc)] = prepare_pull(lfirst(lc), leaf);

	if (px_pulls_through_stock(leaf->strategy))
		px_load_pull_from_stock(loadings, fallback_of(leaf));
	else
		leaf->pull_trips += px_load_pulls(loadings, list_length(leaves),
										  px_pull_is_stocks(leaf->strategy));

	foreach(lc, leaves)
		count_pull(lfirst(lc), &loadings[foreach_current_index(lc)]);
	pfree(loadings);
	list_free(leaves);
	MemoryContextSwitchTo(caller);
	return px_pull_is_loaded(leaf->pull);
}

/* The key is NULL for a query that has none. */
static PxStream *
open_stream(const PxLeaf *leaf, const PxQueryPlan *plan, const PxEntry *key,
			PxLocking locking)
{
	int level = px_set_transmission_modes();
	PxStreamQuery query = {
		.sql = strVal(plan->sql),
		.nparams = list_length(plan->params),
		.params = px_params_for(plan, px_print_params(leaf->group, key), 0),
		.ncolumns = list_length(plan->attrs),
		.bound = -1,
		.locks = locking != PX_NO_LOCK,
	};

	px_reset_transmission_modes(level);
	if (locking != PX_NO_LOCK)
		query.sql = psprintf("%s%s", query.sql,
							 px_locking_clause(leaf->plan->access->strength,
											   leaf->plan->access->wait_policy, NULL));
	return px_open_stream(leaf->scan, &query);
}

/*
 * For a leaf that must not see a write which is about to be made.  Returns a stream of
 * its whole table, for px_declare_streams(), or NULL if it needs none or can have none.
 * Call it in the query's memory.
 */
PxStream *
px_open_table_ahead_of_write(PxLeaf *leaf)
{
	const PxAccessPlan *access = leaf->plan->access;

	Assert(leaf->plan->visibility == PX_READ_ONCE);
	if (px_pull_is_loaded(leaf->pull) || leaf->table != NULL ||
		!px_params_are_ready(leaf->group->fixed.reads, leaf->scan->node->ss.ps.state))
		return leaf->table;
	if (!px_connect(leaf->scan)->takes_batches)
		return NULL;
	px_note_later_write(leaf->strategy);
	if (access->whole == NULL)
		return NULL;
	px_check_fixed_params(leaf->group);
	leaf->fixed_version = leaf->group->fixed_version;
	leaf->table = open_stream(leaf, access->whole, NULL, access->locking);
	px_read_table_from(fallback_of(leaf), leaf->table, access->whole->attrs);
	return leaf->table;
}

static void
open_cursor(PxLeaf *leaf)
{
	Assert(leaf->cursor == NULL);
	leaf->cursor = open_stream(leaf, leaf->plan->access->keyed,
							   px_current_entry(leaf->group), PX_NO_LOCK);
}

/* The second step, after any batch: opens whatever the key's rows are to come from. */
void
px_start_leaf(PxLeaf *leaf)
{
	PxStrategy *strategy = leaf->strategy;
	PxKeyState state =
		px_method(strategy) == PX_BY_KEYS ? state_of_current_key(leaf) : PX_KEY_UNKNOWN;

	leaf->reads_on = state == PX_KEY_HEAVY && px_takes_first_rows(strategy) &&
					 px_is_cut_short(leaf->group->current, leaf->index);
	leaf->method = px_decide_on_key(strategy, leaf->reads_on ? PX_KEY_ANSWERED : state);
	if (leaf->method == PX_BY_PULL && !load_pull(leaf))
	{
		px_start_leaf(leaf);
		return;
	}

	switch (leaf->method)
	{
		case PX_BY_KEYS:
			px_open_reader(leaf->group->cache, &leaf->reader, leaf->group->current,
						   leaf->index);
			if (!px_reuses_answers(strategy))
				px_use_up_entry(leaf->group->current, leaf->index);
			break;
		case PX_BY_PULL:
			px_seek_in_pull(leaf->pull);
			break;
		case PX_BY_CURSOR:
			open_cursor(leaf);
			break;
		case PX_BY_STOCK:
			fallback_of(leaf);
			break;
	}
	if (leaf->method == PX_BY_CURSOR || leaf->method == PX_BY_STOCK)
		leaf->counters.fallbacks++;
	else
		leaf->counters.rescans_avoided++;
}

/* Is it a row that the key has had from the cache?  Each of those counts once. */
static bool
was_returned(PxLeaf *leaf, const char *packed)
{
	int ncolumns = list_length(leaf->layouts[PX_FORM_EACH].attrs);
	ListCell *lc;

	foreach(lc, leaf->returned)
	{
		if (px_same_packed_rows(((PxRow *) lfirst(lc))->packed, packed, ncolumns))
		{
			leaf->returned = foreach_delete_current(leaf->returned, lc);
			return true;
		}
	}
	return false;
}

static TupleTableSlot *
next_cursor_row(PxLeaf *leaf, TupleTableSlot *slot)
{
	/* The list is never NIL, but with list_length() clang-tidy assumes it may be. */
	PxRefill refill = {leaf->cursor, PX_POSSIBLE, PX_CERTAIN,
					   (Size) work_mem * 1024 / leaf->siblings->length};
	const char *packed;

	do
	{
		if (px_stream_is_dry(leaf->cursor))
			px_refill_streams(&refill, 1, NIL);
		packed = px_next_stream_row(leaf->cursor);
		leaf->nstreamed++;
	} while (packed != NULL && was_returned(leaf, packed));

	return packed ? px_return_row(leaf->scan, &leaf->layouts[PX_FORM_EACH], packed, slot)
				  : ExecClearTuple(slot);
}

/* The cursor has the key's first rows too, and need not give them in the same order. */
static TupleTableSlot *
read_on(PxLeaf *leaf, TupleTableSlot *slot)
{
	MemoryContext caller = MemoryContextSwitchTo(query_memory(leaf));

	for (PxRow *row = leaf->reader.answer->first; row != NULL; row = row->next)
		leaf->returned = lappend(leaf->returned, row);
	MemoryContextSwitchTo(caller);

	open_cursor(leaf);
	leaf->method = PX_BY_CURSOR;
	leaf->counters.rescans_avoided--;
	leaf->counters.fallbacks++;
	return next_cursor_row(leaf, slot);
}

static TupleTableSlot *
next_cached_row(PxLeaf *leaf, TupleTableSlot *slot)
{
	PxReader *reader = &leaf->reader;
	const PxRow *row = px_read_row(reader);
	const PxRowLayout *layout;
	HeapTuple tuple;

	if (row == NULL)
		return leaf->reads_on && reader->answer != NULL ? read_on(leaf, slot)
														: ExecClearTuple(slot);
	if (row->tuple != NULL)
		return ExecStoreHeapTuple(row->tuple, slot, false);

	layout = &leaf->layouts[reader->answer->form];
	if (!reader->keeps_tuples)
		return px_return_row(leaf->scan, layout, row->packed, slot);

	px_decode_row(leaf->scan, px_scan_input(leaf->scan), layout, row->packed, slot);
	tuple = px_form_tuple(slot);
	px_keep_tuple(leaf->group->cache, reader, tuple);
	return ExecStoreHeapTuple(tuple, slot, false);
}

/*
 * Returns the scan's slot, empty after the key's last row.  Call it in the scan's
 * per-tuple memory, which is what the row lives in.
 */
TupleTableSlot *
px_next_leaf_row(PxLeaf *leaf)
{
	TupleTableSlot *slot = leaf->scan->node->ss.ss_ScanTupleSlot;

	switch (leaf->method)
	{
		case PX_BY_KEYS:
			return next_cached_row(leaf, slot);
		case PX_BY_PULL:
			return px_next_pulled_row(leaf->pull, slot);
		case PX_BY_CURSOR:
			return next_cursor_row(leaf, slot);
		case PX_BY_STOCK:
			break;
	}
	return px_next_fallback_row(leaf->fallback, &leaf->nstreamed);
}

static void
close_cursor(PxLeaf *leaf)
{
	if (leaf->cursor != NULL)
		px_close_stream(leaf->cursor);
	leaf->cursor = NULL;
	list_free(leaf->returned);
	leaf->returned = NIL;
}

/*
 * To be called at each rescan of the node.  Returns true if the same rows will come
 * again, and false if the scan must be started afresh.
 *
 * With no parameter changed, stock returns the rows of its first fetch again, and does
 * not see what has been written since.
 */
bool
px_rescan_leaf(PxLeaf *leaf)
{
	const PxAnswer *answer = leaf->reader.answer;

	px_rescan_fallback(leaf->fallback);
	close_cursor(leaf);
	return leaf->scan->node->ss.ps.chgParam == NULL && leaf->method == PX_BY_KEYS &&
		   px_rewind_reader(&leaf->reader) &&
		   (answer == NULL ||
			answer->nrows < px_scan_fetch_size(px_scan_plan(leaf->scan)));
}

/* Adds a batch's request to the counters, and tells the strategy how it went. */
void
px_count_request(PxLeaf *leaf, const PxBatchResult *result, PxOutcome outcome)
{
	leaf->counters.batches++;
	leaf->counters.keys_sent += result->nkeys;
	leaf->counters.rows_received += result->nrows;
	if (outcome == PX_SUCCEEDED)
		px_note_batch(leaf->strategy, result);
	else if (outcome == PX_FAILED && result->nkeys == 1)
		px_note_failed_key(leaf->strategy);
}

static PxTableKey
first_table(const PxLeaf *leaf)
{
	return (PxTableKey){linitial_oid(leaf->plan->access->tables), leaf->scan->userid};
}

static uint32
hash_of_query(const PxLeaf *leaf)
{
	const char *sql = strVal(leaf->plan->access->keyed->sql);

	return hash_combine(hash_bytes((const unsigned char *) sql, (int) strlen(sql)),
						leaf->plan->bound);
}

/* Keeps the size of its group's rows for later runs of the same query.  0 forgets it. */
void
px_remember_size(const PxLeaf *leaf, double bytes_per_key)
{
	PxTableKey table = first_table(leaf);

	px_store_size(&table, leaf->plan->access->shape, hash_of_query(leaf), bytes_per_key);
}

/* The bytes that a key's rows took in an earlier run, or 0 if that is not known. */
double
px_recall_size(const PxLeaf *leaf)
{
	PxTableKey table = first_table(leaf);

	return px_find_size(&table, leaf->plan->access->shape, hash_of_query(leaf));
}

/* Closes what it has open, and adds its counters to the server's. */
void
px_end_leaf(PxLeaf *leaf)
{
	close_cursor(leaf);
	if (leaf->table != NULL)
		px_read_table_from(leaf->fallback, NULL, NIL);
	px_unload_pull(leaf->pull);
	px_add_counters(px_counters_for(leaf->scan->serverid), &leaf->counters);
}
