/*
 * read_ahead_plan.c
 *	  Decides what may be read ahead and how far, and connects a PxReadAhead to its
 *	  loops.
 *
 * Rows are not read ahead at all if computing them is volatile, or if the statement could
 * change them meanwhile.  If computing one could fail, only those that are certain to be
 * needed are.  Where too few would be left to make a batch, the loop's batching is
 * disabled.  A read-ahead that serves several loops obeys the strictest.
 *
 * Within an enclosing rescan, a read-ahead sees only the rows of one outer key.  But if
 * its rows come from a batched scan, those of the keys to come are already in that
 * batched scan's cache.  They serve as "cached rows".  And if they come from a
 * cheap local plan, a copy of that can be run for the outer rows to come.  The outer
 * read-ahead then has a "relay".
 */
#include "postgres.h"

#include <math.h>

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "planner/plan_tree.h"
#include "planner/read_ahead_plan.h"
#include "reasons.h"

/*
 * ------------------------------------------------------------
 * Fills in a PxReadAheadPlan, from its consumer's demand and its rows' side effects.
 * ------------------------------------------------------------
 */

/* Allows for a LIMIT's need being underestimated, at the price of a few keys. */
#define NEED_MARGIN 1.5

/* A plan of this cost takes about as long as a few round trips. */
#define CHEAP_PLAN_COST 2000

static bool
scans_a_table(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_SeqScan:
		case T_SampleScan:
		case T_IndexScan:
		case T_IndexOnlyScan:
		case T_BitmapHeapScan:
		case T_TidScan:
		case T_TidRangeScan:
			return true;
		default:
			return px_is_custom_scan(plan, PX_READ_AHEAD_NAME) &&
				   px_private(PxReadAheadPlan, plan)->poses_as_scan;
	}
}

/* Would WHERE CURRENT OF find a table's scan by looking through the node? */
static bool
leads_to_scan(Plan *plan)
{
	ListCell *lc;

	if (!IsA(plan, Append) && !IsA(plan, SubqueryScan) && !IsA(plan, Result) &&
		!IsA(plan, Limit))
		return false;
	foreach(lc, px_child_links(plan))
	{
		if (scans_a_table(*(Plan **) lfirst(lc)) || leads_to_scan(*(Plan **) lfirst(lc)))
			return true;
	}
	return false;
}

/* Why the read-ahead cannot do what is asked of its child besides giving rows. */
static const char *
reason_against_standing_in(const PxAnalysis *analysis, Plan *child, PxConsumer consumer)
{
	if (consumer.needs_mark)
		return PX_NO_LOOP;
	if (consumer.current_of && leads_to_scan(child))
		return PX_CURSOR;

	/* Stepping back must find the same rows again. */
	if (consumer.moves_backward &&
		(px_outer_effects(analysis, child, false) & PX_EFFECT_MUTABLE))
		return PX_CURSOR;
	return NULL;
}

/* Are too few of the rows certain to be needed to fill a batch? */
static bool
has_uncertain_rows(const PxAnalysis *analysis, const Plan *read_ahead, const PxLoop *loop,
				   PxConsumer consumer)
{
	bool is_cursor = (analysis->cursor_options & CURSOR_OPT_FAST_PLAN) != 0;

	/*
	 * Under a filter, the last rows before the LIMIT would take a trip each, whereas
	 * stock may hash an EXISTS.
	 */
	if (consumer.may_stop &&
		(!consumer.limit_is_certain || (read_ahead->qual != NIL && loop->is_exists)))
		return true;
	return consumer.client_paced && is_cursor && !consumer.row_for_row;
}

static const char *
blame(const char *reason, const PxAnalysis *analysis, const Plan *read_ahead,
	  PxSideEffects effect)
{
	return px_because(reason, px_outer_cause(analysis, read_ahead->lefttree, effect));
}

/* Why the rows must not be read ahead at all, or NULL. */
static const char *
reason_against_reading(const PxAnalysis *analysis, const Plan *read_ahead,
					   PxSideEffects effects)
{
	if (effects & PX_EFFECT_VOLATILE)
		return blame(PX_VOLATILE, analysis, read_ahead, PX_EFFECT_VOLATILE);
	if ((effects & PX_EFFECT_MUTABLE) && analysis->effects >= PX_EFFECTS_SETTINGS)
		return blame(PX_CHANGES_INPUT, analysis, read_ahead, PX_EFFECT_MUTABLE);
	return NULL;
}

