/*
 * batched_scan.c
 *	  Returns the rows of a batched scan's current key, by the method that its strategy
 *	  chooses.
 *
 * Correctness never rests on reading ahead.  A batched scan looks up the values that its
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

static PxBatchedScan *
create_batched_scan(const PxBatchedScanPlan *plan, ForeignScanState *node, List **groups)
{
	const PxAccessPlan *access = plan->access;
	PxBatchedScan *batched = palloc0(sizeof(PxBatchedScan));

	batched->plan = plan;
	batched->scan = px_scan_at(node);
	batched->routine = node->fdwroutine;
	batched->group = px_join_group(groups, plan, &batched->index);
	if (plan->exists_only)
		return batched;

	/* ANY also returns the key's column, which stock may neither fetch nor convert. */
	batched->layouts[PX_FORM_EACH].attrs = access->keyed->attrs;
	if (access->any_column != InvalidAttrNumber)
		batched->layouts[PX_FORM_ANY] =
			px_row_layout(access->whole->attrs, px_column_set(access->keyed->attrs));
	return batched;
}

/*
 * Makes a batched scan of each PxBatchedScanPlan and its ForeignScanState, which has just
 * begun.  Their groups are returned too, and have yet to be started.
 */
List *
px_create_batched_scans(const PxRescanPlan *rescan, const List *plans, const List *nodes,
						List **groups)
{
	List *batched_scans = NIL;
	const ListCell *plan;
	const ListCell *node;
	ListCell *lc;

	*groups = NIL;
	forboth(plan, plans, node, nodes)
		batched_scans = lappend(batched_scans,
								create_batched_scan(lfirst(plan), lfirst(node), groups));
	foreach(lc, batched_scans)
	{
		PxBatchedScan *batched = lfirst(lc);

		batched->rescan = rescan;
		batched->number = foreach_current_index(lc);
		batched->siblings = batched_scans;
		batched->strategy = px_create_strategy(batched->plan, batched->scan, rescan,
											   batched->group->nbatched);
	}
	return batched_scans;
}

static MemoryContext
query_memory(const PxBatchedScan *batched)
{
	return batched->scan->node->ss.ps.state->es_query_cxt;
}

static PxFallback *
fallback_of(PxBatchedScan *batched)
{
	MemoryContext caller = MemoryContextSwitchTo(query_memory(batched));

	if (batched->fallback == NULL)
		batched->fallback =
			px_create_fallback(batched->plan, batched->scan, batched->routine);
	MemoryContextSwitchTo(caller);
	return batched->fallback;
}

/* Frees any copy of the table's rows. */
static void
drop_table(PxBatchedScan *batched)
{
	if (batched->table != NULL)
		px_read_table_from(batched->fallback, NULL, NIL);
	batched->table = NULL;
	px_unload_pull(batched->pull);
}

/* Tells the strategy what has happened since the last key. */
static void
catch_up(PxBatchedScan *batched)
{
	/* A setting may have changed since another batched scan computed the key. */
	if (batched->rescan->effects >= PX_EFFECTS_SETTINGS)
		px_forget_current_key(batched->group);

	px_check_writes(batched->group);
	if (px_has_written_since(&batched->write_mark))
		px_note_write(batched->strategy);
	if (batched->ncursor_rows > 0 &&
		px_note_cursor_rows(batched->strategy, batched->ncursor_rows))
		px_flush_group(batched->group);
	batched->ncursor_rows = 0;
	if (batched->pull == NULL && batched->table == NULL)
		return;

	px_check_fixed_params(batched->group);
	if ((px_pull_is_loaded(batched->pull) || batched->table != NULL) &&
		batched->fixed_version != batched->group->fixed_version)
	{
		px_note_stale_pull(batched->strategy);
		drop_table(batched);
	}
	if (batched->table == NULL && px_method(batched->strategy) != PX_BY_PULL)
		drop_table(batched);
}

/* A key that cannot be computed has failed. */
static PxKeyState
state_of_current_key(PxBatchedScan *batched)
{
	const PxEntry *entry = px_current_entry(batched->group);

	return entry != NULL ? px_key_state(entry, batched->index) : PX_KEY_FAILED;
}

/* The first step in the scan of a key.  Returns true if a batch should be sent for it. */
bool
px_batched_scan_misses(PxBatchedScan *batched)
{
	PxKeyState state;

	px_close_reader(batched->group->cache, &batched->reader);
	catch_up(batched);
	if (px_method(batched->strategy) != PX_BY_KEYS)
		return false;
	state = state_of_current_key(batched);
	Assert(state != PX_KEY_ASKED);
	batched->counters.cache_hits += state == PX_KEY_ANSWERED;
	return state == PX_KEY_UNKNOWN;
}

