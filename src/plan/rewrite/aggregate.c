/*
 * aggregate.c
 *	  Splits aggregates into parts, and what combines them.
 *
 * A part is an ordinary aggregate, so any server can compute it.  avg(x) becomes
 * sum(sum(x)) / sum(count(x)), by the division that avg() itself ends with, so the
 * result has the same scale.
 *
 * An aggregate that is blind to repeated rows, as count(DISTINCT x) is, needs no part.
 * It stays as it is, and its columns must be among those that the parts are grouped by.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "plan/analyze/expr.h"
#include "plan/rewrite/aggregate.h"

/* A numeric overflows only beyond this many digits. */
#define MAX_DIGITS 100000.0
#define MAX_DECLARED_DIGITS 2000.0
#define MAX_INTEGER_DIGITS 19.0

typedef struct Splitting
{
	PxSplit *split;
	Relids source;
	const RelOptInfo *table;
	bool has_failed;
} Splitting;

/* The sum and average of one type, and the sum of such sums. */
typedef struct Summation
{
	Oid sum;
	Oid average;
	Oid total;
} Summation;

/* avg() of a float also sums squares, and its parts would not overflow where they do. */
static const Summation summations[] = {
	{F_SUM_INT2, F_AVG_INT2, F_SUM_INT8},
	{F_SUM_INT4, F_AVG_INT4, F_SUM_INT8},
	{F_SUM_INT8, F_AVG_INT8, F_SUM_NUMERIC},
	{F_SUM_NUMERIC, F_AVG_NUMERIC, F_SUM_NUMERIC},
	{F_SUM_INTERVAL, F_AVG_INTERVAL, F_SUM_INTERVAL},
	{F_SUM_FLOAT4, InvalidOid, F_SUM_FLOAT4},
	{F_SUM_FLOAT8, InvalidOid, F_SUM_FLOAT8},
};

static const Summation *
summation_of(Oid function)
{
	for (Size i = 0; i < lengthof(summations); i++)
	{
		if (function == summations[i].sum || function == summations[i].average)
			return &summations[i];
	}
	return NULL;
}

static bool
has_name_among(Oid function, const char *const *names)
{
	const char *name = function < FirstGenbkiObjectId ? get_func_name(function) : "";

	while (*names != NULL && strcmp(name, *names) != 0)
		names++;
	return *names != NULL;
}

static bool
is_idempotent(Oid function)
{
	static const char *const names[] = {"min",	 "max",		"bool_and", "bool_or",
										"every", "bit_and", "bit_or",	NULL};

	return has_name_among(function, names);
}

static bool
combines_itself(Oid function)
{
	static const char *const names[] = {"bit_xor", NULL};

	return is_idempotent(function) || has_name_among(function, names);
}

/* Returns the same call, but of another function, which must not be polymorphic. */
static Aggref *
with_function(const Aggref *call, Oid function)
{
	Aggref *result = copyObject(unconstify(Aggref *, call));

	if (function == call->aggfnoid)
		return result;
	result->aggfnoid = function;
	result->aggtype = get_func_rettype(function);
	result->aggtranstype = GetSysCacheOid1(AGGFNOID, Anum_pg_aggregate_aggtranstype,
										   ObjectIdGetDatum(function));
	return result;
}

/* The aggregates of one Agg node must be numbered without gaps. */
static Aggref *
enroll(List **calls, Aggref *call)
{
	ListCell *lc;

	foreach(lc, *calls)
	{
		call->aggno = call->aggtransno = foreach_current_index(lc);
		if (equal(call, lfirst(lc)))
			return call;
	}
	call->aggno = call->aggtransno = list_length(*calls);
	*calls = lappend(*calls, call);
	return call;
}

/* Returns the aggregate "outer" over the results of the part "inner". */
static Expr *
nest(Splitting *splitting, const Aggref *call, Oid outer, Oid inner)
{
	PxSplit *split = splitting->split;
	Aggref *part = enroll(&split->parts, with_function(call, inner));
	Aggref *final = with_function(call, outer);
	Var *label = makeVar((int) splitting->table->relid,
						 (AttrNumber) (splitting->table->max_attr + 1 + part->aggno),
						 part->aggtype, -1, part->aggcollid, 0);

	split->labels = list_append_unique(split->labels, label);
	final->args = list_make1(makeTargetEntry((Expr *) label, 1, NULL, false));
	final->aggargtypes = list_make1_oid(part->aggtype);
	final->aggfilter = NULL;
	final->aggstar = false;
	return (Expr *) enroll(&split->finals, final);
}

static Expr *
call_function(Oid function, List *args)
{
	return (Expr *) makeFuncExpr(function, get_func_rettype(function), args, InvalidOid,
								 InvalidOid, COERCE_EXPLICIT_CALL);
}

static Expr *
combine_count(Splitting *splitting, const Aggref *call)
{
	CoalesceExpr *count = makeNode(CoalesceExpr);
	Expr *total = nest(splitting, call, F_SUM_INT8, call->aggfnoid);

	count->coalescetype = INT8OID;
	count->args = list_make2(call_function(F_INT8_NUMERIC, list_make1(total)),
							 makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
									   Int64GetDatum(0), false, FLOAT8PASSBYVAL));
	count->location = -1;
	return (Expr *) count;
}

