/*
 * place.c
 *	  Answers the question of place: when may a shard evaluate what stock does here?
 *
 * A filter, a sort key or a batch sends what stock computes locally, and a pull applies
 * locally what stock sends.  Either is right only if both servers would give the same
 * result.  This says what must be true of the shard for that, and the executor checks it
 * against what the survey has found.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/restrictinfo.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "exprs.h"
#include "planner/paths/place.h"
#include "planner/scope/rel.h"
#include "pushdown/assumption.h"
#include "side_effects.h"

/* A query with no clauses, on a table like that one or on a subtree's outputs. */
Query *
px_make_level(const RangeTblEntry *model)
{
	RangeTblEntry *rte = px_make_unused_entry();
	Query *level = px_make_select();

	if (model->rtekind == RTE_RELATION)
		rte->rtekind = RTE_RELATION;
	rte->relid = model->relid;
	rte->eref = model->eref;
	level->rtable = list_make1(rte);
	level->jointree->fromlist = list_make1(px_make_from_item(1));
	return level;
}

/* Returns a closed copy of the expression, for the relation's level. */
Node *
px_close(const RelOptInfo *rel, Node *expr, bool as_stock, PxParameters *parameters)
{
	parameters->own = rel->relids;
	expr = as_stock ? px_parameterize_as_stock(expr, parameters)
					: px_parameterize(expr, parameters);
	ChangeVarNodes(expr, px_rel(rel)->varno, 1, 0);
	return expr;
}

static List *
add_columns(List *columns, Node *expr, int varno)
{
	Bitmapset *read = NULL;
	int member = InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber;

	pull_varattnos(expr, varno, &read);
	while ((member = bms_next_member(read, member)) >= 0)
		columns =
			list_append_unique_int(columns, member + FirstLowInvalidHeapAttributeNumber);
	return columns;
}

/* The numbers of the relation's user columns that the expression reads. */
List *
px_columns_in(Node *expr, int varno)
{
	return add_columns(NIL, expr, varno);
}

/*
 * The operands become parameters.  "order" is NULL unless rows are sorted by the value.
 */
PxClosed
px_examine_closed(const RelOptInfo *rel, Node *expr, List *operands,
				  const SortGroupClause *order)
{
	PxParameters parameters = {.operands = operands};
	Node *closed = px_close(rel, expr, false, &parameters);
	Query *level = px_rel(rel)->level;

	return (PxClosed){closed, parameters.args, add_columns(NIL, closed, 1),
					  order ? px_examine_order(closed, order, level)
							: px_examine_for_level(closed, level)};
}

/* Could the part that the shard computes raise an error? */
bool
px_closed_may_fail(const PxClosed *closed)
{
	return (px_expression_hazards(closed->expr) & PX_HAZARD_FAILS) != 0;
}

/* The time zone bears on how the columns that are fetched are printed. */
static PxPremisePlan *
premise_for_table(const RelOptInfo *rel, const PxClosed *closed)
{
	const PxRel *px = px_rel(rel);
	List *columns = closed->columns;

	if (closed->needs.portability.needs_time_zone)
		columns = add_columns(
			list_copy(columns),
			(Node *) list_make2(rel->reltarget->exprs,
								extract_actual_clauses(rel->baserestrictinfo, false)),
			px->varno);
	return px_make_premise(linitial_oid(px->tables), &closed->needs, columns);
}

/*
 * Adds to the list what must be true of the relation's tables, for their shard to compute
 * the expression.  Returns why that is known not to be, or NULL.
 */
const char *
px_assume(const RelOptInfo *rel, const PxClosed *closed, List **premises)
{
	const PxRel *px = px_rel(rel);
	const char *obstacle = px_obstacle_in_needs(&closed->needs, rel->serverid);
	List *own = NIL;

	if (obstacle == NULL && px->subtree != NULL)
		obstacle = px_find_premises(px->subtree, px->member, &closed->needs,
									closed->columns, &own);
	else if (obstacle == NULL)
	{
		own = list_make1(premise_for_table(rel, closed));
		obstacle = px_obstacle_to_premise(linitial(own), px_user_of_rel(rel));
	}
	if (obstacle != NULL)
		return obstacle;
	px_depend_on_functions(px->root->glob, closed->needs.functions);
	*premises = list_concat(*premises, own);
	return NULL;
}

/* Takes "column = parameter" apart, with either operand first, if that is what it is. */
bool
px_is_bare_equality(const Node *closed, const Var **column, const Param **param)
{
	const OpExpr *op = (const OpExpr *) closed;

	if (!IsA(closed, OpExpr) || list_length(op->args) != 2 ||
		op->opno >= FirstGenbkiObjectId)
		return false;
	for (int side = 0; side < 2; side++)
	{
		*column = (Var *) px_without_relabel(list_nth(op->args, side));
		*param = list_nth(op->args, 1 - side);
		if (IsA(*column, Var) && (*column)->varattno > 0 && IsA(*param, Param))
			return op->inputcollid == (*column)->varcollid &&
				   op_hashjoinable(op->opno, exprType(linitial(op->args)));
	}
	return false;
}

/*
 * Describes a condition that holds a key, and that stock evaluates at that place.
 *
 * A key that the shard rejects goes to the scan's own query.  But a pull would accept one
 * that stock fails on.  A name brings its collation, which may conflict with another.
 */
PxConditionPlan *
px_describe_condition(const RelOptInfo *rel, const PxClosed *closed, PxPlace place)
{
	const PxNeeds *needs = &closed->needs;
	const Var *column;
	const Param *param;
	bool is_bare = px_is_bare_equality(closed->expr, &column, &param) &&
				   (param->paramtype != NAMEOID || column->vartype == NAMEOID);
	PxConditionPlan *condition =
		px_make_condition(is_bare ? &(PxNeeds){0} : needs, closed->columns);

	condition->place = place;
	if (px_obstacle_in_needs(needs, rel->serverid) != NULL ||
		needs->portability.needs_time_zone || needs->portability.zones != NIL)
		condition->needs = PX_AGREE_NEVER;
	else if (is_bare)
		condition->needs = place == PX_LOCAL ? PX_AGREE_IN_EQUALITY : PX_AGREE_IN_VALUES;
	return condition;
}
