/*
 * demand.c
 *	  Works out which rows of a plan are certain to be needed, and what could be noticed
 *	  if the others were read.
 *
 * A node's PxConsumer sums up all that stands above it: whether a LIMIT, a join or the
 * client may stop before its last row.  It is derived from the parent's, from the top of
 * the finished plan down.
 *
 * To call a row certain when it is not could raise an error, or take a lock, that stock
 * would not.  The opposite mistake only costs time.  So a plan node that is not known is
 * taken to stop early, and to have every side effect.  A consumer says that a LIMIT is
 * certain, or is a bound, only if it also has that LIMIT's expressions.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "optimizer/prep.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "exprs.h"
#include "nodes.h"
#include "planner/demand.h"
#include "planner/plan_tree.h"
#include "pushdown/payoff.h"
#include "side_effects.h"

/*
 * ------------------------------------------------------------
 * Answers the question of demand: works out, from the top of a plan down, which of each
 * node's rows are certain to be asked for.
 * ------------------------------------------------------------
 */

/* What the client asks of the statement's top node. */
PxConsumer
px_client_of(const PlannedStmt *statement, int cursor_options)
{
	/* Every cursor that SQL or PL/pgSQL can name is planned to start fast. */
	bool is_cursor = (cursor_options & (CURSOR_OPT_FAST_PLAN | CURSOR_OPT_SCROLL)) != 0;

	/* One that does not say NO SCROLL may scroll if its plan can. */
	return (PxConsumer){
		.client_paced = true,
		.row_for_row = true,
		.moves_backward = is_cursor && !(cursor_options & CURSOR_OPT_NO_SCROLL) &&
						  ExecSupportsBackwardScan(statement->planTree),
		.current_of = is_cursor && statement->rowMarks == NIL,
		.loops = 1,
	};
}

/* What a SubPlan asks of its plan, which it runs "loops" times. */
PxConsumer
px_consumer_of_subplan(const SubPlan *subplan, double loops)
{
	SubLinkType type = subplan->subLinkType;
	bool is_exists = type == EXISTS_SUBLINK;
	bool stops = is_exists ||
				 ((type == ANY_SUBLINK || type == ALL_SUBLINK) && !subplan->useHashTable);

	return (PxConsumer){.may_stop = stops,
						.read_in_part = stops,
						.first_row_only = is_exists,
						.no_columns = is_exists,
						.loops = loops};
}

/*
 * Adds what one scan asks of a CTE to what the others do.  The CTE is read as far as
 * the most sparing of them is sure to read it.
 */
PxConsumer
px_consumer_of_cte(PxConsumer of_scan, PxConsumer of_others)
{
	of_others.may_stop |= of_scan.may_stop;
	of_others.join_may_stop |= of_scan.join_may_stop;
	of_others.client_paced |= of_scan.client_paced;
	of_others.read_in_part |= of_scan.read_in_part;
	return of_others;
}

static bool
is_absent(const Node *expr)
{
	return expr == NULL || (IsA(expr, Const) && ((const Const *) expr)->constisnull);
}

static bool
never_varies(Node *expr)
{
	return bms_is_empty(px_exec_params_of(expr)) && !contain_mutable_functions(expr) &&
		   px_can_compute_ahead(expr);
}

static PxConsumer
consumer_of_limit(const Limit *limit, PxConsumer consumer)
{
	const Plan *child = limit->plan.lefttree;
	bool with_ties = limit->limitOption == LIMIT_OPTION_WITH_TIES;
	bool above_is_simple =
		!consumer.may_stop && (consumer.row_for_row || !consumer.client_paced);
	List *terms = list_make1(limit->limitCount);

	consumer.no_columns &= !with_ties;
	if (!is_absent(limit->limitOffset))
	{
		terms = lappend(terms, limit->limitOffset);
		consumer.first_row_only = consumer.limit_is_bound = false;
	}
	if (is_absent(limit->limitCount))
		return consumer;

	consumer.only_limit_stops = !consumer.may_stop;
	consumer.may_stop = consumer.read_in_part = true;
	consumer.limit = never_varies((Node *) terms) ? terms : NIL;
	consumer.row_for_row = consumer.limit_is_certain =
		above_is_simple && consumer.limit != NIL;
	consumer.limit_is_bound = !with_ties && consumer.limit != NIL;

	/* Its cost is the child's, up to the last row that it takes. */
	consumer.fraction = (limit->plan.total_cost - child->startup_cost) /
						Max(child->total_cost - child->startup_cost, 1e-6);
	return consumer;
}

