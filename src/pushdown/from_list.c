/*
 * from_list.c
 *	  Finds the items of a FROM list that shards can join.
 *
 * This is for a level that cannot go whole, as when it joins local tables too.  A group
 * grows from one item by those that a condition connects to it, for as long as shards can
 * run it.  Its subtree takes keys like a table, so conditions that read an outer row or
 * another item stay outside.
 *
 * Core can then no longer join a local table between two of the group's.  That would be a
 * loss if the group's join multiplied rows, as one on the tenant alone does.  So it must
 * be expected to have no more rows than its items together.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "exprs.h"
#include "foreign_tables.h"
#include "pushdown/from_list.h"
#include "side_effects.h"

/* One FROM list, with the inner joins in it. */
typedef struct FromList
{
	PxPushdown *pushdown;
	Query *level;
	List *items;	  /* those that are not yet in a group */
	List *conditions; /* that may go into one */
	List *subqueries; /* further conditions, which have one */
	bool is_whole;	  /* a group of all its items would be all of an uncorrelated FROM */
} FromList;

/* Does the item have a table that is surely local, other than in an expression? */
bool
px_reads_local_table(const Query *level, const Node *item)
{
	Relids entries = px_entries_in(item);
	int index = -1;

	check_stack_depth();
	while ((index = bms_next_member(entries, index)) >= 0)
	{
		const RangeTblEntry *rte = rt_fetch(index, level->rtable);

		if (rte->rtekind == RTE_RELATION
				? !px_reaches_foreign_table(rte)
				: rte->rtekind == RTE_SUBQUERY &&
					  px_reads_local_table(rte->subquery,
										   (Node *) rte->subquery->jointree))
			return true;
	}
	return false;
}

/* The level's other entries that a lateral item reads. */
static Relids
lateral_entries_of(const Query *level, const Node *item)
{
	Relids own = px_entries_in(item);
	Relids read = NULL;
	int index = -1;

	while ((index = bms_next_member(own, index)) >= 0)
	{
		const RangeTblEntry *rte = rt_fetch(index, level->rtable);

		if (rte->lateral)
			read = bms_join(
				read, bms_join(px_entries_read_by((Node *) rte->subquery, 1),
							   px_entries_read_by((Node *) list_make3(rte->functions,
																	  rte->values_lists,
																	  rte->tablefunc),
												  0)));
	}
	return bms_del_members(read, own);
}

static bool
may_fail(Node *node, void *arg)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, may_fail, arg, QTW_IGNORE_JOINALIASES);
	if (IsA(node, List) || IsA(node, FromExpr) || IsA(node, JoinExpr) ||
		IsA(node, RangeTblRef) || IsA(node, SetOperationStmt) ||
		IsA(node, CommonTableExpr) || IsA(node, RangeTblFunction))
		return expression_tree_walker(node, may_fail, arg);
	return (px_expression_effects(node) & PX_EFFECT_FAILS) != 0;
}

/* Could any expression of a query, or of a part of one, raise an error? */
bool
px_tree_may_fail(Node *tree)
{
	return may_fail(tree, NULL);
}

/*
 * Has the item a lateral entry that could fail?  That is run for each row of others, and
 * a condition that stays here may be there to guard it.
 */
static bool
has_fallible_lateral(const Query *level, const Node *item)
{
	Relids own = px_entries_in(item);
	int index = -1;

	while ((index = bms_next_member(own, index)) >= 0)
	{
		RangeTblEntry *rte = rt_fetch(index, level->rtable);

		if (rte->lateral &&
			range_table_entry_walker(rte, may_fail, NULL, QTW_IGNORE_JOINALIASES))
			return true;
	}
	return false;
}

static Relids
entries_of(List *items)
{
	return px_entries_in((Node *) makeFromExpr(items, NULL));
}

static List *
conditions_within(const List *conditions, Relids entries)
{
	List *within = NIL;
	const ListCell *lc;

	foreach(lc, conditions)
	{
		Relids read = px_entries_read_by(lfirst(lc), 0);

		if (!bms_is_empty(read) && bms_is_subset(read, entries))
			within = lappend(within, lfirst(lc));
	}
	return within;
}

