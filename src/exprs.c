/*
 * exprs.c
 *	  What makefuncs.h and nodeFuncs.h lack for expression nodes.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "exprs.h"

/* Makes a constant. */
Expr *
px_make_bigint(int64 value)
{
	return (Expr *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
							  Int64GetDatum(value), false, FLOAT8PASSBYVAL);
}

/* Makes a parameter that can stand for the model. */
Expr *
px_make_param(ParamKind kind, int id, const Node *model)
{
	Param *param = makeNode(Param);

	param->paramkind = kind;
	param->paramid = id;
	param->paramtype = exprType(model);
	param->paramtypmod = exprTypmod(model);
	param->paramcollid = exprCollation(model);
	param->location = -1;
	return (Expr *) param;
}

/* The function must need no collation, and its result must not be polymorphic. */
Expr *
px_make_call(Oid function, List *args)
{
	return (Expr *) makeFuncExpr(function, get_func_rettype(function), args, InvalidOid,
								 InvalidOid, COERCE_EXPLICIT_CALL);
}

/* Makes "left op right", for an operator that returns a boolean. */
Expr *
px_make_test(Oid op, Expr *left, Expr *right, Oid collation)
{
	Expr *test = make_opclause(op, BOOLOID, false, left, right, InvalidOid, collation);

	set_opfuncid((OpExpr *) test);
	return test;
}

/* Makes "arg IS [NOT] NULL", which for a row tests the row and not its fields. */
Expr *
px_make_null_test(Expr *arg, NullTestType type)
{
	NullTest *test = makeNode(NullTest);

	test->arg = arg;
	test->nulltesttype = type;
	test->location = -1;
	return (Expr *) test;
}

/* Makes "arg IS TRUE" or the like. */
Expr *
px_make_boolean_test(Expr *arg, BoolTestType type)
{
	BooleanTest *test = makeNode(BooleanTest);

	test->arg = arg;
	test->booltesttype = type;
	test->location = -1;
	return (Expr *) test;
}

/* Makes a CASE with one WHEN, for a type that has no collation. */
Expr *
px_make_if(Expr *condition, Expr *result, Expr *otherwise)
{
	CaseExpr *choice = makeNode(CaseExpr);
	CaseWhen *when = makeNode(CaseWhen);

	when->expr = condition;
	when->result = result;
	when->location = choice->location = -1;
	choice->casetype = exprType((Node *) result);
	choice->args = list_make1(when);
	choice->defresult = otherwise;
	return (Expr *) choice;
}

/* The expression beneath any binary-compatible casts. */
Node *
px_without_relabel(Node *expr)
{
	while (IsA(expr, RelabelType))
		expr = (Node *) ((RelabelType *) expr)->arg;
	return expr;
}
