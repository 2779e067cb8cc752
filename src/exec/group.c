/*
 * group.c
 *	  Gives leaves their caches, and empties a cache whose rows no longer hold.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"

#include "exec/pull.h"
#include "exec/state.h"
#include "exec/support/activity.h"

#define MIN_BUDGET ((Size) 64 * 1024)

static PxGroup *
create_group(const PxLeaf *leaf)
{
	PxGroup *group = palloc0(sizeof(PxGroup));
	List *fixed = NIL;

	group->exprs = px_leaf_scan(leaf)->fdw_exprs;
	for (int i = 0; i < list_length(group->exprs); i++)
	{
		if (!list_member_int(leaf->plan->key_params, i))
			fixed = lappend_int(fixed, i);
	}
	px_init_params(&group->key, group->exprs, leaf->plan->key_params);
	px_init_params(&group->fixed, group->exprs, fixed);
	initStringInfo(&group->fixed_image);
	initStringInfo(&group->scratch);
	return group;
}

static PxGroup *
group_for(PxRescanState *rescan, const PxLeaf *leaf)
{
	ListCell *lc;

	foreach(lc, rescan->groups)
	{
		PxGroup *group = lfirst(lc);

		if (equal(group->exprs, px_leaf_scan(leaf)->fdw_exprs))
			return group;
	}
	rescan->groups = lappend(rescan->groups, create_group(leaf));
	return llast(rescan->groups);
}

void
px_group_leaves(PxRescanState *rescan)
{
	ListCell *lc;

	foreach(lc, rescan->leaves)
	{
		PxLeaf *leaf = lfirst(lc);

		leaf->group = group_for(rescan, leaf);
		leaf->index = list_length(leaf->group->leaves);
		leaf->group->leaves = lappend(leaf->group->leaves, leaf);
	}
	foreach(lc, rescan->groups)
	{
		PxGroup *group = lfirst(lc);
		Size share = (Size) work_mem * 1024 / list_length(rescan->groups);

		px_cache_init(&group->cache, list_length(group->leaves), Max(share, MIN_BUDGET));
	}
}

void
px_flush_group(PxRescanState *rescan, PxGroup *group)
{
	px_cache_flush(&group->cache, group->being_read);
	group->current = NULL;
	rescan->setbacks++;
}

/* A query's own parameters never change, but an InitPlan's result can. */
void
px_check_fixed_params(PxRescanState *rescan, PxGroup *group)
{
	StringInfo known = &group->fixed_image;
	StringInfo actual = &group->scratch;
	ListCell *lc;

	if (group->fixed.count == 0 || (known->len > 0 && bms_is_empty(group->fixed.reads)))
		return;
	px_compute_image(actual, &group->fixed, rescan->css.ss.ps.ps_ExprContext);
	if (actual->len == known->len && memcmp(actual->data, known->data, known->len) == 0)
		return;

	resetStringInfo(known);
	appendBinaryStringInfo(known, actual->data, actual->len);
	px_flush_group(rescan, group);
	foreach(lc, group->leaves)
		px_expire_pull(lfirst(lc));
}

/* Stock's next rescan would see a write that this backend has made since. */
void
px_check_writes(PxRescanState *rescan)
{
	ListCell *lc;

	if (rescan->write_epoch == px_write_epoch)
		return;
	rescan->write_epoch = px_write_epoch;
	foreach(lc, rescan->groups)
		px_flush_group(rescan, lfirst(lc));
	foreach(lc, rescan->leaves)
	{
		PxLeaf *leaf = lfirst(lc);

		if (!leaf->plan->plain_join)
		{
			leaf->may_pull = false;
			px_expire_pull(leaf);
		}
	}

	/* There may be a write for every row. */
	rescan->window = 1;
}

/* The entry for the values that the group's parameters really have. */
PxEntry *
px_current_entry(PxRescanState *rescan, PxGroup *group)
{
	ExprContext *econtext = rescan->css.ss.ps.ps_ExprContext;

	if (group->current != NULL)
		return group->current;
	ResetExprContext(econtext);
	px_check_fixed_params(rescan, group);
	px_compute_image(&group->scratch, &group->key, econtext);
	group->current = px_cache_enter(&group->cache, &group->scratch);
	group->current->uses += group->current->uses < PG_UINT16_MAX;
	return group->current;
}