/* Where the count is zero the sum is null, so nothing is divided by zero. */
static Expr *
combine_sum(Splitting *splitting, const Aggref *call, const Summation *summation)
{
	Expr *total = nest(splitting, call, summation->total, summation->sum);
	Expr *count;

	if (call->aggfnoid == summation->sum)
		return call->aggtype == INT8OID ? call_function(F_INT8_NUMERIC, list_make1(total))
										: total;
	count = nest(splitting, call, F_SUM_INT8, F_COUNT_ANY);
	if (call->aggtype == NUMERICOID)
		return call_function(F_NUMERIC_DIV, list_make2(total, count));
	return call_function(
		F_INTERVAL_DIV,
		list_make2(total, call_function(F_FLOAT8_NUMERIC, list_make1(count))));
}

/* Returns what stands for the call, or NULL. */
static Expr *
combine(Splitting *splitting, const Aggref *call)
{
	Oid function = call->aggfnoid;
	bool is_of_source =
		bms_is_subset(pull_varnos(NULL, (Node *) call), splitting->source);

	if (!px_can_compute_ahead((Node *) call) ||
		(call->aggorder != NIL && call->aggdistinct == NIL))
		return NULL;
	if (call->aggdistinct != NIL || (!is_of_source && is_idempotent(function)))
	{
		splitting->split->needs_sort |= call->aggdistinct != NIL;
		return (Expr *) enroll(&splitting->split->finals, with_function(call, function));
	}
	if (!is_of_source)
		return NULL;
	if (function == F_COUNT_ || function == F_COUNT_ANY)
		return combine_count(splitting, call);
	if (summation_of(function) != NULL)
		return combine_sum(splitting, call, summation_of(function));
	return combines_itself(function) ? nest(splitting, call, function, function) : NULL;
}

static Node *
split_calls(Node *node, void *arg)
{
	Splitting *splitting = arg;
	Expr *combined;

	if (node == NULL)
		return NULL;
	if (!IsA(node, Aggref) && !IsA(node, GroupingFunc))
		return expression_tree_mutator(node, split_calls, arg);
	combined = IsA(node, Aggref) ? combine(splitting, (Aggref *) node) : NULL;
	splitting->has_failed |= combined == NULL;
	return combined ? (Node *) combined : node;
}

/*
 * Splits the aggregates in an expression that has no placeholders, so that the parts
 * read only the relations in "source".  The labels pose as further columns of the table.
 * Returns NULL if some aggregate does not split.
 */
PxSplit *
px_split_aggregates(Node *expr, Relids source, const RelOptInfo *table)
{
	Splitting splitting = {palloc0(sizeof(PxSplit)), source, table};

	splitting.split->combined = split_calls(expr, &splitting);
	return splitting.has_failed ? NULL : splitting.split;
}

/* The most digits that a numeric can have.  MAX_DIGITS if it may fail, or is unknown. */
static double
most_digits(const Node *node)
{
	const OpExpr *op = (const OpExpr *) node;
	const FuncExpr *cast = (const FuncExpr *) node;
	const Const *constant = (const Const *) node;

	if (IsA(node, Var) && exprTypmod(node) >= 0)
		return MAX_DECLARED_DIGITS;
	if (IsA(node, Const) && !constant->constisnull)
		return (double) strlen(
			DatumGetCString(DirectFunctionCall1(numeric_out, constant->constvalue)));
	if (IsA(node, FuncExpr) &&
		(cast->funcid == F_NUMERIC_INT2 || cast->funcid == F_NUMERIC_INT4 ||
		 cast->funcid == F_NUMERIC_INT8) &&
		IsA(linitial(cast->args), Var))
		return MAX_INTEGER_DIGITS;
	if (IsA(node, OpExpr) &&
		(op->opfuncid == F_NUMERIC_ADD || op->opfuncid == F_NUMERIC_SUB ||
		 op->opfuncid == F_NUMERIC_MUL))
		return most_digits(linitial(op->args)) + most_digits(lsecond(op->args));
	return MAX_DIGITS;
}

static Node *
without_safe_arithmetic(Node *node, void *arg)
{
	if (node != NULL && IsA(node, OpExpr) && most_digits(node) < MAX_DIGITS)
		return (Node *) makeNullConst(NUMERICOID, -1, InvalidOid);
	return expression_tree_mutator(node, without_safe_arithmetic, arg);
}

/* Might a part raise an error, if it were given rows that the aggregate is not? */
bool
px_parts_may_fail(const PxSplit *split)
{
	ListCell *lc;

	foreach(lc, split->parts)
	{
		const Aggref *part = lfirst(lc);
		Node *inputs = (Node *) list_make2(part->args, part->aggfilter);

		if (summation_of(part->aggfnoid) != NULL && part->aggtype != INT8OID &&
			part->aggtype != NUMERICOID)
			return true;
		if (px_expression_hazards(without_safe_arithmetic(inputs, NULL)) &
			PX_HAZARD_FAILS)
			return true;
	}
	return false;
}
