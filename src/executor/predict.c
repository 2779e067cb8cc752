/*
 * predict.c
 *	  Handles a cache miss: predicts the keys of later outer rows, and has them all sent.
 *
 * For each buffered row the rescan's parameters are set as that row would set
 * them, and the route is followed.  For a subquery within a subquery, the rows
 * in the enclosing scan's cache serve as driving rows too, and so do those that a local
 * plan gives for the enclosing driver's rows.
 *
 * None of it may be noticed.  The parameters are put back.  No InitPlan is set
 * off.  An expression may fail on a row that the query would never have got to,
 * so the work is done in the sandbox, and such a row is skipped: if it is
 * reached after all, it raises its error then.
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
 * It has an executor of its own, with the statement's snapshot. That is started and
 * ended within the sandbox, so after an error there is nothing to clean up.
 * ------------------------------------------------------------
 */

/* Starts the executor, in the current memory context. */
static QueryDesc *
start_shadow(Plan *plan, EState *estate)
{
	PlannedStmt *statement = makeNode(PlannedStmt);
	QueryDesc *shadow;

	*statement = *estate->es_plannedstmt;
	statement->commandType = CMD_SELECT;
	statement->planTree = plan;
	statement->hasReturning = statement->hasModifyingCTE = statement->parallelModeNeeded =
		false;
	statement->subplans = statement->resultRelations = statement->rowMarks = NIL;
	statement->jitFlags = PGJIT_NONE;

	shadow = CreateQueryDesc(statement, estate->es_sourceText, estate->es_snapshot,
							 InvalidSnapshot, None_Receiver, estate->es_param_list_info,
							 estate->es_queryEnv, 0);
	standard_ExecutorStart(shadow, 0);
	return shadow;
}

/* Has its rows begin again, for the values that the statement's parameters now have. */
static void
rescan_shadow(const QueryDesc *shadow, const EState *estate)
{
	const Bitmapset *params = shadow->plannedstmt->planTree->extParam;
	MemoryContext caller = MemoryContextSwitchTo(shadow->estate->es_query_cxt);
	int id = -1;

	while ((id = bms_next_member(params, id)) >= 0)
		shadow->estate->es_param_exec_vals[id] = estate->es_param_exec_vals[id];
	shadow->planstate->chgParam = bms_copy(params);
	ExecReScan(shadow->planstate);
	MemoryContextSwitchTo(caller);
}

/* Returns NULL after the last. */
static TupleTableSlot *
next_shadow_row(const QueryDesc *shadow)
{
	MemoryContext caller = MemoryContextSwitchTo(shadow->estate->es_query_cxt);
	TupleTableSlot *slot = ExecProcNode(shadow->planstate);

	MemoryContextSwitchTo(caller);
	return TupIsNull(slot) ? NULL : slot;
}

