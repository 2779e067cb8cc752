/*
 * predict.c
 *	  Handles a cache miss: predicts the keys of later outer rows, and has them all sent.
 *
 * For each buffered row the rescan's parameters are set as that row would set them, and
 * the pruning tree is followed.  For a subquery within a subquery, the rows in the
 * enclosing scan's cache serve as outer rows too, and so do those that a local plan gives
 * for the enclosing loop's rows.
 *
 * None of it may be noticed.  The parameters are put back.  No InitPlan is set off.  An
 * expression may fail on a row that the query would never have got to, so the work is
 * done in a subtransaction, and such a row is skipped: if it is reached after all, it
 * raises its error then.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "jit/jit.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/memutils.h"

#include "executor/outer_rows.h"
#include "executor/predict.h"
#include "settings.h"
#include "subxact.h"

/*
 * ------------------------------------------------------------
 * Runs a copy of a local plan, to see which rows it will give for other parameters.
 *
 * It has an executor of its own, with the statement's snapshot. That is started and ended
 * within a subtransaction, so after an error there is nothing to clean up.
 * ------------------------------------------------------------
 */

/* Starts the executor, in the current memory context. */
static QueryDesc *
start_plan_copy(Plan *plan, EState *estate)
{
	PlannedStmt *statement = makeNode(PlannedStmt);
	QueryDesc *plan_copy;

	*statement = *estate->es_plannedstmt;
	statement->commandType = CMD_SELECT;
	statement->planTree = plan;
	statement->hasReturning = statement->hasModifyingCTE = statement->parallelModeNeeded =
		false;
	statement->subplans = statement->resultRelations = statement->rowMarks = NIL;
	statement->jitFlags = PGJIT_NONE;

	plan_copy = CreateQueryDesc(statement, estate->es_sourceText, estate->es_snapshot,
								InvalidSnapshot, None_Receiver,
								estate->es_param_list_info, estate->es_queryEnv, 0);
	standard_ExecutorStart(plan_copy, 0);
	return plan_copy;
}

/* Has its rows begin again, for the values that the statement's parameters now have. */
static void
rescan_plan_copy(const QueryDesc *plan_copy, const EState *estate)
{
	const Bitmapset *params = plan_copy->plannedstmt->planTree->extParam;
	MemoryContext caller = MemoryContextSwitchTo(plan_copy->estate->es_query_cxt);
	int id = -1;

	while ((id = bms_next_member(params, id)) >= 0)
		plan_copy->estate->es_param_exec_vals[id] = estate->es_param_exec_vals[id];
	plan_copy->planstate->chgParam = bms_copy(params);
	ExecReScan(plan_copy->planstate);
	MemoryContextSwitchTo(caller);
}

/* Returns NULL after the last. */
static TupleTableSlot *
next_plan_copy_row(const QueryDesc *plan_copy)
{
	MemoryContext caller = MemoryContextSwitchTo(plan_copy->estate->es_query_cxt);
	TupleTableSlot *slot = ExecProcNode(plan_copy->planstate);

	MemoryContextSwitchTo(caller);
	return TupIsNull(slot) ? NULL : slot;
}

/* Ends the executor, and frees it. */
static void
end_plan_copy(QueryDesc *plan_copy)
{
	standard_ExecutorFinish(plan_copy);
	standard_ExecutorEnd(plan_copy);
	FreeQueryDesc(plan_copy);
}

/*
 * ------------------------------------------------------------
 * Puts together what serves one PxRescan, and lets other nodes find it.
 *
 * A read-ahead may be anywhere in the plan, or in another subplan.  The two meet in a
 * PARAM_EXEC slot that the planner has set aside, as a CTE and its scans do.
 * ------------------------------------------------------------
 */

#define MIN_BUDGET ((Size) 64 * 1024)

typedef struct BatchedScanSearch
{
	int nids;
	const PxBatchedScanPlan **wanted; /* by scan_id, as is the next */
	PxBatchedScan **made;
	List *plans;
	List *nodes;
} BatchedScanSearch;

/*
 * A SubPlan can be reached by more than one way, so a batched scan is wanted only once.
 */
