/*
 * stock.c
 *	  The conditions that postgres_fdw sends, and the form in which it does.
 *
 * Such a condition is always sent, and in that form.  It then gives stock's answer
 * whatever the remote columns really are, so nothing need be known of them.  An ordinary
 * look-up thus costs no check of its table.  A column that is an enum there, and text
 * here, can be compared with a literal.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "deparse/stock.h"
#include "fdw/options.h"
#include "remote/types.h"

typedef struct Search
{
	Relids own;
	Oid serverid;
	Oid collation; /* of the nodes looked at so far, if a remote column gives them one */
} Search;

/* The extension that an object belongs to, if any. */
Oid
px_extension_of(Oid catalog, Oid object)
{
	Oid element = catalog == TypeRelationId ? get_element_type(object) : InvalidOid;

	return getExtensionOfObject(catalog, OidIsValid(element) ? element : object);
}

static bool
is_shared(const Search *search, Oid catalog, Oid object)
{
	return object < FirstGenbkiObjectId ||
		   (OidIsValid(search->serverid) &&
			px_server_has_extension(search->serverid, px_extension_of(catalog, object)));
}

/* A constant such as 'english'::regconfig is printed as a name. */
static bool
names_shared_object(const Const *constant)
{
	return constant->constisnull || !constant->constbyval ||
		   constant->consttype >= FirstGenbkiObjectId ||
		   px_is_portable_type(constant->consttype) ||
		   DatumGetObjectId(constant->constvalue) < FirstNormalObjectId;
}

/*
 * CASE x WHEN y is printed without its comparisons, so each must still be one: the
 * planner simplifies those of booleans.
 */
bool
px_case_is_printable(const CaseExpr *choice)
{
	ListCell *lc;

	foreach(lc, choice->arg != NULL ? choice->args : NIL)
	{
		const Expr *test = lfirst_node(CaseWhen, lc)->expr;

		if (!is_opclause(test) || ((const OpExpr *) test)->opno >= FirstGenbkiObjectId ||
			!IsA(strip_implicit_coercions(get_leftop(test)), CaseTestExpr))
			return false;
	}
	return true;
}

static bool
is_known_node(const Search *search, const Node *node)
{
	switch (nodeTag(node))
	{
		case T_Var:
			return ((const Var *) node)->varattno > 0 ||
				   ((const Var *) node)->varattno == SelfItemPointerAttributeNumber;
		case T_Const:
			return names_shared_object((const Const *) node);
		case T_Param:
			return ((const Param *) node)->paramkind <= PARAM_EXEC;
		case T_FuncExpr:
			return is_shared(search, ProcedureRelationId,
							 ((const FuncExpr *) node)->funcid);
		case T_Aggref:
			return ((const Aggref *) node)->agglevelsup == 0 &&
				   is_shared(search, ProcedureRelationId,
							 ((const Aggref *) node)->aggfnoid);
		case T_OpExpr:
		case T_DistinctExpr:
			return is_shared(search, OperatorRelationId, ((const OpExpr *) node)->opno);
		case T_ScalarArrayOpExpr:
			return is_shared(search, OperatorRelationId,
							 ((const ScalarArrayOpExpr *) node)->opno);
		case T_SubscriptingRef:
			return ((const SubscriptingRef *) node)->refassgnexpr == NULL;
		case T_CaseExpr:
			return PX_STOCK_SENDS_CASE && px_case_is_printable((const CaseExpr *) node);
		case T_CaseTestExpr:
		case T_RelabelType:
		case T_BoolExpr:
		case T_NullTest:
		case T_ArrayExpr:
			return true;
		default:
			return false;
	}
}

static bool
is_remote_column(const Search *search, const Node *node)
{
	return IsA(node, CaseTestExpr) ||
		   (IsA(node, Var) && ((const Var *) node)->varlevelsup == 0 &&
			bms_is_member((int) ((const Var *) node)->varno, search->own));
}

