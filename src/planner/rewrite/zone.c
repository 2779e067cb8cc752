/*
 * zone.c
 *	  Rewrites a comparison that depends on the time zone, so that only its value does.
 *
 * An instant is compared with a date or a wall-clock time by converting the latter. If
 * that is the value, it can be converted here, and the test stays exact.
 *
 * If it is the column that is converted, the value is converted the other way. That is
 * not exact near a change of the clocks, where the conversion skips or repeats times. So
 * the result is a range, which is widened if there is such a change.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "exprs.h"
#include "side_effects.h"
#include "planner/rewrite/value.h"
#include "planner/rewrite/zone.h"

/* No zone has moved its clocks by more than a day. */
#define SLACK_HOURS 25

/* "column op value", with the operator as a btree strategy. */
typedef struct Comparison
{
	Expr *column;
	int strategy;
	Expr *value;
} Comparison;

static Expr *
hours(int count)
{
	Interval *interval = palloc0(sizeof(Interval));

	interval->time = count * USECS_PER_HOUR;
	return (Expr *) makeConst(INTERVALOID, -1, InvalidOid, sizeof(Interval),
							  IntervalPGetDatum(interval), false, false);
}

static Expr *
as_instant(Expr *time)
{
	Oid type = getBaseType(exprType((Node *) time));

	if (type == TIMESTAMPTZOID)
		return time;
	return px_make_call(type == DATEOID ? F_TIMESTAMPTZ_DATE : F_TIMESTAMPTZ_TIMESTAMP,
						list_make1(time));
}

static Expr *
as_wall_time(Expr *time)
{
	Oid type = getBaseType(exprType((Node *) time));

	if (type == TIMESTAMPOID)
		return time;
	return px_make_call(type == DATEOID ? F_TIMESTAMP_DATE : F_TIMESTAMP_TIMESTAMPTZ,
						list_make1(time));
}

static Expr *
later(Expr *time, Expr *interval)
{
	return px_make_call(exprType((Node *) time) == TIMESTAMPOID
							? F_TIMESTAMP_PL_INTERVAL
							: F_TIMESTAMPTZ_PL_INTERVAL,
						list_make2(time, interval));
}

/* Moves a time by the slack times the sign, if the clocks change near the instant. */
static Expr *
widen(Expr *time, Expr *instant, int sign)
{
	Expr *before = as_wall_time(later(instant, hours(-SLACK_HOURS)));
	Expr *after = as_wall_time(later(instant, hours(SLACK_HOURS)));
	Expr *is_steady = px_make_call(
		F_TIMESTAMP_EQ, list_make2(later(before, hours(2 * SLACK_HOURS)), after));

	return later(time, px_make_if(is_steady, hours(0), hours(sign * SLACK_HOURS)));
}

static Expr *
compare(Expr *column, int strategy, Expr *value)
{
	Oid op =
		get_opfamily_member(px_datetime_family(), getBaseType(exprType((Node *) column)),
							getBaseType(exprType((Node *) value)), (int16) strategy);

	return px_make_test(op, column, value, InvalidOid);
}

/* The column lies from "first" to "last", as far as the strategy bounds it. */
static Expr *
make_range(Expr *column, int strategy, Expr *first, Expr *last)
{
	List *bounds = NIL;

	if (strategy >= BTEqualStrategyNumber)
		bounds = lappend(bounds, compare(column, BTGreaterEqualStrategyNumber, first));
	if (strategy <= BTEqualStrategyNumber)
		bounds = lappend(bounds, compare(column, BTLessEqualStrategyNumber, last));
	return make_ands_explicit(bounds);
}

/* For a date or a wall-clock time that is compared with an instant. */
static Expr *
range_of_wall_times(Comparison test)
{
	Expr *wall = as_wall_time(test.value);

	return make_range(test.column, test.strategy, widen(wall, test.value, -1),
					  widen(wall, test.value, 1));
}

/* For an instant that is cast to a wall-clock time, or to a date. */
static Expr *
range_of_instants(Comparison test)
{
	const FuncExpr *cast = (FuncExpr *) test.column;
	Expr *wall = as_wall_time(test.value);
	Expr *first = as_instant(wall);
	Expr *last = cast->funcid == F_DATE_TIMESTAMPTZ
					 ? as_instant(later(wall, hours(HOURS_PER_DAY)))
					 : first;

	return make_range(linitial(cast->args), test.strategy, widen(first, first, -1),
					  widen(last, last, 1));
}

static bool
is_cast_of_instant(const Expr *expr)
{
	return IsA(expr, FuncExpr) &&
		   (((const FuncExpr *) expr)->funcid == F_DATE_TIMESTAMPTZ ||
			((const FuncExpr *) expr)->funcid == F_TIMESTAMP_TIMESTAMPTZ);
}

static bool
is_instant(Expr *expr)
{
	return getBaseType(exprType((Node *) expr)) == TIMESTAMPTZOID;
}

static bool
take_apart(const Expr *expr, Comparison *test)
{
	const OpExpr *op = (const OpExpr *) expr;
	int strategy =
		IsA(expr, OpExpr) ? get_op_opfamily_strategy(op->opno, px_datetime_family()) : 0;

	if (strategy == 0)
		return false;
	*test = (Comparison){linitial(op->args), strategy, lsecond(op->args)};
	if (px_is_value((Node *) test->column))
		*test =
			(Comparison){test->value, BTCommuteStrategyNumber(strategy), test->column};
	return px_is_value((Node *) test->value) && !px_is_value((Node *) test->column);
}

/*
 * Returns a test that every row passes which passes this one, or NULL if this is not such
 * a comparison.  Clears *is_exact if other rows may pass it too.
 */
Expr *
px_rewrite_zoned_test(const Expr *expr, bool *is_exact)
{
	Comparison test;

	if (!take_apart(expr, &test))
		return NULL;
	if (is_instant(test.column))
		return is_instant(test.value)
				   ? NULL
				   : compare(test.column, test.strategy, as_instant(test.value));
	if (!is_instant(test.value) && !is_cast_of_instant(test.column))
		return NULL;

	*is_exact = false;
	return is_instant(test.value) ? range_of_wall_times(test) : range_of_instants(test);
}
