/*
 * paths.c
 *	  Makes the paths of foreign tables and of the members of subtrees.
 *
 * They are ordinary ForeignPaths, so core builds parameterized Appends and run-time
 * pruning from them.  One that depends on a driving row costs what a key costs in a
 * batch, and any other what it takes to pull the rows.
 */
#include "postgres.h"

#include "foreign/foreign.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "planner/paths/cost.h"
#include "planner/paths/filter.h"
#include "planner/paths/order.h"
#include "planner/paths/paths.h"
#include "planner/paths/place.h"
#include "planner/scope/scope.h"
#include "pushdown/assumption.h"
#include "reasons.h"
#include "remote/builtins.h"
#include "settings.h"

/* What it costs to check that a shard sorts as we do. */
#define COST_OF_CHECK 30

/*
 * An estimate of few rows is no reason to fetch them all, and sort them here for a LIMIT.
 */
#define LIMIT_FACTOR 0.45

/* The names of the table's columns, or NULL if EXPLAIN is not to say. */
static const char *
name_columns(const RelOptInfo *rel, const List *columns)
{
	const char *names = NULL;
	const ListCell *lc;

	foreach(lc, px_explain_skipped ? columns : NIL)
	{
		const char *name = quote_identifier(get_rte_attribute_name(
			linitial(px_rel(rel)->level->rtable), (AttrNumber) lfirst_int(lc)));

		names = names ? psprintf("%s, %s", names, name) : name;
	}
	return names;
}

static bool
is_probed_for_existence(const PlannerInfo *root, const RelOptInfo *rel)
{
	Relids table = rel->top_parent_relids ? rel->top_parent_relids : rel->relids;
	ListCell *lc;

	foreach(lc, root->join_info_list)
	{
		const SpecialJoinInfo *join = lfirst(lc);

		if ((join->jointype == JOIN_SEMI || join->jointype == JOIN_ANTI) &&
			bms_equal(join->syn_righthand, table))
			return true;
	}
	return false;
}

/* Why the join's conditions would give no keys, should that be so. */
static const char *
obstacle_to_join(PlannerInfo *root, const RelOptInfo *rel, const ParamPathInfo *params)
{
	if (px_volatile_filter(rel) != NULL)
		return px_because(PX_VOLATILE_FILTER,
						  px_print_condition(root, px_volatile_filter(rel)));
	return px_because(
		PX_NOT_SHIPPABLE,
		px_print_condition(root, (Node *) make_ands_explicit(extract_actual_clauses(
									 params->ppi_clauses, false))));
}

/* Returns why the keyed conditions of a table cannot be sent, or NULL. */
static const char *
obstacle_to_sending(const RelOptInfo *rel, const PxKeys *keys)
{
	const PxTableFacts *facts = px_rel(rel)->subtree == NULL ? px_rel(rel)->facts : NULL;
	ListCell *lc;

	foreach(lc, facts != NULL ? keys->keyed : NIL)
	{
		const PxConditionPlan *condition = ((PxKeyed *) lfirst(lc))->described;
		Oid missing;

		if (condition->place == PX_REMOTE || px_condition_holds(facts, condition))
			continue;
		missing = px_missing_builtin(facts->major, condition->functions);
		return OidIsValid(missing)
				   ? px_because(PX_NEWER_FUNCTION, get_func_name(missing))
				   : px_because(PX_MISDECLARED, name_columns(rel, condition->columns));
	}
	return NULL;
}

static const PxKeys *
keys_for(PlannerInfo *root, RelOptInfo *rel, const ParamPathInfo *params)
{
	return px_find_keys(
		root, rel,
		list_concat_copy(rel->baserestrictinfo, params ? params->ppi_clauses : NIL));
}

/* The same for the keys that the table's own conditions hold. */
const char *
px_obstacle_to_own_keys(PlannerInfo *root, RelOptInfo *rel)
{
	return px_rel(rel)->facts != NULL && px_filters_of(rel)->local != NIL
			   ? obstacle_to_sending(rel, keys_for(root, rel, NULL))
			   : NULL;
}

/* Why the relation can be sent no batch, whatever its keys; or NULL. */
const char *
px_obstacle_to_batches(const RelOptInfo *rel)
{
	const PxRel *px = px_rel(rel);

	if (px->facts != NULL && px->facts->kind == PX_VOLATILE_RELATION &&
		(!px->facts->is_foreign || px->subtree != NULL))
		return px_because(PX_VOLATILE_VIEW, px->declared.name);
	return px_obstacle_in_domains((Node *) rel->reltarget->exprs);
}

/* A path that costs nothing as yet.  A member has its share of the subtree's rows. */
Path *
px_make_bare_path(RelOptInfo *rel, ParamPathInfo *params)
{
	const PxSubtree *subtree = px_rel(rel)->subtree;
	Path *path = &makeNode(ForeignPath)->path;

	path->pathtype = T_ForeignScan;
	path->parent = rel;
	path->pathtarget = rel->reltarget;
	path->param_info = params;
	path->rows = params ? params->ppi_rows /
							  (subtree ? list_length(subtree->placement.members) : 1)
						: rel->rows;
	return path;
}

/* The rows that the relation returns for a key that reaches it. */
static double
rows_of_key(PlannerInfo *root, const Path *path, const PxKeys *keys)
{
	return path->rows * (px_rel(path->parent)->subtree
							 ? px_pruning_factor(root, path->parent, keys)
							 : 1);
}

