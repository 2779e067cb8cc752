/*
 * subtrees.c
 *	  Completes a finished plan with what core could not know of its subtrees.
 *
 * Their tables go into the range table, so that they are locked, their privileges are
 * checked, and a change to them discards the plan.  An Append of members is given the
 * means to prune them at run time, as if they were the anchor's partitions.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "compat.h"
#include "fdw/private.h"
#include "planner/analyze/tree.h"
#include "planner/finish/subtrees.h"
#include "pushdown/equalities.h"

typedef struct Completion
{
	const PxScope *scope;
	PlannedStmt *statement;
	List *choices;
} Completion;

static bool add_entries(Node *node, void *statement);

static bool
add_entries_of(Query *query, PlannedStmt *statement)
{
	ListCell *lc;

	foreach(lc, query->rtable)
	{
		RangeTblEntry *rte = lfirst(lc);

		if (OidIsValid(rte->relid))
			px_add_to_range_table(statement, rte, px_privileges_of(query, rte));
	}
	return query_tree_walker(query, add_entries, statement, QTW_IGNORE_JOINALIASES);
}

static bool
add_entries(Node *node, void *statement)
{
	return node != NULL && IsA(node, Query)
			   ? add_entries_of((Query *) node, statement)
			   : expression_tree_walker(node, add_entries, statement);
}

/* A partition that was left out counts too, as does one that has partitions. */
static void
add_dependencies(PlannedStmt *statement, const PxPushdown *pushdown)
{
	ListCell *outer;

	foreach(outer, pushdown->partitions)
	{
		ListCell *lc;

		foreach(lc, ((PxPartitions *) lfirst(outer))->root->parse->rtable)
			statement->relationOids = lappend_oid(statement->relationOids,
												  lfirst_node(RangeTblEntry, lc)->relid);
	}
	statement->relationOids =
		list_concat(statement->relationOids, pushdown->glob->relationOids);
	statement->invalItems =
		list_concat(statement->invalItems, pushdown->glob->invalItems);
	statement->dependsOnRole |= pushdown->glob->dependsOnRole;
}

/* A member's scan may be beneath a one-time filter. */
static const PxScan *
scan_of_member(const Completion *completion, const Plan *member)
{
	return px_find_scan(completion->scope, IsA(member, Result) && member->lefttree
											   ? member->lefttree
											   : member);
}

static int
position_of_values(const PxScan *scan)
{
	return list_length(scan->plan->fdw_exprs) - list_length(scan->key_tests);
}

static PartitionPruneInfo *
make_pruning(const Completion *completion, const PxScan *first, const List *members)
{
	const PxPartitions *anchor = first->rel->subtree->placement.anchor;
	List *tests = copyObject(first->key_tests);
	List *paths = NIL;
	PartitionPruneInfo *pruning;
	const ListCell *outer;
	ListCell *lc;

	foreach(lc, tests)
		lsecond(px_operands_of(lfirst(lc))) =
			list_nth(first->plan->fdw_exprs,
					 position_of_values(first) + foreach_current_index(lc));
	foreach(outer, members)
	{
		paths = lappend(paths, makeNode(Path));
		((Path *) llast(paths))->parent =
			scan_of_member(completion, lfirst(outer))->rel->member->partition;
	}
	pruning = px_make_prune_info(anchor->root, anchor->rel, paths, tests);
	foreach(outer, pruning ? pruning->prune_infos : NIL)
	{
		foreach(lc, (List *) lfirst(outer))
		{
			PartitionedRelPruneInfo *table = lfirst(lc);

			table->rtindex = px_add_to_range_table(
				completion->statement, anchor->root->simple_rte_array[table->rtindex],
				NULL);
			px_keep_all_entries(table);
		}
	}
	return pruning;
}

/* Only members that have an Append to themselves are given key tests. */
static void
complete_append(Completion *completion, Plan *plan, const List *members)
{
	const PxScan *first =
		members != NIL ? scan_of_member(completion, linitial(members)) : NULL;
	PartitionPruneInfo *pruning;

	if (first == NULL || first->key_tests == NIL)
		return;
	if (first->rel->subtree->placement.needs_choice)
		completion->choices = lappend_int(completion->choices, plan->plan_node_id);
	pruning = make_pruning(completion, first, members);
	if (pruning != NULL && IsA(plan, Append))
		px_set_prune_info(completion->statement, (Append *) plan, pruning);
	else if (pruning != NULL)
		px_set_prune_info(completion->statement, (MergeAppend *) plan, pruning);
}

static void
complete_scan(const Completion *completion, const PxScan *scan)
{
	Bitmapset *relids = NULL;
	ListCell *outer;

	foreach(outer, scan->rel->member->leaves)
	{
		ListCell *lc;

		foreach(lc, (List *) lfirst(outer))
			relids = bms_add_member(
				relids, px_add_to_range_table(completion->statement,
											  ((PxLeafTable *) lfirst(lc))->rte, NULL));
	}
	scan->plan->fdw_exprs =
		list_truncate(list_copy(scan->plan->fdw_exprs), position_of_values(scan));
	px_set_tables_of_scan(scan->plan, relids);
	px_name_relations(scan->plan, relids);
}

static void
complete(Completion *completion, Plan *plan)
{
	const PxScan *scan = plan ? px_find_scan(completion->scope, plan) : NULL;
	ListCell *lc;

	if (plan == NULL)
		return;
	check_stack_depth();
	if (IsA(plan, Append))
		complete_append(completion, plan, ((Append *) plan)->appendplans);
	else if (IsA(plan, MergeAppend))
		complete_append(completion, plan, ((MergeAppend *) plan)->mergeplans);
	else if (scan != NULL && scan->rel->subtree != NULL)
		complete_scan(completion, scan);
	foreach(lc, px_child_links(plan))
		complete(completion, *(Plan **) lfirst(lc));
}

/* Returns the ids of the Appends that pruning must leave with just one member. */
List *
px_finish_subtrees(PxScope *scope, PlannedStmt *statement)
{
	const PxPushdown *pushdown = px_pushdown_of(scope);
	Completion completion = {scope, statement};
	ListCell *lc;

	if (pushdown == NULL || pushdown->subtrees == NIL)
		return NIL;
	foreach(lc, pushdown->subtrees)
		add_entries_of(((PxSubtree *) lfirst(lc))->query, statement);
	add_dependencies(statement, pushdown);
	foreach(lc, lcons(statement->planTree, list_copy(statement->subplans)))
		complete(&completion, lfirst(lc));
	return completion.choices;
}
