/*
 * predict.c
 *	  Fills a batch with the keys that later driving rows will have.
 *
 * For each buffered row the rescan's parameters are set as that row would set
 * them, and the route is followed.  For a subquery within a subquery, the rows
 * in the enclosing scan's cache serve as driving rows too.
 *
 * None of it may be noticed.  The parameters are put back.  No InitPlan is set
 * off.  An expression may fail on a row that the query would never have got to,
 * so the work is done in a subtransaction, and such a row is skipped: if it is
 * reached after all, it raises its error then.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "compat.h"
#include "exec/state.h"
#include "remote/row.h"

typedef struct Prediction
{
	PxRescanState *rescan;
	PxFeed *feed; /* NULL if only the current key is wanted */
	ExprContext *econtext;
	bool current_row_to_do;
	bool use_guard;
	bool use_sources;
	int key_limit;
} Prediction;

static bool
batch_is_full(const Prediction *prediction)
{
	ListCell *lc;

	foreach(lc, prediction->rescan->groups)
	{
		const PxGroup *group = lfirst(lc);

		if (group->nkeys >= prediction->key_limit ||
			(group->nkeys > 0 &&
			 (double) group->cache.used + (group->nkeys + 1) * group->bytes_per_key >
				 0.9 * (double) group->cache.budget))
			return true;
	}
	return false;
}

static void
route_row(const Prediction *prediction)
{
	ListCell *lc;

	foreach(lc, prediction->rescan->groups)
		((PxGroup *) lfirst(lc))->predicted = NULL;
	px_follow_route(prediction->rescan->route, prediction->econtext);
}

static void
predict_from_buffer(const Prediction *prediction)
{
	PxFeed *feed = prediction->feed;
	PxReadAheadState *driver = feed->driver;
	ExprContext *econtext = prediction->econtext;

	econtext->ecxt_outertuple = driver->peek_slot;
	while (feed->next_row < driver->nrows && !batch_is_full(prediction))
	{
		ListCell *id;
		ListCell *arg;

		CHECK_FOR_INTERRUPTS();
		ResetExprContext(econtext);
		ExecStoreMinimalTuple(driver->rows[feed->next_row++].tuple, driver->peek_slot,
							  false);
		if (prediction->use_guard && !ExecQual(feed->guard, econtext))
			continue;
		forboth(id, feed->plan->params, arg, feed->args)
		{
			ParamExecData *param = &econtext->ecxt_param_exec_vals[lfirst_int(id)];

			param->value = ExecEvalExpr(lfirst(arg), econtext, &param->isnull);
		}
		route_row(prediction);
	}
}

static void
predict_from_cached_row(const Prediction *prediction, const PxSource *source, int form,
						const PxRow *row)
{
	ExprContext *econtext = prediction->econtext;
	ListCell *id;
	ListCell *column;

	CHECK_FOR_INTERRUPTS();
	ResetExprContext(econtext);
	px_decode_row(source->leaf->remote, px_answer_attrs(source->leaf, form), row->packed,
				  source->columns, source->slot);
	forboth(id, prediction->feed->plan->params, column, source->plan->columns)
	{
		ParamExecData *param = &econtext->ecxt_param_exec_vals[lfirst_int(id)];

		param->value = source->slot->tts_values[lfirst_int(column) - 1];
		param->isnull = source->slot->tts_isnull[lfirst_int(column) - 1];
	}
	route_row(prediction);
}

static void
predict_from_source(const Prediction *prediction, PxSource *source)
{
	const PxLeaf *leaf = source->leaf;
	const PxCache *cache = &leaf->group->cache;

	/* Driving rows come in the order in which their keys entered the cache. */
	if (source->generation != cache->generation)
		source->last_done = NULL;
	source->generation = cache->generation;
	while (!batch_is_full(prediction))
	{
		PxEntry *entry =
			source->last_done ? source->last_done->next : leaf->group->current;
		const PxAnswer *answer;

		if (entry == NULL)
			return;
		source->last_done = entry;
		answer = px_find_answer(entry, leaf->index);
		for (const PxRow *row = answer ? answer->first : NULL;
			 row != NULL && !batch_is_full(prediction); row = row->next)
			predict_from_cached_row(prediction, source, answer->form, row);
	}
}

/* Each step records its progress first, so that a retry skips a row that failed. */
static void
predict(Prediction *prediction)
{
	MemoryContext caller =
		MemoryContextSwitchTo(prediction->econtext->ecxt_per_tuple_memory);
	ListCell *lc;

	if (prediction->current_row_to_do)
	{
		prediction->current_row_to_do = false;
		route_row(prediction);
	}
	if (prediction->feed != NULL)
	{
		predict_from_buffer(prediction);
		foreach(lc, prediction->use_sources ? prediction->feed->sources : NIL)
		{
			if (((PxSource *) lfirst(lc))->leaf != NULL)
				predict_from_source(prediction, lfirst(lc));
		}
	}
	MemoryContextSwitchTo(caller);
}

