/*
 * side_effects.c
 *	  Finds what an expression may do besides giving its value.
 *
 * Whatever is not known to be safe is taken not to be.  That includes the code that
 * an expression runs without naming it: a domain's constraints, and the functions of
 * an aggregate.
 *
 * An expression that may change a setting or write is always reported as volatile too, so
 * a caller need test only for that.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/execnodes.h"
#include "nodes/nodeFuncs.h"
#include "regex/regex.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "compat.h"
#include "nodes.h"
#include "side_effects.h"

/* A numeric overflows only beyond this many digits. */
#define MAX_DIGITS 100000.0
#define MAX_DECLARED_DIGITS 2000.0
#define MAX_INTEGER_DIGITS 19.0

typedef struct EffectSearch
{
	bool aggregates_are_done;
	int conditionals; /* the CASEs, ORs and COALESCEs around the current node */
	PxExprReport report;
} EffectSearch;

/* Leakproof functions never raise an error about their arguments; nor do these. */
static bool
cannot_fail(Oid function)
{
	switch (function)
	{
		case F_INT8_INT4:
		case F_INT8_INT2:
		case F_INT4_INT2:
		case F_NUMERIC_INT2:
		case F_NUMERIC_INT4:
		case F_NUMERIC_INT8:
		case F_FLOAT8_INT4:
		case F_FLOAT8_INT8:
		case F_TEXT_BPCHAR:
		case F_DATE_TIMESTAMP:
		case F_DATE_TIMESTAMPTZ:
		case F_NUMERIC_EQ:
		case F_NUMERIC_NE:
		case F_NUMERIC_LT:
		case F_NUMERIC_LE:
		case F_NUMERIC_GT:
		case F_NUMERIC_GE:
		case F_ENUM_EQ:
		case F_ENUM_NE:
		case F_ENUM_LT:
		case F_ENUM_LE:
		case F_ENUM_GT:
		case F_ENUM_GE:
		case F_LOWER_TEXT:
		case F_UPPER_TEXT:
		case F_LENGTH_TEXT:
		case F_TEXTCAT:
		case F_JSONB_OBJECT_FIELD:
		case F_JSONB_OBJECT_FIELD_TEXT:
		case F_JSONB_CONTAINS:
		case F_JSONB_EXISTS:
		case F_JSONB_EQ:
			return true;
		default:
			return get_func_leakproof(function);
	}
}

/* Is it a regular expression that compiles, and whose matching needs no backtracking? */
static bool
is_plain_pattern(const char *pattern)
{
	int size = (int) strlen(pattern);
	pg_wchar *wide = palloc((size + 1) * sizeof(pg_wchar));
	int length = pg_mb2wchar_with_len(pattern, wide, size);
	regex_t compiled;
	bool is_plain;

	if (pg_regcomp(&compiled, wide, length, REG_ADVANCED, C_COLLATION_OID) != REG_OKAY)
		return false;
	is_plain = !(compiled.re_info & REG_UBACKREF);
	pg_regfree(&compiled);
	return is_plain;
}

/* Some functions fail only on a bad second argument, which would show on any row. */
static bool
cannot_fail_with(Oid function, const List *args)
{
	const Const *second = list_length(args) == 2 ? lsecond(args) : NULL;

	if (second == NULL || !IsA(second, Const) || second->constisnull)
		return false;
	switch (function)
	{
		case F_INT4MOD:
		case F_INT4DIV:
			return DatumGetInt32(second->constvalue) > 0;
		case F_INT8MOD:
			return DatumGetInt64(second->constvalue) > 0;
		case F_TEXTLIKE:
		case F_TEXTNLIKE:
		case F_TEXTICLIKE:
		case F_TEXTICNLIKE:
			return strchr(TextDatumGetCString(second->constvalue), '\\') == NULL;
		case F_TEXTREGEXEQ:
		case F_TEXTREGEXNE:
		case F_TEXTICREGEXEQ:
		case F_TEXTICREGEXNE:
			return is_plain_pattern(TextDatumGetCString(second->constvalue));
		default:
			return false;
	}
}

/*
 * Does the node compare dates or timestamps?  That cannot fail, even between two types of
 * which one cannot hold the other's value.
 */
static bool
compares_times(const Node *node)
{
	return IsA(node, OpExpr) &&
		   op_in_opfamily(
			   ((const OpExpr *) node)->opno,
			   lookup_type_cache(TIMESTAMPTZOID, TYPECACHE_BTREE_OPFAMILY)->btree_opf);
}

/* The most digits that numeric arithmetic can give; MAX_DIGITS if unknown. */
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

static bool
may_fail(Oid function, void *node)
{
	return !cannot_fail(function) && !compares_times(node) &&
		   most_digits(node) >= MAX_DIGITS &&
		   !(IsA(node, OpExpr) && cannot_fail_with(function, ((OpExpr *) node)->args));
}