/* A row that is yet to be locked can prove to be gone, or to be locked by another. */
static bool
skips_no_rows(const LockRows *plan)
{
	ListCell *lc;

	foreach(lc, plan->rowMarks)
	{
		const PlanRowMark *mark = lfirst(lc);

		if (!mark->isParent && RowMarkRequiresRowShareLock(mark->markType))
			return false;
	}
	return true;
}

static bool
returns_one_row_at_most(const PxPlannerState *planning, const Plan *plan)
{
	const PxScan *scan = px_find_scan(planning, plan);

	switch (nodeTag(plan))
	{
		case T_ForeignScan:
			return scan != NULL && scan->has_one_row;
		case T_Agg:
			return ((const Agg *) plan)->aggstrategy == AGG_PLAIN &&
				   ((const Agg *) plan)->groupingSets == NIL;
		case T_Limit:
			return px_limits_to_one_row(((const Limit *) plan)->limitCount,
										((const Limit *) plan)->limitOption);
		case T_SubqueryScan:
			return returns_one_row_at_most(planning,
										   ((const SubqueryScan *) plan)->subplan);
		case T_Result:
		case T_Memoize:
		case T_Material:
			return plan->lefttree == NULL ||
				   returns_one_row_at_most(planning, plan->lefttree);
		default:
			return false;
	}
}

/* For a node that may return any number of rows for each one of its input. */
static PxConsumer
consumer_through(PxConsumer consumer)
{
	return (PxConsumer){.may_stop = consumer.may_stop,
						.client_paced = consumer.client_paced,
						.fraction = consumer.fraction,
						.join_may_stop = consumer.join_may_stop,
						.read_in_part = consumer.read_in_part,
						.loops = consumer.loops};
}

static PxConsumer
consumer_of_loop(const PxPlannerState *planning, const NestLoop *loop, const Plan *child,
				 PxConsumer consumer)
{
	const Join *join = &loop->join;
	bool is_semi = join->jointype == JOIN_SEMI || join->jointype == JOIN_ANTI;
	PxConsumer result = consumer_through(consumer);

	if (child == join->plan.lefttree)
	{
		if (join->jointype == JOIN_LEFT && join->plan.qual == NIL &&
			(join->inner_unique ||
			 returns_one_row_at_most(planning, join->plan.righttree)))
		{
			result.row_for_row = consumer.row_for_row;
			result.limit = consumer.limit;
			result.limit_is_certain = consumer.limit_is_certain;
			result.limit_is_bound = consumer.limit_is_bound;
		}
		return result;
	}
	result.may_stop |= is_semi;
	result.join_may_stop |= join->inner_unique;
	result.fraction = 0;
	result.read_in_part = is_semi || (loop->nestParams == NIL && consumer.read_in_part);
	result.first_row_only = is_semi && join->joinqual == NIL;

	/* A semi join can emit an inner column that is known to equal an outer one. */
	result.no_columns = result.first_row_only &&
						!px_refers_to_inner((Node *) px_node_expressions(&join->plan));
	if (!IsA(child, Material))
		result.loops *= join->plan.lefttree->plan_rows;
	return result;
}

/* Might it read one outer row, and then find that the hash table is empty? */
static bool
may_stop_after_first_row(const Join *join)
{
	return (join->jointype == JOIN_INNER || join->jointype == JOIN_SEMI) &&
		   join->plan.lefttree->startup_cost < join->plan.righttree->total_cost;
}

