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
 * folded into a constant that fails, or be sent to the shard.  So it becomes an argument
 * of the SubPlan.  Core passes only a column, an aggregate or a PlaceHolderVar that way,
 * so it goes in as the last, and is unwrapped once the subquery has been planned: the
 * caller's query level, which would compute a PlaceHolderVar early, never sees one.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/planner.h"
#include "parser/parse_relation.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "compat_functions.h"
#include "plan/rewrite/lookup.h"

/* Core counts its own PlaceHolderVars up from 1. */
#define ID_OF_ARGUMENT(position) ((Index) PG_INT32_MAX - (position))
#define IS_ARGUMENT(node) \
	(IsA(node, PlaceHolderVar) && ((PlaceHolderVar *) (node))->phid > ID_OF_ARGUMENT(FUNC_MAX_ARGS))

typedef struct Substitution
{
	const List *args;
	int depth; /* in query levels beneath the call */
} Substitution;

static create_upper_paths_hook_type next_upper_paths;

static Node *
from_depth(const Node *expr, int depth)
{
	Node *copy = copyObject(unconstify(Node *, expr));

	IncrementVarSublevelsUp(copy, depth, 0);
	return copy;
}

static Node *
refer_to_argument(const List *args, int position, int depth)
{
	PlaceHolderVar *holder = makeNode(PlaceHolderVar);

	holder->phexpr = list_nth(args, position);
	holder->phid = ID_OF_ARGUMENT(position);
	return from_depth((Node *) holder, depth);
}

static Node *
relabel(Node *expr, Oid type, Oid collation)
{
	return applyRelabelType(expr, type, -1, collation, COERCE_IMPLICIT_CAST, -1, false);
}

/* Gives each argument the type and collation that the body takes it to have. */
static bool
label_arguments(Node *node, void *args)
{
	const Param *param = (Param *) node;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, label_arguments, args, 0);
	if (IsA(node, Param) && param->paramkind == PARAM_EXTERN)
	{
		ListCell *cell = list_nth_cell(args, param->paramid - 1);

		lfirst(cell) = relabel(lfirst(cell), param->paramtype, param->paramcollid);
	}
	return expression_tree_walker(node, label_arguments, args);
}

static Node *
substitute(Node *node, void *arg)
{
	const Substitution *outer = arg;
	Substitution inner = {outer->args, outer->depth + 1};

	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, substitute, &inner, 0);
	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXTERN)
		return refer_to_argument(outer->args, ((Param *) node)->paramid - 1,
								 outer->depth);
	return expression_tree_mutator(node, substitute, arg);
}

/* Tests the value itself, and not a row's fields. */
static Node *
make_is_not_null(Node *arg)
{
	NullTest *test = makeNode(NullTest);

	test->arg = (Expr *) arg;
	test->nulltesttype = IS_NOT_NULL;
	test->location = -1;
	return (Node *) test;
}

/*
 * An entry that is not in FROM is never run, but core does pass its outer references.
 * That gets the arguments computed in order, used or not.
 *
 * Core does not look into a PlaceHolderVar for the columns that the subquery depends on.
 * So each argument is there bare as well, in a form that is folded away in time.
 */
static RangeTblEntry *
make_argument_list(const List *args)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	List *row = NIL;
	const ListCell *lc;

	foreach(lc, args)
	{
		row = lappend(row, refer_to_argument(args, foreach_current_index(lc), 1));
		row = lappend(
			row, make_orclause(list_make2(makeBoolConst(true, false),
										  make_is_not_null(from_depth(lfirst(lc), 1)))));
	}
	rte->rtekind = RTE_VALUES;
	rte->values_lists = list_make1(row);
	rte->eref = makeAlias("arguments", NIL);
	return rte;
}

static Node *
make_strictness_test(const List *args)
{
	List *tests = NIL;

	for (int i = 0; i < list_length(args); i++)
		tests = lappend(tests, make_is_not_null(refer_to_argument(args, i, 1)));
	return (Node *) make_ands_explicit(tests);
}

static void
keep_first_row(Query *query)
{
	query->limitCount = (Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
										   Int64GetDatum(1), false, FLOAT8PASSBYVAL);
	query->limitOption = LIMIT_OPTION_COUNT;
}

