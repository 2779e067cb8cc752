/*
 * star_levels.c
 *	  Finds the levels of a statement that a broadcast might help.
 *
 * What a broadcast saves, and what may be put into one, depends on the levels above:
 * whether they group the rows, could look them up by key, or might never ask for them.
 *
 * A broadcast is read as the executor starts.  So it may hold an expression that can fail
 * only if its level is sure to be run, and a stable one only if no setting can change
 * first.  A level that is correlated, or that calls a volatile function, gets none.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "compat.h"
#include "exprs.h"
#include "foreign_tables.h"
#include "nodes.h"
#include "pushdown/cut.h"
#include "pushdown/star_cost.h"
#include "pushdown/star_levels.h"
#include "settings.h"

/* Is the level's FROM clause sure to be started, if the level is? */
static bool
reads_surely(const Query *level, bool may_stop)
{
	const Const *count = (Const *) level->limitCount;

	return (count == NULL ||
			(IsA(count, Const) &&
			 (count->constisnull || DatumGetInt64(count->constvalue) > 0))) &&
		   !(may_stop && level->setOperations != NULL) &&
		   !px_has_gate((Node *) level->jointree) &&
		   !px_has_gate((Node *) makeFromExpr(NIL, level->havingQual));
}

static bool
find_grouped_outputs(Node *node, void *keys)
{
	if (node == NULL || (IsA(node, Aggref) && ((Aggref *) node)->aggdistinct == NIL))
		return false;
	if (IsA(node, Var) && ((Var *) node)->varattno > 0)
		*(Bitmapset **) keys =
			bms_add_member(*(Bitmapset **) keys, ((Var *) node)->varattno);
	return expression_tree_walker(node, find_grouped_outputs, keys);
}

static bool
joins_local_table(const Query *level)
{
	Relids entries = px_entries_in((Node *) level->jointree);
	int index = -1;

	while ((index = bms_next_member(entries, index)) >= 0)
	{
		const RangeTblEntry *rte = rt_fetch(index, level->rtable);

		if (rte->rtekind == RTE_RELATION && !px_reaches_foreign_table(rte))
			return true;
	}
	return false;
}

/* What the level says of the subqueries in its FROM clause, or of its arms. */
static PxStarContext
context_within(PxStarContext context, Query *level)
{
	ListCell *lc;

	context.levels = lcons(level, list_copy(context.levels));
	context.is_reduced =
		(context.is_reduced || px_is_grouped(level) || level->limitCount != NULL) &&
		!joins_local_table(level);

	/* The nullable side of a join is not run if the other has no rows. */
	foreach(lc, level->rtable)
		context.early.may_fail &=
			!IS_OUTER_JOIN(lfirst_node(RangeTblEntry, lc)->jointype);
	if (level->commandType == CMD_INSERT)
		return context;
	if (level->setOperations != NULL)
	{
		context.is_grouped &= px_only_appends(level->setOperations);
		return context;
	}
	context.is_grouped =
		px_is_grouped(level) &&
		bms_membership(px_entries_in((Node *) level->jointree)) == BMS_SINGLETON;
	context.may_take_keys = !context.is_grouped;
	context.keys = NULL;
	if (context.is_grouped)
		find_grouped_outputs(px_flatten_groups(level, (Node *) level->targetList),
							 &context.keys);
	return context;
}

static int
count_filters(const Query *level, Node *item, Relids *filtered)
{
	List *items = NIL;
	List *conditions = NIL;
	int count = 0;
	int index;
	ListCell *lc;

	px_flatten_list(item, &items, &conditions);
	foreach(lc, items)
	{
		const JoinExpr *join = lfirst(lc);
		const Query *subquery =
			IsA(join, JoinExpr)
				? NULL
				: rt_fetch(lfirst_node(RangeTblRef, lc)->rtindex, level->rtable)
					  ->subquery;

		if (IsA(join, JoinExpr))
			count += count_filters(
				level, join->jointype == JOIN_RIGHT ? join->rarg : join->larg, filtered);
		else if (subquery != NULL)
			count +=
				count_filters(subquery, (Node *) subquery->jointree, &(Relids){NULL});
	}
	foreach(lc, conditions)
	{
		if (contain_subplans(lfirst(lc)))
			count += is_notclause(lfirst(lc)) ? 2 : 1;
		else if (bms_get_singleton_member(px_entries_read_by(lfirst(lc), 0), &index) &&
				 !bms_is_member(index, *filtered))
		{
			const RangeTblEntry *rte = rt_fetch(index, level->rtable);

			count += rte->relkind != RELKIND_PARTITIONED_TABLE ||
					 !px_reaches_foreign_table(rte);
			if (rte->rtekind == RTE_RELATION)
				*filtered = bms_add_member(*filtered, index);
		}
	}
	return count;
}