static PxConsumer
consumer_of_rows(const PxPlannerState *planning, const Plan *plan, const Plan *child,
				 PxConsumer consumer)
{
	PxConsumer result = consumer_through(consumer);

	if (px_reads_all_input_first(plan))
		return (PxConsumer){.loops = consumer.loops};
	switch (nodeTag(plan))
	{
		case T_Limit:
			return consumer_of_limit((const Limit *) plan, consumer);
		case T_NestLoop:
			return consumer_of_loop(planning, (const NestLoop *) plan, child, consumer);
		case T_HashJoin:
			result.join_may_stop |=
				child == plan->lefttree && may_stop_after_first_row((const Join *) plan);
			return result;
		case T_SetOp:
			result.join_may_stop |= child == plan->righttree;
			return result;
		case T_MergeJoin:
			result.join_may_stop = true;
			result.needs_mark = child == plan->righttree &&
								!((const MergeJoin *) plan)->skip_mark_restore;
			return result;
		case T_Result:
		case T_SubqueryScan:
			consumer.first_row_only &= plan->qual == NIL;
			consumer.limit_is_bound &= plan->qual == NIL;
			consumer.no_columns &= plan->qual == NIL && px_only_forwards_columns(plan);
			return consumer;
		case T_Append:
			/* Earlier members may have used up the LIMIT. */
			consumer.limit_is_certain = false;
			return consumer;
		case T_MergeAppend:
			result.limit = consumer.limit;
			result.limit_is_bound = consumer.limit_is_bound;
			return result;
		case T_LockRows:
			result.moves_backward = consumer.moves_backward;
			if (skips_no_rows((const LockRows *) plan))
			{
				result.limit = consumer.limit;
				result.limit_is_bound = consumer.limit_is_bound;
			}
			return result;
		case T_Memoize:
			return consumer;
		case T_WindowAgg:
			result.may_stop |= px_window_run_condition(plan) != NIL;
			return result;
		case T_ModifyTable:
			result.may_stop = false;
			result.client_paced &= ((const ModifyTable *) plan)->returningLists != NIL;
			return result;
		default:
			return result;
	}
}

/* Might the node run without running the child, in a way that cannot be predicted? */
static bool
may_skip_child(const Plan *plan, const Plan *child, PxConsumer consumer)
{
	if (IsA(plan, Append))
		return child != linitial(((const Append *) plan)->appendplans) &&
			   (consumer.may_stop || consumer.read_in_part);
	if (IsA(plan, Result))
		return !px_can_compute_ahead(((const Result *) plan)->resconstantqual);
	if (IsA(plan, SetOp))
		return child == plan->righttree;
	return px_is_join(plan) || IsA(plan, RecursiveUnion);
}

/* What the node asks of one of its children, given what is asked of the node. */
PxConsumer
px_consumer_of_child(const PxPlannerState *planning, const Plan *plan, const Plan *child,
					 PxConsumer consumer)
{
	PxConsumer result = consumer_of_rows(planning, plan, child, consumer);

	Assert(result.limit != NIL || !(result.limit_is_certain || result.limit_is_bound));
	if (!px_is_known_node(plan))
		result.may_stop = result.read_in_part = true;
	result.may_skip = consumer.may_skip || may_skip_child(plan, child, consumer);
	return result;
}

/*
 * ------------------------------------------------------------
 * Finds what could be noticed if a plan's rows were read ahead.
 *
 * Whatever is not known to be safe is taken not to be.  The only work that is
 * exempt is work that is certain to precede the plan's first row, since reading
 * ahead does not move it.
 * ------------------------------------------------------------
 */

/* Marks the side effects of a subplan as found. */
#define IS_KNOWN (PX_EVERY_EFFECT + 1)

/* When a node is started, relative to the first outer row. */
typedef enum Start
{
	STARTS_FIRST, /* once, and before it */
	STARTS_LATER, /* once, but perhaps only for a later row */
	STARTS_AGAIN  /* for each of many rows */
} Start;

typedef struct PlanEffectSearch
{
	const PxAnalysis *analysis;
	bool of_join;
	PxCause *cause; /* may be NULL */
} PlanEffectSearch;

static PxSideEffects plan_effects(PlanEffectSearch search, Plan *plan, Start start);

/* Each partition of a table holds the same SubPlan, and so may each of that one's. */
static PxSideEffects
subplan_effects(PlanEffectSearch search, const SubPlan *subplan)
{
	int *known = &search.analysis->subplan_effects[subplan->plan_id];
	bool seeks_cause = search.cause != NULL && search.cause->name == NULL &&
					   (*known & search.cause->effect);

	if (*known == 0 || seeks_cause)
		*known =
			IS_KNOWN |
			plan_effects((PlanEffectSearch){search.analysis, false, search.cause},
						 *px_subplan_link(search.analysis->statement, subplan->plan_id),
						 STARTS_AGAIN);
	return *known & PX_EVERY_EFFECT;
}

static PxSideEffects
init_plan_effects(PlanEffectSearch search, SubPlan *init)
{
	return px_expression_effects((Node *) init) | subplan_effects(search, init);
}

