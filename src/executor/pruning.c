/*
 * pruning.c
 *	  Finds the leaves that the inner plan would run, for given parameter values.
 *
 * A route is the inner plan reduced to its "selectors", the nodes that can keep a
 * leaf from running: Appends that prune, and Results with a one-time filter.  One that
 * cannot be evaluated in advance is taken to let everything through.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "compat.h"
#include "executor/pruning.h"
#include "nodes.h"

struct PxRoute
{
	void *leaf;
	List *children; /* if it prunes, NULL members stand for partitions without leaves */

	const PartitionPruneState
		*pruning; /* the plan's own, which picks among the children */
	List *filter; /* or admits them all */
	Bitmapset *reads;
	bool is_usable; /* in the batch that is being made */
	PxSandbox *sandbox;
	PxSandboxed state;
};

typedef struct Builder
{
	const List *selectors;
	PxSandbox *sandbox;
	PxLeafFinder find;
	void *arg;
	List *routes; /* of the current node's children */
} Builder;

static PxRoute *route_for(PlanState *node, Builder builder);

static bool
collect_routes(PlanState *node, void *arg)
{
	Builder *builder = arg;
	PxRoute *route = route_for(node, *builder);

	if (route != NULL)
		builder->routes = lappend(builder->routes, route);
	return false;
}

static PxRoute *
pruning_route(const PartitionPruneState *pruning, PlanState **members, int nmembers,
			  Builder builder)
{
	PxRoute *route = palloc(sizeof(PxRoute));
	bool has_leaf = false;

	*route = (PxRoute){
		.pruning = pruning, .reads = pruning->execparamids, .sandbox = builder.sandbox};
	for (int i = 0; i < nmembers; i++)
	{
		route->children = lappend(route->children, route_for(members[i], builder));
		has_leaf |= llast(route->children) != NULL;
	}
	return has_leaf ? route : NULL;
}

/* Returns NULL if there is no leaf at or beneath the node. */
static PxRoute *
route_for(PlanState *node, Builder builder)
{
	bool selects = list_member_int(builder.selectors, node->plan->plan_node_id);
	void *leaf = builder.find(node, builder.arg);
	List *filter = selects && IsA(node, ResultState)
					   ? (List *) ((Result *) node->plan)->resconstantqual
					   : NIL;
	PxRoute *route;

	check_stack_depth();
	if (selects && IsA(node, AppendState) && node->initPlan == NIL)
	{
		AppendState *append = (AppendState *) node;

		if (append->as_prune_state && append->as_prune_state->do_exec_prune)
			return pruning_route(append->as_prune_state, append->appendplans,
								 append->as_nplans, builder);
	}
	if (selects && IsA(node, MergeAppendState) && node->initPlan == NIL)
	{
		MergeAppendState *merge = (MergeAppendState *) node;

		if (merge->ms_prune_state && merge->ms_prune_state->do_exec_prune)
			return pruning_route(merge->ms_prune_state, merge->mergeplans,
								 merge->ms_nplans, builder);
	}

	builder.routes = NIL;
	planstate_tree_walker(node, collect_routes, &builder);
	if (leaf == NULL && builder.routes == NIL)
		return NULL;
	if (leaf == NULL && filter == NIL && list_length(builder.routes) == 1)
		return linitial(builder.routes);

	route = palloc(sizeof(PxRoute));
	*route = (PxRoute){
		.leaf = leaf,
		.children = builder.routes,
		.filter = filter,
		.reads = px_exec_params_of((Node *) filter),
		.sandbox = builder.sandbox,
	};
	return route;
}

/* Returns NULL if there is no leaf.  "selectors" are those that the planner allows. */
PxRoute *
px_build_route(PlanState *inner, const List *selectors, PxSandbox *sandbox,
			   PxLeafFinder find, void *arg)
{
	return route_for(inner, (Builder){selectors, sandbox, find, arg, NIL});
}

/* To be called before each batch.  "known" holds the parameters that will have values. */
void
px_prepare_route(PxRoute *route, const Bitmapset *known)
{
	ListCell *lc;

	if (route == NULL)
		return;
	route->is_usable = (route->pruning != NULL || route->filter != NIL) &&
					   bms_is_subset(route->reads, known);
	foreach(lc, route->children)
		px_prepare_route(lfirst(lc), known);
}

static void *
copy_of(const void *original, Size size)
{
	return memcpy(palloc(size), original, size);
}

/* Gives a copy of a table's pruning data expressions and comparators of its own. */
static void
detach_table(PartitionedRelPruningData *table)
{
	PartitionPruneContext *context = &table->exec_context;
	int count = list_length(table->exec_pruning_steps) * context->partnatts;
	ExprState **shared = context->exprstates;

	if (table->exec_pruning_steps == NIL)
		return;
	context->ppccontext = CurrentMemoryContext;
	context->stepcmpfuncs = palloc0(count * sizeof(FmgrInfo));
	context->exprstates = palloc0(count * sizeof(ExprState *));
	for (int i = 0; i < count; i++)
		context->exprstates[i] = shared[i] ? ExecInitExpr(shared[i]->expr, NULL) : NULL;
}

/* Core cannot build this twice for one node: start-up pruning renumbers the members. */
static void *
copy_pruning(void *arg)
{
	const PartitionPruneState *original = ((PxRoute *) arg)->pruning;
	PartitionPruneState *copy = copy_of(
		original, offsetof(PartitionPruneState, partprunedata) +
					  original->num_partprunedata * sizeof(PartitionPruningData *));

	for (int i = 0; i < copy->num_partprunedata; i++)
	{
		int ntables = copy->partprunedata[i]->num_partrelprunedata;

		copy->partprunedata[i] = copy_of(
			copy->partprunedata[i], offsetof(PartitionPruningData, partrelprunedata) +
										ntables * sizeof(PartitionedRelPruningData));
		for (int j = 0; j < ntables; j++)
			detach_table(&copy->partprunedata[i]->partrelprunedata[j]);
	}
	return copy;
}

/* Visits each leaf that the parameters now lead to.  Call it in the sandbox. */
void
px_follow_route(PxRoute *route, ExprContext *econtext, PxLeafVisitor visit, void *arg)
{
	ListCell *lc;

	if (route == NULL)
		return;
	if (route->is_usable && route->pruning != NULL)
	{
		Bitmapset *members = px_matching_subplans(
			px_sandboxed_state(route->sandbox, &route->state, copy_pruning, route));
		int i = -1;

		while ((i = bms_next_member(members, i)) >= 0)
			px_follow_route(list_nth(route->children, i), econtext, visit, arg);
		return;
	}
	if (route->is_usable &&
		!px_sandboxed_test(route->sandbox, &route->state, route->filter, econtext))
		return;
	if (route->leaf != NULL)
		visit(route->leaf, econtext, arg);
	foreach(lc, route->children)
		px_follow_route(lfirst(lc), econtext, visit, arg);
}
