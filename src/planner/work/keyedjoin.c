/*
 * keyedjoin.c
 *	  Sends keys into a remote join.
 *
 * A local table that is joined to two remote ones takes a trip for each, since the first
 * one's rows are the keys for the second.  A parameterized path for their join takes one.
 *
 * Its query is run for each key, with no pull to turn to.  So it is offered only for few
 * keys, and only once the chain has been run and has found an index at every link.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"

#include "planner/paths/cost.h"
#include "planner/scope/scope.h"
#include "planner/work/keyedjoin.h"
#include "planner/work/work.h"
#include "settings.h"

/* What the join costs, as a share of the chain that it replaces. */
#define SHARE_OF_CHAIN 0.8

/* Keys for this share of a table take much less time than a pull of it. */
#define FEW_KEYS_SHARE 0.02

/* The remote joins for one set of driving relations. */
typedef struct Keyed
{
	PxJoin join;	   /* with the keyed conditions among its own */
	const Path *first; /* that sends the keys to the first table alone */
	ParamPathInfo *params;
	List *outer_members;
	List *inner_members;
	Cost cost; /* for one key */
} Keyed;

static bool
has_few_rows(const PlannerInfo *root, Relids driving, const RelOptInfo *first)
{
	double most = Max(PX_DEFAULT_BATCH_SIZE, FEW_KEYS_SHARE * first->rows);
	int relid = -1;

	while ((relid = bms_next_member(driving, relid)) >= 0)
	{
		const RelOptInfo *rel = root->simple_rel_array[relid];

		if (rel != NULL && rel->rows > most)
			return false;
	}
	return true;
}

static bool
takes_keys_from(const Path *path, Relids sources)
{
	return path->param_info != NULL && bms_is_subset(PATH_REQ_OUTER(path), sources);
}

static bool
member_is_indexed(PlannerInfo *root, RelOptInfo *member, Relids sources)
{
	ListCell *lc;

	foreach(lc,
			px_can_take_work(member) && px_allows(px_rel(member)->scope, PX_KEYED_WORK)
				? member->ppilist
				: NIL)
	{
		const ParamPathInfo *params = lfirst(lc);

		if (bms_is_subset(params->ppi_req_outer, sources) &&
			px_is_known_to_be_indexed(
				root, member,
				list_concat_copy(member->baserestrictinfo, params->ppi_clauses)))
			return true;
	}
	return false;
}

/* Can every member of the table be searched by index, with keys from those relations? */
static bool
is_indexed(PlannerInfo *root, RelOptInfo *table, Relids sources)
{
	ListCell *lc;

	foreach(lc, px_members_of(root, table))
	{
		if (!member_is_indexed(root, lfirst(lc), sources))
			return false;
	}
	return true;
}

/* What a row of the first table costs the rest of the chain; negative for a gap. */
static Cost
cost_of_links(PlannerInfo *root, const RelOptInfo *inner, Relids sources)
{
	Cost cost = 0;
	int relid = -1;

	while ((relid = bms_next_member(inner->relids, relid)) >= 0)
	{
		RelOptInfo *table = root->simple_rel_array[relid];
		const Path *cheapest = NULL;
		ListCell *lc;

		foreach(lc, table->pathlist)
		{
			if (cheapest == NULL && takes_keys_from(lfirst(lc), sources))
				cheapest = lfirst(lc);
		}
		if (cheapest == NULL || !is_indexed(root, table, sources))
			return -1;
		cost += cheapest->total_cost;
		sources = bms_union(sources, table->relids);
	}
	return cost;
}

/* Core expects a parameterized path to apply every condition that it could. */
static ParamPathInfo *
params_of_join(PlannerInfo *root, const PxJoin *join, const Path *first)
{
	RelOptInfo as_table = *join->rel;
	ParamPathInfo *params;

	as_table.ppilist = NIL;
	params = get_baserel_parampathinfo(root, &as_table, PATH_REQ_OUTER(first));
	params->ppi_rows = clamp_row_est(first->rows * join->rel->rows / join->outer->rows);
	return params;
}

static Path *
parameterize(Path *path, const Keyed *keyed, int shares)
{
	path->param_info = keyed->params;
	path->rows = keyed->params->ppi_rows / shares;
	path->startup_cost = path->total_cost = keyed->cost / shares;
	return path;
}

/* Returns a path for each pair of members, or NIL if some pair has none. */
static List *
make_member_paths(PlannerInfo *root, const Keyed *keyed)
{
	List *paths = NIL;
	ListCell *outer;
	ListCell *inner;

	forboth(outer, keyed->outer_members, inner, keyed->inner_members)
	{
		RelOptInfo *member;
		Path *path;

		if (lfirst(outer) == NULL || lfirst(inner) == NULL)
			continue;
		member = px_make_remote_join(root, &keyed->join, lfirst(outer), lfirst(inner));
		if (member == NULL)
			return NIL;
		path = parameterize(member->cheapest_total_path, keyed,
							list_length(keyed->outer_members));

		/* Run-time pruning is to take it for a scan of the first table's partition. */
		paths = lappend(
			paths, create_projection_path(root, lfirst(outer), path, member->reltarget));
	}
	return paths;
}

/* The inner Append prunes as the first table's would, and the outer one is the join's. */
static void
add_keyed_path(PlannerInfo *root, const Keyed *keyed)
{
	RelOptInfo *join = keyed->join.rel;
	List *paths = make_member_paths(root, keyed);
	Path *pruned;
	Path *whole;
	ListCell *lc;

	if (paths == NIL)
		return;
	pruned = px_append_as(root, keyed->join.outer, paths, join->reltarget);
	whole = px_append_as(root, join, list_make1(pruned), join->reltarget);
	foreach(lc, paths)
		parameterize(lfirst(lc), keyed, list_length(keyed->outer_members));
	parameterize(pruned, keyed, 1)->param_info = keyed->first->param_info;
	add_path(join, parameterize(whole, keyed, 1));
}

static void
consider_keys(PlannerInfo *root, Keyed keyed, const Path *first)
{
	const PxJoin *join = &keyed.join;
	Relids driving = PATH_REQ_OUTER(first);
	Cost of_links;

	if (bms_is_empty(driving) || bms_overlap(driving, join->rel->relids) ||
		!has_few_rows(root, driving, join->outer) ||
		!is_indexed(root, join->outer, driving))
		return;
	of_links = cost_of_links(root, join->inner, bms_union(driving, join->outer->relids));
	if (of_links < 0)
		return;

	keyed.cost = SHARE_OF_CHAIN * (first->total_cost + first->rows * of_links);
	keyed.first = first;
	keyed.params = params_of_join(root, join, first);
	keyed.join.conditions = list_concat_copy(join->conditions, keyed.params->ppi_clauses);
	if (px_may_send_join(root, join))
		add_keyed_path(root, &keyed);
}

/* To be called for each way in which core makes a join.  Keys go to its outer side. */
void
px_add_keyed_join_paths(PlannerInfo *root, const PxColocations *colocations,
						const PxJoin *join)
{
	Keyed keyed = {*join};
	ListCell *lc;

	if (root->join_info_list != NIL ||
		bms_num_members(root->all_baserels) > PX_FEW_TABLES ||
		!IS_SIMPLE_REL(join->outer) || bms_equal(join->rel->relids, root->all_baserels) ||
		!px_may_send_join(root, join) ||
		!px_pair_members(colocations, join, &keyed.outer_members, &keyed.inner_members))
		return;
	foreach(lc, join->outer->pathlist)
		consider_keys(root, keyed, lfirst(lc));
}