/* An InitPlan runs when its result is first read, which may be for a later row. */
static PxSideEffects
param_effects(PlanEffectSearch search, const Bitmapset *params)
{
	PxSideEffects effects = 0;
	ListCell *lc;

	foreach(lc, bms_is_empty(params) ? NIL : search.analysis->init_plans)
	{
		SubPlan *init = lfirst(lc);

		if (bms_overlap_list(params, init->setParam))
			effects |= init_plan_effects(search, init);
	}
	return effects;
}

static PxSideEffects
expression_effects(PlanEffectSearch search, const Plan *plan, Start start)
{
	bool is_done = start == STARTS_FIRST;
	Node *exprs =
		(Node *) (is_done ? px_later_expressions(plan) : px_node_expressions(plan));
	PxExprReport report =
		px_examine_expression(exprs, is_done && px_reads_all_input_first(plan));
	PxSideEffects effects = report.effects;
	ListCell *lc;

	if (search.cause != NULL && (effects & search.cause->effect))
		px_find_cause(exprs, search.cause);
	foreach(lc, report.subplans)
		effects |= subplan_effects(search, lfirst(lc));
	foreach(lc, start == STARTS_AGAIN ? plan->initPlan : NIL)
	{
		if (lfirst_node(SubPlan, lc)->subLinkType != CTE_SUBLINK)
			effects |= init_plan_effects(search, lfirst(lc));
	}
	return effects | param_effects(search, is_done && px_evaluates_all_for_first_row(plan)
											   ? report.conditional_params
											   : px_exec_params_of(exprs));
}

static PxSideEffects
foreign_scan_effects(PlanEffectSearch search, const Plan *plan, Start start)
{
	const PxScan *scan = px_find_scan(search.analysis->planning, plan);
	PxSideEffects effects = px_conversion_effects((Node *) px_node_expressions(plan));

	/*
	 * Stock is free to hash either table of a join, or to sort a table here, and so to
	 * read all of it first.
	 */
	if (scan == NULL ||
		!(scan->access ? scan->is_joined
					   : start != STARTS_AGAIN && (search.of_join || scan->is_sorted)))
		return effects | PX_EFFECT_FAILS |
			   (start != STARTS_FIRST ? PX_EFFECT_MUTABLE : 0);

	/* But it sees all of the statement's earlier writes or none, and never some. */
	if (start != STARTS_FIRST && search.analysis->effects == PX_EFFECTS_WRITES)
		effects |= PX_EFFECT_MUTABLE;
	return effects;
}

static bool
may_be_negative(const Node *count)
{
	const Const *value = (const Const *) count;

	return count != NULL &&
		   (!IsA(count, Const) ||
			(!value->constisnull && DatumGetInt64(value->constvalue) < 0));
}

/*
 * A join could have hashed the rows, and so locked them all first.  Those that are
 * certain may therefore be locked early, but for a cursor's WHERE CURRENT OF, which looks
 * for the row that was locked last.  A statement that writes is no cursor.
 */
static PxSideEffects
lock_effects(PlanEffectSearch search, Start start)
{
	return search.of_join && start == STARTS_FIRST && search.analysis->writes != NIL
			   ? PX_EFFECT_FAILS
			   : PX_EVERY_EFFECT;
}

static PxSideEffects
node_effects(PlanEffectSearch search, Plan *plan, Start start)
{
	switch (nodeTag(plan))
	{
		case T_ModifyTable:
			return PX_EVERY_EFFECT;
		case T_LockRows:
			return lock_effects(search, start);
		case T_RecursiveUnion:
		case T_ProjectSet:
			return PX_EFFECT_FAILS;
		case T_SeqScan:
			return px_scans_sequence(search.analysis->statement, plan)
					   ? PX_EFFECT_VOLATILE
					   : 0;
		case T_Limit:
			return start != STARTS_FIRST &&
						   (may_be_negative(((Limit *) plan)->limitCount) ||
							may_be_negative(((Limit *) plan)->limitOffset))
					   ? PX_EFFECT_FAILS
					   : 0;
		case T_ForeignScan:
			return foreign_scan_effects(search, plan, start);
		case T_CteScan:
			return plan_effects(search,
								*px_subplan_link(search.analysis->statement,
												 ((CteScan *) plan)->ctePlanId),
								start);
		default:
			return px_is_known_node(plan) ? 0 : PX_EVERY_EFFECT;
	}
}