static void
cost_as_correlated(PlannerInfo *root, Path *path, const PxKeys *keys)
{
	RelOptInfo *rel = path->parent;
	PxRel *px = px_rel(rel);
	double rows = rows_of_key(root, path, keys);
	int bound = px_filters_of(rel)->local == NIL ? px_row_bound(root, path->pathkeys) : 0;

	path->total_cost = px_cost_of_key(
		root, rel, keys, bound > 0 ? Min(rows, bound) : rows, PX_DEFAULT_BATCH_SIZE);
	path->startup_cost =
		bound > 0 ? path->total_cost
				  : px_cost_of_key(root, rel, keys, Min(rows, 1), PX_DEFAULT_BATCH_SIZE);
	if (keys->rewrite > 0)
		px->pull_cost = px_cost_of_pull(root, rel, keys);
	px_note_correlated(px->scope, linitial_oid(px->tables));
}

/* An EXISTS is planned twice: correlated, and then to be pulled and hashed. */
static void
cost_as_pull(PlannerInfo *root, Path *path)
{
	PxRel *px = px_rel(path->parent);
	Oid table = linitial_oid(px->tables);
	Cost locks = px_cost_of_needless_locks(root, path->parent);

	path->startup_cost = px_cost_of_first_row(path->parent) + locks;
	path->total_cost = px_cost_of_pull(root, path->parent, NULL) + locks;
	if (root->parent_root == NULL || px->obstacle != NULL)
		return;
	if (px_was_correlated(px->scope, table))
	{
		px->pull_reason = PX_PULL_IS_CHEAPER;
		px_note_hashed(px->scope, table);
	}
	else if (px_reason_for_any_bar(px->scope, table) != NULL)
		px->pull_reason = px_reason_for_any_bar(px->scope, table);
}

/* A batch's table is checked in any case. */
static void
add_cost_of_sort(const PlannerInfo *root, Path *path, const PxKeys *keys)
{
	Cost check =
		keys->is_batched || px_find_order(path->parent, path->pathkeys).is_as_stock
			? 0
			: COST_OF_CHECK;

	if (root->limit_tuples > 0 && bms_membership(root->all_baserels) == BMS_SINGLETON)
	{
		path->startup_cost *= LIMIT_FACTOR;
		path->total_cost *= LIMIT_FACTOR;
		return;
	}
	path->startup_cost += check;
	path->total_cost += check + path->rows * cpu_tuple_cost;
}

/*
 * The path that no join drives, where "params" are for the relation's lateral references.
 * Returns NULL if the shard cannot give that order.
 */
Path *
px_make_path(PlannerInfo *root, RelOptInfo *rel, ParamPathInfo *params, List *pathkeys)
{
	const PxKeys *keys;
	Path *path;

	if (pathkeys != NIL && px_find_order(rel, pathkeys).keys == NIL)
		return NULL;
	keys = keys_for(root, rel, params);
	path = px_make_bare_path(rel, params);
	path->pathkeys = pathkeys;
	if (keys->is_batched)
		cost_as_correlated(root, path, keys);
	else
		cost_as_pull(root, path);
	if (pathkeys != NIL)
		add_cost_of_sort(root, path, keys);
	return path;
}

/*
 * A path that a join sends keys to.  Returns NULL, with the reason noted, if it cannot.
 */
Path *
px_make_joined_path(PlannerInfo *root, RelOptInfo *rel, ParamPathInfo *params)
{
	PxRel *px = px_rel(rel);
	const PxKeys *keys = keys_for(root, rel, params);
	const char *obstacle = obstacle_to_sending(rel, keys);
	Path *path = px_make_bare_path(rel, params);
	double rows = rows_of_key(root, path, keys);

	if (keys->njoined == 0 || keys->is_insecure)
	{
		if (px_reason_is(px->pull_reason, PX_NO_KEYS))
			px->pull_reason = obstacle_to_join(root, rel, params);
		return NULL;
	}
	if (obstacle != NULL)
	{
		px->pull_reason = obstacle;
		return NULL;
	}
	px->pull_reason = px_lacks_index(rel, keys)
						  ? px_because(PX_NO_INDEX, name_columns(rel, keys->columns))
						  : PX_PULL_IS_CHEAPER;
	path->rows = rows / px_pruning_factor(root, rel, keys);
	path->startup_cost = path->total_cost =
		px_cost_of_key(root, rel, keys, is_probed_for_existence(root, rel) ? 1 : rows,
					   px_fewest_rows(root, params->ppi_req_outer, rel));
	return path;
}

/*
 * May a join send the table one key at a time, since it takes no batches?  postgres_fdw
 * does so only under use_remote_estimate, and it can change the rows that are locked, or
 * those of a misdeclared column.
 */
bool
px_looks_rows_up(const RelOptInfo *rel)
{
	const PxRel *px = px_rel(rel);

	return px->obstacle != NULL && px->declared.asks_for_estimates &&
		   px->subtree == NULL && px->root->qual_security_level == 0;
}

/* The path for that.  Returns NULL if postgres_fdw would send none of the conditions. */
Path *
px_make_lookup_path(RelOptInfo *rel, ParamPathInfo *params)
{
	Path *path = px_make_bare_path(rel, params);
	List *sent = NIL;
	ListCell *lc;

	foreach(lc, params->ppi_clauses)
	{
		if (px_is_sent_as_stock(rel, lfirst(lc)))
			sent = lappend(sent, lfirst_node(RestrictInfo, lc)->clause);
	}
	if (sent == NIL)
		return NULL;
	path->startup_cost = path->total_cost = px_cost_of_lookup(
		rel, px_columns_in((Node *) sent, px_rel(rel)->varno), path->rows);
	return path;
}
