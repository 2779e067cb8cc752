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
#include "optimizer/cost.h"
#include "optimizer/pathnode.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/paths.h"
#include "plan/paths/locks.h"
#include "plan/paths/order.h"

#include "compat.h"
#include "exclude.h"
#include "fdw/private.h"
#include "fdw/scan.h"
#include "plan/analyze/expr.h"
#include "plan/paths/cost.h"
#include "plan/paths/filter.h"
#include "plan/paths/joins.h"
#include "plan/paths/paths.h"
#include "plan/paths/place.h"
#include "plan/paths/sibling.h"
#include "plan/paths/standin.h"
#include "plan/scope/reasons.h"
#include "settings.h"

/* Tips a near tie towards doing a key's sorting or aggregation on the shard. */
#define PUSHDOWN_BIAS 0.9

/* add_path() frees the paths that it rejects, so costs are set before it sees them. */
static List *
take_paths(RelOptInfo *rel)
{
	List *paths = rel->pathlist;

	rel->pathlist = NIL;
	return paths;
}

static void
add_adjusted(RelOptInfo *rel, List *paths, double factor, Cost surcharge)
{
	ListCell *lc;

	foreach(lc, paths)
	{
		Path *path = lfirst(lc);

		path->startup_cost *= factor;
		path->total_cost *= factor;
		if (bms_equal(PATH_REQ_OUTER(path), rel->lateral_relids))
			path->total_cost += surcharge;
		add_path(rel, path);
	}
}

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

/* Returns why the keyed conditions cannot be sent, or NULL. */
static const char *
obstacle_to_sending(const RelOptInfo *rel, const PxKeys *keys)
{
	const PxTableFacts *facts = px_rel(rel)->facts;

	return facts != NULL && !px_can_move(facts, keys->described, PX_LOCAL)
			   ? PX_MISDECLARED
			   : NULL;
}

static void
discount_correlated(PlannerInfo *root, RelOptInfo *rel, const PxKeys *keys)
{
	PxRel *px = px_rel(rel);
	List *paths = take_paths(rel);
	const Path *cheapest = NULL;
	ListCell *lc;

	foreach(lc, paths)
	{
		Path *path = lfirst(lc);

		if (cheapest == NULL && bms_equal(PATH_REQ_OUTER(path), rel->lateral_relids))
			cheapest = path;
	}
	px->discount = px_cost_of_key(root, rel, keys, rel->rows, PX_DEFAULT_BATCH_SIZE) /
				   Max(cheapest ? cheapest->total_cost : 0, 0.01);

	foreach(lc, paths)
	{
		Path *path = lfirst(lc);
		int bound = px_row_bound(root, rel, path);

		if (bound > 0 && px_local_conditions(rel) == NIL)
			path->startup_cost = path->total_cost =
				PUSHDOWN_BIAS / 2 / px->discount *
				px_cost_of_key(root, rel, keys, Min(rel->rows, bound),
							   PX_DEFAULT_BATCH_SIZE);
	}
	add_adjusted(rel, paths, px->discount, 0);
	if (keys->rewrite > 0)
		px->pull_cost =
			px_cost_of_pull(root, rel, px_find_keys(root, rel, rel->baserestrictinfo));
	px_note_correlated(px->scope, linitial_oid(px->tables));
}

