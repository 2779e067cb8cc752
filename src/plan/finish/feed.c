/*
 * feed.c
 *	  Finds when a subquery runs, and where its arguments come from.
 *
 * A guard spares the shard keys that stock would not send.  It may admit too
 * much, so a condition that cannot safely be computed ahead is left out of it.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"

#include "plan/analyze/tree.h"
#include "plan/finish/feed.h"
#include "plan/scope/scope.h"

typedef struct Search
{
	bool within_aggregates; /* which calls are wanted: those, or the others */
	bool in_aggregate;
	bool in_test; /* of a SubPlan, whose Params are not set until it has run */
	List *conditions;
	List **calls;
} Search;

static bool find_calls(Node *node, void *arg);

static bool
can_compute_ahead(Node *expr)
{
	return !contain_subplans(expr) && !contain_volatile_functions(expr);
}

static void
require(Search *search, Expr *condition)
{
	if (!search->in_test && can_compute_ahead((Node *) condition))
		search->conditions = lappend(list_copy(search->conditions), condition);
}

static Expr *
make_boolean_test(Expr *arg, BoolTestType type)
{
	BooleanTest *test = makeNode(BooleanTest);

	*test =
		(BooleanTest){.xpr = test->xpr, .arg = arg, .booltesttype = type, .location = -1};
	return (Expr *) test;
}

static Expr *
make_null_test(Expr *arg)
{
	NullTest *test = makeNode(NullTest);

	test->arg = arg;
	test->nulltesttype = IS_NULL;
	test->location = -1;
	return (Expr *) test;
}

/* The condition of a WHEN, made to stand alone even if it is that of a CASE x. */
static Expr *
make_when_test(const CaseExpr *choice, const CaseWhen *when)
{
	CaseExpr *test = makeNode(CaseExpr);
	CaseWhen *only = makeNode(CaseWhen);

	only->expr = when->expr;
	only->result = (Expr *) makeBoolConst(true, false);
	test->casetype = exprType((Node *) only->result);
	test->arg = choice->arg;
	test->args = list_make1(only);
	test->defresult = (Expr *) makeBoolConst(false, false);
	only->location = test->location = -1;
	return (Expr *) test;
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
					? make_null_test(lfirst(lc))
					: make_boolean_test(lfirst(lc),
										is_orclause(node) ? IS_NOT_TRUE : IS_NOT_FALSE));
	}
}

static void
find_in_aggregate(const Aggref *aggregate, Search search)
{
	/* Its arguments are computed whatever becomes of its result. */
	search.conditions = NIL;
	search.in_aggregate = true;
	find_calls((Node *) aggregate->aggfilter, &search);
	if (aggregate->aggfilter != NULL)
		require(&search, aggregate->aggfilter);
	find_calls((Node *) aggregate->args, &search);
}

static void
add_call(SubPlan *subplan, const Search *search)
{
	PxCall *call = palloc(sizeof(PxCall));

	call->subplan = subplan;
	call->guard = search->conditions ? make_ands_explicit(search->conditions) : NULL;
	*search->calls = lappend(*search->calls, call);
}

static bool
find_calls(Node *node, void *arg)
{
	const Search *search = arg;

	if (node == NULL || IsA(node, WindowFunc))
		return false;
	if (IsA(node, SubPlan) && search->in_aggregate == search->within_aggregates)
		add_call((SubPlan *) node, search);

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
	else
		expression_tree_walker(node, find_calls, arg);
	return false;
}

/* Returns a PxCall for each SubPlan, but for those in window functions' arguments. */
List *
px_calls_in(Node *expr, bool within_aggregates)
{
	List *calls = NIL;
	Search search = {.within_aggregates = within_aggregates, .calls = &calls};

	find_calls(expr, &search);
	return calls;
}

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

static List *
trace(const Plan *plan, const List *columns, const Bitmapset *links)
{
	const PxScan *scan = px_find_scan(plan);
	List *exprs = NIL;
	List *sources = NIL;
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

	if (scan != NULL && scan->link_param >= 0 && bms_is_member(scan->link_param, links))
	{
		PxSourcePlan *source = px_make_node(PxSourcePlan);

		source->columns = attnos;
		source->link_param = scan->link_param;
		source->scan_id = plan->plan_node_id;
		return list_make1(source);
	}
	if (px_is_join(plan))
		return trace(varno == INNER_VAR ? plan->righttree : plan->lefttree, attnos,
					 links);
	if (varno != OUTER_VAR && !IsA(plan, SubqueryScan))
		return NIL;
	foreach(lc, px_child_links(unconstify(Plan *, plan)))
		sources = list_concat(sources, trace(*(Plan **) lfirst(lc), attnos, links));
	return sources;
}

/*
 * Finds the leaves whose columns the args merely repeat, among those of the
 * enclosing rescans, which "links" names.  Returns a PxSourcePlan for each.
 */
List *
px_trace_sources(const Plan *driver, const List *args, const Bitmapset *links)
{
	int varno = 0;
	List *columns = attnos_of(args, &varno);

	return columns != NIL && !bms_is_empty(links) ? trace(driver, columns, links) : NIL;
}
