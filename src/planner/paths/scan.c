/*
 * scan.c
 *	  Has postgres_fdw make a ForeignScan, and describes it for batching.
 *
 * All remote SQL starts as postgres_fdw's own.  It deparses up to three queries:
 * stock's, which the ForeignScan keeps as the fallback; the one that sends every keyed
 * condition; and the one that sends none.
 *
 * Only core can turn an outer column into a parameter, and it does so only in a
 * ForeignScan's own fields.  So the keyed query's parameters ride at the end of
 * fdw_exprs until the plan is finished.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "fdw/locking.h"
#include "planner/paths/locks.h"
#include "planner/paths/order.h"

#include "fdw/private.h"
#include "side_effects.h"
#include "planner/analyze/tree.h"
#include "planner/paths/cost.h"
#include "planner/paths/place.h"
#include "planner/paths/pushdown.h"
#include "planner/paths/scan.h"
#include "planner/paths/template.h"
#include "planner/scope/reasons.h"
#include "remote/values.h"

/* The arguments of GetForeignPlan, and the keys found among its conditions. */
typedef struct Order
{
	PlannerInfo *root;
	RelOptInfo *rel;
	Oid table;
	ForeignPath *path;
	List *tlist;
	List *conditions;
	const PxKeys *keys;
} Order;

static int
position_in(const List *list, const void *node)
{
	const ListCell *lc;

	foreach(lc, list)
	{
		if (equal(lfirst(lc), node))
			return foreach_current_index(lc);
	}
	elog(ERROR, "postgres_fdw did not send a condition that it can send");
}

static const PxKeyed *
find_keyed(const PxKeys *keys, const RestrictInfo *condition)
{
	ListCell *lc;

	foreach(lc, keys->keyed)
	{
		if (((PxKeyed *) lfirst(lc))->original == condition)
			return lfirst(lc);
	}
	return NULL;
}

typedef enum Sending
{
	SEND_AS_STOCK,
	SEND_ALL_KEYS,
	SEND_NO_KEYS
} Sending;

/* The result fetches the columns of the keyed conditions that it leaves out. */
static ForeignScan *
deparse(const Order *order, Sending sending)
{
	Bitmapset **fetched = px_fetched_columns(order->rel);
	Bitmapset *usual = *fetched;
	List *conditions = NIL;
	ForeignScan *plan;
	ListCell *lc;

	*fetched = bms_copy(usual);
	foreach(lc, list_difference_ptr(order->conditions, order->keys->kept_local))
	{
		const PxKeyed *keyed = find_keyed(order->keys, lfirst(lc));

		if (keyed == NULL || (sending == SEND_AS_STOCK && keyed->place == PX_REMOTE))
			conditions = lappend(conditions, lfirst(lc));
		else if (sending == SEND_ALL_KEYS)
			conditions = lappend(conditions, keyed->sent);
		else
			pull_varattnos((Node *) keyed->original->clause, order->rel->relid, fetched);
	}
	plan = px_rel(order->rel)
			   ->stock->GetForeignPlan(order->root, order->rel, order->table, order->path,
									   order->tlist, conditions, NULL);
	*fetched = usual;
	return plan;
}

/* Stock applies a table's own conditions before those of a join, whatever they cost. */
static List *
in_stock_order(const Order *order)
{
	List *joins = list_difference_ptr(order->conditions, order->rel->baserestrictinfo);

	return list_concat(list_difference_ptr(order->conditions, joins), joins);
}

/*
 * Completes stock's scan with the conditions that were withheld from postgres_fdw.
 *
 * Those that the keyed query sends are applied only by the fallback.  Whether they
 * get to raise an error depends on what stock applies before them, so the fallback
 * applies that too, if doing so twice cannot be noticed.
 */
