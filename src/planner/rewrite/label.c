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
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/plancache.h"
#include "utils/syscache.h"

#include "exprs.h"
#include "planner/rewrite/label.h"
#include "planner/rewrite/value.h"

#define MASKED_LOCATION (-2)

static bool has_made_literals;

static void
discard_plans(Datum arg, int cache, uint32 hash)
{
	if (has_made_literals)
		ResetPlanCache();
}

/*
 * To be called once, when the library is loaded.  A view holds a label's OID, and so
 * outlasts its renaming.  Our plan for it holds the text.
 */
void
px_watch_labels(void)
{
	CacheRegisterSyscacheCallback(ENUMOID, discard_plans, (Datum) 0);
}

static Var *
as_enum_column(Node *node)
{
	node = px_without_relabel(node);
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
convert(Expr *labels, Oid type)
{
	CoerceViaIO *cast = makeNode(CoerceViaIO);

	cast->arg = labels;
	cast->resulttype = type;
	cast->resultcollid = get_typcollation(type);
	cast->coerceformat = COERCE_EXPLICIT_CAST;
	cast->location = -1;
	return (Expr *) cast;
}

/*
 * Returns what a shard may be asked for in the expression's place, which differs if that
 * is an enum column.  Sets *value to what gives the expression's value from it.
 */
Expr *
px_mask_enum(Expr *expr, Expr **value)
{
	const Var *column = IsA(expr, Var) ? as_enum_column((Node *) expr) : NULL;
	Expr *sent = column != NULL ? mask(column, false) : expr;

	*value = column != NULL ? convert(sent, column->vartype) : expr;
	return sent;
}

static Expr *
as_literal(Datum label)
{
	has_made_literals = true;
	return (Expr *) makeConst(UNKNOWNOID, -1, InvalidOid, -2,
							  DirectFunctionCall1(enum_out, label), false, false);
}

/* The labels of a constant or constant array; NIL if it is not one, or has a NULL. */
static List *
literals_of(const Expr *operand, bool is_array)
{
	const Const *constant = (const Const *) operand;
	List *literals = NIL;
	ArrayIterator elements;
	Datum label;
	bool isnull;

	if (!IsA(operand, Const) || constant->constisnull)
		return NIL;
	if (!is_array)
		return list_make1(as_literal(constant->constvalue));

	elements = array_create_iterator(DatumGetArrayTypeP(constant->constvalue), 0, NULL);
	while (array_iterate(elements, &label, &isnull))
	{
		if (isnull)
			return NIL;
		literals = lappend(literals, as_literal(label));
	}
	return literals;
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

/* Core would look into an array that has no type, so each label gets its own test. */
static Expr *
make_test(const Expr *test, const Var *column, Expr *operand, bool labels_agree)
{
	const ScalarArrayOpExpr *list =
		IsA(test, ScalarArrayOpExpr) ? (const ScalarArrayOpExpr *) test : NULL;
	Oid op = text_operator(list ? list->opno : ((const OpExpr *) test)->opno);
	List *tests = NIL;
	ListCell *lc;

	foreach(lc, labels_agree ? literals_of(operand, list != NULL) : NIL)
		tests = lappend(tests, px_make_test(op, mask(column, false), lfirst(lc),
											DEFAULT_COLLATION_OID));
	if (tests != NIL)
		return list != NULL && list->useOr && list_length(tests) > 1
				   ? make_orclause(tests)
				   : make_ands_explicit(tests);

	if (list != NULL)
		return make_list_test(op, list->useOr, mask(column, true),
							  convert(operand, TEXTARRAYOID));
	return px_make_test(op, mask(column, true), convert(operand, TEXTOID),
						DEFAULT_COLLATION_OID);
}

static Expr *
has_unknown_label(const Var *column)
{
	Expr *known =
		(Expr *) makeFuncExpr(F_ENUM_RANGE_ANYENUM, get_array_type(column->vartype),
							  list_make1(makeNullConst(column->vartype, -1, InvalidOid)),
							  InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);

	return make_list_test(get_negator(TextEqualOperator), false, mask(column, true),
						  convert(known, TEXTARRAYOID));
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
