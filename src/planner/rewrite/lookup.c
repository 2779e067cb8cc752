/*
 * lookup.c
 *	  Makes the subquery that stands for one call of a look-up.
 *
 *	  (SELECT result FROM (body LIMIT 1) WHERE $1 IS NOT NULL AND ...)
 *
 * The WHERE clause is there if the function is strict, and several columns make a row.
 *
 * A call computes each argument once, beforehand and on this server, and the body sees
 * only values.  Written into the body, an argument could be computed twice or never, be
 * folded into a constant that fails, or be sent to the shard.  So the arguments become
 * those of the SubPlan, and the body keeps its parameters.
 *
 * That can be arranged only while core plans the subquery, since it may first copy it
 * or move it to another query level.  Until then the call rides in a range table entry
 * that is not in FROM, where core keeps its columns up to date.  Core has no hook for
 * the start of a subquery, but its first step is to plan the CTEs.  So there is an
 * empty one, whose last hook binds the parameters.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/paramassign.h"
#include "optimizer/planner.h"
#include "parser/parse_relation.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "exprs.h"
#include "planner/rewrite/lookup.h"

/* The subquery's range table. */
#define BODY 1
#define CALL 2

/* A parameter's id until it is bound.  No real one is negative. */
#define UNBOUND_ID(number, position) (-(number) *FUNC_MAX_ARGS - (position))

typedef struct Renumbering
{
	ParamKind kind;
	int from;
	int to;
} Renumbering;

static create_upper_paths_hook_type next_upper_paths;

static bool
renumber_in(Node *node, void *arg)
{
	const Renumbering *change = arg;
	Param *param = (Param *) node;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, renumber_in, arg, 0);
	if (IsA(node, Param) && param->paramkind == change->kind &&
		param->paramid == change->from)
	{
		param->paramkind = PARAM_EXEC;
		param->paramid = change->to;
	}
	return expression_tree_walker(node, renumber_in, arg);
}

/* Turns a parameter into the PARAM_EXEC "to", throughout the query. */
static void
renumber(Query *query, ParamKind kind, int from, int to)
{
	renumber_in((Node *) query, &(Renumbering){kind, from, to});
}

/* Tests each value itself, and not a row's fields. */
static Node *
make_strictness_test(const FuncExpr *call, int number)
{
	List *tests = NIL;
	ListCell *lc;

	foreach(lc, call->args)
	{
		Expr *param = px_make_param(
			PARAM_EXEC, UNBOUND_ID(number, foreach_current_index(lc)), lfirst(lc));

		tests = lappend(tests, px_make_null_test(param, IS_NOT_NULL));
	}
	return (Node *) make_ands_explicit(tests);
}

static void
keep_first_row(Query *query)
{
	query->limitCount = (Node *) px_make_bigint(1);
	query->limitOption = LIMIT_OPTION_COUNT;
}

/* "row" is NULL unless the body's columns are the fields of the result. */
static Expr *
make_result(const FuncExpr *call, const Query *body, TupleDesc row)
{
	RowExpr *result;
	ListCell *lc;

	if (row == NULL)
		return (Expr *) applyRelabelType(
			(Node *) makeVarFromTargetEntry(BODY, linitial(body->targetList)),
			call->funcresulttype, -1, call->funccollid, COERCE_IMPLICIT_CAST, -1, false);

	result = makeNode(RowExpr);
	foreach(lc, body->targetList)
	{
		if (!lfirst_node(TargetEntry, lc)->resjunk)
			result->args =
				lappend(result->args, makeVarFromTargetEntry(BODY, lfirst(lc)));
	}
	result->row_typeid = call->funcresulttype;
	result->row_format = COERCE_EXPLICIT_CAST;
	result->location = -1;
	return (Expr *) result;
}

/* RETURN leaves its column without a name, which one in FROM must have. */
static void
name_columns(const Query *body)
{
	ListCell *lc;

	foreach(lc, body->targetList)
	{
		TargetEntry *column = lfirst(lc);

		if (column->resname == NULL)
			column->resname = pstrdup("result");
	}
}

static RangeTblEntry *
make_call_entry(const FuncExpr *call)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	RangeTblFunction *function = makeNode(RangeTblFunction);

	function->funcexpr = copyObject((Node *) unconstify(FuncExpr *, call));
	IncrementVarSublevelsUp(function->funcexpr, 1, 0);
	rte->rtekind = RTE_FUNCTION;
	rte->functions = list_make1(function);
	rte->eref = makeAlias("call", NIL);
	return rte;
}

static CommonTableExpr *
make_empty_cte(void)
{
	CommonTableExpr *cte = makeNode(CommonTableExpr);

	cte->ctename = pstrdup("binding");
	cte->ctequery = (Node *) px_make_select();
	cte->ctematerialized = CTEMaterializeAlways;
	cte->cterefcount = 1;
	cte->location = -1;
	return cte;
}

static Query *
select_from(Query *body, Expr *result, const FuncExpr *call, int number)
{
	Query *query = px_make_select();
	char *name = get_func_name(call->funcid);
	TargetEntry *column = makeTargetEntry(result, 1, name, false);

	name_columns(body);
	query->cteList = list_make1(make_empty_cte());
	query->rtable = list_make2(px_make_subquery_entry(body, name), make_call_entry(call));
	query->jointree->fromlist = list_make1(px_make_from_item(BODY));
	if (func_strict(call->funcid))
		query->jointree->quals = make_strictness_test(call, number);
	column->resorigcol = (AttrNumber) number;
	query->targetList = list_make1(column);

	/* A LIMIT is sent only from the level that has the table. */
	keep_first_row(body->limitCount == NULL ? body : query);
	return query;
}