/* postgres_fdw prints no collation, so any that matters must be a remote column's. */
static bool
stays_local(Node *node, void *arg)
{
	Search *search = arg;
	Search below = {search->own, search->serverid};
	Oid collation;

	if (node == NULL || IsA(node, SortGroupClause))
		return false;
	if (IsA(node, List) || IsA(node, CaseWhen) || IsA(node, TargetEntry))
		return expression_tree_walker(node, stays_local, search);
	if (!is_known_node(search, node) ||
		!is_shared(search, TypeRelationId, exprType(node)) ||
		expression_tree_walker(node, stays_local, &below))
		return true;
	if (OidIsValid(exprInputCollation(node)) &&
		exprInputCollation(node) != below.collation)
		return true;

	collation = exprCollation(node);
	if (!OidIsValid(collation))
		return false;
	if (!is_remote_column(search, node) && collation != below.collation)
		return collation != DEFAULT_COLLATION_OID;
	if (!OidIsValid(search->collation) || search->collation == DEFAULT_COLLATION_OID)
		search->collation = collation;
	return collation != search->collation && collation != DEFAULT_COLLATION_OID;
}

/*
 * Would postgres_fdw send the expression to the server that has the relations "own"?  Any
 * other column is a parameter.  Without a server, only what is built in is sent.
 */
bool
px_stock_would_send(Node *expr, Relids own, Oid serverid)
{
	return !stays_local(expr, &(Search){own, serverid}) &&
		   !contain_mutable_functions(expr);
}

static bool
is_implicit_cast(const Node *node)
{
	return (IsA(node, FuncExpr) &&
			((const FuncExpr *) node)->funcformat == COERCE_IMPLICIT_CAST) ||
		   (IsA(node, RelabelType) &&
			((const RelabelType *) node)->relabelformat == COERCE_IMPLICIT_CAST);
}

/*
 * Returns a literal that the shard takes for a value of whatever type it expects.  Needs
 * the transmission modes.
 */
Node *
px_without_type(const Const *literal)
{
	Oid output;
	bool is_varlena;

	if (literal->constisnull)
		return (Node *) makeNullConst(UNKNOWNOID, -1, InvalidOid);
	getTypeOutputInfo(literal->consttype, &output, &is_varlena);
	return (Node *) makeConst(
		UNKNOWNOID, -1, InvalidOid, -2,
		CStringGetDatum(OidOutputFunctionCall(output, literal->constvalue)), false,
		false);
}

static void
drop_type_of_literal(ListCell *operand, const Node *other)
{
	const Const *literal = lfirst(operand);

	if (IsA(literal, Const) && IsA(other, Var) && !literal->constisnull &&
		literal->consttype == exprType(other) &&
		TypeCategory(literal->consttype) != TYPCATEGORY_NUMERIC &&
		TypeCategory(literal->consttype) != TYPCATEGORY_BOOLEAN)
		lfirst(operand) = px_without_type(literal);
}

static Node *
to_stock_form(Node *node, void *arg)
{
	if (node == NULL)
		return NULL;
	if (is_implicit_cast(node))
		return to_stock_form(IsA(node, FuncExpr) ? linitial(((FuncExpr *) node)->args)
												 : (Node *) ((RelabelType *) node)->arg,
							 arg);
	node = expression_tree_mutator(node, to_stock_form, arg);
	if (IsA(node, OpExpr) && list_length(((OpExpr *) node)->args) == 2)
	{
		List *args = ((OpExpr *) node)->args;

		drop_type_of_literal(list_nth_cell(args, 0), lsecond(args));
		drop_type_of_literal(list_nth_cell(args, 1), linitial(args));
	}
	return node;
}

/*
 * Returns the condition without its implicit casts, and without the type of a literal
 * that is compared with a column.  The result is only for printing.  Needs the
 * transmission modes.
 */
Node *
px_in_stock_form(Node *condition)
{
	return to_stock_form(condition, NULL);
}
