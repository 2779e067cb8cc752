/*
 * paths.c
 *	  Offers parameterized paths for foreign tables, and corrects postgres_fdw's
 *	  costs so that they can be compared with them.
 *
 * The paths are ordinary ForeignPaths, so core builds parameterized Appends and
 * run-time pruning from them.  A correlated scan is discounted to what a key
 * costs in a batch.  A pull is surcharged to what it really costs, but only if
 * batching could beat it: other plans stay as stock makes them.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "foreign/foreign.h"
#include "nodes/makefuncs.h"
#include "optimizer/cost.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "exclude.h"
#include "exprs.h"
#include "fdw/private.h"
#include "fdw/scan.h"
#include "planner/paths/cost.h"
#include "planner/paths/filter.h"
#include "planner/paths/joins.h"
#include "planner/paths/locks.h"
#include "planner/paths/order.h"
#include "planner/paths/paths.h"
#include "planner/paths/policy.h"
#include "planner/paths/premise.h"
#include "planner/paths/sibling.h"
#include "planner/rewrite/sublink.h"
#include "planner/scope/reasons.h"
#include "remote/builtins.h"
#include "settings.h"

/* The RestrictInfos in the result may be those of a sibling. */
static const PxKeys *
keys_for_costing(PlannerInfo *root, RelOptInfo *rel, List *conditions)
{
	PxKeys *keys = px_find_shared(px_rel(rel)->sharing->keys, root, rel, conditions);

	if (keys == NULL)
	{
		keys = px_find_keys(root, rel, conditions);
		px_share(px_rel(rel)->sharing->keys, root, rel, conditions, keys);
	}
	return keys;
}

static const PxKeys *
keys_for_join(PlannerInfo *root, RelOptInfo *rel, const ParamPathInfo *params)
{
	return keys_for_costing(root, rel,
							list_concat_copy(rel->baserestrictinfo, params->ppi_clauses));
}

/* The names of the table's columns, or NULL if EXPLAIN is not to say. */
static const char *
name_columns(const RelOptInfo *rel, const List *columns)
{
	const char *names = NULL;
	const ListCell *lc;

	foreach(lc, px_explain_skipped ? columns : NIL)
	{
		const char *name = quote_identifier(get_attname(
			linitial_oid(px_rel(rel)->tables), (AttrNumber) lfirst_int(lc), false));

		names = names ? psprintf("%s, %s", names, name) : name;
	}
	return names;
}

/* Returns why the keyed conditions cannot be sent, or NULL. */
static const char *
obstacle_to_sending(const RelOptInfo *rel, const PxKeys *keys)
{
	const PxTableFacts *facts = px_rel(rel)->facts;
	ListCell *lc;

	foreach(lc, facts != NULL ? keys->described : NIL)
	{
		PxConditionPlan *condition = lfirst(lc);
		Oid missing;

		if (px_can_move(facts, list_make1(condition), PX_LOCAL))
			continue;
		missing = px_missing_builtin(facts->major, condition->functions);
		return OidIsValid(missing)
				   ? px_because(PX_NEWER_FUNCTION, get_func_name(missing))
				   : px_because(PX_MISDECLARED, name_columns(rel, condition->columns));
	}
	return NULL;
}

/* Of those of the table's paths that no join drives; NULL if there is none. */
static const Path *
cheapest_pull(const RelOptInfo *rel, List *paths)
{
	return get_cheapest_path_for_pathkeys(paths, NIL, rel->lateral_relids, TOTAL_COST,
										  false);
}