static bool
compares_safely(Oid type)
{
	Oid compare = lookup_type_cache(type, TYPECACHE_CMP_PROC)->cmp_proc;

	return type == NUMERICOID || (OidIsValid(compare) && get_func_leakproof(compare));
}

/* Could computing the node, given its arguments, raise an error? */
bool
px_node_may_fail(Node *node)
{
	switch (nodeTag(node))
	{
		case T_List:
		case T_TargetEntry:
		case T_Var:
		case T_Const:
		case T_Param:
		case T_PlaceHolderVar:
		case T_BoolExpr:
		case T_NullTest:
		case T_BooleanTest:
		case T_RelabelType:
		case T_CaseExpr:
		case T_CaseWhen:
		case T_CaseTestExpr:
		case T_CoalesceExpr:
		case T_RowExpr:
		case T_FieldSelect:
		case T_ConvertRowtypeExpr:
		case T_SQLValueFunction:
		case T_GroupingFunc:
			return false;
		case T_MinMaxExpr:
			return !compares_safely(((MinMaxExpr *) node)->minmaxtype);
		case T_ArrayExpr:
			return ((ArrayExpr *) node)->multidims;
		case T_FuncExpr:
		case T_OpExpr:
		case T_DistinctExpr:
		case T_NullIfExpr:
		case T_ScalarArrayOpExpr:
		case T_RowCompareExpr:
			return check_functions_in_node(node, may_fail, node);
		case T_SubPlan:
			return ((SubPlan *) node)->subLinkType != EXISTS_SUBLINK &&
				   ((SubPlan *) node)->subLinkType != ANY_SUBLINK;
		default:
			return true;
	}
}

/* Is it a constant interval that cannot take the present out of a timestamp's range? */
static bool
is_modest_interval(const Const *constant)
{
	const Interval *span;

	if (!IsA(constant, Const) || constant->constisnull)
		return IsA(constant, Const);
	span = DatumGetIntervalP(constant->constvalue);
	return fabs((double) span->month) * DAYS_PER_MONTH + fabs((double) span->day) +
			   fabs((double) span->time) / USECS_PER_DAY <
		   1000 * DAYS_PER_YEAR;
}

/* now() - interval '1 day' is the same sum for every row. */
static bool
is_offset_from_now(const Node *node)
{
	const OpExpr *op = (const OpExpr *) node;

	return IsA(node, OpExpr) &&
		   (op->opfuncid == F_TIMESTAMPTZ_MI_INTERVAL ||
			op->opfuncid == F_TIMESTAMPTZ_PL_INTERVAL) &&
		   is_modest_interval(lsecond(op->args)) &&
		   (IsA(linitial(op->args), SQLValueFunction) ||
			(IsA(linitial(op->args), FuncExpr) &&
			 linitial_node(FuncExpr, op->args)->funcid == F_NOW));
}

/* Other built-in functions can run any SQL, as query_to_xml() does. */
static bool
cannot_change_input(Oid function)
{
	static const char *const names[] = {
		"nextval",		 "currval",			"lastval",	"setval", "random",
		"random_normal", "gen_random_uuid", "uuidv4",	"uuidv7", "clock_timestamp",
		"timeofday",	 "pg_sleep",		"pg_notify"};
	const char *name = function < FirstGenbkiObjectId ? get_func_name(function) : "";

	for (Size i = 0; i < lengthof(names); i++)
	{
		if (strcmp(name, names[i]) == 0)
			return true;
	}
	return strstr(name, "_advisory_") != NULL;
}

static bool
note_function(Oid function, void *arg)
{
	PxSideEffects *effects = arg;
	char volatility =
		OidIsValid(function) ? func_volatile(function) : PROVOLATILE_IMMUTABLE;

	if (volatility == PROVOLATILE_STABLE && function != F_NOW)
		*effects |= PX_EFFECT_MUTABLE;
	if (volatility != PROVOLATILE_VOLATILE)
		return false;
	*effects |= PX_EFFECT_VOLATILE;
	if (function == F_SET_CONFIG)
		*effects |= PX_EFFECT_SETS;
	else if (!cannot_change_input(function))
		*effects |= PX_EFFECT_SETS | PX_EFFECT_WRITES;
	return false;
}

