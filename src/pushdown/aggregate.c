/*
 * aggregate.c
 *	  Splits an aggregate into partial ones, and what combines them.
 *
 * A partial aggregate is an ordinary one, so any server can compute it.  avg(x) becomes
 * sum(sum(x)) / sum(count(x)), by the division that avg() itself ends with, so the result
 * has the same scale.  The same goes for a variance.
 *
 * An aggregate whose inputs cannot be sent is computed here, from groups that agree in
 * its columns.  One that is blind to repeated rows, as max(x) is, stays as it is.  A
 * count or a sum is weighted by the rows in each group.
 *
 * Only built-in aggregates are split.  What stands for a call has the call's type, and
 * shares no aggregate node between two places, since the planner numbers those in place.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "exprs.h"
#include "pushdown/aggregate.h"

/* A square root is taken to so many more digits than are kept, and then rounded. */
#define GUARD_DIGITS 40

/* A variance has three partial aggregates, and uses each of them several times. */
#define TERMS_OF_SPREAD 8

typedef struct Splitting
{
	const Aggref *call;
	PxPartialMaker maker;
	void *arg;
} Splitting;

/* The sum and the average of one type, and the sum of such sums. */
typedef struct Summation
{
	Oid sum;
	Oid average;
	Oid total;
} Summation;

static const Summation summations[] = {
	{F_SUM_INT2, F_AVG_INT2, F_SUM_INT8},
	{F_SUM_INT4, F_AVG_INT4, F_SUM_INT8},
	{F_SUM_INT8, F_AVG_INT8, F_SUM_NUMERIC},
	{F_SUM_NUMERIC, F_AVG_NUMERIC, F_SUM_NUMERIC},
	{F_SUM_INTERVAL, F_AVG_INTERVAL, F_SUM_INTERVAL},
	{F_SUM_FLOAT4, F_AVG_FLOAT4, F_SUM_FLOAT4},
	{F_SUM_FLOAT8, F_AVG_FLOAT8, F_SUM_FLOAT8},
};

static const char *const idempotent[] = {"min",	  "max",	 "bool_and", "bool_or",
										 "every", "bit_and", "bit_or",	 NULL};
static const char *const self_combining[] = {"bit_xor", NULL};
static const char *const counts[] = {"count", NULL};
static const char *const variances[] = {"variance", "var_samp", "var_pop", NULL};
static const char *const deviations[] = {"stddev", "stddev_samp", "stddev_pop", NULL};
static const char *const of_population[] = {"var_pop", "stddev_pop", NULL};

static bool
is_among(const Aggref *call, const char *const *names)
{
	const char *name =
		call->aggfnoid < FirstGenbkiObjectId ? get_func_name(call->aggfnoid) : "";

	while (*names != NULL && strcmp(name, *names) != 0)
		names++;
	return *names != NULL;
}

static const Summation *
summation_of(const Aggref *call)
{
	for (Size i = 0; i < lengthof(summations); i++)
	{
		if (call->aggfnoid == summations[i].sum ||
			call->aggfnoid == summations[i].average)
			return &summations[i];
	}
	return NULL;
}

static bool
measures_spread(const Aggref *call)
{
	return is_among(call, variances) || is_among(call, deviations);
}

/* Is it a sum, an average or a variance that can neither round nor overflow? */
static bool
sums_exactly(const Aggref *call)
{
	return call->aggtype == INT8OID || call->aggtype == NUMERICOID;
}

/*
 * Can px_combine_partials() be given the call?  With DISTINCT, no two groups may share a
 * value.
 */
bool
px_aggregate_splits(const Aggref *call)
{
	return call->aggorder == NIL &&
		   (is_among(call, counts) || summation_of(call) != NULL ||
			is_among(call, idempotent) || is_among(call, self_combining) ||
			(measures_spread(call) && call->aggdistinct == NIL));
}

/* How many aggregates it takes to plan the call, if it is split. */
int
px_terms_of_aggregate(const Aggref *call)
{
	const Summation *summation = summation_of(call);

	if (summation != NULL)
		return call->aggfnoid == summation->average ? 2 : 1;
	return call->aggstar || !measures_spread(call) ? 1 : TERMS_OF_SPREAD;
}

/* Might the aggregate itself raise an error, given more rows than it is? */
bool
px_aggregate_may_overflow(const Aggref *call)
{
	return (summation_of(call) != NULL || measures_spread(call)) && !sums_exactly(call);
}

static Expr *
argument_of(const Aggref *call)
{
	return linitial_node(TargetEntry, call->args)->expr;
}

/* Returns the model's call with another function, which must not be polymorphic. */
static Aggref *
with_function(const Aggref *model, Oid function)
{
	Aggref *call = copyObject(unconstify(Aggref *, model));

	if (function != model->aggfnoid)
	{
		call->aggfnoid = function;
		call->aggtype = get_func_rettype(function);
		call->aggcollid = InvalidOid;
		Assert(!IsPolymorphicType(call->aggtype));
	}
	return call;
}

