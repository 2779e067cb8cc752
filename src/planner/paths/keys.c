/*
 * keys.c
 *	  Sorts a scan's conditions into those that hold a key and those that do not.
 *
 * postgres_fdw cannot send "id = (settings ->> 'id')::uuid", but it can send
 * "id = $1".  So an operand that mentions no column of the table is "lifted":
 * postgres_fdw sees a placeholder Param, and the operand is computed locally.
 *
 * Stock would have applied such a condition, or any join condition, itself.  So each
 * keyed condition records its place, and place.c says what it takes to move it.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/restrictinfo.h"
#include "utils/lsyscache.h"

#include "exprs.h"
#include "fdw/private.h"
#include "side_effects.h"
#include "planner/paths/keys.h"
#include "planner/paths/place.h"
#include "planner/rewrite/sublink.h"

typedef struct Context
{
	PlannerInfo *root;
	const RelOptInfo *rel;
} Context;

/* Returns NULL unless an InitPlan of that query level sets the parameter. */
static const SubPlan *
init_plan_for(const PlannerInfo *root, int paramid)
{
	ListCell *lc;

	foreach(lc, root->init_plans)
	{
		if (list_member_int(lfirst_node(SubPlan, lc)->setParam, paramid))
			return lfirst(lc);
	}
	return NULL;
}

static bool
is_init_plan_result(const PlannerInfo *root, int paramid)
{
	return root != NULL && (init_plan_for(root, paramid) != NULL ||
							is_init_plan_result(root->parent_root, paramid));
}

static bool reads_outer_row(Node *node, void *root);

/* Is it the result of an InitPlan of the level that depends on an outer row? */
static bool
is_correlated_result(const PlannerInfo *root, int paramid)
{
	const SubPlan *init = init_plan_for(root, paramid);
	PlannerInfo *subroot =
		init ? list_nth(root->glob->subroots, init->plan_id - 1) : NULL;

	return subroot != NULL &&
		   query_tree_walker(subroot->parse, reads_outer_row, subroot,
							 QTW_IGNORE_RC_SUBQUERIES | QTW_IGNORE_JOINALIASES);
}

static bool
reads_outer_row(Node *node, void *root)
{
	const Param *param = (Param *) node;

	if (node == NULL || !IsA(node, Param) || param->paramkind != PARAM_EXEC)
		return expression_tree_walker(node, reads_outer_row, root);
	if (is_init_plan_result(root, param->paramid))
		return is_correlated_result(root, param->paramid);
	return bms_is_member(param->paramid, ((PlannerInfo *) root)->outer_params);
}

static bool
reads_init_plan(Node *node, void *root)
{
	if (node != NULL && IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC)
		return is_init_plan_result(root, ((Param *) node)->paramid);
	return expression_tree_walker(node, reads_init_plan, root);
}

/* Does the expression read the result of an InitPlan? */
bool
px_reads_init_plan(PlannerInfo *root, Node *expr)
{
	return reads_init_plan(expr, root);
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
			   (!is_init_plan_result(context->root, ((Param *) node)->paramid) ||
				is_correlated_result(context->root, ((Param *) node)->paramid));
	return expression_tree_walker(node, varies, arg);
}

/* Does the expression depend on a driving row? */
bool
px_varies(PlannerInfo *root, const RelOptInfo *rel, Node *expr)
{
	Context context = {root, rel};

	return varies(expr, &context);
}

/*
 * Would postgres_fdw send the condition?  It does not export its test, but shows
 * its verdict in a plan.
 */