/* The key is NULL for a query that has none. */
static PxCursor *
open_cursor(const PxBatchedScan *batched, const PxQueryPlan *plan, const PxEntry *key,
			PxLocking locking)
{
	int level = px_set_transmission_modes();
	PxCursorQuery query = {
		.sql = strVal(plan->sql),
		.nparams = list_length(plan->params),
		.params = px_params_for(plan, px_print_params(batched->group, key), 0),
		.ncolumns = list_length(plan->attrs),
		.bound = -1,
		.locks = locking != PX_NO_LOCK,
	};

	px_reset_transmission_modes(level);
	if (locking != PX_NO_LOCK)
		query.sql = psprintf("%s%s", query.sql,
							 px_locking_clause(batched->plan->access->strength,
											   batched->plan->access->wait_policy, NULL));
	return px_open_cursor(batched->scan, &query);
}

/* Has the fallback read the whole table, with the fixed parameters as they are now. */
static void
open_table(PxBatchedScan *batched)
{
	const PxAccessPlan *access = batched->plan->access;

	Assert(batched->table == NULL && access->whole != NULL);
	px_check_fixed_params(batched->group);
	batched->fixed_version = batched->group->fixed_version;
	batched->table = open_cursor(batched, access->whole, NULL, access->locking);
	px_read_table_from(fallback_of(batched), batched->table, access->whole->attrs);
}

/* "first" is the batched scan whose key is wanted, and may be this one. */
static PxLoading
prepare_pull(PxBatchedScan *batched, const PxBatchedScan *first)
{
	if (batched->pull == NULL)
		batched->pull = px_create_pull(batched->plan, batched->scan, batched->group,
									   list_length(batched->siblings), first->pull);
	batched->fixed_version = batched->group->fixed_version;
	return (PxLoading){.pull = batched->pull,
					   .converts = px_pull_converts(batched->strategy)};
}

/* The batched scan, and the partitions that have spent their budgets with it. */
static List *
batched_scans_to_pull(PxBatchedScan *first)
{
	List *batched_scans = list_make1(first);
	ListCell *lc;

	foreach(lc, px_pull_is_a_choice(first->strategy) ? first->siblings : NIL)
	{
		PxBatchedScan *batched = lfirst(lc);

		/* Loading would overwrite a row that a MergeAppend still holds. */
		if (batched == first || batched->group != first->group ||
			px_pull_is_loaded(batched->pull) ||
			!TupIsNull(batched->scan->node->ss.ss_ScanTupleSlot) ||
			list_length(batched_scans) > work_mem / 4 / PX_SMALLEST_SHARE_KB)
			continue;
		if (px_has_written_since(&batched->write_mark))
			px_note_write(batched->strategy);
		if (px_pull_is_a_choice(batched->strategy))
			batched_scans = lappend(batched_scans, batched);
	}
	return batched_scans;
}

static void
count_pull(PxBatchedScan *batched, const PxLoading *loading)
{
	batched->counters.switched_pulls += px_pull_is_loaded(batched->pull);
	batched->pull_memory = Max(batched->pull_memory, loading->memory);
	batched->counters.rows_received += loading->nrows;
	batched->counters.rows_pulled += loading->nrows;
	if (loading->has_failed)
		px_note_failed_pull(batched->strategy);
}

/* Returns false, having told the strategy, if the table cannot be pulled after all. */
static bool
load_pull(PxBatchedScan *batched)
{
	MemoryContext caller;
	PxLoading *loadings;
	List *batched_scans;
	ListCell *lc;

	if (px_pull_is_loaded(batched->pull))
		return true;

	/* The cache's memory is better spent on sorting. */
	px_flush_group(batched->group);
	px_check_fixed_params(batched->group);

	/* Loading resets the memory that we were called in. */
	caller = MemoryContextSwitchTo(query_memory(batched));
	batched_scans = batched_scans_to_pull(batched);
	loadings = palloc(list_length(batched_scans) * sizeof(PxLoading));
	foreach(lc, batched_scans)
		loadings[foreach_current_index(lc)] = prepare_pull(lfirst(lc), batched);

	/* The scan's own query may hold a key, so it cannot stand in for a missing cursor. */
	if (px_is_overtaken(batched->strategy) && batched->table == NULL)
		open_table(batched);
	if (px_pulls_through_stock(batched->strategy))
		px_load_pull_from_stock(loadings, fallback_of(batched));
	else
		batched->pull_trips += px_load_pulls(loadings, list_length(batched_scans),
											 px_pull_is_stocks(batched->strategy));

	foreach(lc, batched_scans)
		count_pull(lfirst(lc), &loadings[foreach_current_index(lc)]);
	pfree(loadings);
	list_free(batched_scans);
	MemoryContextSwitchTo(caller);
	return px_pull_is_loaded(batched->pull);
}

