/*
 * aggregate.c
 *	  Splits aggregates into parts, and what combines them.
 *
 * A part is an ordinary aggregate, so any server can compute it.  avg(x) becomes
 * sum(sum(x)) / sum(count(x)), by the division that avg() itself ends with, so the result
 * has the same scale.
 *
 * An aggregate that may not be a part is left to the final step, and the parts must
 * then be grouped by its columns.  One that is blind to repeated rows, as max(x) is,
 * stays as it is.  A count or a sum is weighted by the rows in each group.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "compat.h"
#include "exprs.h"
#include "side_effects.h"
#include "planner/rewrite/aggregate.h"

typedef struct Splitting
{
	const PxSplitRules *rules;
	PxSplit *split;
	bool has_failed;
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

/* Is it a sum or an average that can neither round nor overflow? */
static bool
sums_exactly(const Aggref *call)
{
	return call->aggtype == INT8OID || call->aggtype == NUMERICOID;
}

/* Might the aggregate itself raise an error, given more rows than it is? */
bool
px_aggregate_may_overflow(const Aggref *call)
{
	return summation_of(call->aggfnoid) != NULL && !sums_exactly(call);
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

	px_expect_unsorted_input(result);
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

static Expr *
argument_of(const Aggref *call)
{
	return linitial_node(TargetEntry, call->args)->expr;
}

/* Returns a call of the function on every value of "arg" that passes the filter. */
static Aggref *
make_call(const Aggref *model, Oid function, Expr *arg, Expr *filter)
{
	Aggref *call = with_function(model, function);

	call->aggstar = arg == NULL;
	call->args = arg ? list_make1(makeTargetEntry(arg, 1, NULL, false)) : NIL;
	call->aggargtypes = arg ? list_make1_oid(exprType((Node *) arg)) : NIL;
	call->aggdistinct = call->aggorder = NIL;
	call->aggfilter = filter;
	return call;
}

static Expr *
cast(Expr *expr, Oid type)
{
	return (Expr *) coerce_to_target_type(NULL, (Node *) expr, exprType((Node *) expr),
										  type, -1, COERCION_EXPLICIT,
										  COERCE_EXPLICIT_CAST, -1);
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

/* Makes the call a part, and returns its label. */
static Expr *
add_part(Splitting *splitting, Aggref *call)
{
	const RelOptInfo *table = splitting->rules->table;
	PxSplit *split = splitting->split;
	Aggref *part = enroll(&split->parts, call);
	Var *label =
		makeVar((int) table->relid, (AttrNumber) (table->max_attr + 1 + part->aggno),
				part->aggtype, -1, part->aggcollid, 0);

	split->labels = list_append_unique(split->labels, label);
	split->has_distinct_part |= part->aggdistinct != NIL;
	return (Expr *) label;
}

static Expr *
add_final(Splitting *splitting, Aggref *call)
{
	splitting->split->has_distinct_final |= call->aggdistinct != NIL;
	return (Expr *) enroll(&splitting->split->finals, call);
}

/* Returns the aggregate "outer" over the results of the part "inner". */
static Expr *
nest(Splitting *splitting, const Aggref *call, Oid outer, Oid inner)
{
	Expr *label = add_part(splitting, with_function(call, inner));

	return add_final(splitting, make_call(call, outer, label, NULL));
}

/* The sum of a number over all rows of the groups.  One that a join made up is one. */
static Expr *
weigh(Splitting *splitting, const Aggref *call, Expr *number)
{
	Expr *weight = coalesce(add_part(splitting, make_call(call, F_COUNT_, NULL, NULL)),
							px_make_bigint(1));
	Expr *product = cast(weight, NUMERICOID);

	if (number != NULL)
		product =
			px_make_call(F_NUMERIC_MUL, list_make2(product, cast(number, NUMERICOID)));
	return add_final(splitting, make_call(call, F_SUM_NUMERIC, product, call->aggfilter));
}

/* How many values the call is given, as a numeric that is null if there are no groups. */
static Expr *
count_of(Splitting *splitting, const Aggref *call, bool is_part)
{
	if (is_part)
		return nest(splitting, call, F_SUM_INT8, call->aggstar ? F_COUNT_ : F_COUNT_ANY);
	return weigh(splitting, call,
				 call->aggstar
					 ? NULL
					 : px_make_call(F_NUM_NONNULLS, list_make1(argument_of(call))));
}

/*
 * avg() sums a real in double precision.  It also sums squares, so the average of the
 * averages is there only to overflow where they would.
 */
static Expr *
average_floats(Splitting *splitting, const Aggref *call)
{
	Aggref *wide = with_function(call, F_AVG_FLOAT8);
	Expr *total;
	Expr *count;

	linitial_node(TargetEntry, wide->args)->expr = cast(argument_of(call), FLOAT8OID);
	wide->aggargtypes = list_make1_oid(FLOAT8OID);
	total = nest(splitting, wide, F_SUM_FLOAT8, F_SUM_FLOAT8);
	count = cast(count_of(splitting, wide, true), FLOAT8OID);
	return coalesce(px_make_call(F_FLOAT8DIV, list_make2(total, count)),
					nest(splitting, wide, F_AVG_FLOAT8, F_AVG_FLOAT8));
}

/* Where the count is zero the sum is null, so nothing is divided by zero. */
static Expr *
combine_sum(Splitting *splitting, const Aggref *call, bool is_part)
{
	const Summation *summation = summation_of(call->aggfnoid);
	bool is_average = call->aggfnoid == summation->average;
	Expr *total;
	Expr *count;

	if (!is_part && !sums_exactly(call))
		return NULL;
	if (is_average && call->aggtype == FLOAT8OID)
		return average_floats(splitting, call);

	total = is_part ? nest(splitting, call, summation->total, summation->sum)
					: weigh(splitting, call, argument_of(call));
	if (!is_average)
		return cast(total, call->aggtype);
	count = count_of(splitting, call, is_part);
	return call->aggtype == NUMERICOID
			   ? px_make_call(F_NUMERIC_DIV, list_make2(total, count))
			   : px_make_call(F_INTERVAL_DIV, list_make2(total, cast(count, FLOAT8OID)));
}

/* Returns what stands for the call, or NULL. */
static Expr *
combine(Splitting *splitting, const Aggref *call)
{
	Oid function = call->aggfnoid;
	bool is_count = function == F_COUNT_ || function == F_COUNT_ANY;
	bool is_part;

	if (!px_can_compute_ahead((Node *) call) ||
		(call->aggorder != NIL && call->aggdistinct == NIL))
		return NULL;
	is_part = (is_count || summation_of(function) != NULL || combines_itself(function)) &&
			  splitting->rules->may_be_part(call, splitting->rules->arg);
	splitting->split->reads_rows |= !is_part;

	if (!is_part && (call->aggdistinct != NIL || is_idempotent(function)))
		return add_final(splitting, with_function(call, function));
	if (is_count)
		return coalesce(cast(count_of(splitting, call, is_part), INT8OID),
						px_make_bigint(0));
	if (summation_of(function) != NULL)
		return combine_sum(splitting, call, is_part);
	return is_part ? nest(splitting, call, function, function) : NULL;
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

/* Returns NULL if some aggregate does not split.  The expression has no placeholders. */
PxSplit *
px_split_aggregates(Node *expr, const PxSplitRules *rules)
{
	Splitting splitting = {rules, palloc0(sizeof(PxSplit))};
	Node *combined = split_calls(px_beneath_joins(expr, rules->source), &splitting);

	splitting.split->combined = px_above_joins(combined, rules->source);
	return splitting.has_failed ? NULL : splitting.split;
}
