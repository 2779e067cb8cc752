/*
 * label.c
 *	  Rewrites a test of an enum column as a test of its label.
 *
 * postgres_fdw sends nothing of a type that is not built in. So it is shown a "masked"
 * Var, which claims to be text. Such a test must never be evaluated here.
 *
 * If the shard has the same labels, a constant goes without a type, and the shard takes
 * it for its own enum and can use an index. Otherwise the column is cast to text, which
 * is right whatever the remote type. Rows with a label that we lack must then be fetched
 * too, since stock fails on them.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "plan/analyze/expr.h"
#include "plan/rewrite/label.h"
#include "plan/rewrite/value.h"

#define MASKED_LOCATION (-2)

static Var *
as_enum_column(Node *node)
{
	if (IsA(node, RelabelType))
		node = (Node *) ((RelabelType *) node)->arg;
	return IsA(node, Var) && ((Var *) node)->varattno > 0 &&
				   type_is_enum(((Var *) node)->vartype)
			   ? (Var *) node
			   : NULL;
}

static bool
is_equality_or_not(Oid op)
{
	return get_opcode(op) == F_ENUM_EQ || get_opcode(op) == F_ENUM_NE;
}

/* Returns the column, and sets *operand to what it is compared with, if anything. */
static Var *
take_apart(const Expr *test, Expr **operand)
{
	const List *args = NIL;

	*operand = NULL;
	if (IsA(test, NullTest))
		return as_enum_column((Node *) ((const NullTest *) test)->arg);
	if (IsA(test, OpExpr) && is_equality_or_not(((const OpExpr *) test)->opno))
		args = ((const OpExpr *) test)->args;
	if (IsA(test, ScalarArrayOpExpr) &&
		is_equality_or_not(((const ScalarArrayOpExpr *) test)->opno))
		args = ((const ScalarArrayOpExpr *) test)->args;

	for (int side = 0; side < list_length(args); side++)
	{
		*operand = list_nth(args, 1 - side);
		if (as_enum_column(list_nth(args, side)) && px_is_value((Node *) *operand))
			return as_enum_column(list_nth(args, side));
	}
	return NULL;
}

/* The enum column that px_rewrite_label_test() could rewrite the test for, or NULL. */
const Var *
px_tested_enum(const Expr *test)
{
	Expr *operand;

	return take_apart(test, &operand);
}

static Expr *
mask(const Var *column, bool with_cast)
{
	Var *masked =
		makeVar(column->varno, column->varattno, TEXTOID, -1, DEFAULT_COLLATION_OID, 0);

	masked->location = MASKED_LOCATION;
	return with_cast
			   ? (Expr *) makeRelabelType((Expr *) masked, TEXTOID, -1,
										  DEFAULT_COLLATION_OID, COERCE_EXPLICIT_CAST)
			   : (Expr *) masked;
}

static Expr *
as_text(Expr *labels, bool is_array)
{
	CoerceViaIO *cast = makeNode(CoerceViaIO);

	cast->arg = labels;
	cast->resulttype = is_array ? TEXTARRAYOID : TEXTOID;
	cast->resultcollid = DEFAULT_COLLATION_OID;
	cast->coerceformat = COERCE_EXPLICIT_CAST;
	cast->location = -1;
	return (Expr *) cast;
}

static Expr *
as_literal(const Const *labels)
{
	Oid output;
	bool is_varlena;

	getTypeOutputInfo(labels->consttype, &output, &is_varlena);
	return (Expr *) makeConst(
		UNKNOWNOID, -1, InvalidOid, -2,
		CStringGetDatum(OidOutputFunctionCall(output, labels->constvalue)), false, false);
}

static Oid
text_operator(Oid enum_operator)
{
	return get_opcode(enum_operator) == F_ENUM_EQ ? TextEqualOperator
												  : get_negator(TextEqualOperator);
}

static Expr *
make_list_test(Oid op, bool use_or, Expr *column, Expr *labels)
{
	ScalarArrayOpExpr *test = makeNode(ScalarArrayOpExpr);

	test->opno = op;
	test->opfuncid = get_opcode(op);
	test->useOr = use_or;
	test->inputcollid = DEFAULT_COLLATION_OID;
	test->args = list_make2(column, labels);
	test->location = -1;
	return (Expr *) test;
}

static Expr *
make_test(const Expr *test, const Var *column, Expr *operand, bool labels_agree)
{
	const ScalarArrayOpExpr *list =
		IsA(test, ScalarArrayOpExpr) ? (const ScalarArrayOpExpr *) test : NULL;
	bool is_literal =
		labels_agree && IsA(operand, Const) && !((Const *) operand)->constisnull;
	Expr *labels =
		is_literal ? as_literal((Const *) operand) : as_text(operand, list != NULL);
	Expr *result;

	if (list != NULL)
		return make_list_test(text_operator(list->opno), list->useOr,
							  mask(column, !is_literal), labels);
	result = make_opclause(text_operator(((const OpExpr *) test)->opno), BOOLOID, false,
						   mask(column, !is_literal), labels, InvalidOid,
						   DEFAULT_COLLATION_OID);
	set_opfuncid((OpExpr *) result);
	return result;
}

static Expr *
has_unknown_label(const Var *column)
{
	Expr *known =
		(Expr *) makeFuncExpr(F_ENUM_RANGE_ANYENUM, get_array_type(column->vartype),
							  list_make1(makeNullConst(column->vartype, -1, InvalidOid)),
							  InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);

	return make_list_test(get_negator(TextEqualOperator), false, mask(column, true),
						  as_text(known, true));
}

/*
 * Returns the test in a form that can be sent, once its values are lifted.  It is exact
 * if the shard has the same labels, in any order.
 */
Expr *
px_rewrite_label_test(const Expr *test, bool labels_agree)
{
	Expr *operand;
	const Var *column = take_apart(test, &operand);
	Expr *result = operand != NULL
					   ? make_test(test, column, operand, labels_agree)
					   : px_make_null_test(mask(column, false),
										   ((const NullTest *) test)->nulltesttype);

	return labels_agree ? result
						: make_orclause(list_make2(result, has_unknown_label(column)));
}

static bool
find_masked(Node *node, void *arg)
{
	return node != NULL &&
		   ((IsA(node, Var) && ((Var *) node)->location == MASKED_LOCATION) ||
			expression_tree_walker(node, find_masked, arg));
}

/* Does the expression hold a test that px_rewrite_label_test() made? */
bool
px_is_masked(Node *expr)
{
	return find_masked(expr, NULL);
}