static bool
collect_scans(PlanState *node, void *arg)
{
	BatchedScanSearch *search = arg;
	int id = node->plan->plan_node_id;

	if (id < search->nids && search->wanted[id] != NULL)
	{
		search->plans =
			lappend(search->plans, unconstify(PxBatchedScanPlan *, search->wanted[id]));
		search->nodes = lappend(search->nodes, castNode(ForeignScanState, node));
		search->wanted[id] = NULL;
	}
	return planstate_tree_walker(node, collect_scans, arg);
}

static void *
batched_scan_at(const PlanState *node, void *arg)
{
	const BatchedScanSearch *search = arg;
	int id = node->plan->plan_node_id;

	return id < search->nids ? search->made[id] : NULL;
}

/* Batched scans that were pruned at executor start-up are not there to be found. */
static void
find_batched_scans(PxLink *link)
{
	BatchedScanSearch search = {0};
	ListCell *lc;

	foreach(lc, link->plan->batched_scans)
		search.nids = Max(search.nids, ((PxBatchedScanPlan *) lfirst(lc))->scan_id + 1);
	search.wanted = palloc0(search.nids * sizeof(PxBatchedScanPlan *));
	search.made = palloc0(search.nids * sizeof(PxBatchedScan *));
	foreach(lc, link->plan->batched_scans)
		search.wanted[((PxBatchedScanPlan *) lfirst(lc))->scan_id] = lfirst(lc);
	collect_scans(outerPlanState(link->node), &search);

	link->batched_scans =
		px_create_batched_scans(link->plan, search.plans, search.nodes, &link->groups);
	foreach(lc, link->batched_scans)
		search.made[((PxBatchedScan *) lfirst(lc))->plan->scan_id] = lfirst(lc);
	link->pruning_tree =
		px_build_pruning_tree(outerPlanState(link->node), link->plan->pruning_nodes,
							  link->subxact, batched_scan_at, &search);
	pfree(search.wanted);
	pfree(search.made);
}

/* To be called when the PxRescan's child has begun.  The link lasts for the query. */
PxLink *
px_create_link(PlanState *rescan)
{
	PxLink *link = palloc0(sizeof(PxLink));
	ListCell *lc;

	link->plan = px_private(PxRescanPlan, rescan->plan);
	link->node = rescan;
	link->subxact = px_create_subxact_state();
	find_batched_scans(link);
	foreach(lc, link->groups)
	{
		Size share = px_work_mem() / list_length(link->groups);

		px_start_group(lfirst(lc), Max(share, MIN_BUDGET), rescan->ps_ExprContext,
					   link->subxact);
	}
	link->batch = px_create_batch(link->plan->mode, link->batched_scans, link->groups);
	rescan->state->es_param_exec_vals[link->plan->link_param].value =
		PointerGetDatum(link);
	return link;
}

/*
 * Returns NULL if that PxRescan has not begun, or none of its batched scans survived
 * pruning.
 */
static PxLink *
find_link(EState *estate, int link_param)
{
	PxLink *link =
		(PxLink *) DatumGetPointer(estate->es_param_exec_vals[link_param].value);

	/* EvalPlanQual copies the parameters of the plan that it checks for. */
	return link != NULL && link->node->state == estate && link->batched_scans != NIL
			   ? link
			   : NULL;
}

/* Says whose outer row is about to set the parameters. */
static void
attach_predictor(PxLink *link, struct PxPredictor *predictor, bool is_relay)
{
	*(is_relay ? &link->relay : &link->predictor) = predictor;
}

/*
 * ------------------------------------------------------------
 * Sets a nested subquery's parameters from the rows of the outer keys to come.
 *
 * Outer rows come in the order in which their keys entered the enclosing batched scan's
 * cache, so that is the order in which they are gone through.
 * ------------------------------------------------------------
 */

struct PxCachedRows
{
	const PxCachedRowsPlan *plan;
	const List *params;
	const PxLink *link;			  /* of the subquery */
	const PxBatchedScan *batched; /* NULL if it was pruned */
	TupleTableSlot *slot;
	PxRowLayout layouts[2]; /* by form */
	PxSubxactSlot input;