/* Could the error have come from the values in a row? */
static bool
is_about_the_row(int sqlstate)
{
	switch (ERRCODE_TO_CATEGORY(sqlstate))
	{
		case ERRCODE_CONNECTION_EXCEPTION:
		case ERRCODE_TRANSACTION_ROLLBACK:
		case ERRCODE_INSUFFICIENT_RESOURCES:
		case ERRCODE_OPERATOR_INTERVENTION:
		case ERRCODE_SYSTEM_ERROR:
			return false;
		default:
			return true;
	}
}

/* Returns false if it stopped at a row that failed. */
static bool
predict_in_subtransaction(Prediction *prediction)
{
	MemoryContext memory = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	PG_TRY();
	{
		predict(prediction);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(memory);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	if (error == NULL)
		ReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(memory);
	CurrentResourceOwner = owner;

	if (error == NULL)
		return true;
	if (!is_about_the_row(error->sqlerrcode))
		ReThrowError(error);
	FreeErrorData(error);
	return false;
}

static void
find_source(PxSource *source, EState *estate)
{
	const PxRescanState *rescan = px_linked_rescan(estate, source->plan->link_param);
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	ListCell *lc;

	foreach(lc, rescan ? rescan->leaves : NIL)
	{
		if (((PxLeaf *) lfirst(lc))->plan->scan_id == source->plan->scan_id)
			source->leaf = lfirst(lc);
	}
	if (source->leaf != NULL)
	{
		source->slot = ExecInitExtraTupleSlot(
			estate, source->leaf->node->ss.ss_ScanTupleSlot->tts_tupleDescriptor,
			&TTSOpsVirtual);
		foreach(lc, source->plan->columns)
			source->columns = bms_add_member(
				source->columns, lfirst_int(lc) - FirstLowInvalidHeapAttributeNumber);
	}
	MemoryContextSwitchTo(caller);
}

/* Decides where in the feed's rows to go on from. */
static void
prepare_feed(Prediction *prediction, bool has_current_row, bool may_fail)
{
	PxFeed *feed = prediction->feed;
	EState *estate = prediction->rescan->css.ss.ps.state;
	bool start_again = feed->setbacks != prediction->rescan->setbacks;
	int first = feed->driver->position + (has_current_row ? 1 : 0);
	ListCell *lc;

	feed->setbacks = prediction->rescan->setbacks;
	feed->next_row = start_again ? first : Max(feed->next_row, first);
	prediction->econtext = feed->driver->peek_context;
	prediction->use_guard =
		feed->guard != NULL && may_fail && px_params_are_ready(feed->guard_reads, estate);
	prediction->use_sources = may_fail;
	foreach(lc, feed->sources)
	{
		PxSource *source = lfirst(lc);

		if (source->leaf == NULL)
			find_source(source, estate);
		if (start_again)
			source->last_done = NULL;
	}
}

/* The parameters from outside the inner plan that have values. */
static Bitmapset *
known_params(const PxRescanState *rescan)
{
	const Bitmapset *outer = rescan->css.ss.ps.plan->extParam;
	const ParamExecData *values = rescan->css.ss.ps.state->es_param_exec_vals;
	Bitmapset *known = NULL;
	int id = -1;

	while ((id = bms_next_member(outer, id)) >= 0)
	{
		if (values[id].execPlan == NULL)
			known = bms_add_member(known, id);
	}
	return known;
}

/*
 * has_current_row says that the parameters now hold the current driving row's
 * values.  They do not if this rescan is only being sent along with a sibling.
 */
void
px_predict_keys(PxRescanState *rescan, bool has_current_row)
{
	EState *estate = rescan->css.ss.ps.state;
	bool may_fail = !IsInParallelMode(); /* which forbids subtransactions */
	Prediction prediction = {
		.rescan = rescan,
		.econtext = rescan->css.ss.ps.ps_ExprContext,
		.current_row_to_do = has_current_row,
		.key_limit = px_keys_per_trip(rescan),
	};
	PxFeed *feed = rescan->feed;
	List *ids = feed ? feed->plan->params : NIL;
	ParamExecData *saved = palloc(list_length(ids) * sizeof(ParamExecData));
	int first_row = 0;
	ListCell *lc;

	if (feed != NULL && px_params_are_ready(feed->arg_reads, estate) &&
		(may_fail || feed->plan->cannot_fail))
	{
		prediction.feed = feed;
		prepare_feed(&prediction, has_current_row, may_fail);
		first_row = feed->next_row;
	}
	else if (!may_fail)
		return;
	px_prepare_route(rescan->route, known_params(rescan), may_fail);

	foreach(lc, ids)
		saved[foreach_current_index(lc)] = estate->es_param_exec_vals[lfirst_int(lc)];
	if (!may_fail)
		predict(&prediction);
	while (may_fail && !predict_in_subtransaction(&prediction))
		;
	foreach(lc, ids)
		estate->es_param_exec_vals[lfirst_int(lc)] = saved[foreach_current_index(lc)];

	rescan->rows_ahead = 0;
	if (prediction.feed != NULL)
		rescan->rows_ahead = px_rows_to_come(feed->driver, feed->next_row) /
							 (feed->next_row - first_row + 1);
}