static bool
rejects_rows(Plan *plan)
{
	ListCell *lc;

	if (px_reads_all_input_first(plan))
		return false;
	foreach(lc, px_child_links(plan))
	{
		if (rejects_rows(*(Plan **) lfirst(lc)))
			return true;
	}
	return plan->qual != NIL || px_is_join(plan);
}

/*
 * The row that follows the last one needed may be nowhere in a large table.  So a dear
 * plan that rejects rows is read no further than is certain, if that makes a batch.
 */
static PxLookahead
lookahead_for(Plan *child, PxConsumer consumer, PxSideEffects effects)
{
	bool has_certain_rows =
		consumer.may_stop ? consumer.limit_is_certain : consumer.row_for_row;

	if ((effects & PX_EFFECT_FAILS) ||
		(has_certain_rows && child->total_cost > CHEAP_PLAN_COST && rejects_rows(child)))
		return PX_LOOK_AT_CERTAIN_ROWS;
	return (effects & PX_EFFECT_MUTABLE) ? PX_LOOK_UNLESS_PACED : PX_LOOK_FREELY;
}

static PxPacing
pacing_of(PxConsumer consumer)
{
	if (!consumer.client_paced)
		return PX_NOT_PACED;
	return consumer.row_for_row ? PX_PACED_ROW_FOR_ROW : PX_PACED_LOOSELY;
}

/* Says how far the read-ahead may go for the loop, or disables the loop's batching. */
void
px_set_read_limit(const PxAnalysis *analysis, Plan *read_ahead, const PxLoop *loop,
				  PxConsumer consumer)
{
	PxReadAheadPlan *plan = px_private(PxReadAheadPlan, read_ahead);
	Plan *child = read_ahead->lefttree;
	PxSideEffects effects = px_outer_effects(analysis, child, px_drives_join(loop));
	const char *reason = reason_against_standing_in(analysis, child, consumer);

	Assert(px_is_custom_scan(read_ahead, PX_READ_AHEAD_NAME));
	if (px_loop_errors_are_waived(loop))
		effects &= ~PX_EFFECT_FAILS;
	if (reason == NULL)
		reason = reason_against_reading(analysis, read_ahead, effects);
	if (reason == NULL && (effects & PX_EFFECT_FAILS) &&
		has_uncertain_rows(analysis, read_ahead, loop, consumer))
	{
		ListCell *lc;

		/* Too few rows could be read to make a batch. */
		reason = blame(PX_MAY_STOP, analysis, read_ahead, PX_EFFECT_FAILS);
		foreach(lc, loop->scans)
			px_blame_errors(lfirst(lc));
	}
	if (reason != NULL)
		px_disable_loop(analysis, loop, reason);

	/* With several loops, the strictest decides. */
	plan->lookahead = Max(plan->lookahead, lookahead_for(child, consumer, effects));
	plan->demand = consumer.may_stop ? PX_POSSIBLE : PX_CERTAIN;
	plan->pacing = pacing_of(consumer);
	plan->least_rows = consumer.limit_is_certain ? consumer.limit : NIL;
	plan->most_rows =
		consumer.limit_is_bound && read_ahead->qual == NIL ? consumer.limit : NIL;
	plan->expected_rows =
		(int) Min(ceil(consumer.fraction * child->plan_rows * NEED_MARGIN), INT_MAX);
	plan->poses_as_scan = consumer.current_of && scans_a_table(child);
	if (consumer.moves_backward)
		((CustomScan *) read_ahead)->flags |= CUSTOMPATH_SUPPORT_BACKWARD_SCAN;
}

/* Might the consumer be spared an error, in a row that it does not ask for? */
bool
px_may_spare_errors(const PxAnalysis *analysis, Plan *plan, PxConsumer consumer)
{
	bool is_cursor = (analysis->cursor_options & CURSOR_OPT_FAST_PLAN) != 0;

	return (consumer.may_stop || (consumer.client_paced && is_cursor)) &&
		   (px_outer_effects(analysis, plan, true) & PX_EFFECT_FAILS) != 0;
}

/* Has the read-ahead serve one more PxRescan. */
static void
append_key_source(Plan *read_ahead, PxKeySourcePlan *key_source)
{
	PxReadAheadPlan *plan = px_private(PxReadAheadPlan, read_ahead);

	plan->key_sources = lappend(plan->key_sources, key_source);
}