/* "row" is NULL unless the body's columns are the fields of the result. */
static Expr *
make_result(const FuncExpr *call, const Query *body, TupleDesc row)
{
	RowExpr *result;
	ListCell *lc;

	if (row == NULL)
		return (Expr *) relabel(
			(Node *) makeVarFromTargetEntry(1, linitial(body->targetList)),
			call->funcresulttype, call->funccollid);

	result = makeNode(RowExpr);
	foreach(lc, body->targetList)
	{
		const FormData_pg_attribute *field;

		if (lfirst_node(TargetEntry, lc)->resjunk)
			continue;
		field = TupleDescAttr(row, list_length(result->args));
		result->args = lappend(result->args, makeVarFromTargetEntry(1, lfirst(lc)));
		if (call->funcresulttype == RECORDOID)
			result->colnames =
				lappend(result->colnames, makeString(pstrdup(NameStr(field->attname))));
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

static Query *
select_from(Query *body, Expr *result, const FuncExpr *call, const List *args)
{
	Query *query = makeNode(Query);
	ParseState *state = make_parsestate(NULL);
	RangeTblRef *from = makeNode(RangeTblRef);
	Alias *alias = makeAlias(get_func_name(call->funcid), NIL);

	name_columns(body);
	from->rtindex = addRangeTableEntryForSubquery(state, body, alias, false, true)->p_rtindex;
	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->rtable = lappend(state->p_rtable, make_argument_list(args));
	query->jointree = makeFromExpr(
		list_make1(from), func_strict(call->funcid) ? make_strictness_test(args) : NULL);
	query->targetList = list_make1(makeTargetEntry(result, 1, alias->aliasname, false));

	/* postgres_fdw can send a LIMIT only from the level that has the table. */
	keep_first_row(body->limitCount == NULL ? body : query);
	return query;
}

/*
 * Returns NULL if the type of the result rules the subquery out.  The call's arguments
 * must be all there and in order.  "number" is for px_lookup_number().
 */
SubLink *
px_make_lookup(const FuncExpr *call, Query *body, int number)
{
	List *args = copyObject(call->args);
	List *queries = list_make1(body);
	SubLink *link = makeNode(SubLink);
	TupleDesc row;
	TypeFuncClass class = get_expr_result_type((Node *) call, NULL, &row);
	Query *query;

	Assert(args != NIL && number > 0 && number <= PG_INT16_MAX);
	if ((class != TYPEFUNC_SCALAR && class != TYPEFUNC_COMPOSITE) ||
		call->funcresulttype == VOIDOID)
		return NULL;
	if (!px_coerce_result(queries, call->funcresulttype, row))
		row = NULL;

	label_arguments(linitial(queries), args);
	body = (Query *) substitute(linitial(queries), &(Substitution){args, 1});
	query = select_from(body, make_result(call, body, row), call, args);
	linitial_node(TargetEntry, query->targetList)->resorigcol = (AttrNumber) number;

	link->subLinkType = EXPR_SUBLINK;
	link->subselect = (Node *) query;
	link->location = -1;
	return link;
}

/*
 * Returns the number of the look-up that the subplan stands for, or 0.  It is negated if
 * the plan must not be run.
 *
 * The number is the result's column of origin, which survives planning and is otherwise
 * never set without a table of origin.
 */
int
px_lookup_number(const Plan *subplan)
{
	const TargetEntry *result =
		subplan != NULL && subplan->targetlist != NIL ? linitial(subplan->targetlist) : NULL;

	return result != NULL && !OidIsValid(result->resorigtbl) ? result->resorigcol : 0;
}

/*
 * By now core has put views' columns into the arguments, and the values of parameters.
 * It is too late to plan a subquery there.  And for a constant NULL, stock drops a strict
 * call with its other arguments.
 */
static bool
can_be_passed(const PlannerInfo *root, Node *argument)
{
	bool is_strict = root->parse->jointree->quals != NULL;

	return !contain_subplans(argument) &&
		   !(is_strict && IsA(argument, Const) && ((Const *) argument)->constisnull);
}

static void
unwrap_argument(PlannerInfo *root, PlannerParamItem *param)
{
	Node *argument = (Node *) ((PlaceHolderVar *) param->item)->phexpr;
	TargetEntry *result = linitial(root->processed_tlist);

	param->item = eval_const_expressions(root->parent_root, argument);
	if (can_be_passed(root, param->item))
		return;
	param->item = (Node *) makeNullConst(exprType(argument), exprTypmod(argument),
										 exprCollation(argument));
	result->resorigcol = (AttrNumber) -abs(result->resorigcol);
}

/* The parent's plan_params are what this subquery needs, and become its SubPlan's args. */
static void
unwrap_arguments(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
				 RelOptInfo *output, void *extra)
{
	ListCell *lc;

	if (next_upper_paths != NULL)
		next_upper_paths(root, stage, input, output, extra);
	if (stage != UPPERREL_FINAL || root->parent_root == NULL)
		return;
	foreach(lc, root->parent_root->plan_params)
	{
		if (IS_ARGUMENT(lfirst_node(PlannerParamItem, lc)->item))
			unwrap_argument(root, lfirst(lc));
	}
}

/* To be called once, when the library is loaded. */
void
px_hook_lookups(void)
{
	next_upper_paths = create_upper_paths_hook;
	create_upper_paths_hook = unwrap_arguments;
}