static void
add_local_conditions(const Order *order, ForeignScan *plan)
{
	List *local = NIL;
	List *rechecked = NIL;
	bool has_moved = false;
	bool lacks_guard = false;
	ListCell *lc;

	foreach(lc, in_stock_order(order))
	{
		RestrictInfo *condition = lfirst(lc);
		const PxKeyed *keyed = find_keyed(order->keys, condition);
		Node *clause = (Node *) condition->clause;

		if (list_member_ptr(plan->scan.plan.qual, clause) ||
			list_member_ptr(order->keys->kept_local, condition))
		{
			local = lappend(local, clause);
			if (!px_can_compute_ahead(clause))
				lacks_guard = true;
			else if (!lacks_guard || !(px_expression_hazards(clause) & PX_HAZARD_FAILS))
				rechecked = lappend(rechecked, clause);
		}
		else if (keyed != NULL && keyed->place == PX_LOCAL)
		{
			has_moved = true;
			rechecked = lappend(rechecked, clause);
		}
	}
	plan->scan.plan.qual = local;
	if (has_moved)
		plan->fdw_recheck_quals = list_concat(plan->fdw_recheck_quals, rechecked);
}

static PxQueryPlan *
describe_query(const ForeignScan *query, const List *all_params, PxLocking locking)
{
	char *sql = px_cut_locking_clause(px_scan_sql(query), locking);
	PxQueryPlan *described = px_make_node(PxQueryPlan);
	ListCell *lc;

	if (sql == NULL)
		elog(ERROR, "postgres_fdw did not lock rows that it must");
	described->sql = (Node *) makeString(sql);
	described->attrs = px_scan_attrs(query);
	foreach(lc, query->fdw_exprs)
		described->params =
			lappend_int(described->params, position_in(all_params, lfirst(lc)));
	return described;
}

static void
describe_conditions(const Order *order, const ForeignScan *plan, PxAccessPlan *access)
{
	List *originals = NIL;
	ListCell *lc;

	foreach(lc, order->keys->keyed)
	{
		const PxKeyed *keyed = lfirst(lc);
		PxConditionPlan *condition =
			px_describe_condition(order->rel, keyed->sent->clause, keyed->place);

		condition->position =
			position_in(plan->fdw_recheck_quals, keyed->original->clause);
		access->conditions = lappend(access->conditions, condition);
		access->may_fail |=
			(px_expression_hazards((Node *) keyed->sent->clause) & PX_HAZARD_FAILS) != 0;
		originals = lappend(originals, keyed->original);
	}
	access->whole_fraction = px_pull_fraction(order->root, order->rel, originals);
}

static bool
all_are_at(const PxKeys *keys, PxPlace place)
{
	ListCell *lc;

	foreach(lc, keys->keyed)
	{
		if (((PxKeyed *) lfirst(lc))->place != place)
			return false;
	}
	return true;
}

/* Leaves "whole" NULL if the keyed conditions cannot be applied afterwards. */
static void
describe_whole_table(const Order *order, const ForeignScan *stock,
					 const ForeignScan *keyed, PxAccessPlan *access)
{
	const ForeignScan *whole;

	if (order->keys->keyed == NIL || access->has_limit)
		return;
	whole = all_are_at(order->keys, PX_LOCAL) ? stock : deparse(order, SEND_NO_KEYS);
	if (px_varies(order->root, order->rel, (Node *) whole->fdw_exprs))
		return;
	access->whole = describe_query(whole, keyed->fdw_exprs, access->locking);
	access->any_column = order->keys->any_column;
}

/* A join that locks rows has an obstacle, and an aggregate cannot. */
static PxLocking
locking_of(const Order *order)
{
	return IS_SIMPLE_REL(order->rel) ? px_locking_of(order->root, order->rel)
									 : PX_NO_LOCK;
}

/* Returns NULL if nothing that the keyed query is sent changes with a driving row. */
static PxAccessPlan *
describe_access(const Order *order, ForeignScan *plan, const ForeignScan *keyed)
{
	PxAccessPlan *access = px_make_node(PxAccessPlan);
	List *params = NIL;
	ListCell *lc;

	foreach(lc, keyed->fdw_exprs)
	{
		params = lappend(params, px_unlift(order->keys, lfirst(lc)));
		if (px_varies(order->root, order->rel, lfirst(lc)))
			access->key_params =
				lappend_int(access->key_params, foreach_current_index(lc));
	}
	if (access->key_params == NIL)
		return NULL;

	access->tables = px_rel(order->rel)->tables;
	access->locking = locking_of(order);
	access->keyed = describe_query(keyed, keyed->fdw_exprs, access->locking);
	access->nsent = list_length(plan->fdw_recheck_quals);
	access->shape = order->keys->shape;
	access->key_demand = order->keys->key_demand;
	access->has_limit = px_path_has_limit(order->path);
	access->is_grouped = IS_UPPER_REL(order->rel);
	access->is_ordered = order->path->path.pathkeys != NIL;
	if (order->keys->keyed != NIL)
	{
		describe_whole_table(order, plan, keyed, access);
		add_local_conditions(order, plan);
		describe_conditions(order, plan, access);
	}
	if (plan->scan.plan.qual == NIL && !access->has_limit)
		access->bound = px_row_bound(order->root, order->rel, &order->path->path);
	plan->fdw_exprs = list_concat_copy(plan->fdw_exprs, params);
	return access;
}

