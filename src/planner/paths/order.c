/*
 * order.c
 *	  Finds how a shard can sort a relation's rows as we would.
 *
 * The two orders can differ by a column's real type or by a locale, so a sort key that is
 * sent has premises.  The exception is a sort that postgres_fdw would send for a LIMIT.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "deparse/stock.h"
#include "planner/paths/filter.h"
#include "planner/paths/order.h"
#include "planner/paths/place.h"
#include "side_effects.h"

static SortGroupClause *
make_clause(const PathKey *key, Oid type)
{
	SortGroupClause *clause = makeNode(SortGroupClause);

	clause->sortop =
		get_opfamily_member(key->pk_opfamily, type, type, (int16) px_strategy_of(key));
	clause->eqop =
		get_opfamily_member(key->pk_opfamily, type, type, BTEqualStrategyNumber);
	clause->nulls_first = key->pk_nulls_first;
	return clause;
}

/*
 * Otherwise a key that could fail is not meant for every row that the shard would sort.
 */
static bool
has_only_final_rows(const RelOptInfo *rel)
{
	const PxRel *px = px_rel(rel);

	return px->subtree == NULL && px_filters_of(rel)->local == NIL &&
		   px->root->qual_security_level == 0 &&
		   bms_membership(px->root->all_baserels) == BMS_SINGLETON;
}

static bool
add_key(const RelOptInfo *rel, const PathKey *key, PxOrder *order)
{
	PlannerInfo *root = px_rel(rel)->root;
	const EquivalenceMember *member = find_computable_ec_member(
		root, key->pk_eclass, rel->reltarget->exprs, rel->relids, false);
	Node *expr = member ? (Node *) member->em_expr : NULL;
	SortGroupClause *clause;
	PxClosed closed;

	if (member == NULL || key->pk_eclass->ec_has_volatile ||
		expression_returns_set(expr) ||
		!bms_equal(pull_varnos(root, expr), rel->relids) ||
		!bms_is_empty(px_exec_params_of(expr)))
		return false;
	clause = make_clause(key, member->em_datatype);
	order->keys = lappend(order->keys, expr);
	order->clauses = lappend(order->clauses, clause);
	if (!OidIsValid(clause->sortop))
		return false;
	if (order->is_as_stock)
		return px_stock_would_send((Node *) list_make2(expr, clause), rel->relids,
								   rel->serverid) &&
			   (!(px_expression_hazards(expr) & PX_HAZARD_FAILS) ||
				has_only_final_rows(rel));
	closed = px_examine_closed(rel, expr, NIL, clause);
	return !closed.needs.portability.needs_time_zone &&
		   (!px_closed_may_fail(&closed) || has_only_final_rows(rel)) &&
		   px_assume(rel, &closed, &order->premises) == NULL;
}

static PxOrder
try_order(const RelOptInfo *rel, const List *pathkeys, bool as_stock)
{
	PxOrder order = {pathkeys, .is_as_stock = as_stock};
	const ListCell *lc;

	foreach(lc, pathkeys)
	{
		if (!add_key(rel, lfirst(lc), &order))
			return (PxOrder){pathkeys};
	}
	return order;
}

/* A scan that locks is always sorted there for a LIMIT, or it would lock every row. */
static bool
sorts_as_stock(const RelOptInfo *rel)
{
	const PxRel *px = px_rel(rel);
	const PlannerInfo *root = px->root;
	int table;

	if (px->subtree != NULL || root->parse->limitCount == NULL ||
		root->sort_pathkeys == NIL ||
		!bms_get_singleton_member(root->all_baserels, &table))
		return false;
	return root->parse->rowMarks != NIL ||
		   ((px->exclusion != NULL || px_sends_all_as_stock(rel)) &&
			px_stock_sorts_for_limit(root->parse, root->simple_rel_array[table]->rows));
}

/* The result has all of the keys, or none.  It is remembered for the relation's plan. */
PxOrder
px_find_order(const RelOptInfo *rel, const List *pathkeys)
{
	PxOrder *order = &px_rel(rel)->order;

	if (pathkeys == NIL)
		return (PxOrder){0};
	if (order->of == pathkeys)
		return *order;
	*order = sorts_as_stock(rel) ? try_order(rel, pathkeys, true) : (PxOrder){pathkeys};
	if (order->keys == NIL && px_obstacle_to_premises(rel) == NULL)
		*order = try_order(rel, pathkeys, false);
	return *order;
}
