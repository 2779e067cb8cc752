/*
 * value.c
 *	  Takes out of a condition what is the same for every row.
 *
 * postgres_fdw sends no stable function, since the shard's clock and settings are not
 * ours. But it sends a parameter. So such an expression becomes a "value", which the
 * executor computes once for the statement. Until the plan is finished, it is an
 * external Param with a negative id, which core leaves alone.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "exprs.h"
#include "side_effects.h"
#include "planner/rewrite/value.h"

static bool
differs_between_rows(Node *node, void *arg)
{
	if (node == NULL)
		return false;
	if (IsA(node, Param))
		return ((Param *) node)->paramkind != PARAM_EXTERN;
	return IsA(node, Var) || IsA(node, PlaceHolderVar) || IsA(node, Aggref) ||
		   IsA(node, CurrentOfExpr) ||
		   expression_tree_walker(node, differs_between_rows, arg);
}

/* Could the expression be computed once, before the statement is run? */
bool
px_is_value(Node *expr)
{
	return !IsA(expr, List) && !IsA(expr, CaseWhen) && !IsA(expr, TargetEntry) &&
		   !IsA(expr, SortGroupClause) && !differs_between_rows(expr, NULL) &&
		   !contain_subplans(expr) && px_can_compute_ahead(expr);
}

/* The number of the value that the node stands for, or -1. */
int
px_value_number(const Node *node)
{
	const Param *param = (const Param *) node;

	return IsA(node, Param) && param->paramkind == PARAM_EXTERN && param->paramid < 0
			   ? -1 - param->paramid
			   : -1;
}

/* Other nodes may hand a value to their parts, which then cannot stand alone. */
static bool
has_independent_parts(const Node *node)
{
	switch (nodeTag(node))
	{
		case T_List:
		case T_OpExpr:
		case T_DistinctExpr:
		case T_ScalarArrayOpExpr:
		case T_BoolExpr:
		case T_NullTest:
		case T_FuncExpr:
		case T_RelabelType:
		case T_ArrayExpr:
		case T_CaseWhen:
		case T_Aggref:
		case T_TargetEntry:
			return true;
		case T_CaseExpr:
			return ((const CaseExpr *) node)->arg == NULL;
		default:
			return false;
	}
}

static Node *
lift_values(Node *node, void *scope)
{
	if (node == NULL || IsA(node, Const) || IsA(node, Param))
		return node;
	if (px_is_value(node) && get_typtype(exprType(node)) != TYPTYPE_PSEUDO)
		return (Node *) px_make_param(PARAM_EXTERN, -1 - px_add_value(scope, node), node);
	return has_independent_parts(node) ? expression_tree_mutator(node, lift_values, scope)
									   : node;
}

static bool
is_deterministic(Oid collation)
{
	return OidIsValid(collation) && get_collation_isdeterministic(collation);
}

/*
 * current_user brings a collation of its own, which postgres_fdw will not send.  Equality
 * is the same under any that is deterministic.
 */
static void
use_collation_of_column(OpExpr *op)
{
	if (!is_deterministic(op->inputcollid) || list_length(op->args) != 2 ||
		op->opno >= FirstGenbkiObjectId ||
		!op_hashjoinable(op->opno, exprType(linitial(op->args))))
		return;

	for (int side = 0; side < 2; side++)
	{
		Param *value = list_nth(op->args, side);
		Oid collation = exprCollation(list_nth(op->args, 1 - side));

		if (px_value_number((Node *) value) >= 0 && is_deterministic(collation))
		{
			value = lfirst(list_nth_cell(op->args, side)) = copyObject(value);
			value->paramcollid = DEFAULT_COLLATION_OID;
			op->inputcollid = collation;
		}
	}
}

/*
 * To a shard a value of type name has the collation "C", which conflicts with that of a
 * text column that has its own.  So "column = current_user" is made to compare two texts.
 */
static Expr *
compare_as_text(Expr *expr)
{
	Oid function = is_opclause(expr) ? get_opcode(((OpExpr *) expr)->opno) : InvalidOid;
	OpExpr *op;
	ListCell *name;

	if (function != F_TEXTEQNAME && function != F_NAMEEQTEXT)
		return expr;
	op = copyObject((OpExpr *) expr);
	name = list_nth_cell(op->args, function == F_TEXTEQNAME);
	if (!px_is_value(lfirst(name)))
		return expr;
	lfirst(name) = makeFuncExpr(F_TEXT_NAME, TEXTOID, list_make1(lfirst(name)),
								op->inputcollid, op->inputcollid, COERCE_EXPLICIT_CAST);
	op->opno = TextEqualOperator;
	op->opfuncid = F_TEXTEQ;
	return (Expr *) op;
}

/* Returns the expression with a Param for each of its values.  It may share nodes. */
Expr *
px_lift_values(PxScope *scope, Expr *expr)
{
	Node *lifted = lift_values((Node *) compare_as_text(expr), scope);

	if (is_opclause(lifted))
		use_collation_of_column((OpExpr *) lifted);
	return (Expr *) lifted;
}