/* Returns a call of the function on every value of "arg" that passes the filter. */
static Aggref *
make_call(const Aggref *model, Oid function, Expr *arg, Expr *filter)
{
	Aggref *call = with_function(model, function);

	call->aggstar = arg == NULL;
	call->args = arg ? list_make1(makeTargetEntry(arg, 1, NULL, false)) : NIL;
	call->aggargtypes = arg ? list_make1_oid(exprType((Node *) arg)) : NIL;
	call->inputcollid = arg ? exprCollation((Node *) arg) : InvalidOid;
	call->aggdistinct = call->aggorder = NIL;
	call->aggfilter = filter;
	return call;
}

static Expr *
coalesce(Expr *first, Expr *second)
{
	CoalesceExpr *choice = makeNode(CoalesceExpr);

	choice->coalescetype = exprType((Node *) first);
	choice->args = list_make2(first, second);
	choice->location = -1;
	return (Expr *) choice;
}

/* Each use of an operand gets a copy, since the planner numbers aggregates in place. */
static Expr *
apply(Oid function, Expr *left, Expr *right)
{
	return px_make_call(function, list_make2(copyObject(left), copyObject(right)));
}

static Expr *
numeric_of(int64 value)
{
	return px_make_cast(px_make_bigint(value), NUMERICOID);
}

/* The column that has the function's result for each group's values of "arg". */
static Expr *
partial_of(const Splitting *splitting, Oid function, Expr *arg)
{
	return splitting->maker(
		make_call(splitting->call, function, arg, splitting->call->aggfilter),
		splitting->arg);
}

static Expr *
over_groups(const Splitting *splitting, Oid function, Expr *value)
{
	return (Expr *) make_call(splitting->call, function, value, NULL);
}

/*
 * Returns the aggregate "outer" over the groups' results of the call with function
 * "inner".
 */
static Expr *
nest(const Splitting *splitting, Oid outer, Oid inner)
{
	return over_groups(
		splitting, outer,
		splitting->maker(with_function(splitting->call, inner), splitting->arg));
}

/* How many values the call is given, as a numeric that is null if there are no groups. */
static Expr *
count_of(const Splitting *splitting)
{
	return nest(splitting, F_SUM_INT8, splitting->call->aggstar ? F_COUNT_ : F_COUNT_ANY);
}

static Expr *
as_count(Expr *number)
{
	return coalesce(px_make_cast(number, INT8OID), px_make_bigint(0));
}

/* Where the count is zero the sum is null, so nothing is divided by zero. */
static Expr *
as_average(const Aggref *call, Expr *total, Expr *count)
{
	return call->aggtype == NUMERICOID
			   ? apply(F_NUMERIC_DIV, total, count)
			   : apply(F_INTERVAL_DIV, total, px_make_cast(count, FLOAT8OID));
}

/*
 * avg() sums a real in double precision.  It also sums squares, so the average of the
 * averages is there only to overflow where they would.
 */
static Expr *
average_floats(Splitting splitting)
{
	Aggref *wide = with_function(splitting.call, F_AVG_FLOAT8);

	linitial_node(TargetEntry, wide->args)->expr =
		px_make_cast(argument_of(wide), FLOAT8OID);
	wide->aggargtypes = list_make1_oid(FLOAT8OID);
	splitting.call = wide;
	return coalesce(apply(F_FLOAT8DIV, nest(&splitting, F_SUM_FLOAT8, F_SUM_FLOAT8),
						  px_make_cast(count_of(&splitting), FLOAT8OID)),
					nest(&splitting, F_AVG_FLOAT8, F_AVG_FLOAT8));
}

/* From the count, the sum and the sum of squares, all numerics, as core works it out. */
static Expr *
variance_of(const Aggref *call, Expr *count, Expr *sum, Expr *squares)
{
	Expr *zero = numeric_of(0);
	Expr *numerator = apply(F_NUMERIC_SUB, apply(F_NUMERIC_MUL, count, squares),
							apply(F_NUMERIC_MUL, sum, sum));
	Expr *denominator =
		apply(F_NUMERIC_MUL, count,
			  is_among(call, of_population) ? count
											: apply(F_NUMERIC_SUB, count, numeric_of(1)));

	return px_make_if(apply(F_NUMERIC_GT, denominator, zero),
					  px_make_if(apply(F_NUMERIC_LE, numerator, zero), zero,
								 apply(F_NUMERIC_DIV, numerator, denominator)),
					  (Expr *) makeNullConst(NUMERICOID, -1, InvalidOid));
}