/*
 * ------------------------------------------------------------
 * Connects a read-ahead to a loop, and finds where else its rows can be foreseen.
 * ------------------------------------------------------------
 */

/* Running a plan of this cost twice takes less than the round trip that it saves. */
#define DEAREST_RELAY 300

/* Returns the attnos of expressions that are all Vars with one varno, or NIL. */
static List *
attnos_of(const List *exprs, int *varno)
{
	List *attnos = NIL;
	const ListCell *lc;

	foreach(lc, exprs)
	{
		const Var *var = lfirst(lc);

		if (!IsA(var, Var) || var->varattno <= 0 ||
			(attnos != NIL && (int) var->varno != *varno))
			return NIL;
		*varno = (int) var->varno;
		attnos = lappend_int(attnos, var->varattno);
	}
	return attnos;
}

static PxCachedRowsPlan *
make_cached_rows(const PxLoop *loop, const Plan *plan, List *columns)
{
	PxCachedRowsPlan *cached_rows = px_make_node(PxCachedRowsPlan);

	cached_rows->columns = columns;
	cached_rows->link_param = loop->link_param;
	cached_rows->scan_id = plan->plan_node_id;
	return cached_rows;
}

/*
 * Finds the batched scans, of "outer" or a loop around it, that these columns just
 * repeat.
 */
static List *
trace(const PxPlannerState *planning, const Plan *plan, const List *columns,
	  const PxLoop *outer)
{
	const PxScan *scan = px_find_scan(planning, plan);
	List *exprs = NIL;
	List *cached_rows = NIL;
	List *attnos;
	int varno = 0;
	const ListCell *lc;

	foreach(lc, columns)
		exprs = lappend(
			exprs,
			list_nth_node(TargetEntry, plan->targetlist, lfirst_int(lc) - 1)->expr);
	attnos = attnos_of(exprs, &varno);
	if (attnos == NIL)
		return NIL;

	for (const PxLoop *loop = scan ? outer : NULL; loop; loop = loop->outer)
	{
		if (list_member_ptr(loop->scans, scan))
			return list_make1(make_cached_rows(loop, plan, attnos));
	}
	if (px_is_join(plan))
		return trace(planning, varno == INNER_VAR ? plan->righttree : plan->lefttree,
					 attnos, outer);
	if (varno != OUTER_VAR && !IsA(plan, SubqueryScan))
		return NIL;
	foreach(lc, px_child_links(unconstify(Plan *, plan)))
		cached_rows = list_concat(cached_rows,
								  trace(planning, *(Plan **) lfirst(lc), attnos, outer));
	return cached_rows;
}

static bool
may_hide_rows(const PxAnalysis *analysis)
{
	ListCell *lc;

	foreach(lc, analysis->statement->rtable)
	{
		if (lfirst_node(RangeTblEntry, lc)->security_barrier)
			return true;
	}
	return px_has_policies(analysis->planning);
}

/*
 * If the expression is an outer loop's key for this very scan, and each of its rows has
 * that in a column, returns the column, which can be traced.  Otherwise the expression.
 */
static Expr *
key_as_column(const PxPlannerState *planning, Plan *plan, Expr *expr, const PxLoop *outer)
{
	const PxScan *scan = px_find_scan(planning, plan);
	AttrNumber column;

	if (outer == NULL || !equal(px_keys_of_scan(outer, scan), list_make1(expr)) ||
		scan->rel->subtree != NULL)
		return expr;
	column = scan->access->any_column;
	if (!list_member_int(scan->access->keyed->attrs, column) ||
		get_atttype(linitial_oid(scan->access->tables), column) !=
			exprType((Node *) expr))
		return expr;
	return px_compute_below(plan, (Expr *) makeVar((int) scan->plan->scan.scanrelid,
												   column, exprType((Node *) expr), -1,
												   exprCollation((Node *) expr), 0));
}

/* Rows that a policy or a barrier hides are in the cache too, and must stay there. */
static List *
all_cached_rows_of(const PxAnalysis *analysis, const Plan *child, const PxLoop *loop,
				   const PxKeySourcePlan *key_source)
{
	int varno = 0;

	if (loop->outer == NULL || may_hide_rows(analysis) || key_source->guard != NULL ||
		!bms_is_subset(px_exec_params_of((Node *) px_keys_of(loop)), loop->params))
		return NIL;
	return trace(analysis->planning, child, attnos_of(key_source->args, &varno),
				 loop->outer);
}