static PxCut
cut_at(Query *level, const PxFromGroup *group)
{
	PxCut cut = px_begin_cut(level, group);

	px_keep_grouping_in(&cut, cut.outer);
	px_keep_the_rest_outside(&cut);
	return cut;
}

/*
 * A group goes as stock only if one of its tables could not be sent keys anyway.  Any
 * others are better joined one by one than fetched as a whole join.
 */
static PxSubtree *
try_group(PxPushdown *pushdown, PxCut *cut)
{
	return px_try_cut(pushdown, cut,
					  px_may_exclude_tables() ? PX_AS_STOCK_IF_EXCLUDED : 0);
}

/* A broadcast has been chosen by an estimate already. */
static bool
ends_in_broadcast(const Query *level, const PxFromGroup *group)
{
	const RangeTblRef *item = llast(group->items);

	return IsA(item, RangeTblRef) &&
		   px_broadcast_at(rt_fetch(item->rtindex, level->rtable)) != NULL;
}

static bool
can_run(const FromList *list, const PxFromGroup *group)
{
	PxCut cut = cut_at(list->level, group);
	PxSubtree *subtree = try_group(list->pushdown, &cut);
	PxEstimate estimate;

	if (subtree == NULL || list_length(group->items) == 1 ||
		ends_in_broadcast(list->level, group) ||
		(list->is_whole && list_length(group->items) == list_length(list->items)))
		return subtree != NULL;
	estimate = px_estimate_query(list->pushdown, subtree->query);
	return estimate.rows <= estimate.input_rows;
}

static bool
try_item(const FromList *list, PxFromGroup *group, Node *item)
{
	Relids had = entries_of(group->items);
	Relids lateral = lateral_entries_of(list->level, item);
	PxFromGroup larger = *group;

	larger.items = lappend(list_copy(group->items), item);
	larger.conditions = conditions_within(list->conditions, entries_of(larger.items));
	if (!bms_is_subset(lateral, had) || has_fallible_lateral(list->level, item) ||
		(had != NULL && bms_is_empty(lateral) &&
		 list_length(larger.conditions) ==
			 list_length(group->conditions) +
				 list_length(conditions_within(list->conditions, px_entries_in(item)))) ||
		!can_run(list, &larger))
		return false;
	*group = larger;
	return true;
}

/* Returns false if the item cannot be a group even by itself. */
static bool
grow_group(const FromList *list, PxFromGroup *group, Node *first)
{
	bool has_grown = try_item(list, group, first);
	ListCell *lc;

	if (!has_grown)
		return false;
	while (has_grown)
	{
		has_grown = false;
		foreach(lc, list_difference_ptr(list->items, group->items))
			has_grown |= try_item(list, group, lfirst(lc));
	}
	foreach(lc, conditions_within(list->subqueries, entries_of(group->items)))
	{
		PxFromGroup larger = *group;

		larger.conditions = lappend(list_copy(group->conditions), lfirst(lc));
		if (can_run(list, &larger))
			*group = larger;
	}
	return true;
}

/* From "x = a.k AND x = b.k", as USING makes it, it follows that a.k = b.k. */
static List *
implied_equalities(const List *conditions)
{
	List *implied = NIL;
	List *values = NIL;	 /* each x so far */
	List *columns = NIL; /* the last a.k for it */
	const ListCell *outer;

	foreach(outer, conditions)
	{
		Node *sides[2];

		if (!px_equates_columns(lfirst(outer), &sides[0], &sides[1]))
			continue;
		for (int side = 0; side < 2; side++)
		{
			OpExpr *op = copyObject((OpExpr *) lfirst(outer));
			ListCell *operand = list_nth_cell(op->args, side);
			Node *column = list_nth(op->args, 1 - side);
			ListCell *value;
			ListCell *known;

			if (!IsA(sides[1 - side], Var) || IsA(sides[side], Const))
				continue;
			forboth(value, values, known, columns)
			{
				if (!equal(lfirst(value), sides[side]) ||
					exprType(lfirst(known)) != exprType(lfirst(operand)))
					continue;
				lfirst(operand) = lfirst(known);
				implied = lappend(implied, op);
				break;
			}
			values = lcons(sides[side], values);
			columns = lcons(column, columns);
		}
	}
	return implied;
}

