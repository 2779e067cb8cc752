/*
 * keys.c
 *	  Sorts a scan's conditions into those that hold a key and those that do not.
 *
 * postgres_fdw cannot send "id = (settings ->> 'id')::uuid", but it can send
 * "id = $1".  So an operand that mentions no column of the table is "lifted":
 * postgres_fdw sees a placeholder Param, and the operand is computed locally.
 *
 * Stock would have applied a lifted condition, or any join condition, itself,
 * to columns as they are declared locally.  Sending it is right only if the
 * remote columns are the same, which the executor checks.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/transam.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/restrictinfo.h"
#include "utils/lsyscache.h"

#include "fdw/private.h"
#include "plan/analyze/hazard.h"
#include "plan/paths/keys.h"
#include "plan/rewrite/sublink.h"

typedef struct Context
{
	PlannerInfo *root;
	const RelOptInfo *rel;
} Context;

static bool
is_init_plan_result(const PlannerInfo *root, int paramid)
{
	for (; root != NULL; root = root->parent_root)
	{
		ListCell *lc;

		foreach(lc, root->init_plans)
		{
			if (list_member_int(lfirst_node(SubPlan, lc)->setParam, paramid))
				return true;
		}
	}
	return false;
}

static bool
varies(Node *node, void *arg)
{
	const Context *context = arg;

	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return !bms_is_member((int) ((Var *) node)->varno, context->rel->relids);
	if (IsA(node, PlaceHolderVar))
		return !bms_is_subset(pull_varnos(context->root, node), context->rel->relids);
	if (IsA(node, Param))
		return ((Param *) node)->paramkind == PARAM_EXEC &&
			   !is_init_plan_result(context->root, ((Param *) node)->paramid);
	return expression_tree_walker(node, varies, arg);
}

/* Does the expression depend on a driving row? */
bool
px_varies(PlannerInfo *root, const RelOptInfo *rel, Node *expr)
{
	Context context = {root, rel};

	return varies(expr, &context);
}

static const Var *
as_column(Node *node, const RelOptInfo *rel)
{
	if (IsA(node, RelabelType))
		node = (Node *) ((RelabelType *) node)->arg;
	if (IsA(node, Var) && (Index) ((Var *) node)->varno == rel->relid &&
		((Var *) node)->varattno > 0)
		return (Var *) node;
	return NULL;
}

