/*
 * route.c
 *	  Finds the leaves that the inner plan would run, for given parameter values.
 *
 * A route is the inner plan reduced to the nodes that can keep a leaf from
 * running: Appends that prune, and Results with a one-time filter.  One that
 * depends on something not known in advance is taken to let everything through.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"

#include "compat.h"
#include "exec/state.h"

struct PxRoute
{
	PxLeaf *leaf;
	List *children; /* NULL members stand for partitions without leaves */

	PartitionPruneState *prune; /* picks among the children */
	ExprState *gate;			/* or admits them all */
	Bitmapset *reads;
	bool can_fail;
	bool usable; /* in the batch that is being made */
};

typedef struct Builder
{
	const PxRescanState *rescan;
	List *routes;
} Builder;

static PxRoute *route_for(PlanState *node, const PxRescanState *rescan);

static bool
collect_routes(PlanState *node, void *arg)
{
	Builder *builder = arg;
	PxRoute *route = route_for(node, builder->rescan);

	if (route != NULL)
		builder->routes = lappend(builder->routes, route);
	return false;
}

static bool
steps_can_fail(const List *steps)
{
	const ListCell *step;

	foreach(step, steps)
	{
		const ListCell *lc;

		if (!IsA(lfirst(step), PartitionPruneStepOp))
			continue;
		foreach(lc, ((PartitionPruneStepOp *) lfirst(step))->exprs)
		{
			const Node *expr = strip_implicit_coercions(lfirst(lc));

			if (!IsA(expr, Param) && !IsA(expr, Const))
				return true;
		}
	}
	return false;
}

static bool
pruning_can_fail(const PartitionPruneState *prune)
{
	for (int i = 0; i < prune->num_partprunedata; i++)
	{
		const PartitionPruningData *data = prune->partprunedata[i];

		for (int j = 0; j < data->num_partrelprunedata; j++)
		{
			if (steps_can_fail(data->partrelprunedata[j].exec_pruning_steps))
				return true;
		}
	}
	return false;
}

static PxRoute *
pruning_route(PartitionPruneState *prune, PlanState **members, int nmembers,
			  const PxRescanState *rescan)
{
	PxRoute *route = palloc0(sizeof(PxRoute));
	bool has_leaf = false;

	for (int i = 0; i < nmembers; i++)
	{
		route->children = lappend(route->children, route_for(members[i], rescan));
		has_leaf |= llast(route->children) != NULL;
	}
	route->prune = prune;
	route->reads = prune->execparamids;
	route->can_fail = pruning_can_fail(prune);
	return has_leaf ? route : NULL;
}

/* Returns NULL if there is no leaf at or beneath the node. */
static PxRoute *
route_for(PlanState *node, const PxRescanState *rescan)
{
	Builder builder = {rescan, NIL};
	PxLeaf *leaf = px_leaf_at(node, rescan);
	Node *filter =
		IsA(node, ResultState) ? ((Result *) node->plan)->resconstantqual : NULL;
	PxRoute *route;

	if (IsA(node, AppendState) && node->initPlan == NIL)
	{
		AppendState *append = (AppendState *) node;

		if (append->as_prune_state && append->as_prune_state->do_exec_prune)
			return pruning_route(append->as_prune_state, append->appendplans,
								 append->as_nplans, rescan);
	}
	if (IsA(node, MergeAppendState) && node->initPlan == NIL)
	{
		MergeAppendState *merge = (MergeAppendState *) node;

		if (merge->ms_prune_state && merge->ms_prune_state->do_exec_prune)
			return pruning_route(merge->ms_prune_state, merge->mergeplans,
								 merge->ms_nplans, rescan);
	}

	planstate_tree_walker(node, collect_routes, &builder);
	if (leaf == NULL && builder.routes == NIL)
		return NULL;
	if (leaf == NULL && filter == NULL && list_length(builder.routes) == 1)
		return linitial(builder.routes);

	route = palloc0(sizeof(PxRoute));
	route->leaf = leaf;
	route->children = builder.routes;

	/* A one-time filter is never volatile. */
	if (filter != NULL && !contain_subplans(filter))
	{
		route->gate = ExecInitQual((List *) filter, NULL);
		route->reads = px_exec_params_of(filter);
		route->can_fail = true;
	}
	return route;
}

PxRoute *
px_build_route(PxRescanState *rescan)
{
	return route_for(outerPlanState(rescan), rescan);
}

/* "known" holds the parameters that will have their values. */
void
px_prepare_route(PxRoute *route, const Bitmapset *known, bool may_fail)
{
	ListCell *lc;

	if (route == NULL)
		return;
	route->usable = (route->prune != NULL || route->gate != NULL) &&
					bms_is_subset(route->reads, known) && (may_fail || !route->can_fail);
	foreach(lc, route->children)
		px_prepare_route(lfirst(lc), known, may_fail);
}

static void
reach_leaf(PxLeaf *leaf, ExprContext *econtext)
{
	PxGroup *group = leaf->group;

	if (!group->predictable || leaf->tactic >= PX_TACTIC_PULL || leaf->stock_for > 0)
		return;
	if (group->predicted == NULL)
	{
		px_compute_image(&group->scratch, &group->key, econtext);
		group->predicted = px_cache_enter(&group->cache, &group->scratch);
	}
	if (px_key_state(group->predicted, leaf->index) == PX_KEY_UNKNOWN)
		px_ask(leaf, group->predicted);
}

/* Adds the key that the parameters now make to the batch of each leaf reached. */
void
px_follow_route(const PxRoute *route, ExprContext *econtext)
{
	ListCell *lc;

	if (route == NULL)
		return;
	if (route->usable && route->prune != NULL)
	{
		Bitmapset *members = px_matching_subplans(route->prune);
		int i = -1;

		while ((i = bms_next_member(members, i)) >= 0)
			px_follow_route(list_nth(route->children, i), econtext);
		return;
	}
	if (route->usable && !ExecQual(route->gate, econtext))
		return;
	if (route->leaf != NULL)
		reach_leaf(route->leaf, econtext);
	foreach(lc, route->children)
		px_follow_route(lfirst(lc), econtext);
}
