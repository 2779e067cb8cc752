/*
 * rare_calls.c
 *	  Finds the calls of look-ups that are made too seldom to be worth planning.
 *
 * Stock plans a function's body when it is first called, and so perhaps never.  As a
 * subquery it is planned with the statement, which takes long if it reads many
 * partitions.  The trips that its batches save must be expected to make up for that.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"

#include "compat.h"
#include "exprs.h"
#include "planner/analyze/calls.h"
#include "planner/rewrite/body.h"
#include "planner/rewrite/rare_calls.h"
#include "pushdown/payoff.h"
#include "pushdown/pushdown.h"

/* So many tables and partitions are planned in less time than a trip or two takes. */
#define FEW_TABLES 32

/* What it takes to plan one of them, and what a call that is not batched waits. */
#define TABLE_US 30.0
#define CALL_US 500.0

typedef struct Search
{
	PxPushdown estimator; /* has only what estimates need */
	List *rare;
} Search;

static bool
is_lookup(Node *node)
{
	return IsA(node, FuncExpr) && px_may_be_lookup((FuncExpr *) node) &&
		   px_is_lookup((FuncExpr *) node);
}

static List *
lookups_in(Node *expr)
{
	return list_concat(px_find_calls(expr, is_lookup, false),
					   px_find_calls(expr, is_lookup, true));
}

/* The level's conditions that are applied before any look-up is called. */
static List *
earlier_conditions(const Query *level)
{
	List *conditions = NIL;
	ListCell *lc;

	foreach(lc, make_ands_implicit((Expr *) level->jointree->quals))
	{
		if (lookups_in(lfirst(lc)) == NIL)
			conditions = lappend(conditions, lfirst(lc));
	}
	return conditions;
}

/* A guard may read groups or windows, of which the FROM list knows nothing. */
static Node *
guard_on_input(Query *level, const PxCall *call)
{
	Node *guard = px_flatten_groups(level, (Node *) call->guard);

	return contain_aggs_of_level(guard, 0) || contain_windowfuncs(guard) ||
				   expression_returns_set(guard) || lookups_in(guard) != NIL
			   ? NULL
			   : guard;
}

/* Has core estimate the rows that come to the call, or returns -1. */
static double
estimate_calls(Search *search, Query *level, const PxCall *call, bool is_output)
{
	List *conditions = earlier_conditions(level);

	if (is_output)
		conditions = lappend(conditions, guard_on_input(level, call));
	return px_estimate_input(&search->estimator, level,
							 px_make_quals(list_delete_ptr(conditions, NULL)));
}

static void
examine_level(Search *search, Query *level)
{
	List *in_outputs = lookups_in((Node *) level->targetList);
	List *calls = list_concat_copy(in_outputs, lookups_in(level->jointree->quals));
	int ntables = 0;
	ListCell *lc;

	foreach(lc, calls)
		ntables += px_tables_of_lookup((FuncExpr *) ((PxCall *) lfirst(lc))->node);
	foreach(lc, ntables > FEW_TABLES ? calls : NIL)
	{
		const PxCall *call = lfirst(lc);
		double ncalls = estimate_calls(
			search, level, call, foreach_current_index(lc) < list_length(in_outputs));

		/* Core never estimates fewer rows than one. */
		if (ncalls >= 0 && (ncalls - 1) * CALL_US <
							   px_tables_of_lookup((FuncExpr *) call->node) * TABLE_US)
			search->rare = lappend(search->rare, call->node);
	}
}

static bool
examine_levels(Node *node, void *search)
{
	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, examine_levels, search);
	examine_level(search, (Query *) node);
	return query_tree_walker((Query *) node, examine_levels, search,
							 QTW_IGNORE_JOINALIASES);
}

/*
 * Returns their FuncExprs.  This can raise an error that calling one of them would.
 * Foreign tables must be set to be estimated only.
 */
List *
px_find_rare_calls(Query *statement, ParamListInfo params)
{
	Search search = {{makeNode(PlannerGlobal)}};

	search.estimator.glob->boundParams = params;
	examine_levels((Node *) statement, &search);
	px_end_pushdown(&search.estimator);
	return search.rare;
}
