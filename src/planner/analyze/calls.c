/*
 * calls.c
 *	  Finds the SubPlans or other calls in an expression, and when each of them runs.
 *
 * A guard spares the shard keys that stock would not send.  It may admit too
 * much, so a condition that cannot safely be computed ahead is left out of it.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "compat.h"
#include "exprs.h"
#include "side_effects.h"
#include "planner/analyze/calls.h"

typedef struct Search
{
	bool (*is_call)(Node *node);
	bool within_aggregates; /* which calls are wanted: those, or the others */
	bool in_aggregate;
	bool in_test; /* of a SubPlan, whose Params are not set until it has run */
	bool is_conditional;
	List *conditions;
	List **calls;
} Search;

static bool find_calls(Node *node, void *arg);

static void
require(Search *search, Expr *condition)
{
	search->is_conditional = true;
	if (!search->in_test && px_can_compute_ahead((Node *) condition))
		search->conditions = lappend(list_copy(search->conditions), condition);
}

/* The condition of a WHEN, made to stand alone even if it is that of a CASE x. */
static Expr *
make_when_test(const CaseExpr *choice, const CaseWhen *when)
{
	Expr *test;

	if (choice->arg == NULL)
		return px_make_boolean_test(when->expr, IS_TRUE);
	test = px_make_if(when->expr, (Expr *) makeBoolConst(true, false),
					  (Expr *) makeBoolConst(false, false));
	castNode(CaseExpr, test)->arg = choice->arg;
	return test;
}

static void
find_in_case(const CaseExpr *choice, Search search)
{
	ListCell *lc;

	find_calls((Node *) choice->arg, &search);
	foreach(lc, choice->args)
	{
		const CaseWhen *when = lfirst(lc);
		Search arm = search;

		find_calls((Node *) when->expr, &search);
		require(&arm, make_when_test(choice, when));
		find_calls((Node *) when->result, &arm);
		require(&search, make_notclause(make_when_test(choice, when)));
	}
	find_calls((Node *) choice->defresult, &search);
}

/* Each operand runs only if those before it have not settled the result. */
static void
find_in_sequence(const Node *node, const List *operands, Search search)
{
	const ListCell *lc;

	foreach(lc, operands)
	{
		find_calls(lfirst(lc), &search);
		require(&search,
				IsA(node, CoalesceExpr)
					? px_make_null_test(lfirst(lc), IS_NULL)
					: px_make_boolean_test(lfirst(lc), is_orclause(node) ? IS_NOT_TRUE
																		 : IS_NOT_FALSE));
	}
}

static void
find_in_aggregate(const Aggref *aggregate, Search search)
{
	/* Its arguments are computed whatever becomes of its result. */
	search.conditions = NIL;
	search.is_conditional = false;
	search.in_aggregate = true;
	find_calls((Node *) aggregate->aggfilter, &search);
	if (aggregate->aggfilter != NULL)
		require(&search, aggregate->aggfilter);
	find_calls((Node *) aggregate->args, &search);
}

static void
add_call(Node *node, const Search *search)
{
	PxCall *call = palloc(sizeof(PxCall));

	call->node = node;
	call->guard = search->conditions ? make_ands_explicit(search->conditions) : NULL;
	call->is_certain = !search->is_conditional && !search->in_test;
	*search->calls = lappend(*search->calls, call);
}

static bool
find_calls(Node *node, void *arg)
{
	const Search *search = arg;

	if (node == NULL || IsA(node, WindowFunc))
		return false;
	if (search->in_aggregate == search->within_aggregates && search->is_call(node))
		add_call(node, search);

	if (IsA(node, SubPlan))
	{
		Search inner = *search;

		inner.in_test = true;
		expression_tree_walker(node, find_calls, &inner);
	}
	else if (IsA(node, CaseExpr))
		find_in_case((CaseExpr *) node, *search);
	else if (IsA(node, CoalesceExpr))
		find_in_sequence(node, ((CoalesceExpr *) node)->args, *search);
	else if (is_andclause(node) || is_orclause(node))
		find_in_sequence(node, ((BoolExpr *) node)->args, *search);
	else if (IsA(node, Aggref))
		find_in_aggregate((Aggref *) node, *search);
	else if (IsA(node, RowCompareExpr) || IsA(node, SubscriptingRef) ||
			 px_is_sql_json(node))
	{
		Search inner = *search;

		inner.is_conditional = true;
		expression_tree_walker(node, find_calls, &inner);
	}
	else
		expression_tree_walker(node, find_calls, arg);
	return false;
}

/*
 * Returns a PxCall for each node that "is_call" accepts, and that is, or is not, within
 * an aggregate's arguments.  Those in a window function's arguments are left out.
 */
List *
px_find_calls(Node *expr, bool (*is_call)(Node *node), bool within_aggregates)
{
	List *calls = NIL;
	Search search = {is_call, within_aggregates, .calls = &calls};

	find_calls(expr, &search);
	return calls;
}

static bool
is_subplan(Node *node)
{
	return IsA(node, SubPlan);
}

/* The same for SubPlans. */
List *
px_calls_in(Node *expr, bool within_aggregates)
{
	return px_find_calls(expr, is_subplan, within_aggregates);
}
