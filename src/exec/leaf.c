/*
 * leaf.c
 *	  Serves a stock ForeignScan from the cache.
 *
 * The node stays in the plan, with a copy of postgres_fdw's FdwRoutine in which
 * two callbacks are ours.  Its quals, projection and EvalPlanQual recheck are
 * therefore stock, and any key can still be handed to postgres_fdw.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "exec/pull.h"
#include "exec/state.h"
#include "exec/support/activity.h"
#include "remote/row.h"

/* Converting a row again costs more than keeping it, from about this use on. */
#define USES_BEFORE_KEEPING 3

PxLeaf *
px_create_leaf(PxRescanState *rescan, const PxLeafPlan *plan, ForeignScanState *node)
{
	PxLeaf *leaf = palloc0(sizeof(PxLeaf));

	leaf->plan = plan;
	leaf->node = node;
	leaf->scan_attrs = px_scan_attrs(px_leaf_scan(leaf));
	leaf->rescan = rescan;
	leaf->may_pull = plan->table_sql != NULL;
	leaf->tactic =
		plan->any_column != InvalidAttrNumber && (plan->bound == 0 || plan->exists_only)
			? PX_TACTIC_ANY
			: PX_TACTIC_EACH;
	return leaf;
}

static void
start_from_cache(PxLeaf *leaf, PxEntry *entry)
{
	const PxAnswer *answer = px_find_answer(entry, leaf->index);

	leaf->reading = answer ? answer->form : PX_TACTIC_EACH;
	leaf->next_row = answer ? answer->first : NULL;
	leaf->keep_tuples = entry->uses >= USES_BEFORE_KEEPING;
	leaf->group->being_read = true;
}

/* Decides where the rows of the current key come from. */
static void
start_scan(PxLeaf *leaf)
{
	PxRescanState *rescan = leaf->rescan;
	PxEntry *entry = NULL;

	if (rescan->write_epoch != px_write_epoch)
		px_check_writes(rescan);
	if (leaf->stock_rows > 0)
		px_note_stock_time(leaf);
	if (leaf->tactic < PX_TACTIC_PULL)
	{
		entry = px_current_entry(rescan, leaf->group);
		if (px_key_state(entry, leaf->index) == PX_KEY_ANSWERED)
			leaf->counters.cache_hits++;
		else if (px_key_state(entry, leaf->index) == PX_KEY_UNKNOWN)
		{
			px_settle_key(leaf);
			entry = px_current_entry(rescan, leaf->group);
		}
	}

	if (entry != NULL && px_key_state(entry, leaf->index) == PX_KEY_ANSWERED)
		start_from_cache(leaf, entry);
	else if (leaf->tactic == PX_TACTIC_PULL && px_start_from_pull(leaf))
		leaf->reading = PX_TACTIC_PULL;
	else
		leaf->reading = PX_TACTIC_STOCK;

	if (leaf->reading == PX_TACTIC_STOCK)
		leaf->counters.fallbacks++;
	else
		leaf->counters.rescans_avoided++;
	leaf->started = true;
}

static TupleTableSlot *
next_cached_row(PxLeaf *leaf, TupleTableSlot *slot)
{
	PxRow *row = leaf->next_row;
	HeapTuple tuple;

	if (row == NULL)
		return ExecClearTuple(slot);
	leaf->next_row = row->next;
	if (row->tuple != NULL)
		return ExecStoreHeapTuple(row->tuple, slot, false);

	px_decode_row(leaf->remote, px_answer_attrs(leaf, leaf->reading), row->packed, NULL,
				  slot);
	if (!leaf->keep_tuples && !px_leaf_scan(leaf)->fsSystemCol)
		return slot;
	tuple = px_form_tuple(slot);
	if (leaf->keep_tuples)
		row->tuple = px_cache_keep_tuple(&leaf->group->cache, tuple);
	return ExecStoreHeapTuple(tuple, slot, false);
}

/* Runs in the node's per-tuple memory, which is what the returned row lives in. */
static TupleTableSlot *
iterate_leaf(ForeignScanState *node)
{
	PxLeaf *leaf = (PxLeaf *) node->fdwroutine;

	if (!leaf->started)
		start_scan(leaf);
	switch (leaf->reading)
	{
		case PX_TACTIC_STOCK:
			leaf->stock_is_open = true;
			leaf->stock_rows++;
			return leaf->remote->stock->IterateForeignScan(node);
		case PX_TACTIC_PULL:
			return px_next_pulled_row(leaf, node->ss.ss_ScanTupleSlot);
		default:
			return next_cached_row(leaf, node->ss.ss_ScanTupleSlot);
	}
}

static void
rescan_leaf(ForeignScanState *node)
{
	PxLeaf *leaf = (PxLeaf *) node->fdwroutine;

	leaf->started = false;

	/*
	 * Unless parameters have changed postgres_fdw only rewinds its cursor, and
	 * the key is then the same.  Otherwise it closes it.
	 */
	if (leaf->stock_is_open)
	{
		leaf->remote->stock->ReScanForeignScan(node);
		leaf->stock_is_open = node->ss.ps.chgParam == NULL;
	}
}

void
px_take_over_leaf(PxLeaf *leaf)
{
	leaf->routine = *leaf->remote->stock;
	leaf->routine.IterateForeignScan = iterate_leaf;
	leaf->routine.ReScanForeignScan = rescan_leaf;
	leaf->node->fdwroutine = &leaf->routine;
}

/* Returns NULL unless the node is a leaf that this rescan has taken over. */
PxLeaf *
px_leaf_at(const PlanState *node, const PxRescanState *rescan)
{
	FdwRoutine *routine = IsA(node, ForeignScanState)
							  ? ((const ForeignScanState *) node)->fdwroutine
							  : NULL;

	if (routine == NULL || routine->IterateForeignScan != iterate_leaf)
		return NULL;
	return ((PxLeaf *) routine)->rescan == rescan ? (PxLeaf *) routine : NULL;
}
