/*
 * grouping.c
 *	  Offers paths that aggregate on the shards, and combine here.
 *
 *	  Aggregate                    the query's grouping, over the parts
 *	    ->  joins, if only one of their tables is grouped first
 *	          ->  Append
 *	                ->  Foreign Scan   a member's groups
 *
 * The members' groups may be finer than the query's, since they are grouped again.  So
 * where an expression cannot be sent, its columns serve as keys in its place.  DISTINCT
 *is a grouping without aggregates.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/tlist.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"
#include "utils/typcache.h"

#include "plan/analyze/expr.h"
#include "plan/paths/eager.h"
#include "plan/paths/grouping.h"
#include "plan/paths/partial.h"
#include "plan/paths/work.h"

/* The grouping that the query asks for. */
typedef struct Grouping
{
	PlannerInfo *root;
	const PxColocations *colocations;
	RelOptInfo *input;
	RelOptInfo *output;
	PathTarget *target;
	List *clauses;
	List *keys; /* the expression of each clause */
	List *having;
	List *pathkeys;
} Grouping;

typedef struct ColumnSearch
{
	const List *given;
	List *columns;
} ColumnSearch;

/* Are equal values of the column the same in every way, as 1.0 and 1.00 are not? */
static bool
equal_means_identical(const Var *column)
{
	if (OidIsValid(column->varcollid) &&
		!get_collation_isdeterministic(column->varcollid))
		return false;
	switch (column->vartype)
	{
		case BOOLOID:
		case BYTEAOID:
		case DATEOID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case TEXTOID:
		case TIMEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
		case UUIDOID:
		case VARCHAROID:
			return true;
		case BPCHAROID:
		case NUMERICOID:
			return column->vartypmod >= 0;
		default:
			return false;
	}
}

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
static List *
columns_besides(const Grouping *grouping, const PxSplit *split, const List *given)
{
	ColumnSearch search = {given};

	find_columns((Node *) list_make2(grouping->keys, split->combined), &search);
	return search.columns;
}

/* Adds the source's columns among these.  Returns false if one cannot be a key. */
static bool
add_keys(PxPartial *partial, const RelOptInfo *source, const List *columns)
{
	ListCell *lc;

	foreach(lc, list_difference(columns, partial->split->labels))
	{
		Var *column = lfirst(lc);

		if (!bms_is_member((int) column->varno, source->relids))
			continue;
		if (!equal_means_identical(column))
			return false;
		partial->keys = list_append_unique(partial->keys, column);
	}
	return true;
}

/* Could it be sent, with no other plan to be run first? */
static bool
is_self_contained(Node *expr)
{
	return px_can_compute_ahead(expr) && bms_is_empty(px_exec_params_of(expr));
}

static PxSplit *
split_over(const Grouping *grouping, const RelOptInfo *source)
{
	PxSplit *split = px_split_aggregates(
		(Node *) list_make2(grouping->target->exprs, grouping->having), source->relids,
		px_first_table(grouping->root, source));

	return split != NULL && is_self_contained((Node *) split->parts) ? split : NULL;
}

/* Returns a path that computes the query's keys from the parts' rows. */
static Path *
project_keys(const Grouping *grouping, const PxSplit *split, Path *parts)
{
	PathTarget *target = create_empty_pathtarget();
	ListCell *key;
	ListCell *clause;

	forboth(key, grouping->keys, clause, grouping->clauses)
		add_column_to_pathtarget(target, lfirst(key),
								 lfirst_node(SortGroupClause, clause)->tleSortGroupRef);
	add_new_columns_to_pathtarget(target,
								  columns_besides(grouping, split, grouping->keys));
	return (Path *) create_projection_path(
		grouping->root, grouping->output, parts,
		set_pathtarget_cost_width(grouping->root, target));
}