/*
 * In a batch a key is a column of an outer query.  An aggregate that reads nothing
 * else would become that query's aggregate.
 */
static bool
aggregates_only_keys(Node *node, void *arg)
{
	const Order *order = arg;

	if (node == NULL)
		return false;
	if (IsA(node, Aggref))
	{
		Node *inputs =
			(Node *) list_make2(((Aggref *) node)->args, ((Aggref *) node)->aggfilter);

		return !contain_var_clause(inputs) && px_varies(order->root, order->rel, inputs);
	}
	return expression_tree_walker(node, aggregates_only_keys, arg);
}

static bool
has_one_row(const Order *order)
{
	const Query *query = order->root->parse;

	return (IS_UPPER_REL(order->rel) && query->groupClause == NIL &&
			query->groupingSets == NIL) ||
		   (px_path_has_limit(order->path) &&
			px_limits_to_one_row(query->limitCount, query->limitOption));
}

/* GetForeignPlan.  Every scan that it returns can be found in the scope. */
ForeignScan *
px_make_foreign_scan(PlannerInfo *root, RelOptInfo *rel, Oid table, ForeignPath *path,
					 List *tlist, List *conditions, Plan *outer_plan)
{
	const PxRel *px = px_rel(rel);
	PxKeys no_keys = {0};
	Order order = {root, rel, table, path, tlist, conditions, &no_keys};
	PxScan scan = {.rel = px, .is_partition = IS_OTHER_REL(rel)};

	if (px->obstacle == NULL && !IS_SIMPLE_REL(rel))
		order.keys = px_opaque_keys(root, rel);
	else if (px->obstacle == NULL)
	{
		if (px_scan_from_template(root, rel, path, tlist, conditions, &scan))
		{
			px_describe_order(root, rel, path->path.pathkeys, &scan);
			px_remember_scan(px->scope, &scan);
			return scan.plan;
		}
		order.keys = px_find_keys(root, rel, conditions);
	}

	if (order.keys->keyed != NIL)
	{
		scan.plan = deparse(&order, SEND_AS_STOCK);
		scan.access = describe_access(&order, scan.plan, deparse(&order, SEND_ALL_KEYS));
		Assert(scan.access != NULL);
	}
	else
	{
		int level = px_print_portably(rel);

		scan.plan = px->stock->GetForeignPlan(root, rel, table, path, tlist, conditions,
											  outer_plan);
		px_reset_transmission_modes(level);
		if (px->obstacle == NULL)
			scan.access = describe_access(&order, scan.plan, scan.plan);
	}
	scan.has_limit = px_path_has_limit(path);
	scan.has_one_row = has_one_row(&order);
	scan.is_joined = order.keys->keyed != NIL
						 ? order.keys->njoined == list_length(order.keys->keyed)
						 : px->is_moved && path->path.param_info != NULL;
	scan.rewrite = order.keys->rewrite;
	px_describe_order(root, rel, path->path.pathkeys, &scan);
	px_remember_scan(px->scope, &scan);

	if (scan.access != NULL && IS_UPPER_REL(rel) &&
		aggregates_only_keys(
			(Node *) list_make2(root->processed_tlist, root->parse->havingQual), &order))
		px_decline(&scan, PX_AGGREGATE_OF_KEY);
	if (scan.access != NULL && px->obstacle == NULL)
		px_keep_template(root, rel, path, conditions, &scan);
	return scan.plan;
}