/* The rows of the smallest base relation in the set, other than this one. */
static double
fewest_rows(const PlannerInfo *root, Relids set, const RelOptInfo *rel)
{
	double fewest = 0;
	int relid = -1;

	while ((relid = bms_next_member(set, relid)) >= 0)
	{
		const RelOptInfo *other = root->simple_rel_array[relid];

		if (other != NULL && other != rel &&
			!bms_is_member(relid, rel->top_parent_relids) &&
			(fewest == 0 || other->rows < fewest))
			fewest = other->rows;
	}
	return Max(fewest, 1);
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

	parent = root->simple_rel_array[bms_singleton_member(rel->top_parent_relids)];
	if (!enable_partitionwise_join || parent->part_scheme == NULL ||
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

	keys = keys_for_costing(root, rel,
							list_concat_copy(rel->baserestrictinfo, params->ppi_clauses));
	if (keys->njoined == 0 || keys->is_insecure)
		return NULL;
	obstacle = obstacle_to_sending(rel, keys);
	if (obstacle != NULL)
		px->pull_reason = obstacle;
	else if (pushed_down &&
			 (rel->top_parent_relids == NULL || px_pruning_factor(root, rel, keys) > 1))
		px->pull_reason = PX_PUSHED_DOWN;
	else
	{
		px->pull_reason = px_lacks_index(rel, keys) ? PX_NO_INDEX : PX_PULL_IS_CHEAPER;
		path = makeNode(ForeignPath);
		*path = *(const ForeignPath *) model;
		path->path.param_info = params;
		path->path.pathkeys = NIL;
		path->path.rows = params->ppi_rows / px_pruning_factor(root, rel, keys);
		path->path.startup_cost = path->path.total_cost = px_cost_of_key(
			root, rel, keys, is_probed_for_existence(root, rel) ? 1 : params->ppi_rows,
			fewest_rows(root, params->ppi_req_outer, rel));
		return &path->path;
	}
	return NULL;
}

static void
surcharge_pulls(PlannerInfo *root, RelOptInfo *rel, Cost cost_of_batching)
{
	PxRel *px = px_rel(rel);
	Cost pull = px_cost_of_pull(root, rel, NULL);
	ListCell *lc;

	if (cost_of_batching >= pull)
		return;

	/* The list is in order of cost. */
	foreach(lc, rel->pathlist)
	{
		const Path *path = lfirst(lc);

		if (bms_equal(PATH_REQ_OUTER(path), rel->lateral_relids))
		{
			px->surcharge = Max(pull - path->total_cost, 0);
			break;
		}
	}
	add_adjusted(rel, take_paths(rel), 1, px->surcharge);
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
		px->pull_reason =
			px_has_volatile_filter(rel) ? PX_VOLATILE_SCAN : PX_NOT_SHIPPABLE;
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
		surcharge_pulls(root, rel, cheapest * fewest_rows(root, root->all_baserels, rel));
	foreach(lc, paths)
		add_path(rel, lfirst(lc));
}

/* Under use_remote_estimate, postgres_fdw has parameterized paths of its own. */
static void
add_stand_ins(PlannerInfo *root, RelOptInfo *rel)
{
	PxRel *px = px_rel(rel);
	const Path *pull = NULL;
	List *paths = NIL;
	ListCell *lc;

	foreach(lc, rel->pathlist)
	{
		if (((Path *) lfirst(lc))->param_info != NULL)
			return;
		pull = pull ? pull : lfirst(lc);
	}
	foreach(lc, px_parameterizations(root, rel))
	{
		ParamPathInfo *params = lfirst(lc);
		Path *path = px_make_stand_in(
			root, rel, pull, params,
			keys_for_costing(
				root, rel, list_concat_copy(rel->baserestrictinfo, params->ppi_clauses)),
			fewest_rows(root, params->ppi_req_outer, rel));

		if (path == NULL)
			continue;
		paths = lappend(paths, path);
		px->has_stand_ins = true;
	}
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
		px->obstacle = PX_SERVER_EXCLUDED;
	else if (px_table_is_excluded(table))
		px->obstacle = PX_TABLE_EXCLUDED;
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

	if (!px_fdw_is_recognised() || px_fetched_columns(rel) == NULL)
		return PX_UNRECOGNISED;
	if (facts != NULL && facts->too_old)
		return PX_OLD_SHARD;
	if (facts != NULL && facts->kind == PX_VOLATILE_RELATION)
		return PX_VOLATILE_VIEW;
	if (px_conversion_hazards((Node *) rel->reltarget->exprs) & PX_HAZARD_VOLATILE)
		return PX_VOLATILE_SCAN;
	return px_obstacle_in_locks(root, rel);
}

static void
add_premise(PxRel *px, const PxRel *table, List *conditions)
{
	PxPremisePlan *premise = px_make_node(PxPremisePlan);

	premise->table = linitial_oid(table->tables);
	premise->conditions = conditions;
	px->premises = lappend(px->premises, premise);
}

/* GetForeignRelSize: postgres_fdw's, and again if it can then be given more to send. */
void
px_size_table(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	PxRel *px = px_rel(rel);
	PxFilters filters;

	if (px_is_replacement(px->scope))
		px_guess_selectivities(rel);
	px->stock->GetForeignRelSize(root, rel, table);
	if (px_fetched_columns(rel) == NULL || px_local_conditions(rel) == NIL)
		return;

	px->facts = facts_of(rel);
	filters = px_derive_filters(root, rel);
	px->unsent = filters.unsent;
	if (filters.needs_facts)
		add_premise(px, px, filters.premises);
	if (filters.premises == NIL)
		return;
	rel->baserestrictinfo = filters.conditions;
	px->stock->GetForeignRelSize(root, rel, table);
}

/* An estimate that rests on nothing is no reason to fetch all the rows for a few. */
static void
prefer_remote_order(PlannerInfo *root, RelOptInfo *rel)
{
	PxRel *px = px_rel(rel);
	PxConditionPlan *premise = px_premise_of_order(root, rel);
	Cost pull;
	ListCell *lc;

	if (premise == NULL)
		return;
	add_premise(px, px, list_make1(premise));
	pull = px_cost_of_pull(root, rel, NULL);
	foreach(lc, take_paths(rel))
	{
		Path *path = lfirst(lc);

		if (!pathkeys_contained_in(root->sort_pathkeys, path->pathkeys))
			path->total_cost += pull;
		add_path(rel, path);
	}
}

/* GetForeignPaths: postgres_fdw's paths at corrected costs, and batched ones. */
void
px_add_table_paths(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	PxRel *px = px_rel(rel);
	const PxKeys *keys;

	px->stock->GetForeignPaths(root, rel, table);
	px->facts = facts_of(rel);
	if (px->obstacle == NULL)
		px->obstacle = obstacle_to_table(root, rel);
	if (px->is_excluded &&
		px_obstacle_to_use(px->scope, linitial_int(px->uses)) == NULL &&
		obstacle_to_table(root, rel) == NULL && px_may_need_stand_ins(root, rel))
		add_stand_ins(root, rel);
	if (px->obstacle != NULL)
		return;

	keys = keys_for_costing(root, rel, rel->baserestrictinfo);
	px->obstacle = obstacle_to_sending(rel, keys);
	if (px->obstacle != NULL)
		return;
	if (keys->keyed != NIL)
		discount_correlated(root, rel, keys);
	else if (root->parent_root != NULL && px_was_correlated(px->scope, table))
	{
		/* An EXISTS is planned twice: correlated, and then to be pulled and hashed. */
		px->pull_reason = PX_PULL_IS_CHEAPER;
		surcharge_pulls(root, rel, 0);
	}
	else if (root->parent_root != NULL && px_reason_for_any_bar(px->scope, table) != NULL)
		px->pull_reason = px_reason_for_any_bar(px->scope, table);
	if (keys->keyed == NIL)
		prefer_remote_order(root, rel);
	add_batched_paths(root, rel);
}

static PxRel *
derive_rel(RelOptInfo *rel, const RelOptInfo *from)
{
	PxRel *px = palloc(sizeof(PxRel));

	*px = *px_rel(from);
	rel->fdwroutine = &px->routine;
	return px;
}

/* Outer joins are among a join's relids too. */
static const RelOptInfo *
first_table_of(const PlannerInfo *root, const RelOptInfo *join)
{
	int relid = bms_next_member(join->relids, -1);

	while (root->simple_rel_array[relid] == NULL)
		relid = bms_next_member(join->relids, relid);
	return root->simple_rel_array[relid];
}

/* A join that holds such a table has an obstacle already. */
static bool
is_locked(PlannerInfo *root, const RelOptInfo *rel)
{
	return IS_SIMPLE_REL(rel) && px_locking_of(root, rel) != PX_NO_LOCK;
}

static bool
has_own_costs(const PxRel *px)
{
	return px->discount > 0 || px->surcharge > 0;
}

static Cost
cheapest_cost(const RelOptInfo *rel)
{
	return rel->cheapest_total_path->total_cost;
}

/*
 * A filter that stock keeps local keeps a join or an aggregate here too.  So if that
 * is sent, their columns must agree as well.  Returns false if one is known not to.
 */
static bool
may_follow_filters(PlannerInfo *root, PxRel *px, Relids relids, List *exprs)
{
	int relid = -1;

	while (px->premises != NIL && (relid = bms_next_member(relids, relid)) >= 0)
	{
		RelOptInfo *table = root->simple_rel_array[relid];
		PxConditionPlan *premise;
		const PxTableFacts *facts;

		if (table == NULL)
			continue;
		premise = px_describe_operands(table, (Node *) exprs);
		if (premise->columns == NIL)
			continue;
		facts = facts_of(table);
		if (facts != NULL && (facts->kind < PX_DERIVED_RELATION ||
							  !px_can_move(facts, list_make1(premise), PX_LOCAL)))
			return false;
		add_premise(px, px_rel(table), list_make1(premise));
	}
	return true;
}

/* GetForeignJoinPaths: postgres_fdw's, at costs that follow those of the two sides. */
void
px_add_join_paths(PlannerInfo *root, RelOptInfo *join, RelOptInfo *outer,
				  RelOptInfo *inner, JoinType type, JoinPathExtraData *extra)
{
	const PxRel *left = px_rel(outer);
	const PxRel *right = px_rel(inner);
	bool needs_local_path =
		root->rowMarks != NIL || root->parse->commandType != CMD_SELECT;
	List *local_paths;
	List *paths;
	PxRel *px;

	/* postgres_fdw considers a join once, whichever way round it is first made. */
	if (join->fdw_private != NULL)
		return;
	px = derive_rel(join, outer);
	px->tables = list_concat_copy(left->tables, right->tables);
	px->uses = list_concat_copy(left->uses, right->uses);
	px->obstacle = left->obstacle ? left->obstacle : right->obstacle;
	if (px->obstacle == NULL && (is_locked(root, outer) || is_locked(root, inner)))
		px->obstacle = PX_LOCKED;
	px->is_excluded |= right->is_excluded;
	px->pull_reason = PX_PUSHED_DOWN;
	px->premises = list_concat_copy(left->premises, right->premises);
	px->unsent = list_concat_copy(left->unsent, right->unsent);
	px->discount = px->surcharge = 0;
	if (!may_follow_filters(root, px, join->relids,
							extract_actual_clauses(extra->restrictlist, false)))
		return;

	/* For EvalPlanQual it looks among the local paths, so they must stay in place. */
	local_paths = needs_local_path ? NIL : take_paths(join);
	px->stock->GetForeignJoinPaths(root, join, outer, inner, type, extra);
	if (needs_local_path)
		return;
	paths = take_paths(join);
	join->pathlist = local_paths;
	if (paths == NIL)
		return;

	/*
	 * postgres_fdw writes invalid SQL for a semi join that has a local condition.  Where
	 * stock's costs would not choose that, ours must not.
	 */
	if (type == JOIN_SEMI && px_local_conditions(join) != NIL &&
		(has_own_costs(left) || has_own_costs(right)))
		return;

	if (px->obstacle == NULL && (left->discount > 0 || right->discount > 0))
		px->discount = cheapest_cost(left->discount > 0 ? outer : inner) /
					   Max(((Path *) linitial(paths))->total_cost, 0.01);
	else if ((left->surcharge > 0 || right->surcharge > 0) &&
			 !bms_is_subset(root->all_baserels, join->relids))
		px->surcharge = px_cost_of_transfer(first_table_of(root, join), join->rows);
	add_adjusted(join, paths, px->discount > 0 ? px->discount : 1, px->surcharge);
}

/* GetForeignUpperPaths: postgres_fdw's, with any discount that their input has. */
void
px_add_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
				   RelOptInfo *output, void *extra)
{
	PxRel *px = px_rel(output);
	List *local_paths;
	List *paths;

	if (stage == UPPERREL_GROUP_AGG && px->premises != NIL)
	{
		px = derive_rel(output, input);
		px->premises = list_copy(px->premises);
		if (!may_follow_filters(root, px, input->relids,
								list_make2(output->reltarget->exprs,
										   ((GroupPathExtraData *) extra)->havingQual)))
			return;
	}
	if (px->discount == 0)
	{
		px->stock->GetForeignUpperPaths(root, stage, input, output, extra);
		return;
	}
	local_paths = take_paths(output);
	px->stock->GetForeignUpperPaths(root, stage, input, output, extra);
	paths = take_paths(output);
	output->pathlist = local_paths;
	add_adjusted(output, paths, px->discount * PUSHDOWN_BIAS, 0);
}