/*
 * For a batched scan that must not see a write which is about to be made.  Returns a
 * cursor of its whole table, for px_declare_cursors(), or NULL if it needs none or can
 * have none.  Call it in the query's memory.
 *
 * It is sent no more keys in either case, or each batch would see more of the writes.  If
 * its fixed parameters are not known yet, or change later, the table is read in one piece
 * when it is first needed, as stock reads it.
 */
PxCursor *
px_open_table_ahead_of_write(PxBatchedScan *batched)
{
	Assert(batched->plan->visibility == PX_READ_ONCE);
	if (!px_connect(batched->scan)->takes_batches)
		return NULL;
	px_note_later_write(batched->strategy);
	if (batched->table == NULL && !px_pull_is_loaded(batched->pull) &&
		batched->plan->access->whole != NULL &&
		px_params_are_ready(batched->group->fixed.reads,
							batched->scan->node->ss.ps.state))
		open_table(batched);
	return batched->table;
}

static void
open_keyed_cursor(PxBatchedScan *batched)
{
	Assert(batched->cursor == NULL);
	batched->cursor = open_cursor(batched, batched->plan->access->keyed,
								  px_current_entry(batched->group), PX_NO_LOCK);
}

/* The second step, after any batch: opens whatever the key's rows are to come from. */
void
px_start_batched_scan(PxBatchedScan *batched)
{
	PxStrategy *strategy = batched->strategy;
	PxKeyState state = px_method(strategy) == PX_BY_KEYS ? state_of_current_key(batched)
														 : PX_KEY_UNKNOWN;

	batched->reads_on = state == PX_KEY_OVERSIZED && px_takes_first_rows(strategy) &&
						px_is_cut_short(batched->group->current, batched->index);
	batched->method =
		px_decide_on_key(strategy, batched->reads_on ? PX_KEY_ANSWERED : state);
	if (batched->method == PX_BY_PULL && !load_pull(batched))
	{
		px_start_batched_scan(batched);
		return;
	}

	switch (batched->method)
	{
		case PX_BY_KEYS:
			px_open_reader(batched->group->cache, &batched->reader,
						   batched->group->current, batched->index);
			if (!px_reuses_answers(strategy))
				px_use_up_entry(batched->group->current, batched->index);
			break;
		case PX_BY_PULL:
			px_seek_in_pull(batched->pull);
			break;
		case PX_BY_CURSOR:
			open_keyed_cursor(batched);
			break;
		case PX_BY_STOCK:
			fallback_of(batched);
			break;
	}
	if (batched->method == PX_BY_CURSOR || batched->method == PX_BY_STOCK)
		batched->counters.fallbacks++;
	else
		batched->counters.rescans_avoided++;
}

/* Is it a row that the key has had from the cache?  Each of those counts once. */
static bool
was_returned(PxBatchedScan *batched, const char *packed)
{
	int ncolumns = list_length(batched->layouts[PX_FORM_EACH].attrs);
	ListCell *lc;

	foreach(lc, batched->returned)
	{
		if (px_same_packed_rows(((PxRow *) lfirst(lc))->packed, packed, ncolumns))
		{
			batched->returned = foreach_delete_current(batched->returned, lc);
			return true;
		}
	}
	return false;
}

static TupleTableSlot *
next_cursor_row(PxBatchedScan *batched, TupleTableSlot *slot)
{
	/* The list is never NIL, but with list_length() clang-tidy assumes it may be. */
	PxRefill refill = {batched->cursor, PX_POSSIBLE, PX_CERTAIN,
					   (Size) work_mem * 1024 / batched->siblings->length};
	const char *packed;

	do
	{
		if (px_cursor_is_empty(batched->cursor))
			px_refill_cursors(&refill, 1, NIL);
		packed = px_next_cursor_row(batched->cursor);
		batched->ncursor_rows++;
	} while (packed != NULL && was_returned(batched, packed));

	return packed ? px_return_row(batched->scan, &batched->layouts[PX_FORM_EACH], packed,
								  slot)
				  : ExecClearTuple(slot);
}

/* The cursor has the key's first rows too, and need not give them in the same order. */
static TupleTableSlot *
read_on(PxBatchedScan *batched, TupleTableSlot *slot)
{
	MemoryContext caller = MemoryContextSwitchTo(query_memory(batched));

	for (PxRow *row = batched->reader.answer->first; row != NULL; row = row->next)
		batched->returned = lappend(batched->returned, row);
	MemoryContextSwitchTo(caller);

	open_keyed_cursor(batched);
	batched->method = PX_BY_CURSOR;
	batched->counters.rescans_avoided--;
	batched->counters.fallbacks++;
	return next_cursor_row(batched, slot);
}

