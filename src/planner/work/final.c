/*
 * final.c
 *	  Combines the shards' groups into the query's.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/tlist.h"
#include "utils/selfuncs.h"

#include "planner/work/final.h"
#include "planner/work/partial.h"
#include "planner/work/work.h"

typedef struct ColumnSearch
{
	const List *given;
	List *columns;
} ColumnSearch;

/* Within an aggregate, any value of a group's key will not do for the others. */
static bool
find_columns(Node *node, void *arg)
{
	ColumnSearch *search = arg;

	if (node == NULL || list_member(search->given, node))
		return false;
	if (!IsA(node, Var) && !IsA(node, Aggref))
		return expression_tree_walker(node, find_columns, arg);
	search->columns = list_concat_unique(search->columns,
										 pull_var_clause(node, PVC_RECURSE_AGGREGATES));
	return false;
}

/* The columns that the final step reads besides the given keys, labels among them. */
List *
px_columns_besides(const PxGrouping *grouping, Node *combined, const List *given)
{
	ColumnSearch search = {given};

	find_columns((Node *) list_make2(grouping->keys, combined), &search);
	return search.columns;
}

/* Returns a path that computes the query's keys from the parts' rows. */
static Path *
project_keys(const PxGrouping *grouping, const PxSplit *split, Path *parts)
{
	PathTarget *target = create_empty_pathtarget();
	ListCell *key;
	ListCell *clause;

	forboth(key, grouping->keys, clause, grouping->clauses)
		add_column_to_pathtarget(target, lfirst(key),
								 lfirst_node(SortGroupClause, clause)->tleSortGroupRef);
	add_new_columns_to_pathtarget(
		target, px_columns_besides(grouping, split->combined, grouping->keys));
	return (Path *) create_projection_path(
		grouping->root, grouping->output, parts,
		set_pathtarget_cost_width(grouping->root, target));
}

/* The nodes above look for the query's own aggregates among the path's columns. */
static void
add_final_path(const PxGrouping *grouping, const PxSplit *split, Path *input,
			   AggStrategy strategy)
{
	PlannerInfo *root = grouping->root;
	PathTarget *target = copy_pathtarget(grouping->target);
	AggClauseCosts costs = px_costs_of_aggregates(root, split->finals);
	double groups =
		estimate_num_groups(root, grouping->keys, grouping->input->rows, NULL, NULL);
	AggPath *path;

	target->exprs = linitial((List *) split->combined);
	if (strategy != AGG_HASHED && grouping->pathkeys != NIL)
		input = (Path *) create_sort_path(root, grouping->output, input,
										  grouping->pathkeys, -1);
	path =
		create_agg_path(root, grouping->output, input, target, strategy, AGGSPLIT_SIMPLE,
						grouping->clauses, lsecond((List *) split->combined), &costs,
						Min(groups, input->rows));
	add_path(grouping->output,
			 px_append_as(root, grouping->output, list_make1(path), grouping->target));
}

/* Offers paths that finish the grouping, from one that has the parts' rows. */
void
px_add_final_paths(const PxGrouping *grouping, const PxSplit *split, Path *parts)
{
	Path *input = project_keys(grouping, split, parts);

	if (grouping->clauses == NIL)
	{
		add_final_path(grouping, split, input, AGG_PLAIN);
		return;
	}
	if (grouping_is_sortable(grouping->clauses))
		add_final_path(grouping, split, input, AGG_SORTED);
	if (grouping_is_hashable(grouping->clauses) && !split->has_distinct_final)
		add_final_path(grouping, split, input, AGG_HASHED);
}