	uint64 flushes;		  /* the cache's count, when the next three were set */
	const PxEntry *entry; /* NULL to begin at the current one */
	const PxAnswer *answer;
	const PxRow *next_row;
};

/*
 * Makes a source that sets these PARAM_EXEC ids for the link, in the query's memory
 * context, which must be current.  The enclosing PxRescan must have begun.
 */
static PxCachedRows *
create_cached_rows(const PxCachedRowsPlan *plan, const List *params, const PxLink *link)
{
	EState *estate = link->node->state;
	const PxLink *outer = find_link(estate, plan->link_param);
	PxCachedRows *cached_rows = palloc(sizeof(PxCachedRows));
	ListCell *lc;

	*cached_rows = (PxCachedRows){.plan = plan, .params = params, .link = link};
	foreach(lc, outer ? outer->batched_scans : NIL)
	{
		if (((PxBatchedScan *) lfirst(lc))->plan->scan_id == plan->scan_id)
			cached_rows->batched = lfirst(lc);
	}
	if (cached_rows->batched == NULL)
		return cached_rows;

	cached_rows->slot = ExecInitExtraTupleSlot(
		estate,
		cached_rows->batched->scan->node->ss.ss_ScanTupleSlot->tts_tupleDescriptor,
		&TTSOpsVirtual);
	for (Size form = 0; form < lengthof(cached_rows->layouts); form++)
		cached_rows->layouts[form] = px_row_layout(
			cached_rows->batched->layouts[form].attrs, px_column_set(plan->columns));
	return cached_rows;
}

/* Prepares to go on from the last row or, with start_again, from the current key. */
static void
begin_cached_rows(PxCachedRows *cached_rows, bool start_again)
{
	uint64 flushes =
		cached_rows->batched ? px_cache_flushes(cached_rows->batched->group->cache) : 0;

	if (start_again || cached_rows->flushes != flushes)
	{
		cached_rows->entry = NULL;
		cached_rows->next_row = NULL;
	}
	cached_rows->flushes = flushes;
}

static const PxRow *
next_row(PxCachedRows *cached_rows)
{
	const PxGroup *group = cached_rows->batched->group;
	const PxRow *row;

	while (cached_rows->next_row == NULL)
	{
		const PxEntry *entry = cached_rows->entry
								   ? cached_rows->entry->next
								   : (group->has_current ? group->current : NULL);

		if (entry == NULL)
			return NULL;
		cached_rows->entry = entry;
		cached_rows->answer = px_find_answer(entry, cached_rows->batched->index);
		cached_rows->next_row = cached_rows->answer ? cached_rows->answer->first : NULL;
	}
	row = cached_rows->next_row;
	cached_rows->next_row = row->next;
	return row;
}

/* A domain's input function keeps evaluation state, so the scan's own will not do. */
static void *
build_input(void *cached_rows)
{
	return TupleDescGetAttInMetadata(
		px_scan_input(((PxCachedRows *) cached_rows)->batched->scan)->tupdesc);
}

/*
 * Sets the parameters for the next row, or returns false.  Call it in a subtransaction,
 * and in the context's per-tuple memory, which it resets.  After an error it goes on from
 * the row that follows.
 */
static bool
next_cached_row(PxCachedRows *cached_rows, ExprContext *econtext)
{
	const PxRow *row = cached_rows->batched ? next_row(cached_rows) : NULL;
	const ListCell *id;
	ListCell *column;

	if (row == NULL)
		return false;
	CHECK_FOR_INTERRUPTS();
	ResetExprContext(econtext);
	px_decode_row(cached_rows->batched->scan,
				  px_subxact_object(cached_rows->link->subxact, &cached_rows->input,
									build_input, cached_rows),
				  &cached_rows->layouts[cached_rows->answer->form], row->packed,
				  cached_rows->slot);
	forboth(id, cached_rows->params, column, cached_rows->plan->columns)
	{
		ParamExecData *param = &econtext->ecxt_param_exec_vals[lfirst_int(id)];

		param->value = cached_rows->slot->tts_values[lfirst_int(column) - 1];
		param->isnull = cached_rows->slot->tts_isnull[lfirst_int(column) - 1];
	}
	return true;
}