/* Ends the executor, and frees it. */
static void
end_shadow(QueryDesc *shadow)
{
	standard_ExecutorFinish(shadow);
	standard_ExecutorEnd(shadow);
	FreeQueryDesc(shadow);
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

typedef struct LeafSearch
{
	int nids;
	const PxLeafPlan **wanted; /* by scan_id, as is the next */
	PxLeaf **made;
	List *plans;
	List *nodes;
} LeafSearch;

/* A SubPlan can be reached by more than one way, so a leaf is wanted only once. */
static bool
collect_scans(PlanState *node, void *arg)
{
	LeafSearch *search = arg;
	int id = node->plan->plan_node_id;

	if (id < search->nids && search->wanted[id] != NULL)
	{
		search->plans =
			lappend(search->plans, unconstify(PxLeafPlan *, search->wanted[id]));
		search->nodes = lappend(search->nodes, castNode(ForeignScanState, node));
		search->wanted[id] = NULL;
	}
	return planstate_tree_walker(node, collect_scans, arg);
}

static void *
leaf_at(const PlanState *node, void *arg)
{
	const LeafSearch *search = arg;
	int id = node->plan->plan_node_id;

	return id < search->nids ? search->made[id] : NULL;
}

/* Leaves that were pruned at executor start-up are not there to be found. */
static void
find_leaves(PxLink *link)
{
	LeafSearch search = {0};
	ListCell *lc;

	foreach(lc, link->plan->leaves)
		search.nids = Max(search.nids, ((PxLeafPlan *) lfirst(lc))->scan_id + 1);
	search.wanted = palloc0(search.nids * sizeof(PxLeafPlan *));
	search.made = palloc0(search.nids * sizeof(PxLeaf *));
	foreach(lc, link->plan->leaves)
		search.wanted[((PxLeafPlan *) lfirst(lc))->scan_id] = lfirst(lc);
	collect_scans(outerPlanState(link->node), &search);

	link->leaves =
		px_create_leaves(link->plan, search.plans, search.nodes, &link->groups);
	foreach(lc, link->leaves)
		search.made[((PxLeaf *) lfirst(lc))->plan->scan_id] = lfirst(lc);
	link->route = px_build_route(outerPlanState(link->node), link->plan->selectors,
								 link->sandbox, leaf_at, &search);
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
	link->sandbox = px_create_sandbox();
	find_leaves(link);
	foreach(lc, link->groups)
	{
		Size share = px_work_mem() / list_length(link->groups);

		px_start_group(lfirst(lc), Max(share, MIN_BUDGET), rescan->ps_ExprContext,
					   link->sandbox);
	}
	link->batch = px_create_batch(link->plan->mode, link->leaves, link->groups);
	rescan->state->es_param_exec_vals[link->plan->link_param].value =
		PointerGetDatum(link);
	return link;
}

/* Returns NULL if that PxRescan has not begun, or none of its leaves survived pruning. */
static PxLink *
find_link(EState *estate, int link_param)
{
	PxLink *link =
		(PxLink *) DatumGetPointer(estate->es_param_exec_vals[link_param].value);

	/* EvalPlanQual copies the parameters of the plan that it checks for. */
	return link != NULL && link->node->state == estate && link->leaves != NIL ? link
																			  : NULL;
}

/* Says whose driving row is about to set the parameters. */
static void
attach_predictor(PxLink *link, struct PxPredictor *predictor, bool is_relay)
{
	*(is_relay ? &link->relay : &link->predictor) = predictor;
}

/*
 * ------------------------------------------------------------
 * Sets a nested subquery's parameters from the rows of the outer keys to come.
 *
 * Driving rows come in the order in which their keys entered the enclosing leaf's
 * cache, so that is the order in which they are gone through.
 * ------------------------------------------------------------
 */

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
static PxSource *
create_source(const PxSourcePlan *plan, const List *params, const PxLink *link)
{
	EState *estate = link->node->state;
	const PxLink *outer = find_link(estate, plan->link_param);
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
static void
begin_source(PxSource *source, bool start_again)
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
static bool
next_from_source(PxSource *source, ExprContext *econtext)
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

/*
 * ------------------------------------------------------------
 * Fills a batch with the keys that later driving rows will have.
 * ------------------------------------------------------------
 */

/*
 * A LIMIT may stop a relay's plan, so no more of its rows are looked at for each outer
 * row.
 */
#define MOST_RELAYED_ROWS 100

/* One feed of a running read-ahead. */
struct PxPredictor
{
	const PxFeedPlan *plan;
	PxLink *link;
	List *siblings; /* the read-ahead's predictors, this one included */
	PxPeek *peek;
	List *sources;
	ExprContext *econtext;
	uint64 losses; /* the batch's count, at the last prediction */
};

typedef struct Prediction
{
	PxLink *link;
	PxPredictor *predictor; /* NULL if only the current row can be routed */
	ExprContext *econtext;
	bool current_row_to_do;
} Prediction;

/*
 * Makes a predictor for each of the read-ahead's feeds that has leaves.  The whole
 * plan must have begun.
 */
List *
px_create_predictors(const PxBuffer *buffer)
{
	EState *estate = buffer->child->state;
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	List *predictors = NIL;
	ListCell *lc;

	/* EvalPlanQual rechecks one row. */
	foreach(lc, estate->es_epq_active == NULL ? buffer->plan->feeds : NIL)
	{
		const PxFeedPlan *plan = lfirst(lc);
		PxLink *link = find_link(estate, plan->link_param);
		PxPredictor *predictor;
		ListCell *source;

		if (link == NULL)
			continue;
		predictor = palloc(sizeof(PxPredictor));
		*predictor = (PxPredictor){.plan = plan,
								   .link = link,
								   .peek = px_create_peek(plan, buffer, link->sandbox),
								   .econtext = CreateExprContext(estate)};
		foreach(source, plan->sources)
			predictor->sources = lappend(
				predictor->sources, create_source(lfirst(source), plan->params, link));
		predictors = lappend(predictors, predictor);
	}
	foreach(lc, predictors)
		((PxPredictor *) lfirst(lc))->siblings = predictors;
	MemoryContextSwitchTo(caller);
	return predictors;
}

/*
 * To be called for each driving row, since each partition of a driving table feeds the
 * same SubPlan in its turn.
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

/* The other links that the same driving rows now feed. */
static List *
sibling_links(const PxLink *link)
{
	return list_delete_ptr(
		px_links_fed_by(link->predictor ? link->predictor->siblings : NIL),
		unconstify(PxLink *, link));
}

static void
add_key(void *leaf, ExprContext *econtext, void *batch)
{
	px_add_predicted_key(batch, leaf, econtext);
}

static void
route_row(const Prediction *prediction)
{
	const PxLink *link = prediction->link;

	px_begin_predicted_row(link->batch);
	px_follow_route(link->route, prediction->econtext, add_key, link->batch);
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
		route_row(prediction);
	}
	while (predictor && !px_batch_is_full(batch) &&
		   px_peek_next(predictor->peek, econtext))
		route_row(prediction);
	foreach(lc, predictor ? predictor->sources : NIL)
	{
		while (!px_batch_is_full(batch) && next_from_source(lfirst(lc), econtext))
			route_row(prediction);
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
	QueryDesc *shadow = NULL;
	MemoryContext caller = MemoryContextSwitchTo(econtext->ecxt_per_tuple_memory);

	while (!px_batch_is_full(batch) && px_peek_next(relay->peek, econtext))
	{
		TupleTableSlot *row;

		if (shadow == NULL)
		{
			MemoryContextSwitchTo(caller);
			shadow = start_shadow(relay->plan->through, econtext->ecxt_estate);
			MemoryContextSwitchTo(econtext->ecxt_per_tuple_memory);
		}
		rescan_shadow(shadow, econtext->ecxt_estate);
		for (int n = 0; n < MOST_RELAYED_ROWS && !px_batch_is_full(batch) &&
						(row = next_shadow_row(shadow)) != NULL;
			 n++)
		{
			if (px_peek_onward(relay->peek, row, econtext))
				route_row(prediction);
		}
	}
	MemoryContextSwitchTo(caller);
	if (shadow != NULL)
		end_shadow(shadow);
}

/* Decides where in the rows to go on from.  Returns false if they cannot be used. */
static bool
begin_predictor(PxPredictor *predictor, bool has_current_row)
{
	uint64 losses = px_batch_losses(predictor->link->batch);
	bool start_again = predictor->losses != losses;
	ListCell *lc;

	predictor->losses = losses;
	foreach(lc, predictor->sources)
		begin_source(lfirst(lc), start_again);
	return px_begin_peek(predictor->peek, has_current_row, start_again) &&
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
	if (!px_can_catch_errors())
		work(prediction);
	while (px_can_catch_errors() && !px_try(link->sandbox, work, prediction))
		;
	foreach(lc, ids)
		params[lfirst_int(lc)] = saved[foreach_current_index(lc)];

	if (prediction->predictor != NULL)
		px_expect_more_rows(link->batch,
							px_rows_beyond_peek(prediction->predictor->peek));
}

/*
 * Adds keys to the link's open batch.  has_current_row says that the parameters now
 * hold the current driving row's values.  They do not if this rescan is only being sent
 * along with a sibling.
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
	px_prepare_route(link->route, known_params(link->node));
	run_prediction(predict, &prediction, predictor ? predictor->plan->params : NIL);

	if (relay != NULL && !px_batch_is_full(link->batch) && begin_predictor(relay, true))
		run_prediction(
			predict_through_relay, &(Prediction){link, relay, relay->econtext},
			list_concat_copy(relay->plan->params, relay->plan->onward->params));
}

/*
 * ------------------------------------------------------------
 * What happens when a leaf's key is not in the cache.
 *
 * The missing key, and those predicted for this rescan and for the other
 * subqueries on the same driving rows, go to all their shards in one trip.
 *
 * A batch can fail because of a key that the query would never have sent.  Then
 * the window shrinks and the missing key is tried again, in the end alone.  If
 * it fails alone it goes to stock's scan, which raises what stock would.
 * ------------------------------------------------------------
 */

/* Fills a batch for each of the links, which are at a driving row that has yet to run. */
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

/* Returns the number of keys that the leaf's group had in the batch. */
static int
run_batch(PxLink *link, PxLeaf *leaf, bool with_siblings, bool *was_stale)
{
	px_open_batch(link->batch);
	if (!px_add_current_key(link->batch, leaf))
		return 0;
	predict_keys(link, true);
	return px_send_batches(
		lcons(link->batch, with_siblings ? predict_for(sibling_links(link)) : NIL), leaf,
		was_stale);
}

static bool
is_settled(PxLeaf *leaf)
{
	return px_method(leaf->strategy) != PX_BY_KEYS ||
		   px_key_state(px_current_entry(leaf->group), leaf->index) != PX_KEY_UNKNOWN;
}

static void
send_until_settled(PxLink *link, PxLeaf *leaf)
{
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "pxrescan batch",
												 ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);

	for (int attempt = 0;; attempt++)
	{
		bool was_stale = false;
		int nkeys = run_batch(link, leaf, attempt == 0, &was_stale);

		if ((nkeys <= 1 && !(was_stale && attempt == 0)) || is_settled(leaf))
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
 * Tries to get the leaf's current key answered.  Whether it does or not, the leaf can
 * be started afterwards.
 */
void
px_handle_miss(PxLink *link, PxLeaf *leaf)
{
	if (px_decide_on_miss(leaf->strategy))
		send_until_settled(link, leaf);
	else
		px_make_room(link->batch, leaf->group);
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