/* A standard deviation has the scale of its variance.  NaN has none. */
static Expr *
spread_of_numbers(const Splitting *splitting)
{
	Expr *value = px_make_cast(argument_of(splitting->call), NUMERICOID);
	Expr *square = apply(F_NUMERIC_MUL, value, value);
	Expr *variance =
		variance_of(splitting->call, count_of(splitting),
					over_groups(splitting, F_SUM_NUMERIC,
								partial_of(splitting, F_SUM_NUMERIC, value)),
					over_groups(splitting, F_SUM_NUMERIC,
								partial_of(splitting, F_SUM_NUMERIC, square)));
	Expr *guard = px_make_cast(px_make_bigint(GUARD_DIGITS), INT4OID);
	Expr *scale;

	if (is_among(splitting->call, variances))
		return variance;
	scale = coalesce(px_make_call(F_SCALE, list_make1(copyObject(variance))), guard);
	return apply(
		F_ROUND_NUMERIC_INT4,
		px_make_call(F_SQRT_NUMERIC, list_make1(apply(F_ROUND_NUMERIC_INT4, variance,
													  apply(F_INT4PL, scale, guard)))),
		scale);
}

/*
 * The sum of floats' squares would lose the digits that matter.  So each group gives its
 * mean and its own variance, from which that sum is made again in exact arithmetic.
 */
static Expr *
spread_of_floats(const Splitting *splitting)
{
	Expr *value = px_make_cast(argument_of(splitting->call), FLOAT8OID);
	Expr *count = px_make_cast(partial_of(splitting, F_COUNT_ANY, value), NUMERICOID);
	Expr *mean = px_make_cast(partial_of(splitting, F_AVG_FLOAT8, value), NUMERICOID);
	Expr *own = px_make_cast(partial_of(splitting, F_VAR_POP_FLOAT8, value), NUMERICOID);
	Expr *squares = apply(F_NUMERIC_MUL, count,
						  apply(F_NUMERIC_ADD, own, apply(F_NUMERIC_MUL, mean, mean)));
	Expr *variance = px_make_cast(
		variance_of(
			splitting->call, over_groups(splitting, F_SUM_NUMERIC, count),
			over_groups(splitting, F_SUM_NUMERIC, apply(F_NUMERIC_MUL, count, mean)),
			over_groups(splitting, F_SUM_NUMERIC, squares)),
		FLOAT8OID);

	return is_among(splitting->call, variances)
			   ? variance
			   : px_make_call(F_SQRT_FLOAT8, list_make1(variance));
}

/*
 * Returns what stands for a call that splits, in terms of the columns that "maker" gives.
 */
Expr *
px_combine_partials(const Aggref *call, PxPartialMaker maker, void *arg)
{
	Splitting splitting = {call, maker, arg};
	const Summation *summation = summation_of(call);
	Expr *total;

	Assert(px_aggregate_splits(call));
	if (is_among(call, counts))
		return as_count(count_of(&splitting));
	if (measures_spread(call))
		return sums_exactly(call) ? spread_of_numbers(&splitting)
								  : spread_of_floats(&splitting);
	if (summation == NULL)
		return nest(&splitting, call->aggfnoid, call->aggfnoid);
	if (call->aggfnoid == summation->average && call->aggtype == FLOAT8OID)
		return average_floats(splitting);
	total = nest(&splitting, summation->total, summation->sum);
	return call->aggfnoid == summation->sum
			   ? px_make_cast(total, call->aggtype)
			   : as_average(call, total, count_of(&splitting));
}

/*
 * The sum of a number over all rows of the groups.  A row that a join made up counts
 * once.
 */
static Expr *
weigh(const Splitting *splitting, Expr *number)
{
	const Aggref *call = splitting->call;
	Expr *rows = splitting->maker(make_call(call, F_COUNT_, NULL, NULL), splitting->arg);
	Expr *product = px_make_cast(coalesce(rows, px_make_bigint(1)), NUMERICOID);

	if (number != NULL)
		product = apply(F_NUMERIC_MUL, product, px_make_cast(number, NUMERICOID));
	return (Expr *) make_call(call, F_SUM_NUMERIC, product, copyObject(call->aggfilter));
}

static Expr *
weighted_count_of(const Splitting *splitting)
{
	return weigh(splitting, splitting->call->aggstar
								? NULL
								: px_make_call(F_NUM_NONNULLS,
											   list_make1(argument_of(splitting->call))));
}

/*
 * Returns what stands for a call whose inputs are the same for all the rows of a group,
 * and are already in terms of its keys.  Returns NULL if nothing can.
 */
Expr *
px_aggregate_groups(Aggref *call, PxPartialMaker maker, void *arg)
{
	Splitting splitting = {call, maker, arg};
	const Summation *summation = summation_of(call);
	Expr *total;

	if (call->aggdistinct != NIL || (is_among(call, idempotent) && call->aggorder == NIL))
		return (Expr *) call;
	if (call->aggorder != NIL)
		return NULL;
	if (is_among(call, counts))
		return as_count(weighted_count_of(&splitting));
	if (summation == NULL || !sums_exactly(call))
		return NULL;
	total = weigh(&splitting, argument_of(call));
	return call->aggfnoid == summation->sum
			   ? px_make_cast(total, call->aggtype)
			   : as_average(call, total, weighted_count_of(&splitting));
}
