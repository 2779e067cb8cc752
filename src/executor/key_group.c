/*
 * key_group.c
 *	  Computes a group's key, and empties its cache when the rows no longer hold. * A
 *"group" is the batched scans of one PxRescan that have the same parameters, such as a
 * table's partitions.  They share one cache, and compute each key once, under the user's
 * settings.  All that is in the cache is for the same values of the "fixed" parameters,
 * which are those that do not change with the outer row.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "executor/activity.h"
#include "executor/key_group.h"
#include "subxact.h"

static PxGroup *
create_group(const PxBatchedScanPlan *plan, int number)
{
	PxGroup *group = palloc0(sizeof(PxGroup));
	List *fixed = NIL;

	for (int i = 0; i < list_length(plan->params); i++)
	{
		if (!list_member_int(plan->access->key_params, i))
			fixed = lappend_int(fixed, i);
	}
	group->plan = plan;
	group->number = number;
	px_init_params(&group->key, plan->params, plan->access->key_params);
	px_init_params(&group->fixed, plan->params, fixed);
	return group;
}

static bool
can_share(const PxBatchedScanPlan *a, const PxBatchedScanPlan *b)
{
	return equal(a->params, b->params) && a->visibility == b->visibility &&
		   a->access->key_demand == b->access->key_demand;
}

/*
 * Returns the batched scan's group, adding one to the list if none will do.  Sets *index
 * to the batched scan's number in it.
 */
PxGroup *
px_join_group(List **groups, const PxBatchedScanPlan *plan, int *index)
{
	PxGroup *group = NULL;
	ListCell *lc;

	foreach(lc, *groups)
	{
		if (can_share(((PxGroup *) lfirst(lc))->plan, plan))
			group = lfirst(lc);
	}
	if (group == NULL)
	{
		group = create_group(plan, list_length(*groups));
		*groups = lappend(*groups, group);
	}
	Assert(group->cache == NULL);
	*index = group->nbatched++;
	return group;
}

/* Gives the group its cache.  No batched scan may join it afterwards. */
void
px_start_group(PxGroup *group, Size budget, ExprContext *econtext,
			   PxSubxactState *subxact)
{
	group->cache = px_create_cache(group->nbatched, budget);
	group->econtext = econtext;
	group->subxact = subxact;

	/* They have no parent node, so that they are never JIT-compiled. */
	group->key_states = ExecInitExprList(group->key.exprs, NULL);
	group->fixed_states = ExecInitExprList(group->fixed.exprs, NULL);
	initStringInfo(&group->fixed_key_bytes);
	initStringInfo(&group->scratch);
}

/* Has the key computed afresh when it is next needed. */
void
px_forget_current_key(PxGroup *group)
{
	group->key_version++;
	group->has_current = false;
}

/* Prepares for a rescan, in which these PARAM_EXEC parameters have changed. */
void
px_rescan_group(PxGroup *group, const Bitmapset *changed)
{
	px_forget_current_key(group);

	/* With a new key, no batched scan will go on from where it was. */
	if (bms_overlap(changed, group->key.reads))
		px_close_readers(group->cache);
}

/* Empties the cache.  No entry may be used afterwards, though open readers go on. */
void
px_flush_group(PxGroup *group)
{
	px_cache_flush(group->cache);
	px_forget_current_key(group);
}

/* Flushes the cache if stock's next scan would see a write that it does not hold. */
void
px_check_writes(PxGroup *group)
{
	if (px_has_written_since(&group->write_mark) &&
		group->plan->visibility == PX_READ_AT_RESCAN)
		px_flush_group(group);
}

/*
 * Computes the fixed parameters, and flushes the cache if they have changed.  A query's
 * own parameters never do, but an InitPlan's result can.
 */
void
px_check_fixed_params(PxGroup *group)
{
	StringInfo known = &group->fixed_key_bytes;
	StringInfo actual = &group->scratch;

	if (group->fixed.count == 0 || (known->len > 0 && bms_is_empty(group->fixed.reads)))
		return;
	ResetExprContext(group->econtext);
	px_compute_key_bytes(actual, &group->fixed, group->fixed_states, group->econtext);
	if (actual->len == known->len && memcmp(actual->data, known->data, known->len) == 0)
		return;

	resetStringInfo(known);
	appendBinaryStringInfo(known, actual->data, actual->len);
	group->fixed_version++;
	px_flush_group(group);
}

static void
compute_in_subxact(PxGroup *group, ExprContext *econtext)
{
	px_compute_key_bytes(
		&group->scratch, &group->key,
		px_subxact_exprs(group->subxact, &group->subxact_key_states, group->key.exprs),
		econtext);
}

static void
try_current_key(void *group)
{
	compute_in_subxact(group, ((PxGroup *) group)->econtext);
}

/* A key that stock might not compute must not raise an error here. */
static bool
compute_current_key(PxGroup *group)
{
	ResetExprContext(group->econtext);
	if (group->plan->access->key_demand == PX_POSSIBLE)
		return px_can_catch_errors() &&
			   px_try_in_subxact(group->subxact, try_current_key, group);
	px_compute_key_bytes(&group->scratch, &group->key, group->key_states,
						 group->econtext);
	return true;
}

/*
 * The entry for the values that the parameters really have, or NULL if the key cannot
 * be computed.  It is good until the next flush.
 */
PxEntry *
px_current_entry(PxGroup *group)
{
	if (!group->has_current)
	{
		px_check_fixed_params(group);
		group->current = compute_current_key(group)
							 ? px_cache_enter(group->cache, &group->scratch)
							 : NULL;
		group->has_current = true;
		group->uses++;
	}
	return group->current;
}

/*
 * The entry for the values that a prediction has given them.  Call it in a
 * subtransaction.
 */
PxEntry *
px_predicted_entry(PxGroup *group, ExprContext *econtext)
{
	compute_in_subxact(group, econtext);
	return px_cache_enter(group->cache, &group->scratch);
}

/*
 * Returns the text of each of the keyed query's parameters, with those of the key left
 * NULL if none is given.  Needs the transmission modes.
 */
const char **
px_print_params(const PxGroup *group, const PxEntry *key)
{
	const char **values = palloc0(list_length(group->plan->params) * sizeof(char *));

	Assert(group->fixed.count == 0 || group->fixed_key_bytes.len > 0);
	px_print_key_bytes(&group->fixed, group->fixed_key_bytes.data, values);
	if (key != NULL)
		px_print_key_bytes(&group->key, key->key, values);
	return values;
}

/* Picks another query's parameters from those, and leaves room for "extra" more. */
const char **
px_params_for(const PxQueryPlan *query, const char **all, int extra)
{
	const char **values = palloc((list_length(query->params) + extra) * sizeof(char *));
	const ListCell *lc;

	foreach(lc, query->params)
		values[foreach_current_index(lc)] = all[lfirst_int(lc)];
	return values;
}

/* Removes any files that its cache has. */
void
px_end_group(PxGroup *group)
{
	px_close_readers(group->cache);
	px_flush_group(group);
}
