/*
 * source.c
 *	  Sets a nested subquery's parameters from the rows of the outer keys to come.
 *
 * Driving rows come in the order in which their keys entered the enclosing leaf's
 * cache, so that is the order in which they are gone through.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"

#include "exec/source.h"

struct PxSource
{
	const PxSourcePlan *plan;
	const List *params;
	const PxLink *link; /* of the subquery */
	const PxLeaf *leaf; /* NULL if it was pruned */
	TupleTableSlot *slot;
	PxRowLayout layouts[2]; /* by form */
	PxSandboxed input;

	uint64 flushes;		  /* the cache's count, when the next three were set */
	const PxEntry *entry; /* NULL to begin at the current one */
	const PxAnswer *answer;
	const PxRow *next_row;
};

/*
 * Makes a source that sets these PARAM_EXEC ids for the link, in the query's memory
 * context, which must be current.  The enclosing PxRescan must have begun.
 */
PxSource *
px_create_source(const PxSourcePlan *plan, const List *params, const PxLink *link)
{
	EState *estate = link->node->state;
	const PxLink *outer = px_find_link(estate, plan->link_param);
	PxSource *source = palloc(sizeof(PxSource));
	ListCell *lc;

	*source = (PxSource){.plan = plan, .params = params, .link = link};
	foreach(lc, outer ? outer->leaves : NIL)
	{
		if (((PxLeaf *) lfirst(lc))->plan->scan_id == plan->scan_id)
			source->leaf = lfirst(lc);
	}
	if (source->leaf == NULL)
		return source;

	source->slot = ExecInitExtraTupleSlot(
		estate, source->leaf->scan->node->ss.ss_ScanTupleSlot->tts_tupleDescriptor,
		&TTSOpsVirtual);
	for (Size form = 0; form < lengthof(source->layouts); form++)
		source->layouts[form] = px_row_layout(source->leaf->layouts[form].attrs,
											  px_column_set(plan->columns));
	return source;
}

/* Prepares to go on from the last row or, with start_again, from the current key. */
void
px_begin_source(PxSource *source, bool start_again)
{
	uint64 flushes = source->leaf ? px_cache_flushes(source->leaf->group->cache) : 0;

	if (start_again || source->flushes != flushes)
	{
		source->entry = NULL;
		source->next_row = NULL;
	}
	source->flushes = flushes;
}

static const PxRow *
next_row(PxSource *source)
{
	const PxGroup *group = source->leaf->group;
	const PxRow *row;

	while (source->next_row == NULL)
	{
		const PxEntry *entry = source->entry
								   ? source->entry->next
								   : (group->has_current ? group->current : NULL);

		if (entry == NULL)
			return NULL;
		source->entry = entry;
		source->answer = px_find_answer(entry, source->leaf->index);
		source->next_row = source->answer ? source->answer->first : NULL;
	}
	row = source->next_row;
	source->next_row = row->next;
	return row;
}

/* A domain's input function keeps evaluation state, so the scan's own will not do. */
static void *
build_input(void *source)
{
	return TupleDescGetAttInMetadata(
		px_scan_input(((PxSource *) source)->leaf->scan)->tupdesc);
}

/*
 * Sets the parameters for the next row, or returns false.  Call it in the sandbox, and
 * in the context's per-tuple memory, which it resets.  After an error it goes on from the
 * row that follows.
 */
bool
px_next_from_source(PxSource *source, ExprContext *econtext)
{
	const PxRow *row = source->leaf ? next_row(source) : NULL;
	const ListCell *id;
	ListCell *column;

	if (row == NULL)
		return false;
	CHECK_FOR_INTERRUPTS();
	ResetExprContext(econtext);
	px_decode_row(
		source->leaf->scan,
		px_sandboxed_state(source->link->sandbox, &source->input, build_input, source),
		&source->layouts[source->answer->form], row->packed, source->slot);
	forboth(id, source->params, column, source->plan->columns)
	{
		ParamExecData *param = &econtext->ecxt_param_exec_vals[lfirst_int(id)];

		param->value = source->slot->tts_values[lfirst_int(column) - 1];
		param->isnull = source->slot->tts_isnull[lfirst_int(column) - 1];
	}
	return true;
}