bool
px_is_shippable(PlannerInfo *root, RelOptInfo *rel, RestrictInfo *condition)
{
	const PxRel *px = px_rel(rel);
	ForeignPath path = {.path = {.type = T_ForeignPath, .parent = rel}};
	const Var *column;
	const Param *param;

	/* It never goes back on a verdict, even one that was put to it in disguise. */
	if (list_member_ptr(px_local_conditions(rel), condition))
		return false;

	/* The usual case, which is worth deciding quickly for a thousand partitions. */
	if (px_is_bare_equality(condition->clause, rel, &column, &param) &&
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
	int position = 0;

	while (position < list_length(*lifted) &&
		   !equal(list_nth(*lifted, position), operand))
		position++;
	if (position == list_length(*lifted))
		*lifted = lappend(*lifted, operand);
	return (Node *) px_make_param(PARAM_EXEC, -1 - position, operand);
}

/* What a parameter of the remote query really is. */
Node *
px_unlift(const PxKeys *keys, Node *param)
{
	if (IsA(param, Param) && ((Param *) param)->paramkind == PARAM_EXEC &&
		((Param *) param)->paramid < 0)
		return copyObject(list_nth(keys->lifted, -1 - ((Param *) param)->paramid));
	return param;
}

static bool
can_lift(PlannerInfo *root, const RelOptInfo *rel, Node *operand)
{
	return px_varies(root, rel, operand) &&
		   !bms_overlap(pull_varnos(root, operand), rel->relids) &&
		   get_typtype(exprType(operand)) != TYPTYPE_PSEUDO &&
		   px_can_compute_ahead(operand);
}

/*
 * Returns a copy of the condition with a placeholder in it, and the operand that it
 * stands for.  Returns NULL if there is no operand to lift.
 */
static RestrictInfo *
lift(PlannerInfo *root, const RelOptInfo *rel, const RestrictInfo *condition,
	 List **lifted, Node **operand)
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
		*operand = list_nth(operands, side);
		if (can_lift(root, rel, *operand) &&
			bms_overlap(pull_varnos(root, list_nth(operands, 1 - side)), rel->relids))
		{
			lfirst(list_nth_cell(operands, side)) = make_placeholder(lifted, *operand);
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

static PxPlace
place_of(PlannerInfo *root, RelOptInfo *rel, RestrictInfo *condition)
{
	if (!list_member_ptr(rel->baserestrictinfo, condition) ||
		px_rewrite_number(condition->clause) > 0)
		return PX_LOCAL;
	if (px_is_remote_condition(rel, condition))
		return PX_REMOTE;
	return px_is_shippable(root, rel, condition) ? PX_REMOTE : PX_LOCAL;
}

/* A condition for which stock calls a volatile function on each row, or NULL. */
Node *
px_volatile_filter(const RelOptInfo *rel)
{
	ListCell *lc;

	foreach(lc, px_local_conditions(rel))
	{
		const RestrictInfo *condition = lfirst(lc);

		if (px_expression_hazards((Node *) condition->clause) & PX_HAZARD_VOLATILE)
			return (Node *) condition->clause;
	}
	return NULL;
}

/* "is_alone" says that no other condition of the scan depends on the driving row. */
static bool
is_worth_lifting(PlannerInfo *root, RelOptInfo *rel, RestrictInfo *condition,
				 PxPlace place, Node *operand, bool is_alone)
{
	/* What stock sends gains only from ANY.  The shard would have computed it. */
	if (place == PX_REMOTE)
		return is_alone && px_is_same_on_any_server(operand);

	/* An InitPlan cannot be run on trial. */
	if (px_reads_init_plan(root, operand))
		return false;

	/* Another condition may be there to keep it from failing, unless it is hashed. */
	return restriction_is_securely_promotable(condition, rel) &&
		   (is_alone || OidIsValid(condition->hashjoinoperator) ||
			!(px_expression_hazards(operand) & PX_HAZARD_FAILS));
}

static void
add_keyed(PxKeys *keys, RelOptInfo *rel, PxKeyed keyed, PxConditionPlan *described)
{
	bool is_join = !list_member_ptr(rel->baserestrictinfo, keyed.original);
	int rewrite = px_rewrite_number(keyed.original->clause);

	keys->keyed = lappend(keys->keyed, palloc(sizeof(PxKeyed)));
	*(PxKeyed *) llast(keys->keyed) = keyed;
	keys->described = lappend(keys->described, described);
	keys->columns = list_concat_unique_int(keys->columns, described->columns);
	keys->rewrite = Max(keys->rewrite, rewrite);
	keys->njoined += is_join || rewrite > 0;
	keys->is_insecure |=
		is_join && !restriction_is_securely_promotable(keyed.original, rel);
}

/*
 * Could it fail on a row that stock rules out first?  A join's pull hashes its rows
 * before any local condition, and no fallback applies one that cannot be computed twice.
 */
static bool
may_lose_its_guard(const RelOptInfo *rel, const PxKeyed *keyed)
{
	List *guards = extract_actual_clauses(px_local_conditions(rel), false);
	bool is_join = !list_member_ptr(rel->baserestrictinfo, keyed->original);

	guards = list_delete_ptr(guards, keyed->original->clause);
	return guards != NIL && (is_join || !px_can_compute_ahead((Node *) guards)) &&
		   (px_expression_hazards((Node *) keyed->sent->clause) & PX_HAZARD_FAILS);
}

/* Returns a condition that depends on the driving row, as the keyed query has it. */
static RestrictInfo *
classify(PlannerInfo *root, RelOptInfo *rel, RestrictInfo *condition, bool is_alone,
		 PxKeys *keys)
{
	PxKeyed keyed = {condition, condition, place_of(root, rel, condition)};
	List *lifted = list_copy(keys->lifted);
	Node *operand = NULL;
	RestrictInfo *copy = lift(root, rel, condition, &lifted, &operand);
	PxConditionPlan *described;

	if (copy != NULL &&
		is_worth_lifting(root, rel, condition, keyed.place, operand, is_alone) &&
		px_is_shippable(root, rel, copy))
		keyed.sent = copy;
	else if (keyed.place == PX_LOCAL && !px_is_shippable(root, rel, condition))
		return condition;

	described = px_describe_condition(rel, keyed.sent->clause, keyed.place);
	if (keyed.place == PX_LOCAL &&
		(described->needs == PX_AGREE_NEVER || px_volatile_filter(rel) != NULL ||
		 may_lose_its_guard(rel, &keyed)))
	{
		keys->kept_local = lappend(keys->kept_local, condition);
		return condition;
	}

	add_keyed(keys, rel, keyed, described);
	if (keyed.sent != copy)
		return condition;
	keys->lifted = lifted;

	/* Stock computes it only once a remote row has come that far. */
	if (keyed.place == PX_LOCAL && (px_expression_hazards(operand) & PX_HAZARD_FAILS))
		keys->key_demand = PX_POSSIBLE;
	return copy;
}

/* Sorts the conditions, all RestrictInfos, that a scan of the table is to apply. */
PxKeys *
px_find_keys(PlannerInfo *root, RelOptInfo *rel, List *conditions)
{
	PxKeys *keys = palloc(sizeof(PxKeys));
	List *varying = NIL;
	const Var *column;
	const Param *param;
	ListCell *lc;

	*keys = (PxKeys){.key_demand = PX_CERTAIN};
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
			sent = classify(root, rel, sent, list_length(varying) == 1, keys);

		/* Summed, as paths and plans have the conditions in different orders. */
		hash_shape((Node *) sent->clause, &hash);
		keys->shape += sent->pseudoconstant ? 0 : hash;
	}

	if (list_length(keys->keyed) == 1 &&
		px_is_bare_equality(((PxKeyed *) linitial(keys->keyed))->sent->clause, rel,
							&column, &param) &&
		identifies_key(getBaseType(column->vartype), param->paramtype))
		keys->any_column = column->varattno;
	return keys;
}

/* The keys of a pushed-down join or aggregate, of which only the shape is known. */
PxKeys *
px_opaque_keys(const PlannerInfo *root, const RelOptInfo *rel)
{
	PxKeys *keys = palloc0(sizeof(PxKeys));
	ListCell *lc;

	hash_shape((Node *) list_make2(root->parse->jointree, root->parse->targetList),
			   &keys->shape);
	foreach(lc, px_rel(rel)->tables)
		keys->shape = hash_combine(keys->shape, lfirst_oid(lc));
	return keys;
}
