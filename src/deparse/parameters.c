/*
 * parameters.c
 *	  Takes out of a query what is to be computed here, and sent as parameters.
 *
 * Those are the statement's own parameters, the columns of outer rows, and whatever reads
 * no remote column and could give another result on a shard: now() - interval '1 day', or
 * current_setting('app.tenant')::int.  The result is "closed": it refers to nothing
 * outside itself but $1, $2 and so on, which are numbered afresh.
 *
 * A parameter is computed even if no row would have come to it.  So one that could fail
 * must be the same for the whole statement, which lets the executor try it beforehand.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "deparse/parameters.h"
#include "deparse/stock.h"
#include "exprs.h"
#include "side_effects.h"

typedef struct Position
{
	PxParameters *parameters;
	const Query *level; /* NULL in an expression that is given by itself */
	int depth;			/* of that, beneath the top level */
	List *sublinks;		/* that may be parameters */
} Position;

typedef struct Closing
{
	const Position *position;
	int depth; /* beneath the position */
} Closing;

static Node *parameterize(Node *node, void *arg);

static bool
is_remote_level(const Closing *search, Index levelsup)
{
	return (int) levelsup >= search->depth &&
		   (int) levelsup - search->depth <= search->position->depth;
}

/* Does the expression need anything that only the remote query has? */
static bool
is_tied(Node *node, void *arg)
{
	const Closing *search = arg;
	Relids own = search->position->parameters->own;

	if (node == NULL)
		return false;
	switch (nodeTag(node))
	{
		case T_Var:
			return is_remote_level(search, ((Var *) node)->varlevelsup) &&
				   (own == NULL || bms_is_member((int) ((Var *) node)->varno, own));
		case T_PlaceHolderVar:
			return bms_overlap(((PlaceHolderVar *) node)->phrels, own);
		case T_Aggref:
			if ((int) ((Aggref *) node)->agglevelsup >= search->depth)
				return true;
			break;
		case T_GroupingFunc:
			return true;
		case T_WindowFunc:
		case T_CaseTestExpr:
			if (search->depth == 0)
				return true;
			break;
		case T_Param:
			return search->depth == 0 && ((Param *) node)->paramkind > PARAM_EXEC;
		case T_RangeTblEntry:
			return ((RangeTblEntry *) node)->rtekind == RTE_CTE &&
				   is_remote_level(search, ((RangeTblEntry *) node)->ctelevelsup);
		case T_Query:
			return query_tree_walker((Query *) node, is_tied,
									 (&(Closing){search->position, search->depth + 1}),
									 QTW_EXAMINE_RTES_BEFORE);
		default:
			break;
	}
	return expression_tree_walker(node, is_tied, arg);
}

static bool
is_users(Oid function, void *arg)
{
	return function >= FirstGenbkiObjectId;
}

static bool
calls_users_function(Node *node, void *arg)
{
	return node != NULL && (check_functions_in_node(node, is_users, arg) ||
							expression_tree_walker(node, calls_users_function, arg));
}

static bool
is_expression(const Node *node)
{
	switch (nodeTag(node))
	{
		case T_List:
		case T_TargetEntry:
		case T_CaseWhen:
		case T_NamedArgExpr:
		case T_FromExpr:
		case T_JoinExpr:
		case T_RangeTblRef:
		case T_RangeTblFunction:
		case T_TableSampleClause:
		case T_TableFunc:
		case T_SortGroupClause:
		case T_WindowClause:
		case T_CommonTableExpr:
		case T_CTECycleClause:
		case T_SetOperationStmt:
		case T_OnConflictExpr:
		case T_InferenceElem:
		case T_WithCheckOption:
			return false;
		default:
			return true;
	}
}

static bool
is_parameter(Node *node, const Position *position)
{
	if (!is_expression(node) || IsA(node, Const) || is_tied(node, &(Closing){position}) ||
		get_typtype(exprType(node)) == TYPTYPE_PSEUDO)
		return false;
	if (IsA(node, Var) || IsA(node, PlaceHolderVar) || IsA(node, Param) ||
		list_member(position->parameters->operands, node))
		return true;
	if (IsA(node, SubLink))
		return list_member_ptr(position->sublinks, node) &&
			   !is_tied(node,
						&(Closing){&(Position){position->parameters, .depth = INT_MAX}});
	if (px_is_value(node))
		return contain_mutable_functions(node) || calls_users_function(node, NULL);
	return (contain_mutable_functions(node) || calls_users_function(node, NULL)) &&
		   !contain_subplans(node) && !expression_returns_set(node) &&
		   !(px_expression_effects(node) & (PX_EFFECT_FAILS | PX_EFFECT_VOLATILE));
}

/*
 * To a shard an outer row's column is a constant.  What reads only those it computes
 * while planning, though no row may come to it.
 */
static bool
is_fallible_key(Node *node, const Position *position)
{
	return is_expression(node) && !IsA(node, SubLink) && px_node_may_fail(node) &&
		   !is_tied(node, &(Closing){position}) && !px_is_value(node) &&
		   !expression_returns_set(node);
}