/* Takes "column = parameter" apart, with either operand first. */
static bool
is_simple_equality(const Expr *clause, const RelOptInfo *rel, const Var **column,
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

/* postgres_fdw does not export its test, but shows its verdict in a plan. */
bool
px_is_shippable(PlannerInfo *root, RelOptInfo *rel, RestrictInfo *condition)
{
	const PxRel *px = px_rel(rel);
	ForeignPath path = {.path = {.type = T_ForeignPath, .parent = rel}};
	const Var *column;
	const Param *param;

	/* The usual case, which is worth deciding quickly for a thousand partitions. */
	if (is_simple_equality(condition->clause, rel, &column, &param) &&
		param->paramtype < FirstGenbkiObjectId && column->vartype < FirstGenbkiObjectId &&
		(!OidIsValid(param->paramcollid) ||
		 param->paramcollid == DEFAULT_COLLATION_OID) &&
		!contain_mutable_functions((Node *) condition->clause))
		return true;

	return px->stock
			   ->GetForeignPlan(root, rel, linitial_oid(px->tables), &path, NIL,
								list_make1(condition), NULL)
			   ->scan.plan.qual == NIL;
}

/* Placeholders have negative ids, which no real parameter has. */
static Node *
make_placeholder(List **lifted, Node *operand)
{
	Param *param = makeNode(Param);
	int position = 0;

	while (position < list_length(*lifted) &&
		   !equal(list_nth(*lifted, position), operand))
		position++;
	if (position == list_length(*lifted))
		*lifted = lappend(*lifted, operand);

	param->paramkind = PARAM_EXEC;
	param->paramid = -1 - position;
	param->paramtype = exprType(operand);
	param->paramtypmod = exprTypmod(operand);
	param->paramcollid = exprCollation(operand);
	param->location = -1;
	return (Node *) param;
}

/* What a parameter of the remote query really is. */
Node *
px_unlift(const PxKeys *keys, Node *param)
{
	if (IsA(param, Param) && ((Param *) param)->paramid < 0)
		return copyObject(list_nth(keys->lifted, -1 - ((Param *) param)->paramid));
	return param;
}

static bool
can_lift(PlannerInfo *root, const RelOptInfo *rel, Node *operand, bool may_fail)
{
	return px_varies(root, rel, operand) &&
		   !bms_overlap(pull_varnos(root, operand), rel->relids) &&
		   get_typtype(exprType(operand)) != TYPTYPE_PSEUDO &&
		   !contain_subplans(operand) && !contain_volatile_functions(operand) &&
		   (may_fail || !(px_expression_hazards(operand) & PX_HAZARD_FAILS));
}

/* Returns NULL if the condition has no operand to lift. */
static RestrictInfo *
lift(PlannerInfo *root, const RelOptInfo *rel, const RestrictInfo *condition,
	 bool may_fail, List **lifted)
{
	RestrictInfo *copy;
	List *operands;

	if (!IsA(condition->clause, OpExpr) && !IsA(condition->clause, ScalarArrayOpExpr))
		return NULL;
	copy = makeNode(RestrictInfo);
	*copy = *condition;
	copy->clause = copyObject(condition->clause);
	operands = IsA(copy->clause, OpExpr) ? ((OpExpr *) copy->clause)->args
										 : ((ScalarArrayOpExpr *) copy->clause)->args;
	for (int side = 0; side < 2 && list_length(operands) == 2; side++)
	{
		if (can_lift(root, rel, list_nth(operands, side), may_fail) &&
			bms_overlap(pull_varnos(root, list_nth(operands, 1 - side)), rel->relids))
		{
			lfirst(list_nth_cell(operands, side)) =
				make_placeholder(lifted, list_nth(operands, side));
			return copy;
		}
	}
	return NULL;
}

/* Leaves constants out, so that facts learned for one query serve the next. */
static bool
hash_shape(Node *node, void *hash)
{
	uint32 word;

	if (node == NULL)
		return false;
	if (IsA(node, Var))
		word = (uint32) ((Var *) node)->varattno;
	else if (IsA(node, OpExpr))
		word = ((OpExpr *) node)->opno;
	else if (IsA(node, FuncExpr))
		word = ((FuncExpr *) node)->funcid;
	else
		word = nodeTag(node);
	*(uint32 *) hash = hash_combine(*(uint32 *) hash, murmurhash32(word));
	return expression_tree_walker(node, hash_shape, hash);
}

static void
add_keyed(PxKeys *keys, const RelOptInfo *rel, RestrictInfo *sent, RestrictInfo *original)
{
	Bitmapset *columns = NULL;
	const Var *column;
	const Param *param;
	bool is_equality = is_simple_equality(sent->clause, rel, &column, &param);
	int member = -1;

	keys->keyed = lappend(keys->keyed, sent);
	keys->originals = lappend(keys->originals, original);
	pull_varattnos((Node *) sent->clause, rel->relid, &columns);
	while ((member = bms_next_member(columns, member)) >= 0)
	{
		int attno = member + FirstLowInvalidHeapAttributeNumber;

		keys->has_odd_column |= attno <= 0;
		keys->columns = list_append_unique_int(keys->columns, attno);
		if (!is_equality)
			keys->ordered_columns = list_append_unique_int(keys->ordered_columns, attno);
	}
}

/* Types whose values are equal only if identical, so that a row names its key. */
static bool
identifies_key(Oid column_type, Oid key_type)
{
	switch (key_type)
	{
		case INT2OID:
		case INT4OID:
		case INT8OID:
			return column_type == INT2OID || column_type == INT4OID ||
				   column_type == INT8OID;
		case TEXTOID:
			return column_type == TEXTOID || column_type == VARCHAROID;
		case UUIDOID:
		case DATEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return column_type == key_type;
		default:
			return false;
	}
}

/* The shard checks a domain's constraints when it reads the parameter. */
static bool
has_domain_param(Node *node, void *arg)
{
	if (node == NULL)
		return false;
	if (IsA(node, Param) && ((Param *) node)->paramtype >= FirstGenbkiObjectId)
		return get_typtype(((Param *) node)->paramtype) == TYPTYPE_DOMAIN;
	return expression_tree_walker(node, has_domain_param, arg);
}

/*
 * A join would compute its operand for every driving row anyway.  A subquery's
 * other conditions might have kept it from being computed, unless postgres_fdw
 * sends it, when the shard computes it first of all.
 */
static void
classify(PlannerInfo *root, RelOptInfo *rel, RestrictInfo *condition, int nvarying,
		 PxKeys *keys, RestrictInfo **sent)
{
	bool is_join = !list_member_ptr(rel->baserestrictinfo, condition);
	bool secure = restriction_is_securely_promotable(condition, rel);
	bool stock_sends =
		!is_join && (px_is_remote_condition(rel, condition) ||
					 (!list_member_ptr(px_local_conditions(rel), condition) &&
					  px_is_shippable(root, rel, condition)));
	bool may_fail =
		stock_sends || nvarying == 1 || (is_join && condition->hashjoinoperator);
	List *lifted = list_copy(keys->lifted);
	RestrictInfo *copy = NULL;

	/* What stock sends gains by lifting only if it is alone, and so can use ANY. */
	if (stock_sends ? nvarying == 1 && !has_domain_param((Node *) condition->clause, NULL)
					: secure)
		copy = lift(root, rel, condition, may_fail, &lifted);
	if (copy != NULL && px_is_shippable(root, rel, copy))
	{
		keys->lifted = lifted;
		*sent = copy;
	}
	else if (!stock_sends && !(is_join && px_is_shippable(root, rel, condition)))
		return;

	add_keyed(keys, rel, *sent, condition);
	keys->rewrite = Max(keys->rewrite, px_rewrite_number(condition->clause));
	keys->compared_locally |= !stock_sends || keys->rewrite > 0;
	keys->plain_join &= is_join || keys->rewrite > 0;
	keys->has_join_key |= is_join;
	keys->is_insecure |= is_join && !secure;
}

PxKeys *
px_find_keys(PlannerInfo *root, RelOptInfo *rel, List *conditions)
{
	PxKeys *keys = palloc(sizeof(PxKeys));
	List *varying = NIL;
	const Var *column;
	const Param *param;
	ListCell *lc;

	*keys = (PxKeys){.plain_join = true};
	foreach(lc, conditions)
	{
		RestrictInfo *condition = lfirst(lc);

		if (!condition->pseudoconstant &&
			px_varies(root, rel, (Node *) condition->clause))
			varying = lappend(varying, condition);
	}
	foreach(lc, conditions)
	{
		RestrictInfo *sent = lfirst(lc);
		uint32 hash = 0;

		if (list_member_ptr(varying, sent))
			classify(root, rel, lfirst(lc), list_length(varying), keys, &sent);
		keys->conditions = lappend(keys->conditions, sent);

		/* Summed, as paths and plans have the conditions in different orders. */
		hash_shape((Node *) sent->clause, &hash);
		keys->shape += sent->pseudoconstant ? 0 : hash;
	}

	if (list_length(keys->keyed) == 1 &&
		is_simple_equality(linitial_node(RestrictInfo, keys->keyed)->clause, rel, &column,
						   &param) &&
		identifies_key(getBaseType(column->vartype), param->paramtype))
		keys->any_column = column->varattno;
	return keys;
}
