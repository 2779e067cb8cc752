/*
 * place.c
 *	  Answers the question of place: when may a condition be evaluated where stock
 *	  does not evaluate it?
 *
 * A batch sends conditions that stock applies locally, and a pull applies locally
 * those that stock sends.  Either is right only if both servers would give the same
 * result.  This says what must be true of the shard for that, and the executor
 * checks it against what the survey has found.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/transam.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_oper.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "deparse/functions.h"
#include "exprs.h"
#include "planner/paths/place.h"
#include "remote/types.h"

typedef struct Inventory
{
	Index relid;
	List *column_types;
	List *other_types; /* of every value but the columns and constants */
	List *functions;   /* the built-in ones */
	const List *args;  /* of the call that is being looked at */
	PxPortability portability;
	bool sends_text;
	bool uses_collation;
	bool uses_default_collation;
	List *restored_casts; /* operands that the shard is sure to cast as we do */
	bool is_misprinted;	  /* postgres_fdw's SQL for it may mean something else */
} Inventory;

static const Var *
as_column(Node *node, const RelOptInfo *rel)
{
	node = px_without_relabel(node);
	if (IsA(node, Var) && (Index) ((Var *) node)->varno == rel->relid &&
		((Var *) node)->varattno > 0)
		return (Var *) node;
	return NULL;
}

/* Takes "column = parameter" apart, with either operand first, if that is what it is. */
bool
px_is_bare_equality(const Expr *clause, const RelOptInfo *rel, const Var **column,
					const Param **param)
{
	const OpExpr *op = (const OpExpr *) clause;

	if (!IsA(clause, OpExpr) || list_length(op->args) != 2 ||
		op->opno >= FirstGenbkiObjectId)
		return false;
	for (int side = 0; side < 2; side++)
	{
		*column = as_column(list_nth(op->args, side), rel);
		*param = list_nth(op->args, 1 - side);
		if (*column != NULL && IsA(*param, Param))
			return op->inputcollid == (*column)->varcollid &&
				   op_hashjoinable(op->opno, exprType(linitial(op->args)));
	}
	return false;
}

/*
 * Every version has count(*), and a query that only counts is spared a survey.  A
 * function that is not built in is sent only if the server's "extensions" option vouches
 * for it.
 */
static bool
note_function(Oid function, void *arg)
{
	Inventory *inventory = arg;
	PxPortability portability;

	if (function >= FirstGenbkiObjectId || function == F_COUNT_)
		return false;
	portability = px_function_portability(function, inventory->args);
	inventory->portability = Max(inventory->portability, portability);
	inventory->functions = list_append_unique_oid(inventory->functions, function);
	return false;
}

static const List *
arguments_of(const Node *node)
{
	if (IsA(node, FuncExpr))
		return ((const FuncExpr *) node)->args;
	return IsA(node, OpExpr) ? ((const OpExpr *) node)->args : NIL;
}

static bool
is_implicit_cast(const Node *node)
{
	return IsA(node, FuncExpr) &&
		   ((const FuncExpr *) node)->funcformat == COERCE_IMPLICIT_CAST;
}

static Oid
type_as_printed(const Node *operand)
{
	return exprType(is_implicit_cast(operand)
						? linitial(((const FuncExpr *) operand)->args)
						: operand);
}

/* Would the shard's parser choose the same operator, and so cast its operands again? */
static bool
restores_casts(const OpExpr *op)
{
	Operator chosen;
	bool is_same;

	if (list_length(op->args) != 2 ||
		!(is_implicit_cast(linitial(op->args)) || is_implicit_cast(lsecond(op->args))))
		return false;
	chosen =
		oper(NULL, list_make2(makeString("pg_catalog"), makeString(get_opname(op->opno))),
			 type_as_printed(linitial(op->args)), type_as_printed(lsecond(op->args)),
			 true, -1);
	if (chosen == NULL)
		return false;
	is_same = oprid(chosen) == op->opno;
	ReleaseSysCache(chosen);
	return is_same;
}

/*
 * postgres_fdw prints no implicit cast and no collation.  So an inlined function's
 * division of numerics may become one of integers, and "varchar = char constant" may
 * compare as text.
 */
static bool
is_lost_in_print(const Node *node, const Inventory *inventory)
{
	const RelabelType *relabel = (const RelabelType *) node;

	if (!IsA(node, RelabelType))
		return is_implicit_cast(node) &&
			   !list_member_ptr(inventory->restored_casts, node);
	return (relabel->resulttype == BPCHAROID &&
			getBaseType(exprType((Node *) relabel->arg)) != BPCHAROID) ||
		   (OidIsValid(relabel->resultcollid) &&
			relabel->resultcollid != exprCollation((Node *) relabel->arg));
}