/*
 * Returns NULL if the type of the result rules the subquery out.  The call's arguments
 * must be all there and in order.  "number" tells it from the statement's other look-ups.
 */
SubLink *
px_make_lookup(const FuncExpr *call, Query *body, int number)
{
	List *queries = list_make1(body);
	SubLink *link = makeNode(SubLink);
	TupleDesc row;
	TypeFuncClass class = get_expr_result_type((Node *) call, NULL, &row);

	Assert(call->args != NIL && number > 0 && number <= PG_INT16_MAX);

	/* EXPLAIN fails on a field of a subquery's record. */
	if ((class != TYPEFUNC_SCALAR && class != TYPEFUNC_COMPOSITE) ||
		call->funcresulttype == VOIDOID || call->funcresulttype == RECORDOID)
		return NULL;
	if (!px_coerce_result(queries, call->funcresulttype, row))
		row = NULL;
	body = linitial(queries);
	for (int i = 0; i < list_length(call->args); i++)
		renumber(body, PARAM_EXTERN, i + 1, UNBOUND_ID(number, i));

	link->subLinkType = EXPR_SUBLINK;
	link->subselect =
		(Node *) select_from(body, make_result(call, body, row), call, number);
	link->location = -1;
	return link;
}

/* The function's query, within what px_make_lookup() returned. */
Query *
px_body_of_lookup(const SubLink *link)
{
	return rt_fetch(BODY, castNode(Query, link->subselect)->rtable)->subquery;
}

/*
 * The number is the result's column of origin, which survives planning and is otherwise
 * never set without a table of origin.
 */
static int
number_in(const List *tlist)
{
	const TargetEntry *result = tlist != NIL ? linitial(tlist) : NULL;

	return result != NULL && !OidIsValid(result->resorigtbl) ? result->resorigcol : 0;
}

/*
 * Returns the number of the look-up that the subplan stands for, or 0.  It is negated if
 * the plan must not be run.
 */
int
px_lookup_number(const Plan *subplan)
{
	return subplan != NULL ? number_in(subplan->targetlist) : 0;
}

static RangeTblFunction *
call_in(const Query *query)
{
	return linitial(rt_fetch(CALL, query->rtable)->functions);
}

/*
 * By now core has put views' columns into the arguments.  It is too late to plan a
 * subquery there.  And for a constant NULL, stock drops a strict call with its other
 * arguments.
 */
static bool
can_be_passed(const FuncExpr *call, Node *argument)
{
	return !contain_subplans(argument) &&
		   !(IsA(argument, Const) && ((Const *) argument)->constisnull &&
			 func_strict(call->funcid));
}

/* The caller's plan_params become the arguments of the SubPlan. */
static void
bind_parameters(PlannerInfo *root)
{
	PlannerInfo *caller = root->parent_root;
	FuncExpr *call = castNode(FuncExpr, call_in(root->parse)->funcexpr);
	TargetEntry *result = linitial(root->parse->targetList);
	int number = result->resorigcol;
	ListCell *lc;

	Assert(caller->plan_params == NIL);
	IncrementVarSublevelsUp((Node *) call->args, -1, 1);
	foreach(lc, call->args)
	{
		PlannerParamItem *item = makeNode(PlannerParamItem);
		Node *argument = eval_const_expressions(caller, lfirst(lc));
		Param *param =
			generate_new_exec_param(caller, exprType(argument), -1, InvalidOid);

		if (!can_be_passed(call, argument))
		{
			argument = (Node *) makeNullConst(param->paramtype, -1, InvalidOid);
			result->resorigcol = (AttrNumber) -number;
		}
		item->item = argument;
		item->paramId = param->paramid;
		caller->plan_params = lappend(caller->plan_params, item);
		lfirst(lc) = param;
	}
	foreach(lc, call->args)
		renumber(root->parse, PARAM_EXEC, UNBOUND_ID(number, foreach_current_index(lc)),
				 lfirst_node(Param, lc)->paramid);
}

/*
 * Core applies a scan's conditions in order of cost, and one may be there to keep the
 * next from failing.  So to its caller the subquery costs what the call did.
 */
static void
cost_as_call(PlannerInfo *root, RelOptInfo *output)
{
	List *parts = list_make1(call_in(root->parse)->funcexpr);
	Path *cheapest = linitial(output->pathlist);
	QualCost cost;
	ListCell *lc;

	foreach(lc, root->parent_root->plan_params)
		parts = lappend(parts, lfirst_node(PlannerParamItem, lc)->item);
	cost_qual_eval(&cost, parts, root->parent_root);
	cheapest->startup_cost = 0;
	cheapest->total_cost = cost.per_tuple;
	output->pathlist = list_make1(cheapest);
}

static bool
is_lookup(const PlannerInfo *root)
{
	return root != NULL && number_in(root->parse->targetList) != 0;
}

static void
watch_query_levels(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
				   RelOptInfo *output, void *extra)
{
	if (next_upper_paths != NULL)
		next_upper_paths(root, stage, input, output, extra);
	if (stage != UPPERREL_FINAL)
		return;

	if (is_lookup(root))
	{
		/* The only one is the empty CTE. */
		root->init_plans = NIL;
		cost_as_call(root, output);
	}
	else if (is_lookup(root->parent_root) && root->parent_root->cte_plan_ids == NIL)
		bind_parameters(root->parent_root);
}

/* To be called once, when the library is loaded. */
void
px_hook_lookups(void)
{
	next_upper_paths = create_upper_paths_hook;
	create_upper_paths_hook = watch_query_levels;
}
