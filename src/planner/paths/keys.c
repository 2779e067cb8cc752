/*
 * keys.c
 *	  Sorts a scan's conditions into those that hold a key and those that do not.
 *
 * "id = (settings ->> 'id')::uuid" is best sent as "id = $1".  So an operand that
 * mentions no column of the relation is "lifted": it is computed here, and its value is
 * the key.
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
#include "planner/paths/filter.h"
#include "planner/paths/varying.h"
#include "pushdown/equalities.h"
#include "pushdown/origin.h"
#include "side_effects.h"
#include "planner/paths/keys.h"
#include "planner/paths/place.h"
#include "planner/rewrite/sublink.h"

static bool
can_lift(PlannerInfo *root, const RelOptInfo *rel, Node *operand)
{
	return px_varies(root, rel, operand) &&
		   !bms_overlap(pull_varnos(root, operand), rel->relids) &&
		   get_typtype(exprType(operand)) != TYPTYPE_PSEUDO &&
		   px_can_compute_ahead(operand);
}

/* Returns the operand that could be lifted, or NULL. */
static Node *
find_operand(PlannerInfo *root, const RelOptInfo *rel, const Expr *clause)
{
	List *operands = IsA(clause, OpExpr) || IsA(clause, ScalarArrayOpExpr)
						 ? px_operands_of(clause)
						 : NIL;

	for (int side = 0; side < 2 && list_length(operands) == 2; side++)
	{
		if (can_lift(root, rel, list_nth(operands, side)) &&
			bms_overlap(pull_varnos(root, list_nth(operands, 1 - side)), rel->relids))
			return list_nth(operands, side);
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

static AttrNumber
column_for_any(const Node *closed)
{
	const Var *column;
	const Param *param;

	return px_is_bare_equality(closed, &column, &param) &&
				   identifies_key(getBaseType(column->vartype), param->paramtype)
			   ? column->varattno
			   : InvalidAttrNumber;
}

static bool
is_same_on_any_server(const RelOptInfo *rel, Node *operand)
{
	PxNeeds needs = px_examine_closed(rel, operand, NIL, NULL).needs;

	return needs.culprit == NULL && needs.extensions == NIL && !needs.uses_order &&
		   !needs.portability.needs_locale && !needs.portability.needs_version &&
		   needs.portability.zones == NIL;
}

/* "is_alone" says that no other condition of the scan depends on the driving row. */
static bool
is_worth_lifting(PlannerInfo *root, RelOptInfo *rel, const PxKeyed *keyed, Node *operand,
				 bool is_alone)
{
	/* What stock sends gains only from ANY.  The shard would have computed it. */
	if (keyed->place == PX_REMOTE)
		return is_alone && is_same_on_any_server(rel, operand);

	/* An InitPlan cannot be run on trial. */
	if (px_reads_init_plan(root, operand))
		return false;

	/* Another condition may be there to keep it from failing, unless it is hashed. */
	return restriction_is_securely_promotable(keyed->original, rel) &&
		   (is_alone || OidIsValid(keyed->original->hashjoinoperator) ||
			!(px_expression_hazards(operand) & PX_HAZARD_FAILS));
}

/*
 * Could it fail on a row that stock rules out first?  A join's pull hashes its rows
 * before any local condition, and no fallback applies one that cannot be computed twice.
 */
static bool
may_lose_its_guard(RelOptInfo *rel, const PxKeyed *keyed)
{
	List *guards = extract_actual_clauses(px_filters_of(rel)->local, false);
	bool is_join = !list_member_ptr(rel->baserestrictinfo, keyed->original);

	if (!keyed->may_fail)
		return false;
	guards = list_delete_ptr(guards, keyed->original->clause);
	return px_rel(rel)->subtree != NULL ||
		   !restriction_is_securely_promotable(keyed->original, rel) ||
		   (guards != NIL && (is_join || !px_can_compute_ahead((Node *) guards)));
}

/* Only a plan that has premises can try a value before it is run. */
static bool
can_compute_args(const RelOptInfo *rel, const PxClosed *closed)
{
	ListCell *lc;

	foreach(lc, px_obstacle_to_premises(rel) != NULL ? closed->args : NIL)
	{
		if (!IsA(lfirst(lc), Param) && px_is_value(lfirst(lc)))
			return false;
	}
	return true;
}

/* For one that stock applies here.  A table's is checked when its keys are first sent. */
static bool
can_send(RelOptInfo *rel, const PxKeyed *keyed, const PxClosed *closed, List **premises)
{
	const PxSubtree *subtree = px_rel(rel)->subtree;

	return keyed->described->needs != PX_AGREE_NEVER &&
		   !px_filters_of(rel)->has_volatile && !may_lose_its_guard(rel, keyed) &&
		   can_compute_args(rel, closed) &&
		   (subtree == NULL || (px_obstacle_to_premises(rel) == NULL &&
								px_outputs_reach_tables(subtree, closed->columns) &&
								px_assume(rel, closed, premises) == NULL));
}

/* Returns a condition that depends on the driving row, as the keyed query has it. */
static Node *
classify(PlannerInfo *root, RelOptInfo *rel, RestrictInfo *condition, bool is_alone,
		 PxKeys *keys)
{
	bool is_join = !list_member_ptr(rel->baserestrictinfo, condition);
	int rewrite = px_rewrite_number(condition->clause);
	PxKeyed keyed = {condition, list_member_ptr(px_filters_of(rel)->as_stock, condition)
									? PX_REMOTE
									: PX_LOCAL};
	Node *operand = find_operand(root, rel, condition->clause);
	PxClosed closed;

	/* A member's own query has such a condition, and no other could do without it. */
	if (px_rel(rel)->subtree != NULL && keyed.place == PX_REMOTE)
	{
		keys->is_batched = true;
		return (Node *) condition->clause;
	}
	if (operand != NULL && is_worth_lifting(root, rel, &keyed, operand, is_alone))
		keyed.operands = list_make1(operand);
	closed = px_examine_closed(rel, (Node *) condition->clause, keyed.operands, NULL);
	keyed.described = px_describe_condition(rel, &closed, keyed.place);
	keyed.may_fail = px_closed_may_fail(&closed);
	if (keyed.place == PX_LOCAL && !can_send(rel, &keyed, &closed, &keys->premises))
		return (Node *) condition->clause;

	keys->keyed =
		lappend(keys->keyed, memcpy(palloc(sizeof(PxKeyed)), &keyed, sizeof(PxKeyed)));
	keys->columns = list_concat_unique_int(keys->columns, closed.columns);
	keys->rewrite = Max(keys->rewrite, rewrite);
	keys->njoined += is_join || rewrite > 0;
	keys->is_insecure |= is_join && !restriction_is_securely_promotable(condition, rel);
	keys->any_column =
		list_length(keys->keyed) == 1 ? column_for_any(closed.expr) : InvalidAttrNumber;

	/* Stock computes it only once a remote row has come that far. */
	if (keyed.place == PX_LOCAL &&
		(px_expression_hazards((Node *) keyed.operands) & PX_HAZARD_FAILS))
		keys->key_demand = PX_POSSIBLE;
	return closed.expr;
}

static uint32
shape_of_query(Query *query, const List *tables)
{
	uint32 shape = 0;
	const ListCell *lc;

	hash_shape((Node *) list_make2(query->jointree, query->targetList), &shape);
	foreach(lc, tables)
		shape = hash_combine(shape, lfirst_oid(lc));
	return shape;
}

/* Sorts the conditions, all RestrictInfos, that a scan of the relation is to apply. */
PxKeys *
px_find_keys(PlannerInfo *root, RelOptInfo *rel, List *conditions)
{
	const PxRel *px = px_rel(rel);
	PxKeys *keys = palloc(sizeof(PxKeys));
	List *varying = NIL;
	ListCell *lc;

	*keys = (PxKeys){.key_demand = PX_CERTAIN};
	if (px->obstacle != NULL)
		return keys;
	foreach(lc, conditions)
	{
		RestrictInfo *condition = lfirst(lc);

		if (!condition->pseudoconstant &&
			px_varies(root, rel, (Node *) condition->clause))
			varying = lappend(varying, condition);
	}
	keys->is_batched = px_varies(root, rel, (Node *) px->args);
	if (varying == NIL && !keys->is_batched)
		return keys;
	if (px->subtree != NULL)
		keys->shape = shape_of_query(px->subtree->query, px->tables);
	foreach(lc, conditions)
	{
		RestrictInfo *condition = lfirst(lc);
		uint32 hash = 0;

		hash_shape(list_member_ptr(varying, condition)
					   ? classify(root, rel, condition, list_length(varying) == 1, keys)
					   : (Node *) condition->clause,
				   &hash);

		/* Summed, as paths and plans have the conditions in different orders. */
		keys->shape += condition->pseudoconstant ? 0 : hash;
	}
	keys->is_batched |= keys->keyed != NIL;
	return keys;
}