static void
discount_correlated(PlannerInfo *root, RelOptInfo *rel, const PxKeys *keys)
{
	PxRel *px = px_rel(rel);
	List *paths = px_take_paths(rel);
	const Path *cheapest = cheapest_pull(rel, paths);
	ListCell *lc;

	px->discount = px_cost_of_key(root, rel, keys, rel->rows, PX_DEFAULT_BATCH_SIZE) /
				   Max(cheapest ? cheapest->total_cost : 0, 0.01);

	foreach(lc, paths)
	{
		Path *path = lfirst(lc);
		int bound = px_row_bound(root, rel, path);

		if (bound > 0 && px_local_conditions(rel) == NIL)
			path->startup_cost = path->total_cost =
				PX_PUSHDOWN_BIAS / 2 / px->discount *
				px_cost_of_key(root, rel, keys, Min(rel->rows, bound),
							   PX_DEFAULT_BATCH_SIZE);
	}
	px_add_adjusted(rel, paths, px->discount, 0);
	if (keys->rewrite > 0)
		px->pull_cost =
			px_cost_of_pull(root, rel, px_find_keys(root, rel, rel->baserestrictinfo));
	px_note_correlated(px->scope, linitial_oid(px->tables));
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

static bool
can_join_remotely(const RelOptInfo *rel, const RelOptInfo *other)
{
	return other != NULL && other->serverid == rel->serverid &&
		   other->userid == rel->userid && other->fdw_private != NULL &&
		   px_local_conditions(other) == NIL;
}

static bool
is_beside(const PlannerInfo *root, const RelOptInfo *rel, const RelOptInfo *other)
{
	const RelOptInfo *parent;

	if (rel->top_parent_relids == NULL)
		return can_join_remotely(rel, other);

	parent = px_partitioned_top(root, rel);
	if (!enable_partitionwise_join || parent == NULL ||
		other->part_scheme != parent->part_scheme || other->nparts != parent->nparts)
		return false;

	for (int i = 0; i < parent->nparts; i++)
	{
		if (parent->part_rels[i] == rel)
			return can_join_remotely(rel, other->part_rels[i]);
	}
	return false;
}

/*
 * Can postgres_fdw run all of this query level's joins where the data is?  Its
 * estimate for that knows of no remote index, so costs would not find it out.
 */
static bool
joins_can_be_pushed_down(PlannerInfo *root, RelOptInfo *rel)
{
	int relid = -1;
	ListCell *lc;

	while ((relid = bms_next_member(root->all_baserels, relid)) >= 0)
	{
		if (!is_beside(root, rel, root->simple_rel_array[relid]))
			return false;
	}
	foreach(lc, root->join_info_list)
	{
		JoinType type = ((SpecialJoinInfo *) lfirst(lc))->jointype;

		if (type == JOIN_ANTI || (type == JOIN_SEMI && !PX_REMOTE_SEMI_JOINS))
			return false;
	}
	foreach(lc, px_join_conditions(root, rel))
	{
		if (!px_is_shippable(root, rel, lfirst(lc)))
			return false;
	}
	return root->placeholder_list == NIL && !root->hasLateralRTEs;
}

/* Returns NULL, with the reason noted, if no keys can be sent. */
static Path *
make_batched_path(PlannerInfo *root, RelOptInfo *rel, const Path *model,
				  ParamPathInfo *params, bool pushed_down)
{
	PxRel *px = px_rel(rel);
	const char *obstacle;
	ForeignPath *path;
	const PxKeys *keys;

	keys = keys_for_join(root, rel, params);
	if (keys->njoined == 0 || keys->is_insecure)
		return NULL;
	obstacle = obstacle_to_sending(rel, keys);
	if (obstacle != NULL)
		px->pull_reason = obstacle;
	else if (pushed_down &&
			 (rel->top_parent_relids == NULL || px_pruning_factor(root, rel, keys) > 1))
		px->pull_reason = PX_JOINED_HERE;
	else
	{
		px->pull_reason = px_lacks_index(rel, keys)
							  ? px_because(PX_NO_INDEX, name_columns(rel, keys->columns))
							  : PX_PULL_IS_CHEAPER;
		path = makeNode(ForeignPath);
		*path = *(const ForeignPath *) model;
		path->path.param_info = params;
		path->path.pathkeys = NIL;
		path->path.rows = params->ppi_rows / px_pruning_factor(root, rel, keys);
		path->path.startup_cost = path->path.total_cost = px_cost_of_key(
			root, rel, keys, is_probed_for_existence(root, rel) ? 1 : params->ppi_rows,
			px_fewest_rows(root, params->ppi_req_outer, rel));
		return &path->path;
	}
	return NULL;
}

static void
surcharge_pulls(PlannerInfo *root, RelOptInfo *rel, Cost cost_of_batching)
{
	PxRel *px = px_rel(rel);
	Cost pull = px_cost_of_pull(root, rel, NULL);
	const Path *cheapest = cheapest_pull(rel, rel->pathlist);

	if (cheapest == NULL || cost_of_batching >= pull)
		return;
	px->surcharge = Max(pull - cheapest->total_cost, 0);
	px_add_adjusted(rel, px_take_paths(rel), 1, px->surcharge);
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

static void
add_batched_paths(PlannerInfo *root, RelOptInfo *rel)
{
	PxRel *px = px_rel(rel);
	List *choices = px_parameterizations(root, rel);
	bool pushed_down = choices != NIL && joins_can_be_pushed_down(root, rel);
	List *paths = NIL;
	Cost cheapest = -1;
	ListCell *lc;

	if (choices != NIL)
		px->pull_reason = obstacle_to_join(root, rel, linitial(choices));
	foreach(lc, choices)
	{
		Path *path = make_batched_path(root, rel, linitial(rel->pathlist), lfirst(lc),
									   pushed_down);

		if (path == NULL)
			continue;
		paths = lappend(paths, path);
		cheapest = cheapest < 0 ? path->total_cost : Min(cheapest, path->total_cost);
	}
	if (paths != NIL && px->discount == 0)
		surcharge_pulls(root, rel,
						cheapest * px_fewest_rows(root, root->all_baserels, rel));
	foreach(lc, paths)
		add_path(rel, lfirst(lc));
}

/* Gives a foreign table its PxRel, with these callbacks in place of postgres_fdw's. */
void
px_adopt_table(PlannerInfo *root, RelOptInfo *rel, Oid table, const FdwRoutine *routine,
			   PxScope *scope, const PxSharing *sharing)
{
	PxRel *px = palloc(sizeof(PxRel));
	int use = px_add_use(scope, root);

	*px = (PxRel){
		.routine = *routine,
		.stock = rel->fdwroutine,
		.root = root,
		.scope = scope,
		.sharing = sharing,
		.tables = list_make1_oid(table),
		.uses = list_make1_int(use),
		.declared = px_declaration_of(table),
		.analyzed_rows = rel->tuples,
		.pull_reason = PX_NO_KEYS,
	};
	if (px_server_is_excluded(rel->serverid))
		px->obstacle =
			px_because(PX_SERVER_EXCLUDED, GetForeignServer(rel->serverid)->servername);
	else if (px_table_is_excluded(table))
		px->obstacle = px_because(PX_TABLE_EXCLUDED, get_rel_name(table));
	px->is_excluded = px->obstacle != NULL;
	if (!px->is_excluded)
		px->obstacle = px_obstacle_to_use(scope, use);
	rel->fdwroutine = &px->routine;
}

/* Is the relation a member of an Append that also reads a local table? */
static bool
has_local_sibling(const PlannerInfo *root, const RelOptInfo *rel)
{
	for (int i = 1; rel->top_parent_relids != NULL && i < root->simple_rel_array_size;
		 i++)
	{
		const RelOptInfo *other = root->simple_rel_array[i];

		if (other != NULL && root->simple_rte_array[i]->relkind == RELKIND_RELATION &&
			bms_overlap(other->top_parent_relids, rel->top_parent_relids))
			return true;
	}
	return false;
}

/*
 * IsForeignPathAsyncCapable.  A scan that is pipelined is asked side by side with the
 * others anyway.  But only an asynchronous Append can fill a LIMIT from its local members
 * without waiting for any server.
 */
bool
px_is_async_capable(ForeignPath *path)
{
	const PxRel *px = px_rel(path->path.parent);
	bool is_pipelined =
		px_enabled && px_enable_pipelining && px_fdw_is_recognised() && !px->is_excluded;

	return px->stock->IsForeignPathAsyncCapable(path) &&
		   (!is_pipelined || (px->root->parse->limitCount != NULL &&
							  has_local_sibling(px->root, path->path.parent)));
}

static const PxTableFacts *
facts_of(const RelOptInfo *rel)
{
	return px_find_facts(linitial_oid(px_rel(rel)->tables),
						 OidIsValid(rel->userid) ? rel->userid : GetUserId());
}

/* Returns why the table cannot be sent any keys, or NULL. */
static const char *
obstacle_to_table(PlannerInfo *root, RelOptInfo *rel)
{
	const PxTableFacts *facts = px_rel(rel)->facts;
	const char *obstacle;

	if (!px_fdw_is_recognised() || px_fetched_columns(rel) == NULL)
		return PX_UNRECOGNISED;
	if (facts != NULL && facts->too_old)
		return px_because(PX_OLD_SHARD, GetForeignServer(rel->serverid)->servername);
	if (facts != NULL && facts->kind == PX_VOLATILE_RELATION)
		return px_because(PX_VOLATILE_VIEW, px_rel(rel)->declared.name);
	obstacle = px_obstacle_in_domains((Node *) rel->reltarget->exprs);
	return obstacle != NULL ? obstacle : px_obstacle_in_locks(root, rel);
}

/*
 * Under use_remote_estimate the conditions are sent while planning.  That of a rewritten
 * IN is not stock's, and the shard might reject it, so it is made to look unshippable.
 */
static void
size_as_stock(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	const PxRel *px = px_rel(rel);
	RestrictInfo *hidden = NULL;
	ListCell *lc;

	foreach(lc, px->declared.asks_for_estimates ? rel->baserestrictinfo : NIL)
	{
		if (px_rewrite_number(lfirst_node(RestrictInfo, lc)->clause) > 0)
			hidden = lfirst(lc);
	}
	if (hidden != NULL)
		hidden->clause = px_make_boolean_test(hidden->clause, IS_TRUE);
	px->stock->GetForeignRelSize(root, rel, table);
	if (hidden != NULL)
		hidden->clause = castNode(BooleanTest, hidden->clause)->arg;
}

/* GetForeignRelSize: postgres_fdw's, and again if it can then be given more to send. */
void
px_size_table(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	PxRel *px = px_rel(rel);
	PxFilters filters;

	if (px_is_replacement(px->scope))
		px_guess_selectivities(rel);
	size_as_stock(root, rel, table);
	if (px_fetched_columns(rel) == NULL)
		return;
	if (px_withhold_leaky_conditions(rel))
		size_as_stock(root, rel, table);
	if (px_local_conditions(rel) == NIL)
		return;

	px->facts = facts_of(rel);
	filters = px_derive_filters(root, rel);
	px->unsent = filters.unsent;
	if (filters.needs_facts)
		px->premises = list_make1(px_make_premise(rel, filters.premises));
	if (filters.premises == NIL)
		return;
	rel->baserestrictinfo = filters.conditions;
	size_as_stock(root, rel, table);
}

/* An estimate that rests on nothing is no reason to fetch all the rows for a few. */
static void
prefer_remote_order(PlannerInfo *root, RelOptInfo *rel)
{
	Cost pull;
	ListCell *lc;

	if (!px_should_sort_remotely(root, rel))
		return;
	px_rel(rel)->prefers_remote_order = true;
	pull = px_cost_of_pull(root, rel, NULL);
	foreach(lc, px_take_paths(rel))
	{
		Path *path = lfirst(lc);

		if (!pathkeys_contained_in(root->sort_pathkeys, path->pathkeys))
			path->total_cost += pull;
		add_path(rel, path);
	}
}

/* Will the table have a batched path for every way of joining it, and some way? */
static bool
takes_keys_from_all(PlannerInfo *root, RelOptInfo *rel)
{
	List *choices = px_parameterizations(root, rel);
	ListCell *lc;

	foreach(lc, choices)
	{
		const PxKeys *keys = keys_for_join(root, rel, lfirst(lc));

		if (keys->njoined == 0 || keys->is_insecure ||
			obstacle_to_sending(rel, keys) != NULL)
			return false;
	}
	return choices != NIL && !joins_can_be_pushed_down(root, rel);
}

/*
 * Under use_remote_estimate, postgres_fdw takes a round trip for each join that could
 * drive the table.  It is shown none if batched paths would displace them all, unless the
 * table was never analyzed: nothing else then says how many rows a key has.  Nor is it
 * shown what could leak a hidden row.
 */
static void
add_stock_paths(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	const PxRel *px = px_rel(rel);
	List *order = root->query_pathkeys;
	List *joins = rel->joininfo;
	bool has_eclass_joins = rel->has_eclass_joins;

	if (px_order_may_leak(root, rel))
		root->query_pathkeys = NIL;
	if (px->declared.asks_for_estimates &&
		(px_joins_may_leak(root, rel) ||
		 (px->analyzed_rows >= 0 && px->obstacle == NULL &&
		  takes_keys_from_all(root, rel))))
	{
		rel->joininfo = NIL;
		rel->has_eclass_joins = false;
	}
	px->stock->GetForeignPaths(root, rel, table);
	rel->joininfo = joins;
	rel->has_eclass_joins = has_eclass_joins;
	root->query_pathkeys = order;
}

/* GetForeignPaths: postgres_fdw's paths at corrected costs, and batched ones. */
void
px_add_table_paths(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	PxRel *px = px_rel(rel);
	const PxKeys *keys;

	px->facts = facts_of(rel);
	if (px->obstacle == NULL)
		px->obstacle = obstacle_to_table(root, rel);
	if (px->obstacle == NULL)
		px->obstacle =
			obstacle_to_sending(rel, keys_for_costing(root, rel, rel->baserestrictinfo));
	add_stock_paths(root, rel, table);
	if (px->obstacle != NULL)
		return;

	keys = keys_for_costing(root, rel, rel->baserestrictinfo);
	if (keys->keyed != NIL)
		discount_correlated(root, rel, keys);
	else if (root->parent_root != NULL && px_was_correlated(px->scope, table))
	{
		/* An EXISTS is planned twice: correlated, and then to be pulled and hashed. */
		px->pull_reason = PX_PULL_IS_CHEAPER;
		px_note_hashed(px->scope, table);
		surcharge_pulls(root, rel, 0);
	}
	else if (root->parent_root != NULL && px_reason_for_any_bar(px->scope, table) != NULL)
		px->pull_reason = px_reason_for_any_bar(px->scope, table);
	if (keys->keyed == NIL)
		prefer_remote_order(root, rel);
	add_batched_paths(root, rel);
}