/* An aggregate is marked immutable whatever its functions are. */
static PxSideEffects
aggregate_effects(Oid function)
{
	HeapTuple tuple = function >= FirstGenbkiObjectId
						  ? SearchSysCache1(AGGFNOID, ObjectIdGetDatum(function))
						  : NULL;
	const FormData_pg_aggregate *aggregate;
	PxSideEffects effects = 0;

	if (!HeapTupleIsValid(tuple))
		return 0;
	aggregate = (Form_pg_aggregate) GETSTRUCT(tuple);
	note_function(aggregate->aggtransfn, &effects);
	note_function(aggregate->aggfinalfn, &effects);
	note_function(aggregate->aggcombinefn, &effects);
	note_function(aggregate->aggmtransfn, &effects);
	note_function(aggregate->aggminvtransfn, &effects);
	note_function(aggregate->aggmfinalfn, &effects);
	ReleaseSysCache(tuple);
	return effects;
}

static PxSideEffects
constraint_effects(Oid domain)
{
	DomainConstraintRef *reference = palloc(sizeof(DomainConstraintRef));
	PxSideEffects effects = 0;
	ListCell *lc;

	InitDomainConstraintRef(domain, reference, CurrentMemoryContext, false);
	foreach(lc, reference->constraints)
		effects |= px_expression_effects(
			(Node *) lfirst_node(DomainConstraintState, lc)->check_expr);
	return effects;
}

/* The side effects of the domains that making a value of the type may check. */
static PxSideEffects
type_effects(Oid type)
{
	PxSideEffects effects = 0;
	TupleDesc fields;

	if (type < FirstGenbkiObjectId)
		return 0;
	check_stack_depth();
	switch (get_typtype(type))
	{
		case TYPTYPE_DOMAIN:
			return constraint_effects(type) | type_effects(getBaseType(type));
		case TYPTYPE_RANGE:
			return type_effects(get_range_subtype(type));
		case TYPTYPE_MULTIRANGE:
			return type_effects(get_multirange_range(type));
		case TYPTYPE_COMPOSITE:
			fields = lookup_rowtype_tupdesc_copy(type, -1);
			for (int i = 0; i < fields->natts; i++)
				effects |= type_effects(TupleDescAttr(fields, i)->atttypid);
			return effects;
		default:
			return type_effects(get_element_type(type));
	}
}

/* The side effects of the domains that the node itself may check, less its arguments. */
PxSideEffects
px_domain_effects(const Node *node)
{
	const List *columns = NIL;
	PxSideEffects effects = 0;
	const ListCell *lc;

	if (IsA(node, CoerceToDomain) || IsA(node, CoerceViaIO) || IsA(node, FuncExpr) ||
		px_is_sql_json(node))
		return type_effects(exprType(node));
	if (IsA(node, RangeTblFunction))
		columns = ((const RangeTblFunction *) node)->funccoltypes;
	else if (IsA(node, TableFunc))
		columns = ((const TableFunc *) node)->coltypes;
	foreach(lc, columns)
		effects |= type_effects(lfirst_oid(lc));
	return effects;
}

static PxSideEffects
node_effects(Node *node)
{
	PxSideEffects effects =
		px_domain_effects(node) | (px_node_may_fail(node) ? PX_EFFECT_FAILS : 0);

	check_functions_in_node(node, note_function, &effects);
	if (IsA(node, Aggref))
		return effects | aggregate_effects(((Aggref *) node)->aggfnoid);
	if (IsA(node, WindowFunc))
		return effects | aggregate_effects(((WindowFunc *) node)->winfnoid);
	if (IsA(node, NextValueExpr))
		return effects | PX_EFFECT_VOLATILE;
	if (IsA(node, SQLValueFunction) &&
		((SQLValueFunction *) node)->op >= SVFOP_CURRENT_ROLE)
		return effects | PX_EFFECT_MUTABLE;
	return effects;
}

/* Is the node known to evaluate all that is beneath it, each time? */
static bool
evaluates_all_arguments(const Node *node)
{
	switch (nodeTag(node))
	{
		case T_List:
		case T_TargetEntry:
		case T_FuncExpr:
		case T_OpExpr:
		case T_ScalarArrayOpExpr:
		case T_RelabelType:
		case T_CoerceViaIO:
		case T_NullTest:
			return true;
		default:
			return is_notclause(node);
	}
}

/* A user's final function runs as each group is returned, and may do anything. */
static bool
is_done(const EffectSearch *search, const Node *node)
{
	return search->aggregates_are_done && IsA(node, Aggref) &&
		   ((const Aggref *) node)->aggfnoid < FirstGenbkiObjectId;
}

static bool
examine(Node *node, void *arg)
{
	EffectSearch *search = arg;
	PxExprReport *report = &search->report;
	bool is_conditional;

	if (node == NULL || is_offset_from_now(node) || is_done(search, node))
		return false;
	report->effects |= node_effects(node);
	if (IsA(node, SubPlan))
		report->subplans = lappend(report->subplans, node);
	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC &&
		((Param *) node)->paramid >= 0 && search->conditionals > 0)
		report->conditional_params =
			bms_add_member(report->conditional_params, ((Param *) node)->paramid);

	is_conditional = !evaluates_all_arguments(node);
	search->conditionals += is_conditional;
	expression_tree_walker(node, examine, arg);
	search->conditionals -= is_conditional;
	return false;
}

