/*
 * pruning.c
 *	  Finds the batched scans that the inner plan would run, for given parameter values.
 *
 * A pruning tree is the inner plan reduced to the nodes that can
 * keep a batched scan from running: Appends that prune, and Results with a one-time
 * filter.  One that cannot be evaluated in advance is taken to let everything through.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "compat.h"
#include "executor/pruning.h"
#include "nodes.h"

struct PxPruningTree
{
	void *batched;
	List *children; /* if it prunes, NULL members stand for partitions without batched
					   scans */

	const PartitionPruneState
		*pruning; /* the plan's own, which picks among the children */
	List *filter; /* or admits them all */
	Bitmapset *reads;
	bool is_usable; /* in the batch that is being made */
	PxSubxactState *subxact;
	PxSubxactSlot state;
};

typedef struct Builder
{
	const List *pruning_nodes;
	PxSubxactState *subxact;
	PxBatchedScanFinder find;
	void *arg;
	List *subtrees; /* of the current node's children */
} Builder;

static PxPruningTree *tree_for(PlanState *node, Builder builder);

static bool
collect_subtrees(PlanState *node, void *arg)
{
	Builder *builder = arg;
	PxPruningTree *pruning_tree = tree_for(node, *builder);

	if (pruning_tree != NULL)
		builder->subtrees = lappend(builder->subtrees, pruning_tree);
	return false;
}

static PxPruningTree *
tree_for_append(const PartitionPruneState *pruning, PlanState **members, int nmembers,
				Builder builder)
{
	PxPruningTree *pruning_tree = palloc(sizeof(PxPruningTree));
	bool has_batched_scan = false;

	*pruning_tree = (PxPruningTree){
		.pruning = pruning, .reads = pruning->execparamids, .subxact = builder.subxact};
	for (int i = 0; i < nmembers; i++)
	{
		pruning_tree->children =
			lappend(pruning_tree->children, tree_for(members[i], builder));
		has_batched_scan |= llast(pruning_tree->children) != NULL;
	}
	return has_batched_scan ? pruning_tree : NULL;
}

/* Returns NULL if there is no batched scan at or beneath the node. */
static PxPruningTree *
tree_for(PlanState *node, Builder builder)
{
	bool selects = list_member_int(builder.pruning_nodes, node->plan->plan_node_id);
	void *batched = builder.find(node, builder.arg);
	List *filter = selects && IsA(node, ResultState)
					   ? (List *) ((Result *) node->plan)->resconstantqual
					   : NIL;
	PxPruningTree *pruning_tree;

	check_stack_depth();
	if (selects && IsA(node, AppendState) && node->initPlan == NIL)
	{
		AppendState *append = (AppendState *) node;

		if (append->as_prune_state && append->as_prune_state->do_exec_prune)
			return tree_for_append(append->as_prune_state, append->appendplans,
								   append->as_nplans, builder);
	}
	if (selects && IsA(node, MergeAppendState) && node->initPlan == NIL)
	{
		MergeAppendState *merge = (MergeAppendState *) node;

		if (merge->ms_prune_state && merge->ms_prune_state->do_exec_prune)
			return tree_for_append(merge->ms_prune_state, merge->mergeplans,
								   merge->ms_nplans, builder);
	}

	builder.subtrees = NIL;
	planstate_tree_walker(node, collect_subtrees, &builder);
	if (batched == NULL && builder.subtrees == NIL)
		return NULL;
	if (batched == NULL && filter == NIL && list_length(builder.subtrees) == 1)
		return linitial(builder.subtrees);

	pruning_tree = palloc(sizeof(PxPruningTree));
	*pruning_tree = (PxPruningTree){
		.batched = batched,
		.children = builder.subtrees,
		.filter = filter,
		.reads = px_exec_params_of((Node *) filter),
		.subxact = builder.subxact,
	};
	return pruning_tree;
}

/*
 * Returns NULL if there is no batched scan.  "pruning_nodes" are those that the planner
 * allows.
 */
PxPruningTree *
px_build_pruning_tree(PlanState *inner, const List *pruning_nodes,
					  PxSubxactState *subxact, PxBatchedScanFinder find, void *arg)
{
	return tree_for(inner, (Builder){pruning_nodes, subxact, find, arg, NIL});
}

/* To be called before each batch.  "known" holds the parameters that will have values. */
void
px_prepare_pruning_tree(PxPruningTree *pruning_tree, const Bitmapset *known)
{
	ListCell *lc;

	if (pruning_tree == NULL)
		return;
	pruning_tree->is_usable =
		(pruning_tree->pruning != NULL || pruning_tree->filter != NIL) &&
		bms_is_subset(pruning_tree->reads, known);
	foreach(lc, pruning_tree->children)
		px_prepare_pruning_tree(lfirst(lc), known);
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
	const PartitionPruneState *original = ((PxPruningTree *) arg)->pruning;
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

/*
 * Visits each batched scan that the parameters now lead to.  Call it in a subtransaction.
 */
void
px_follow_pruning_tree(PxPruningTree *pruning_tree, ExprContext *econtext,
					   PxBatchedScanVisitor visit, void *arg)
{
	ListCell *lc;

	if (pruning_tree == NULL)
		return;
	if (pruning_tree->is_usable && pruning_tree->pruning != NULL)
	{
		Bitmapset *members = px_matching_subplans(px_subxact_object(
			pruning_tree->subxact, &pruning_tree->state, copy_pruning, pruning_tree));
		int i = -1;

		while ((i = bms_next_member(members, i)) >= 0)
			px_follow_pruning_tree(list_nth(pruning_tree->children, i), econtext, visit,
								   arg);
		return;
	}
	if (pruning_tree->is_usable &&
		!px_subxact_test(pruning_tree->subxact, &pruning_tree->state,
						 pruning_tree->filter, econtext))
		return;
	if (pruning_tree->batched != NULL)
		visit(pruning_tree->batched, econtext, arg);
	foreach(lc, pruning_tree->children)
		px_follow_pruning_tree(lfirst(lc), econtext, visit, arg);
}