static bool
take_inventory(Node *node, void *arg)
{
	Inventory *inventory = arg;

	if (node == NULL)
		return false;
	if (IsA(node, Const) || IsA(node, Param))
		inventory->sends_text |= px_may_hold_text(exprType(node));
	if (IsA(node, Const))
		return false;
	if (IsA(node, Var) && (Index) ((Var *) node)->varno == inventory->relid)
		inventory->column_types =
			lappend_oid(inventory->column_types, getBaseType(exprType(node)));
	else if (IsA(node, Param))
	{
		/* Not its base type: the shard checks a domain as it reads the parameter. */
		inventory->other_types =
			list_append_unique_oid(inventory->other_types, exprType(node));
	}
	else if (!IsA(node, List) && !IsA(node, CaseWhen) && !IsA(node, TargetEntry) &&
			 !IsA(node, SortGroupClause))
		inventory->other_types =
			list_append_unique_oid(inventory->other_types, getBaseType(exprType(node)));
	inventory->args = arguments_of(node);
	check_functions_in_node(node, note_function, inventory);
	if (IsA(node, OpExpr) && restores_casts((OpExpr *) node))
		inventory->restored_casts =
			list_concat(inventory->restored_casts, ((OpExpr *) node)->args);
	inventory->is_misprinted |= is_lost_in_print(node, inventory);
	inventory->uses_collation |= OidIsValid(exprInputCollation(node));
	inventory->uses_default_collation |=
		exprInputCollation(node) == DEFAULT_COLLATION_OID;
	return expression_tree_walker(node, take_inventory, arg);
}

/* A type that no column has is one that no survey can vouch for. */
static bool
has_only_known_types(const Inventory *inventory)
{
	ListCell *lc;

	foreach(lc, inventory->other_types)
	{
		Oid type = lfirst_oid(lc);
		Oid element = get_element_type(type);

		if (!px_is_portable_type(type) &&
			!list_member_oid(inventory->column_types, type) &&
			!list_member_oid(inventory->column_types, element))
			return false;
	}
	return true;
}

/* jsonb is ordered by the database's locale, also in a sort or an array's comparison. */
static bool
has_jsonb(const List *types)
{
	return list_member_oid(types, JSONBOID) || list_member_oid(types, JSONBARRAYOID);
}

static PxPortability
portability_of(const Inventory *inventory)
{
	if (inventory->is_misprinted)
		return PX_NOT_PORTABLE;
	if (inventory->uses_default_collation || has_jsonb(inventory->column_types) ||
		has_jsonb(inventory->other_types))
		return Max(inventory->portability, PX_PORTABLE_IN_LOCALE);
	return inventory->portability;
}

/* Does an expression without columns give one result, whichever server computes it? */
bool
px_is_same_on_any_server(Node *expr)
{
	Inventory inventory = {0};

	take_inventory(expr, &inventory);
	return !inventory.uses_collation && portability_of(&inventory) == PX_PORTABLE &&
		   has_only_known_types(&inventory);
}

/* Describes an expression, or a list of them, as it would be sent, with stock's place. */
PxConditionPlan *
px_describe_condition(const RelOptInfo *rel, Expr *clause, PxPlace place)
{
	PxConditionPlan *condition = px_make_node(PxConditionPlan);
	Inventory inventory = {.relid = rel->relid};
	Bitmapset *columns = NULL;
	const Var *column;
	const Param *param;
	int member = -1;

	condition->place = place;
	condition->position = -1;
	take_inventory((Node *) clause, &inventory);

	/*
	 * A key that the shard rejects goes to stock's scan.  But a pull would accept one
	 * that stock fails on.  A name brings its collation, which may conflict with another.
	 */
	if (px_is_bare_equality(clause, rel, &column, &param) &&
		(param->paramtype != NAMEOID || column->vartype == NAMEOID))
		condition->needs = place == PX_LOCAL ? PX_AGREE_IN_EQUALITY : PX_AGREE_IN_VALUES;
	else
	{
		PxPortability portability = portability_of(&inventory);

		condition->needs =
			portability == PX_NOT_PORTABLE ? PX_AGREE_NEVER : PX_AGREE_IN_ALL;
		condition->needs_encoding = inventory.sends_text;
		condition->needs_locale = portability == PX_PORTABLE_IN_LOCALE;
		condition->functions = inventory.functions;
	}
	if (!has_only_known_types(&inventory))
		condition->needs = PX_AGREE_NEVER;

	pull_varattnos((Node *) clause, rel->relid, &columns);
	while ((member = bms_next_member(columns, member)) >= 0)
	{
		int attno = member + FirstLowInvalidHeapAttributeNumber;

		if (attno > 0)
			condition->columns = lappend_int(condition->columns, attno);
		else
			condition->needs = PX_AGREE_NEVER;
	}
	return condition;
}