static TupleTableSlot *
next_cached_row(PxBatchedScan *batched, TupleTableSlot *slot)
{
	PxReader *reader = &batched->reader;
	const PxRow *row = px_read_row(reader);
	const PxRowLayout *layout;
	HeapTuple tuple;

	if (row == NULL)
		return batched->reads_on && reader->answer != NULL ? read_on(batched, slot)
														   : ExecClearTuple(slot);
	if (row->tuple != NULL)
		return ExecStoreHeapTuple(row->tuple, slot, false);

	layout = &batched->layouts[reader->answer->form];
	if (!reader->keeps_tuples)
		return px_return_row(batched->scan, layout, row->packed, slot);

	px_decode_row(batched->scan, px_scan_input(batched->scan), layout, row->packed, slot);
	tuple = px_form_tuple(slot);
	px_keep_tuple(batched->group->cache, reader, tuple);
	return ExecStoreHeapTuple(tuple, slot, false);
}

/*
 * Returns the scan's slot, empty after the key's last row.  Call it in the scan's
 * per-tuple memory, which is what the row lives in.
 */
TupleTableSlot *
px_next_batched_scan_row(PxBatchedScan *batched)
{
	TupleTableSlot *slot = batched->scan->node->ss.ss_ScanTupleSlot;

	switch (batched->method)
	{
		case PX_BY_KEYS:
			return next_cached_row(batched, slot);
		case PX_BY_PULL:
			return px_next_pulled_row(batched->pull, slot);
		case PX_BY_CURSOR:
			return next_cursor_row(batched, slot);
		case PX_BY_STOCK:
			break;
	}
	return px_next_fallback_row(batched->fallback, &batched->ncursor_rows);
}

static void
close_cursor(PxBatchedScan *batched)
{
	if (batched->cursor == NULL)
		return;
	px_close_cursor(batched->cursor);
	batched->cursor = NULL;
	list_free(batched->returned);
	batched->returned = NIL;
}

/*
 * To be called at each rescan of the node.  Returns true if the same rows will come
 * again, and false if the scan must be started afresh.
 *
 * With no parameter changed, stock returns the rows of its first fetch again, and does
 * not see what has been written since.
 */
bool
px_rescan_batched_scan(PxBatchedScan *batched)
{
	const PxAnswer *answer = batched->reader.answer;

	px_rescan_fallback(batched->fallback);
	close_cursor(batched);
	return batched->scan->node->ss.ps.chgParam == NULL && batched->method == PX_BY_KEYS &&
		   px_rewind_reader(&batched->reader) &&
		   (answer == NULL ||
			answer->nrows < px_scan_fetch_size(px_scan_plan(batched->scan)));
}

/* Adds a batch's request to the counters, and tells the strategy how it went. */
void
px_count_request(PxBatchedScan *batched, const PxBatchResult *result, PxOutcome outcome)
{
	batched->counters.batches++;
	batched->counters.keys_sent += result->nkeys;
	batched->counters.rows_received += result->nrows;
	if (outcome == PX_SUCCEEDED)
		px_note_batch(batched->strategy, result);
	else if (outcome == PX_FAILED && result->nkeys == 1)
		px_note_failed_key(batched->strategy);
}

static PxTableKey
first_table(const PxBatchedScan *batched)
{
	return (PxTableKey){linitial_oid(batched->plan->access->tables),
						batched->scan->userid};
}

static uint32
hash_of_query(const PxBatchedScan *batched)
{
	const char *sql = strVal(batched->plan->access->keyed->sql);

	return hash_combine(hash_bytes((const unsigned char *) sql, (int) strlen(sql)),
						batched->plan->bound);
}

/* Keeps the size of its group's rows for later runs of the same query.  0 forgets it. */
void
px_remember_size(const PxBatchedScan *batched, double bytes_per_key)
{
	PxTableKey table = first_table(batched);

	px_store_size(&table, batched->plan->access->shape, hash_of_query(batched),
				  bytes_per_key);
}

/* The bytes that a key's rows took in an earlier run, or 0 if that is not known. */
double
px_recall_size(const PxBatchedScan *batched)
{
	PxTableKey table = first_table(batched);

	return px_find_size(&table, batched->plan->access->shape, hash_of_query(batched));
}

/* Closes what it has open, and adds its counters to the server's. */
void
px_end_batched_scan(PxBatchedScan *batched)
{
	close_cursor(batched);
	if (batched->table != NULL)
		px_read_table_from(batched->fallback, NULL, NIL);
	px_unload_pull(batched->pull);
	px_add_counters(px_counters_for(batched->scan->serverid), &batched->counters);
}