/*
 * Might a broadcast help a level that does not group its rows?  Keys can apply the filter
 * of one dimension as well, but not a second, nor an anti join, nor a LIMIT afterwards.
 * This spares most ordinary joins the cost of estimates.
 */
bool
px_filters_by_other_tables(const Query *level)
{
	return px_debug_force_broadcast ||
		   count_filters(level, (Node *) level->jointree, &(Relids){NULL}) +
				   (level->limitCount != NULL) >=
			   2;
}

static bool
is_worth_a_look(const PxStarContext *context, Query *level)
{
	Relids entries = px_entries_in((Node *) level->jointree);
	int only;

	if (level->commandType != CMD_SELECT || bms_is_empty(entries) ||
		(context->may_take_keys && !px_is_grouped(level) && level->distinctClause == NIL))
		return false;
	if (bms_get_singleton_member(entries, &only) &&
		!contain_subplans(level->jointree->quals) &&
		!px_can_merge_subquery(level, rt_fetch(only, level->rtable)))
		return false;
	return (context->is_grouped || px_is_grouped(level) || level->distinctClause != NIL ||
			px_filters_by_other_tables(level)) &&
		   !px_is_correlated((Node *) level) &&
		   !contain_volatile_functions((Node *) level);
}

static void visit_level(PxStarContext context, Query *level, bool is_merged);

/* Nothing says whether the subquery of an expression, or a WITH query, is ever run. */
static bool
visit_other_levels(Node *node, void *arg)
{
	const PxStarContext *above = arg;

	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, visit_other_levels, arg);
	visit_level((PxStarContext){above->pushdown,
								{.may_be_mutable = above->early.may_be_mutable},
								above->may_assume_unique,
								above->levels,
								above->is_reduced,
								.may_take_keys = true},
				(Query *) node, false);
	return false;
}

/* From the bottom up, so that a subquery with its dimensions can be a fact table. */
static void
visit_level(PxStarContext context, Query *level, bool is_merged)
{
	PxStarContext within;
	ListCell *lc;

	check_stack_depth();
	context.may_stop |= level->limitCount != NULL;
	context.early.may_fail &= reads_surely(level, context.may_stop);
	within = context_within(context, level);
	query_tree_walker(level, visit_other_levels, &within,
					  QTW_IGNORE_RT_SUBQUERIES | QTW_IGNORE_JOINALIASES);
	foreach(lc, level->rtable)
	{
		RangeTblEntry *rte = lfirst(lc);
		bool merges = level->commandType == CMD_SELECT && level->setOperations == NULL &&
					  px_can_merge_subquery(level, rte);

		if (rte->rtekind == RTE_SUBQUERY)
			visit_level(within, rte->subquery, merges);
	}
	if (!is_merged && is_worth_a_look(&context, level))
		px_choose_dimensions(&context, level);
}

/*
 * Replaces the tables that are worth broadcasting by placeholders, in a normalized
 * statement, and adds them to the pushdown's.
 */
void
px_choose_broadcasts(PxPushdown *pushdown, Query *statement, int cursor_options)
{
	bool may_pause = px_may_pause(cursor_options);

	visit_level((PxStarContext){pushdown,
								{!may_pause, !may_pause && !contain_volatile_functions(
															   (Node *) statement)},
								!(cursor_options & PX_CURSOR_OPT_KEYS_REPEAT)},
				statement, false);
}
