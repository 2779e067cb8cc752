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
#include "utils/float.h"

#include "compat.h"
#include "deparse/parameters.h"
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
	List *levels;		  /* the one at hand and those around it, innermost first */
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

/*
 * A guard may read groups or windows, of which the FROM list knows nothing.  And to
 * estimate it core would call its stable functions, which stock might never do.
 */
static Node *
guard_on_input(Query *level, const PxCall *call)
{
	Node *guard = px_flatten_groups(level, (Node *) call->guard);

	return contain_aggs_of_level(guard, 0) || contain_windowfuncs(guard) ||
				   expression_returns_set(guard) || contain_mutable_functions(guard)
			   ? NULL
			   : guard;
}

/*
 * Has core estimate how many rows of the first level pass the guard, over all its runs.
 * Returns a negative number if it cannot.
 */
static double
estimate_rows(Search *search, List *levels, Node *guard)
{
	Query level = *linitial_node(Query, levels);
	Query *closed = &level;
	List *conditions = earlier_conditions(&level);
	double runs = 1;

	if (px_is_correlated((Node *) &level))
		runs = list_length(levels) > 1
				   ? estimate_rows(search, list_copy_tail(levels, 1), NULL)
				   : -1;
	if (runs < 0)
		return runs;
	level.targetList = NIL;
	level.jointree = makeFromExpr(
		level.jointree->fromlist,
		px_make_quals(guard != NULL ? lappend(conditions, guard) : conditions));
	if (px_is_correlated((Node *) &level))
		closed = (Query *) px_parameterize((Node *) &level, &(PxParameters){0});
	return runs * px_estimate_input(&search->estimator, closed, closed->jointree->quals);
}

/* Core computes an output that is no key only for the rows that a LIMIT takes. */
static double
most_rows_of(const Query *level, const TargetEntry *output)
{
	Node *count = eval_const_expressions(NULL, level->limitCount);

	if (count == NULL || !IsA(count, Const) || ((Const *) count)->constisnull ||
		level->limitOffset != NULL || output->ressortgroupref != 0 || level->hasAggs ||
		px_is_correlated((Node *) level))
		return get_float8_infinity();
	return (double) DatumGetInt64(((Const *) count)->constvalue);
}

/* "output" is the target entry that holds the call, or NULL if it is in WHERE. */
static void
examine_call(Search *search, const PxCall *call, const TargetEntry *output)
{
	Query *level = linitial(search->levels);
	double ncalls = estimate_rows(search, search->levels,
								  output != NULL ? guard_on_input(level, call) : NULL);

	if (output != NULL)
		ncalls = Min(ncalls, most_rows_of(level, output));

	/* Core never estimates fewer rows than one. */
	if (ncalls >= 0 &&
		(ncalls - 1) * CALL_US < px_tables_of_lookup((FuncExpr *) call->node) * TABLE_US)
		search->rare = lappend(search->rare, call->node);
}

static void
examine_level(Search *search, const Query *level)
{
	int ntables = 0;
	ListCell *output;
	ListCell *lc;

	foreach(lc,
			lookups_in((Node *) list_make2(level->targetList, level->jointree->quals)))
		ntables += px_tables_of_lookup((FuncExpr *) ((PxCall *) lfirst(lc))->node);
	if (ntables <= FEW_TABLES)
		return;
	foreach(lc, lookups_in(level->jointree->quals))
		examine_call(search, lfirst(lc), NULL);
	foreach(output, level->targetList)
	{
		foreach(lc, lookups_in(lfirst(output)))
			examine_call(search, lfirst(lc), lfirst(output));
	}
}

static bool
examine_levels(Node *node, void *arg)
{
	Search *search = arg;

	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, examine_levels, search);
	search->levels = lcons(node, search->levels);
	examine_level(search, (Query *) node);
	query_tree_walker((Query *) node, examine_levels, search, QTW_IGNORE_JOINALIASES);
	search->levels = list_delete_first(search->levels);
	return false;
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