/*
 * ------------------------------------------------------------
 * Fills a batch with the keys that later outer rows will have.
 * ------------------------------------------------------------
 */

/*
 * The most rows of a relay's plan that are looked at for one outer row, since a LIMIT may
 * stop that plan early.
 */
#define MOST_RELAYED_ROWS 100

/* One key source of a running read-ahead. */
struct PxPredictor
{
	const PxKeySourcePlan *plan;
	PxLink *link;
	List *siblings; /* the read-ahead's predictors, this one included */
	PxBufferScan *buffer_scan;
	List *cached_rows;
	ExprContext *econtext;
	uint64 losses; /* the batch's count, at the last prediction */
};

typedef struct Prediction
{
	PxLink *link;
	PxPredictor *predictor; /* NULL if only the current row can be predicted */
	ExprContext *econtext;
	bool current_row_to_do;
} Prediction;

/*
 * Makes a predictor for each of the read-ahead's key sources that has batched scans.
 * The whole plan must have begun.
 */
List *
px_create_predictors(const PxBuffer *buffer)
{
	EState *estate = buffer->child->state;
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	List *predictors = NIL;
	ListCell *lc;

	/* EvalPlanQual rechecks one row. */
	foreach(lc, estate->es_epq_active == NULL ? buffer->plan->key_sources : NIL)
	{
		const PxKeySourcePlan *plan = lfirst(lc);
		PxLink *link = find_link(estate, plan->link_param);
		PxPredictor *predictor;
		ListCell *cached_rows;

		if (link == NULL)
			continue;
		predictor = palloc(sizeof(PxPredictor));
		*predictor = (PxPredictor){.plan = plan,
								   .link = link,
								   .buffer_scan =
									   px_create_buffer_scan(plan, buffer, link->subxact),
								   .econtext = CreateExprContext(estate)};
		foreach(cached_rows, plan->cached_rows)
			predictor->cached_rows =
				lappend(predictor->cached_rows,
						create_cached_rows(lfirst(cached_rows), plan->params, link));
		predictors = lappend(predictors, predictor);
	}
	foreach(lc, predictors)
		((PxPredictor *) lfirst(lc))->siblings = predictors;
	MemoryContextSwitchTo(caller);
	return predictors;
}

/*
 * To be called for each outer row, since each partition of an outer table feeds the same
 * SubPlan in its turn.
 */
void
px_attach_predictors(const List *predictors)
{
	const ListCell *lc;

	foreach(lc, predictors)
	{
		PxPredictor *predictor = lfirst(lc);

		attach_predictor(predictor->link, predictor, predictor->plan->through != NULL);
	}
}

/* The most keys that a batch of any of them may have; 0 if there are none. */
int
px_largest_batch(const List *predictors)
{
	int keys = 0;
	const ListCell *lc;

	foreach(lc, predictors)
		keys = Max(keys, px_key_limit(((PxPredictor *) lfirst(lc))->link->plan->mode));
	return keys;
}

/* The links whose parameters the predictors' own rows set. */
List *
px_links_fed_by(const List *predictors)
{
	List *links = NIL;
	const ListCell *lc;

	foreach(lc, predictors)
	{
		const PxPredictor *predictor = lfirst(lc);

		if (predictor->link->predictor == predictor)
			links = lappend(links, predictor->link);
	}
	return links;
}

/* The other links that the same outer rows now feed. */
static List *
sibling_links(const PxLink *link)
{
	return list_delete_ptr(
		px_links_fed_by(link->predictor ? link->predictor->siblings : NIL),
		unconstify(PxLink *, link));
}

static void
add_key(void *batched, ExprContext *econtext, void *batch)
{
	px_add_predicted_key(batch, batched, econtext);
}

static void
prune_for_row(const Prediction *prediction)
{
	const PxLink *link = prediction->link;

	px_begin_predicted_row(link->batch);
	px_follow_pruning_tree(link->pruning_tree, prediction->econtext, add_key,
						   link->batch);
}