/* When the child starts, if its parent starts first. */
static Start
start_of_child(const Plan *plan, Plan *const *link, int position)
{
	bool is_inner = link == &plan->righttree;

	switch (nodeTag(plan))
	{
		case T_NestLoop:
			return is_inner && !IsA(*link, Material) ? STARTS_AGAIN : STARTS_FIRST;
		case T_RecursiveUnion:
			return is_inner ? STARTS_AGAIN : STARTS_FIRST;
		case T_MergeJoin:
			/* Outer rows with NULL keys can come out before the inner side is read. */
			return is_inner && ((const Join *) plan)->jointype != JOIN_INNER
					   ? STARTS_LATER
					   : STARTS_FIRST;
		case T_Append:
			return position > 0 || plan->parallel_aware ||
						   ((const Append *) plan)->nasyncplans > 0
					   ? STARTS_LATER
					   : STARTS_FIRST;
		default:
			return STARTS_FIRST;
	}
}

static PxSideEffects
plan_effects(PlanEffectSearch search, Plan *plan, Start start)
{
	PxSideEffects effects;
	ListCell *lc;

	check_stack_depth();
	effects = node_effects(search, plan, start) | expression_effects(search, plan, start);
	if (start == STARTS_FIRST && px_reads_all_input_first(plan))
		return effects;
	foreach(lc, px_child_links(plan))
	{
		Start own = start_of_child(plan, lfirst(lc), foreach_current_index(lc));

		effects |= plan_effects(search, *(Plan **) lfirst(lc), Max(start, own));
	}
	return effects;
}

/*
 * The side effects of computing the plan's rows, after its first, before they are asked
 * for.  of_join says that they drive a plain join, which stock could have hashed.
 */
PxSideEffects
px_outer_effects(const PxAnalysis *analysis, Plan *plan, bool of_join)
{
	return plan_effects((PlanEffectSearch){analysis, of_join}, plan, STARTS_FIRST);
}

/*
 * Names a function or the like that gives those rows the side effect; NULL if none does.
 */
const char *
px_outer_cause(const PxAnalysis *analysis, Plan *plan, PxSideEffects effect)
{
	PxCause cause = {effect};

	plan_effects((PlanEffectSearch){analysis, true, &cause}, plan, STARTS_FIRST);
	return cause.name;
}

/*
 * ------------------------------------------------------------
 * Answers the question of demand for unbatched scans, and for the Appends above them.
 * ------------------------------------------------------------
 */

/* A member that is expected to have no more rows than this is soon read to its end. */
#define FEW_ROWS 100

/* To ask more members than this takes longer than the wait that it may save. */
#define FEW_MEMBERS 16

/*
 * An estimate of still rarer matches, if it were wrong, would cost too many small
 * fetches.
 */
#define GREATEST_RARITY 100000

static PxDemand
demand_of(PxConsumer consumer)
{
	return consumer.may_stop || consumer.join_may_stop ? PX_POSSIBLE : PX_CERTAIN;
}

static List *
bound_of(const Plan *plan, PxConsumer consumer)
{
	if (plan->qual != NIL)
		return NIL;
	if (consumer.first_row_only)
		return list_make1(px_make_bigint(1));
	return consumer.limit_is_bound ? consumer.limit : NIL;
}

static bool
takes_some_rows(const List *bound)
{
	const Const *count = bound != NIL ? linitial(bound) : NULL;

	return count != NULL && IsA(count, Const) && !count->constisnull &&
		   DatumGetInt64(count->constvalue) > 0;
}

static bool
is_write(const PxScan *scan)
{
	return scan->plan->operation != CMD_SELECT ||
		   (scan->rel->subtree != NULL && scan->rel->subtree->writes);
}

static bool
is_large(const PxRel *rel)
{
	return Max(rel->analyzed_rows, rel->facts != NULL ? rel->facts->rows : 0) >=
		   PX_LARGE_TABLE_ROWS;
}

/*
 * Returns what the executor is to know of an unbatched scan.  "reason" is why it is not
 * batched, or NULL if EXPLAIN is not to say.
 */