/* The nodes above look for the query's own aggregates among the path's columns. */
static void
add_final_path(const Grouping *grouping, const PxSplit *split, Path *input,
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

static void
add_final_paths(const Grouping *grouping, const PxSplit *split, Path *parts)
{
	Path *input = project_keys(grouping, split, parts);

	if (grouping->clauses == NIL)
	{
		add_final_path(grouping, split, input, AGG_PLAIN);
		return;
	}
	if (grouping_is_sortable(grouping->clauses))
		add_final_path(grouping, split, input, AGG_SORTED);
	if (grouping_is_hashable(grouping->clauses) && !split->needs_sort)
		add_final_path(grouping, split, input, AGG_HASHED);
}

/* The query's keys that a shard would group by as the query does. */
static List *
keys_to_send(const Grouping *grouping, bool only_columns)
{
	List *keys = NIL;
	ListCell *lc;
	ListCell *clause;

	forboth(lc, grouping->keys, clause, grouping->clauses)
	{
		Node *key = lfirst(lc);

		if ((only_columns ? IsA(key, Var) : contain_var_clause(key)) &&
			is_self_contained(key) && !contain_mutable_functions(key) &&
			lfirst_node(SortGroupClause, clause)->eqop ==
				lookup_type_cache(exprType(key), TYPECACHE_EQ_OPR)->eq_opr)
			keys = list_append_unique(keys, key);
	}
	return keys;
}

/* Has the members group by those of the query's keys, and by any columns still needed. */
static bool
group_members(const Grouping *grouping, const PxSplit *split, List *members, List *keys)
{
	PxPartial partial = {list_copy(keys), split, .may_guess = true};
	Path *parts;

	/* Without keys a member has a group even if it has no rows. */
	if (!add_keys(&partial, grouping->input, columns_besides(grouping, split, keys)) ||
		(partial.keys == NIL && (grouping->clauses != NIL || split->parts == NIL)))
		return false;
	if (list_length(partial.keys) == list_length(grouping->keys) &&
		list_difference(grouping->keys, partial.keys) == NIL &&
		is_self_contained((Node *) grouping->having) &&
		!contain_mutable_functions((Node *) grouping->having) &&
		px_keys_decide_member(grouping->root, grouping->colocations, grouping->input,
							  keys))
		partial.having = grouping->having;

	parts = px_make_partial_path(grouping->root, grouping->input, members, &partial);
	if (parts != NULL)
		add_final_paths(grouping, split, parts);
	return parts != NULL;
}

static bool
any_can_take_work(const List *members)
{
	const ListCell *lc;

	foreach(lc, members)
	{
		if (px_can_take_work(lfirst(lc)))
			return true;
	}
	return false;
}

static bool
group_whole_input(const Grouping *grouping)
{
	List *members = px_colocated_members(grouping->colocations, grouping->input);
	List *keys = keys_to_send(grouping, false);
	List *columns = keys_to_send(grouping, true);
	const PxSplit *split;

	if (members == NIL)
		members = px_members_of(grouping->root, grouping->input);
	split = any_can_take_work(members) ? split_over(grouping, grouping->input) : NULL;
	return split != NULL &&
		   (group_members(grouping, split, members, keys) ||
			(!equal(keys, columns) && group_members(grouping, split, members, columns)));
}

/* The parts are computed for rows that the join removes, too. */
static bool
group_beneath_joins(const Grouping *grouping, RelOptInfo *table)
{
	PlannerInfo *root = grouping->root;
	List *members = px_members_of(root, table);
	PxPartial partial = {0};
	Path *parts;

	partial.split = any_can_take_work(members) ? split_over(grouping, table) : NULL;
	if (partial.split == NULL || px_parts_may_fail(partial.split) ||
		!add_keys(&partial, table, px_joined_columns(table)) ||
		!add_keys(&partial, table, columns_besides(grouping, partial.split, NIL)) ||
		partial.keys == NIL)
		return false;
	parts = px_make_partial_path(root, table, members, &partial);
	if (parts != NULL)
		add_final_paths(grouping, partial.split, px_join_groups(root, table, parts));
	return parts != NULL;
}

static void
add_paths(Grouping *grouping)
{
	PlannerInfo *root = grouping->root;
	ListCell *lc;

	/* Nothing is gained if postgres_fdw sends the whole of it. */
	if (!px_level_may_move_work(root) || root->parse->hasTargetSRFs ||
		IS_DUMMY_REL(grouping->input) ||
		IsA(linitial(grouping->output->pathlist), ForeignPath))
		return;
	grouping->keys = get_sortgrouplist_exprs(grouping->clauses, root->processed_tlist);
	if (!px_can_compute_ahead((Node *) grouping->keys) || group_whole_input(grouping))
		return;
	foreach(lc, px_tables_to_group_first(root))
	{
		if (group_beneath_joins(grouping, lfirst(lc)))
			break;
	}
}

/* To be called when core has made its own paths for GROUP BY and the aggregates. */
void
px_add_grouping_paths(PlannerInfo *root, const PxColocations *colocations,
					  RelOptInfo *input, RelOptInfo *output,
					  const GroupPathExtraData *extra)
{
	Grouping grouping = {root,
						 colocations,
						 input,
						 output,
						 .target = output->reltarget,
						 .clauses = root->parse->groupClause,
						 .having = (List *) extra->havingQual,
						 .pathkeys = root->group_pathkeys};

	if (!IS_OTHER_REL(input) && root->parse->groupingSets == NIL)
		add_paths(&grouping);
}

/* The same for DISTINCT. */
void
px_add_distinct_paths(PlannerInfo *root, const PxColocations *colocations,
					  RelOptInfo *input, RelOptInfo *output)
{
	Grouping grouping = {root,
						 colocations,
						 input,
						 output,
						 .target = input->cheapest_total_path->pathtarget,
						 .clauses = root->parse->distinctClause,
						 .pathkeys = root->distinct_pathkeys};

	/* If WHERE makes every key a constant, core stops at the first row. */
	if (!IS_UPPER_REL(input) && !root->parse->hasDistinctOn && grouping.pathkeys != NIL)
		add_paths(&grouping);
}