/* Each step records its progress first, so that a retry skips a row that failed. */
static void
predict(void *arg)
{
	Prediction *prediction = arg;
	const PxPredictor *predictor = prediction->predictor;
	const PxBatch *batch = prediction->link->batch;
	ExprContext *econtext = prediction->econtext;
	MemoryContext caller = MemoryContextSwitchTo(econtext->ecxt_per_tuple_memory);
	ListCell *lc;

	if (prediction->current_row_to_do)
	{
		prediction->current_row_to_do = false;
		prune_for_row(prediction);
	}
	while (predictor && !px_batch_is_full(batch) &&
		   px_buffer_scan_next(predictor->buffer_scan, econtext))
		prune_for_row(prediction);
	foreach(lc, predictor ? predictor->cached_rows : NIL)
	{
		while (!px_batch_is_full(batch) && next_cached_row(lfirst(lc), econtext))
			prune_for_row(prediction);
	}
	MemoryContextSwitchTo(caller);
}

/*
 * The outer row's parameters may be in the context's memory, so that is kept meanwhile.
 */
static void
predict_through_relay(void *arg)
{
	const Prediction *prediction = arg;
	const PxPredictor *relay = prediction->predictor;
	const PxBatch *batch = prediction->link->batch;
	ExprContext *econtext = prediction->econtext;
	QueryDesc *plan_copy = NULL;
	MemoryContext caller = MemoryContextSwitchTo(econtext->ecxt_per_tuple_memory);

	while (!px_batch_is_full(batch) && px_buffer_scan_next(relay->buffer_scan, econtext))
	{
		TupleTableSlot *row;

		if (plan_copy == NULL)
		{
			MemoryContextSwitchTo(caller);
			plan_copy = start_plan_copy(relay->plan->through, econtext->ecxt_estate);
			MemoryContextSwitchTo(econtext->ecxt_per_tuple_memory);
		}
		rescan_plan_copy(plan_copy, econtext->ecxt_estate);
		for (int n = 0; n < MOST_RELAYED_ROWS && !px_batch_is_full(batch) &&
						(row = next_plan_copy_row(plan_copy)) != NULL;
			 n++)
		{
			if (px_buffer_scan_onward(relay->buffer_scan, row, econtext))
				prune_for_row(prediction);
		}
	}
	MemoryContextSwitchTo(caller);
	if (plan_copy != NULL)
		end_plan_copy(plan_copy);
}

/* Decides where in the rows to go on from.  Returns false if they cannot be used. */
static bool
begin_predictor(PxPredictor *predictor, bool has_current_row)
{
	uint64 losses = px_batch_losses(predictor->link->batch);
	bool start_again = predictor->losses != losses;
	ListCell *lc;

	predictor->losses = losses;
	foreach(lc, predictor->cached_rows)
		begin_cached_rows(lfirst(lc), start_again);
	return px_begin_buffer_scan(predictor->buffer_scan, has_current_row, start_again) &&
		   (px_can_catch_errors() || !predictor->plan->may_fail);
}

/* The parameters from outside the inner plan that have values. */
static Bitmapset *
known_params(const PlanState *rescan)
{
	Bitmapset *known = NULL;
	int id = -1;

	while ((id = bms_next_member(rescan->plan->extParam, id)) >= 0)
	{
		if (rescan->state->es_param_exec_vals[id].execPlan == NULL)
			known = bms_add_member(known, id);
	}
	return known;
}

/* Does the work until it gets to its end, and puts back the parameters that it sets. */
static void
run_prediction(void (*work)(void *arg), Prediction *prediction, const List *ids)
{
	const PxLink *link = prediction->link;
	ParamExecData *params = link->node->state->es_param_exec_vals;
	ParamExecData *saved = palloc(list_length(ids) * sizeof(ParamExecData));
	const ListCell *lc;

	foreach(lc, ids)
		saved[foreach_current_index(lc)] = params[lfirst_int(lc)];
	Assert(px_can_catch_errors() || !link->plan->may_fail);
	if (!px_can_catch_errors())
		work(prediction);
	while (px_can_catch_errors() && !px_try_in_subxact(link->subxact, work, prediction))
		;
	foreach(lc, ids)
		params[lfirst_int(lc)] = saved[foreach_current_index(lc)];

	if (prediction->predictor != NULL)
		px_expect_more_rows(
			link->batch, px_rows_beyond_buffer_scan(prediction->predictor->buffer_scan));
}