PxScanPlan *
px_advice_for_scan(const PxScan *scan, PxConsumer consumer, PxVisibility visibility,
				   const char *reason)
{
	const Plan *plan = &scan->plan->scan.plan;
	PxScanPlan *advice = px_make_node(PxScanPlan);

	advice->reason = reason ? (Node *) makeString(pstrdup(reason)) : NULL;

	/* Such a relation would notice being asked for fewer rows than stock asks for. */
	if (scan->rel->facts == NULL || scan->rel->facts->kind != PX_VOLATILE_RELATION)
		advice->most_rows = bound_of(plan, consumer);
	advice->unsent = px_unsent_of(scan);
	advice->stock_query = scan->stock_query;
	advice->own_filters = scan->own_filters;
	advice->scan_id = plan->plan_node_id;
	advice->visibility = visibility;
	advice->demand = demand_of(consumer);
	advice->is_paced = consumer.client_paced && !scan->has_one_row;
	advice->has_limit = scan->has_limit;
	advice->is_partition = get_rel_relispartition(linitial_oid(scan->rel->tables));

	if (advice->most_rows == NIL && (consumer.may_stop || !consumer.join_may_stop))
	{
		advice->rarity = (int) Min(scan->rarity, GREATEST_RARITY);
		advice->expected_rows =
			(int) Min(ceil(consumer.fraction * plan->plan_rows), INT_MAX);
	}
	advice->writes = is_write(scan);
	advice->locks = scan->locks;

	/*
	 * A shard plans a cursor to start fast, and without workers.  That is stock's way for
	 * stock's queries, but a subtree should finish fast, unless it has no need to finish.
	 */
	if (scan->rel->subtree != NULL && !consumer.may_stop)
	{
		advice->demand = PX_CERTAIN;
		advice->is_one_piece = advice->writes || !is_large(scan->rel) ||
							   !px_may_stop_early(scan->rel->subtree, scan->rel->facts);
	}
	advice->starts_surely = !advice->writes && (advice->demand == PX_CERTAIN ||
												takes_some_rows(advice->most_rows));
	return advice;
}

/* Is the first member likely to have all the rows that are wanted of an Append? */
static bool
first_is_enough(const Plan *append, const List *members, PxConsumer consumer)
{
	double rows = ((Plan *) linitial(members))->plan_rows;
	double wanted = consumer.first_row_only ? 1 : consumer.fraction * append->plan_rows;

	if (rows > FEW_ROWS)
		return rows > 2 * wanted;
	return list_length(members) > FEW_MEMBERS && wanted > 0 && rows > 4 * wanted;
}

/*
 * Returns NULL unless the node's members may be asked side by side.  A read that is
 * opened early would miss what the statement writes meanwhile.  Writes are all run.
 */
PxPrefetchPlan *
px_advice_for_append(const PxAnalysis *analysis, const Plan *plan, PxConsumer consumer)
{
	const List *members;
	const PxScan *first;
	PxPrefetchPlan *advice;

	if (IsA(plan, Append))
		members = ((const Append *) plan)->appendplans;
	else if (IsA(plan, MergeAppend))
		members = ((const MergeAppend *) plan)->mergeplans;
	else
		return NULL;
	if (plan->parallel_aware || members == NIL)
		return NULL;
	first = px_find_scan(analysis->planning, linitial(members));
	if (first != NULL && is_write(first))
		consumer = (PxConsumer){0};
	else if (analysis->effects == PX_EFFECTS_WRITES)
		return NULL;

	advice = px_make_node(PxPrefetchPlan);
	advice->append_id = plan->plan_node_id;
	advice->demand = demand_of(consumer);
	advice->is_paced = consumer.client_paced;
	advice->expects_all = !first_is_enough(plan, members, consumer);

	/* If the first has a match early on, searching the others would take far longer. */
	advice->expects_all &= first == NULL || first->rarity == 0 || !consumer.may_stop;
	advice->expects_all |=
		first != NULL && first->rel->subtree != NULL && !consumer.may_stop;
	return advice;
}

/* Returns NULL unless the node is to lock the rows of some of these PxScans. */
PxLockPlan *
px_advice_for_locks(const PxAnalysis *analysis, const LockRows *plan, const List *scans,
					PxConsumer consumer)
{
	PxLockPlan *advice = px_make_node(PxLockPlan);
	const ListCell *lc;

	foreach(lc, scans)
	{
		ForeignScan *scan = ((PxScan *) lfirst(lc))->plan;
		PlanRowMark *mark = get_plan_rowmark(plan->rowMarks, scan->scan.scanrelid);

		if (mark == NULL)
			continue;
		advice->marks = lappend(advice->marks, mark);
		advice->users = lappend_oid(advice->users,
									px_check_as_user(scan, analysis->statement->rtable));
	}
	advice->is_limited = consumer.only_limit_stops;
	advice->demand = consumer.may_stop && !advice->is_limited ? PX_POSSIBLE : PX_CERTAIN;
	advice->is_paced = consumer.client_paced;
	return advice->marks != NIL ? advice : NULL;
}