/*
 * Examines an expression, or a list of them, without looking into its subplans.  With
 * aggregates_are_done, built-in aggregates and their arguments are left out.
 */
PxExprReport
px_examine_expression(Node *expr, bool aggregates_are_done)
{
	EffectSearch search = {.aggregates_are_done = aggregates_are_done};

	examine(expr, &search);
	Assert((search.report.effects & PX_EFFECT_VOLATILE) ||
		   !(search.report.effects & (PX_EFFECT_SETS | PX_EFFECT_WRITES)));
	return search.report;
}

/* The expression's own side effects, without those of its subplans. */
PxSideEffects
px_expression_effects(Node *expr)
{
	return px_examine_expression(expr, false).effects;
}

/* What the node calls, for a message; NULL if it calls nothing. */
const char *
px_name_node(const Node *node)
{
	if (IsA(node, FuncExpr) &&
		((const FuncExpr *) node)->funcformat == COERCE_EXPLICIT_CALL)
		return psprintf("%s()", get_func_name(((const FuncExpr *) node)->funcid));
	if (IsA(node, FuncExpr) || IsA(node, CoerceViaIO) || IsA(node, CoerceToDomain))
		return psprintf("a conversion to %s", format_type_be(exprType(node)));
	if (IsA(node, OpExpr))
		return psprintf("operator %s", format_operator(((const OpExpr *) node)->opno));
	if (IsA(node, Aggref))
		return psprintf("%s()", get_func_name(((const Aggref *) node)->aggfnoid));
	if (IsA(node, WindowFunc))
		return psprintf("%s()", get_func_name(((const WindowFunc *) node)->winfnoid));
	return IsA(node, SubPlan) || IsA(node, SubLink) ? "a subquery" : NULL;
}

static bool
find_cause(Node *node, void *arg)
{
	PxCause *cause = arg;

	if (node == NULL || is_offset_from_now(node))
		return false;
	if (node_effects(node) & cause->effect)
		cause->name = px_name_node(node);
	return cause->name != NULL || expression_tree_walker(node, find_cause, arg);
}

/* Names a part of the expression that has the side effect, unless one has been named. */
void
px_find_cause(Node *expr, PxCause *cause)
{
	if (cause->name == NULL)
		find_cause(expr, cause);
}

static bool
note_conversions(Node *node, void *effects)
{
	if (node != NULL && IsA(node, Var))
		*(PxSideEffects *) effects |= type_effects(((Var *) node)->vartype);
	return expression_tree_walker(node, note_conversions, effects);
}

/* The side effects of converting the columns that it mentions from text. */
PxSideEffects
px_conversion_effects(Node *expr)
{
	PxSideEffects effects = 0;

	note_conversions(expr, &effects);
	return effects & ~PX_EFFECT_FAILS;
}

/*
 * The one test for all that is computed ahead, or again: keys, guards, one-time
 * filters and pruning.  If it passes, an error is the only trace that it could leave.
 */
bool
px_can_compute_ahead(Node *expr)
{
	PxExprReport report = px_examine_expression(expr, false);

	return report.subplans == NIL && !(report.effects & PX_EFFECT_VOLATILE);
}

static bool
differs_between_rows(Node *node, void *arg)
{
	if (node == NULL)
		return false;
	if (IsA(node, Param))
		return ((Param *) node)->paramkind != PARAM_EXTERN;
	return IsA(node, Var) || IsA(node, PlaceHolderVar) || IsA(node, Aggref) ||
		   IsA(node, GroupingFunc) || IsA(node, WindowFunc) || IsA(node, SubLink) ||
		   IsA(node, AlternativeSubPlan) || IsA(node, CurrentOfExpr) ||
		   expression_tree_walker(node, differs_between_rows, arg);
}

/* Could the expression be computed once, before the statement is run? */
bool
px_is_value(Node *expr)
{
	return !differs_between_rows(expr, NULL) && !expression_returns_set(expr) &&
		   px_can_compute_ahead(expr);
}

/*
 * Is the node a select list without a FROM, which is sure to need the InitPlan's result?
 */
bool
px_needs_at_once(const Plan *plan, const SubPlan *init)
{
	Node *exprs = (Node *) plan->targetlist;

	return IsA(plan, Result) && plan->lefttree == NULL &&
		   ((const Result *) plan)->resconstantqual == NULL &&
		   bms_overlap_list(
			   bms_difference(px_exec_params_of(exprs),
							  px_examine_expression(exprs, false).conditional_params),
			   init->setParam);
}
