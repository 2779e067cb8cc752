/*
 * predict.c
 *	  Fills a batch with the keys that later driving rows will have.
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

#include "exec/predict.h"
#include "exec/readahead/peek.h"
#include "exec/readahead/shadow.h"
#include "exec/source.h"
#include "subxact.h"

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
		PxLink *link = px_find_link(estate, plan->link_param);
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
				predictor->sources, px_create_source(lfirst(source), plan->params, link));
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

		px_attach_predictor(predictor->link, predictor, predictor->plan->through != NULL);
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
List *
px_sibling_links(const PxLink *link)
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
		while (!px_batch_is_full(batch) && px_next_from_source(lfirst(lc), econtext))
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
			shadow = px_start_shadow(relay->plan->through, econtext->ecxt_estate);
			MemoryContextSwitchTo(econtext->ecxt_per_tuple_memory);
		}
		px_rescan_shadow(shadow, econtext->ecxt_estate);
		for (int n = 0; n < MOST_RELAYED_ROWS && !px_batch_is_full(batch) &&
						(row = px_next_shadow_row(shadow)) != NULL;
			 n++)
		{
			if (px_peek_onward(relay->peek, row, econtext))
				route_row(prediction);
		}
	}
	MemoryContextSwitchTo(caller);
	if (shadow != NULL)
		px_end_shadow(shadow);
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
		px_begin_source(lfirst(lc), start_again);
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
void
px_predict_keys(PxLink *link, bool has_current_row)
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