/*
 * Adds keys to the link's open batch.  has_current_row says that the parameters now hold
 * the current outer row's values.  They do not if this rescan is only being sent along
 * with a sibling.
 */
static void
predict_keys(PxLink *link, bool has_current_row)
{
	PxPredictor *predictor = link->predictor;
	PxPredictor *relay = link->relay;
	Prediction prediction = {link, NULL, link->node->ps_ExprContext, has_current_row};

	if (link->plan->may_fail && !px_can_catch_errors())
		return;
	if (predictor != NULL && begin_predictor(predictor, has_current_row))
	{
		prediction.predictor = predictor;
		prediction.econtext = predictor->econtext;
	}
	px_prepare_pruning_tree(link->pruning_tree, known_params(link->node));
	run_prediction(predict, &prediction, predictor ? predictor->plan->params : NIL);

	if (relay != NULL && !px_batch_is_full(link->batch) && begin_predictor(relay, true))
		run_prediction(
			predict_through_relay, &(Prediction){link, relay, relay->econtext},
			list_concat_copy(relay->plan->params, relay->plan->onward->params));
}

/*
 * ------------------------------------------------------------
 * What happens when a batched scan's key is not in the cache.
 *
 * The missing key, and those predicted for this rescan and for the other subqueries on
 * the same outer rows, go to all their shards in one trip.
 *
 * A batch can fail because of a key that the query would never have sent.  Then
 * the window shrinks and the missing key is tried again, in the end alone.  If
 * it fails alone it goes to stock's scan, which raises what stock would.
 * ------------------------------------------------------------
 */

/* Fills a batch for each of the links, which are at an outer row that has yet to run. */
static List *
predict_for(const List *links)
{
	List *batches = NIL;
	const ListCell *lc;

	foreach(lc, links)
	{
		PxLink *link = lfirst(lc);

		if (px_batch_has_failed(link->batch))
			continue;
		px_open_batch(link->batch);
		predict_keys(link, false);
		batches = lappend(batches, link->batch);
	}
	return batches;
}

/* Returns the number of keys that the batched scan's group had in the batch. */
static int
run_batch(PxLink *link, PxBatchedScan *batched, bool with_siblings, bool *was_stale)
{
	px_open_batch(link->batch);
	if (!px_add_current_key(link->batch, batched))
		return 0;
	predict_keys(link, true);
	return px_send_batches(
		lcons(link->batch, with_siblings ? predict_for(sibling_links(link)) : NIL),
		batched, was_stale);
}

static bool
is_settled(PxBatchedScan *batched)
{
	return px_method(batched->strategy) != PX_BY_KEYS ||
		   px_key_state(px_current_entry(batched->group), batched->index) !=
			   PX_KEY_UNKNOWN;
}

static void
send_until_settled(PxLink *link, PxBatchedScan *batched)
{
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "pxrescan batch",
												 ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);

	for (int attempt = 0;; attempt++)
	{
		bool was_stale = false;
		int nkeys = run_batch(link, batched, attempt == 0, &was_stale);

		if ((nkeys <= 1 && !(was_stale && attempt == 0)) || is_settled(batched))
			break;
		if (attempt > 0)
			px_narrow_batch(link->batch, nkeys / 2);
		MemoryContextReset(memory);
		CHECK_FOR_INTERRUPTS();
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
}

/*
 * Tries to get the batched scan's current key answered.  Whether it does or not, the
 * batched scan can be started afterwards.
 */
void
px_handle_miss(PxLink *link, PxBatchedScan *batched)
{
	if (px_decide_on_miss(batched->strategy))
		send_until_settled(link, batched);
	else
		px_make_room(link->batch, batched->group);
}

/*
 * Sends the keys of a read-ahead's first rows before any is missed, behind these
 * PxChecks.
 */
void
px_forestall_misses(const List *links, const List *checks)
{
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "pxrescan batch",
												 ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);

	px_send_batches_behind(predict_for(links), checks);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
}