/* A domain's value goes as one of its base type, which the shard need not check. */
static Node *
make_parameter(Node *expr, const Position *position)
{
	List **args = &position->parameters->args;
	int32 typmod = exprTypmod(expr);
	Oid type = getBaseTypeAndTypmod(exprType(expr), &typmod);
	int number;

	expr = copyObject(expr);
	if (position->depth > 0)
		IncrementVarSublevelsUp(expr, -position->depth, 0);
	if (type != exprType(expr))
		expr = (Node *) makeRelabelType((Expr *) expr, type, typmod, exprCollation(expr),
										COERCE_IMPLICIT_CAST);
	number = px_find_expr(&position->parameters->arg_index, *args, expr);
	if (number < 0)
	{
		number = list_length(*args);
		*args = lappend(*args, expr);
	}
	return (Node *) px_make_param(PARAM_EXTERN, number + 1, expr);
}

/*
 * Returns the table's index if the condition reads just one of the level's, and else 0.
 */
static int
sole_table_of(Node *condition, const Position *position)
{
	int table = 0;
	ListCell *lc;

	if (contain_subplans(condition))
		return 0;
	for (int levelsup = 1; levelsup <= position->depth; levelsup++)
	{
		if (contain_vars_of_level(condition, levelsup))
			return 0;
	}
	foreach(lc, pull_vars_of_level(condition, 0))
	{
		if (table != 0 && table != (int) lfirst_node(Var, lc)->varno)
			return 0;
		table = (int) lfirst_node(Var, lc)->varno;
	}
	return table > 0 && rt_fetch(table, position->level->rtable)->rtekind == RTE_RELATION
			   ? table
			   : 0;
}

/* A subquery is run beforehand only where postgres_fdw does so, for a comparison. */
static List *
operands_of(Node *condition)
{
	List *operands = NIL;
	ListCell *lc;

	foreach(lc, IsA(condition, OpExpr) ? ((OpExpr *) condition)->args
				: IsA(condition, ScalarArrayOpExpr)
					? ((ScalarArrayOpExpr *) condition)->args
					: NIL)
		operands = lappend(operands, strip_implicit_coercions(lfirst(lc)));
	return operands;
}

static Node *
parameterize_where(Node *quals, const Position *position)
{
	PxParameters *parameters = position->parameters;
	List *conditions = NIL;
	ListCell *lc;

	foreach(lc, make_ands_implicit((Expr *) quals))
	{
		int table = sole_table_of(lfirst(lc), position);
		bool had_fallible_key = parameters->has_fallible_key;
		Position within = *position;

		within.sublinks = parameters->takes_sublinks && position->depth == 0
							  ? operands_of(lfirst(lc))
							  : NIL;
		conditions = lappend(conditions, parameterize(lfirst(lc), &within));
		if (table > 0 &&
			px_stock_would_send(lfirst(lc), bms_make_singleton(table), InvalidOid))
		{
			parameters->as_stock = lappend(parameters->as_stock, llast(conditions));
			parameters->has_fallible_key = had_fallible_key;
		}
		else if (table > 0)
			parameters->has_own_filters = true;
	}
	return px_make_quals(conditions);
}

/* A function in FROM stays one, and only its arguments can be parameters. */
static Node *
parameterize_function(const RangeTblFunction *function, Position *position)
{
	RangeTblFunction *copy = makeNode(RangeTblFunction);

	*copy = *function;
	copy->funcexpr = expression_tree_mutator(function->funcexpr, parameterize, position);
	return (Node *) copy;
}

static Node *
parameterize(Node *node, void *arg)
{
	Position *position = arg;

	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
	{
		Position within = {position->parameters, (Query *) node, position->depth + 1};

		return (Node *) query_tree_mutator((Query *) node, parameterize, &within, 0);
	}
	if (IsA(node, FromExpr))
		return (Node *) makeFromExpr(
			(List *) parameterize((Node *) ((FromExpr *) node)->fromlist, position),
			parameterize_where(((FromExpr *) node)->quals, position));
	if (IsA(node, RangeTblFunction))
		return parameterize_function((RangeTblFunction *) node, position);
	if (is_parameter(node, position))
		return make_parameter(node, position);
	position->parameters->has_fallible_key |= is_fallible_key(node, position);
	return expression_tree_mutator(node, parameterize, position);
}

/*
 * Returns a closed copy of a Query or of a planner's expression, and adds to the
 * parameters.  Range table entries are copied too, but each keeps its eref, by which it
 * can be recognised.
 */
Node *
px_parameterize(Node *tree, PxParameters *parameters)
{
	return parameterize(
		tree, &(Position){parameters, .depth = tree && IsA(tree, Query) ? -1 : 0});
}

/* The same for an expression that postgres_fdw would send. */
Node *
px_parameterize_as_stock(Node *condition, PxParameters *parameters)
{
	parameters->as_stock =
		lappend(parameters->as_stock, px_parameterize(condition, parameters));
	return llast(parameters->as_stock);
}
