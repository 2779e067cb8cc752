/*
 * eager.c
 *	  Joins a table's groups in place of its rows.
 *
 * If a table is grouped by every column that is needed of it outside the aggregates, a
 * join treats all the rows of a group alike.  It drops or repeats the group as it would
 * each of them, so the parts add up to the same.
 *
 * Core searches for the best join once more, while a relation that has only the grouped
 * path stands in for the table.
 */
#include "postgres.h"

#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"

#include "planner/work/eager.h"
#include "planner/work/work.h"

/* A semi or anti join does not repeat the rows of its inner side. */
static bool
is_repeated_by_joins(const PlannerInfo *root, int relid)
{
	const ListCell *lc;

	foreach(lc, root->join_info_list)
	{
		const SpecialJoinInfo *join = lfirst(lc);

		if (join->jointype == JOIN_FULL ||
			(join->jointype != JOIN_LEFT && bms_is_member(relid, join->syn_righthand)))
			return false;
	}
	return true;
}

/* Might an outer join make up a row of the table? */
bool
px_may_be_absent(const PlannerInfo *root, const RelOptInfo *table)
{
	const ListCell *lc;

	foreach(lc, root->join_info_list)
	{
		if (bms_overlap(table->relids, lfirst_node(SpecialJoinInfo, lc)->syn_righthand))
			return true;
	}
	return false;
}

static int
larger_first(const ListCell *a, const ListCell *b)
{
	double left = ((const RelOptInfo *) lfirst(a))->rows;
	double right = ((const RelOptInfo *) lfirst(b))->rows;

	return (left < right) - (left > right);
}

/* The base relations that could be grouped beneath the level's joins, largest first. */
List *
px_tables_to_group_first(const PlannerInfo *root)
{
	int ntables = bms_num_members(root->all_baserels);
	List *tables = NIL;
	int relid = -1;

	/* A subquery may be volatile too. */
	if (ntables < 2 || ntables > PX_FEW_TABLES ||
		contain_volatile_functions((Node *) root->parse->jointree) ||
		contain_subplans((Node *) root->parse->jointree))
		return NIL;
	while ((relid = bms_next_member(root->all_baserels, relid)) >= 0)
	{
		if (is_repeated_by_joins(root, relid))
			tables = lappend(tables, root->simple_rel_array[relid]);
	}
	list_sort(tables, larger_first);
	return tables;
}

/* The table's columns that a join condition reads. */
List *
px_joined_columns(const RelOptInfo *table)
{
	/* Member 0 stands for the select list. */
	Relids own = bms_add_member(bms_copy(table->relids), 0);
	List *columns = NIL;
	ListCell *lc;

	foreach(lc, table->reltarget->exprs)
	{
		Var *column = lfirst_node(Var, lc);

		if (!bms_is_subset(table->attr_needed[column->varattno - table->min_attr], own))
			columns = lappend(columns, column);
	}
	return columns;
}

/* The labels of the parts are further columns, which only the select list needs. */
static void
add_labels(RelOptInfo *rel, int most)
{
	int ncolumns = rel->max_attr - rel->min_attr + 1;
	Relids *needed = palloc((ncolumns + most) * sizeof(Relids));
	int32 *widths = palloc((ncolumns + most) * sizeof(int32));

	for (int i = 0; i < ncolumns + most; i++)
	{
		needed[i] = i < ncolumns ? rel->attr_needed[i] : bms_make_singleton(0);
		widths[i] = i < ncolumns ? rel->attr_widths[i] : (int32) sizeof(int64);
	}
	rel->attr_needed = needed;
	rel->attr_widths = widths;
	rel->max_attr = (AttrNumber) (rel->max_attr + most);
}

static RelOptInfo *
make_substitute(const RelOptInfo *table, Path *groups)
{
	RelOptInfo *rel = makeNode(RelOptInfo);

	*rel = *table;
	rel->reltarget = groups->pathtarget;
	rel->rows = groups->rows;
	rel->pathlist = list_make1(groups);
	rel->partial_pathlist = rel->ppilist = NIL;
	rel->cheapest_unique_path = NULL;
	rel->consider_parallel = rel->consider_partitionwise_join = false;
	rel->part_scheme = NULL;
	rel->serverid = InvalidOid;
	rel->fdwroutine = NULL;
	rel->fdw_private = NULL;
	add_labels(rel, list_length(groups->pathtarget->exprs));
	groups->parent = rel;
	set_cheapest(rel);
	return rel;
}

/*
 * The plan of an empty join would list the labels, as if they were the table's columns.
 */
static bool
has_empty_join(const PlannerInfo *root)
{
	ListCell *lc;

	foreach(lc, root->join_rel_list)
	{
		if (IS_DUMMY_REL((RelOptInfo *) lfirst(lc)))
			return true;
	}
	return false;
}

/*
 * Returns the cheapest join of all the level's tables, with "groups" for that one, or
 * NULL if there is none that can be used.
 */
Path *
px_join_groups(PlannerInfo *root, const RelOptInfo *table, Path *groups)
{
	RelOptInfo *original = root->simple_rel_array[table->relid];
	List *joins = root->join_rel_list;
	struct HTAB *index_of_joins = root->join_rel_hash;
	List *initial_rels = root->initial_rels;
	RelOptInfo *join;
	bool is_usable;
	int relid = -1;

	root->simple_rel_array[table->relid] = make_substitute(table, groups);
	root->join_rel_list = root->initial_rels = NIL;
	root->join_rel_hash = NULL;
	while ((relid = bms_next_member(root->all_baserels, relid)) >= 0)
		root->initial_rels = lappend(root->initial_rels, root->simple_rel_array[relid]);
	join =
		standard_join_search(root, list_length(root->initial_rels), root->initial_rels);

	is_usable = !has_empty_join(root);
	root->simple_rel_array[table->relid] = original;
	root->join_rel_list = joins;
	root->join_rel_hash = index_of_joins;
	root->initial_rels = initial_rels;
	return is_usable ? join->cheapest_total_path : NULL;
}