/*
 * Finds the conditions that may go into a group.  One that could fail stays outside,
 * where another may be there to guard it.
 */
static void
sort_conditions(FromList *list, List *conditions)
{
	ListCell *lc;

	foreach(lc, list_concat_copy(conditions, implied_equalities(conditions)))
	{
		Node *condition = lfirst(lc);

		if (px_is_correlated(condition))
			list->is_whole = false;
		else if (contain_subplans(condition))
			list->subqueries = lappend(list->subqueries, condition);
		else if (px_can_send_expression(condition, list->level) &&
				 !px_may_fail_remotely(condition))
			list->conditions = lappend(list->conditions, condition);
	}
}

static List *
find_groups(PxPushdown *pushdown, Query *level, PxFromGroup place)
{
	FromList list = {pushdown, level, .is_whole = place.list == (Node *) level->jointree};
	List *items = NIL;
	List *conditions = NIL;
	List *groups = NIL;
	ListCell *lc;

	px_flatten_list(place.list, &items, &conditions);
	foreach(lc, items)
	{
		if (px_reads_local_table(level, lfirst(lc)))
			list.is_whole = false;
		else
			list.items = lappend(list.items, lfirst(lc));
	}
	if (list.items != NIL)
		sort_conditions(&list, conditions);
	foreach(lc, list_copy(list.items))
	{
		PxFromGroup group = place;

		if (!list_member_ptr(list.items, lfirst(lc)) ||
			!grow_group(&list, &group, lfirst(lc)))
			continue;
		groups = lappend(groups, memcpy(palloc(sizeof(group)), &group, sizeof(group)));
		items = list_difference_ptr(items, group.items);
		list.items = list_difference_ptr(list.items, group.items);
		list.is_whole = false;
	}

	/* What is left may be outer joins, each of whose sides is a list of its own. */
	foreach(lc, items)
	{
		const JoinExpr *join = lfirst(lc);

		for (int side = 0; IsA(join, JoinExpr) && side < 2; side++)
		{
			PxFromGroup within = {
				side == 0 ? join->larg : join->rarg, .nulled_by = place.nulled_by,
				.is_in_full_join = place.is_in_full_join || join->jointype == JOIN_FULL};

			if (join->jointype != (side == 0 ? JOIN_LEFT : JOIN_RIGHT))
				within.nulled_by =
					bms_add_member(bms_copy(place.nulled_by), join->rtindex);
			groups = list_concat(groups, find_groups(pushdown, level, within));
		}
	}
	return groups;
}

/* Returns the largest PxFromGroups that shards can run.  One may be just a table. */
List *
px_find_groups(PxPushdown *pushdown, Query *level)
{
	return find_groups(pushdown, level, (PxFromGroup){(Node *) level->jointree});
}

/* Replaces the group by a subtree, or returns false.  Any others must be found again. */
bool
px_send_group(PxPushdown *pushdown, Query *level, const PxFromGroup *group)
{
	PxCut cut = cut_at(level, group);
	PxSubtree *subtree;

	px_rewrite_outer(&cut, px_fetch_columns, NULL);
	subtree = try_group(pushdown, &cut);

	/* Anything less is for the table's own scan, or for a subquery's own level. */
	if (subtree == NULL ||
		list_length(subtree->tables) + list_length(subtree->broadcasts) < 2 ||
		(bms_membership(cut.entries) == BMS_SINGLETON &&
		 !contain_subplans(cut.inner->jointree->quals)))
		return false;
	px_finish_cut(pushdown, &cut,
				  px_make_subtree_entry(pushdown, subtree,
										px_estimate_query(pushdown, subtree->query).rows),
				  level);
	return true;
}