/* Could the plan be run again, in an executor of its own, without a trace? */
static bool
is_repeatable(Plan *plan)
{
	ListCell *lc;

	switch (nodeTag(plan))
	{
		case T_ForeignScan:
		case T_CustomScan:
		case T_CteScan:
		case T_WorkTableScan:
		case T_RecursiveUnion:
		case T_NamedTuplestoreScan:
		case T_SampleScan:
		case T_Gather:
		case T_GatherMerge:
		case T_LockRows:
			return false;
		default:
			break;
	}
	foreach(lc, px_child_links(plan))
	{
		if (!is_repeatable(*(Plan **) lfirst(lc)))
			return false;
	}
	return px_is_known_node(plan) && plan->initPlan == NIL &&
		   px_can_compute_ahead((Node *) px_node_expressions(plan));
}

static void
offer_relay(const PxAnalysis *analysis, Plan *child, PxLoop *loop,
			PxKeySourcePlan *key_source)
{
	PxKeySourcePlan *relay;

	if (loop->outer == NULL || !bms_overlap(child->extParam, loop->outer->params) ||
		child->total_cost > DEAREST_RELAY || !px_allows(analysis->planning, PX_RELAYS) ||
		!is_repeatable(child))
		return;

	relay = px_make_node(PxKeySourcePlan);
	relay->through = child;
	relay->onward = key_source;
	relay->link_param = key_source->link_param;
	relay->may_fail = true;
	px_add_relay(loop->outer, relay);
	px_note_fed(loop, relay);
}

/* The same subquery may stand twice in an expression, under different guards. */
static bool
merge_with_known_key_source(const PxReadAheadPlan *plan,
							const PxKeySourcePlan *key_source)
{
	ListCell *lc;

	foreach(lc, plan->key_sources)
	{
		PxKeySourcePlan *known = lfirst(lc);

		if (known->link_param != key_source->link_param)
			continue;
		known->guard = known->guard && key_source->guard
						   ? make_orclause(list_make2(known->guard, key_source->guard))
						   : NULL;
		known->may_fail |= key_source->may_fail;
		return true;
	}
	return false;
}

/*
 * Completes a key source with how the read-ahead's rows set the parameters, and adds it.
 */
static void
add_key_source(Plan *read_ahead, PxKeySourcePlan *key_source, List *params, List *args,
			   Expr *guard)
{
	key_source->params = params;
	key_source->args = args;
	key_source->guard = guard;
	key_source->may_fail |=
		(px_expression_effects((Node *) list_make2(args, guard)) & PX_EFFECT_FAILS) != 0;
	if (!merge_with_known_key_source(px_private(PxReadAheadPlan, read_ahead), key_source))
		append_key_source(read_ahead, key_source);
}

/*
 * Has the read-ahead predict the loop's parameters, or disables the loop's batching.  The
 * args give the params' values, and the guard, which may be NULL, says when the loop
 * runs.
 */
void
px_add_key_source(const PxAnalysis *analysis, Plan *read_ahead, PxLoop *loop,
				  List *params, List *args, Expr *guard, PxConsumer consumer)
{
	PxKeySourcePlan *key_source = px_make_node(PxKeySourcePlan);
	ListCell *lc;

	Assert(list_length(params) == list_length(args));
	Assert(px_can_compute_ahead((Node *) guard));
	if (!px_can_compute_ahead((Node *) args))
		px_disable_loop(analysis, loop, PX_KEY_FROM_SUBQUERY);
	px_set_read_limit(analysis, read_ahead, loop, consumer);

	foreach(lc, loop->relays)
		add_key_source(read_ahead, copyObject((PxKeySourcePlan *) lfirst(lc)), params,
					   args, guard);
	if (loop->scans == NIL)
		return;

	args = list_copy(args);
	foreach(lc, args)
		lfirst(lc) = key_as_column(analysis->planning, read_ahead->lefttree, lfirst(lc),
								   loop->outer);
	key_source->link_param = loop->link_param;
	add_key_source(read_ahead, key_source, params, args, guard);
	key_source->cached_rows =
		all_cached_rows_of(analysis, read_ahead->lefttree, loop, key_source);
	key_source->may_fail |= key_source->cached_rows != NIL;
	px_note_fed(loop, key_source);
	offer_relay(analysis, read_ahead->lefttree, loop, key_source);
}
