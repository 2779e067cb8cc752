/*
 * star.c
 *	  Describes a query level as large foreign tables, and what is joined to them.
 *
 * The "fact tables" are the level's largest foreign table, and those that its shards can
 * join to it.  Every other relation that is joined to them is a "dimension", together
 * with those that are joined only to it, as a product's category is.  So is the nullable
 * side of a left join, and the subquery of an IN or EXISTS that WHERE requires.
 *
 * This finds which dimensions could be broadcast, and rewrites the level for those that
 * star_cost.c then chooses.
 *
 * A dimension's query is run before the statement is.  So it may refer to nothing outside
 * itself, and may be able to fail only if some plan of stock's would have run it anyway.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "exprs.h"
#include "pushdown/from_list.h"
#include "pushdown/star.h"

typedef struct StarSearch
{
	PxPushdown *pushdown;
	PxEarlyWork early;
	PxStar *star;
	List *items; /* that are in no set yet */
} StarSearch;

/* The range table indexes that the set has in its level. */
Relids
px_entries_of_set(const PxTableSet *set)
{
	return px_entries_in((Node *) makeFromExpr(set->items, NULL));
}

/* Returns "SELECT exprs FROM items WHERE filters", which shares their nodes. */
Query *
px_select_from_set(const PxTableSet *set, List *exprs)
{
	PxCut cut = px_begin_cut(
		set->level, &(PxFromGroup){.items = set->items, .conditions = set->filters});
	Relids joins = set->join ? bms_make_singleton(set->join->rtindex) : NULL;
	ListCell *lc;

	px_keep_grouping_in(&cut, cut.outer);
	px_keep_the_rest_outside(&cut);
	foreach(lc, exprs)
		px_add_output(&cut, bms_is_empty(joins) ? lfirst(lc)
												: px_beneath_joins(lfirst(lc), joins));
	cut.inner->targetList = cut.outputs;
	return cut.inner;
}

static bool
reads_outer_cte(Node *node, void *depth)
{
	if (node != NULL && IsA(node, RangeTblEntry))
		return ((RangeTblEntry *) node)->rtekind == RTE_CTE &&
			   (int) ((RangeTblEntry *) node)->ctelevelsup >= *(int *) depth;
	if (node != NULL && IsA(node, Query))
		return query_tree_walker((Query *) node, reads_outer_cte,
								 &(int){*(int *) depth + 1}, QTW_EXAMINE_RTES_BEFORE);
	return expression_tree_walker(node, reads_outer_cte, depth);
}

static bool
is_self_contained(Node *tree)
{
	return !px_is_correlated(tree) &&
		   !reads_outer_cte(tree, &(int){IsA(tree, Query) ? -1 : 0});
}

/* Could the result of px_select_from_set() be planned by itself? */
bool
px_is_self_contained(Query *query)
{
	return is_self_contained((Node *) query);
}

/* Has the join tree a condition without columns?  That may keep all else from running. */
bool
px_has_gate(Node *item)
{
	List *items = NIL;
	List *conditions = NIL;
	ListCell *lc;

	px_flatten_list(item, &items, &conditions);
	foreach(lc, items)
	{
		const JoinExpr *join = lfirst(lc);

		if (IsA(join, JoinExpr) && px_has_gate((Node *) makeFromExpr(
									   list_make2(join->larg, join->rarg), join->quals)))
			return true;
	}
	foreach(lc, conditions)
	{
		if (!contain_vars_of_level(lfirst(lc), 0))
			return true;
	}
	return false;
}

/*
 * Could a part of the dimension be run before the statement is?  An error there is one
 * that some plan would raise, only if the dimension could be the outer side of its join.
 */
static bool
can_run_early(const StarSearch *search, const PxTableSet *set, Node *tree)
{
	bool may_fail =
		search->early.may_fail &&
		(set->kind == PX_INNER || (set->kind == PX_SEMI && set->keys != NIL &&
								   !px_has_gate((Node *) set->level->jointree)));

	return is_self_contained(tree) && (may_fail || !px_tree_may_fail(tree)) &&
		   (search->early.may_be_mutable || !contain_mutable_functions(tree));
}

static bool
can_send(Query *level, Node *condition)
{
	return !contain_subplans(condition) && px_can_send_expression(condition, level);
}

/* Returns NULL unless shards can run the set.  EXPLAIN is not to say why they cannot. */
static PxSubtree *
try_on_shards(const StarSearch *search, const PxTableSet *set)
{
	PxPushdown trial = *search->pushdown;
	PxSubtree *subtree;

	trial.unsent_tables = trial.unsent = NIL;
	subtree = px_try_subtree(&trial, px_select_from_set(set, NIL), 0);
	search->pushdown->partitions = trial.partitions;
	return subtree;
}

/*
 * Can shards run the fact tables with a further item or condition?  Either may be NULL.
 */
static bool
can_extend_facts(const StarSearch *search, Node *item, Node *condition)
{
	PxTableSet larger = *(PxTableSet *) linitial(search->star->sets);

	if (item != NULL && px_reads_local_table(larger.level, item))
		return false;
	if (item != NULL)
		larger.items = lappend(list_copy(larger.items), item);
	larger.filters = condition != NULL ? list_make1(condition) : NIL;
	return try_on_shards(search, &larger) != NULL;
}

static PxTableSet *
add_set(PxStar *star, PxJoinKind kind, Query *level, List *items)
{
	PxTableSet *set = palloc(sizeof(PxTableSet));

	*set = (PxTableSet){kind, level, items};
	star->sets = lappend(star->sets, set);
	return set;
}

/* A partition that has never been analyzed still counts for something. */
static double
size_of_tables(const PxSubtree *subtree)
{
	double rows = 0;
	ListCell *outer;

	foreach(outer, subtree->tables)
	{
		ListCell *lc;

		foreach(lc, ((PxPartitions *) lfirst(outer))->remote)
			rows += Max(((PxLeafTable *) lfirst(lc))->rel->tuples, 1);
	}
	return rows;
}

static bool
find_facts(StarSearch *search)
{
	PxStar *star = search->star;
	PxTableSet *facts = add_set(star, PX_INNER, star->level, NIL);
	double most_rows = 0;
	ListCell *lc;

	foreach(lc, search->items)
	{
		PxTableSet alone = {PX_INNER, star->level, list_make1(lfirst(lc))};
		const PxSubtree *subtree = px_reads_local_table(star->level, lfirst(lc))
									   ? NULL
									   : try_on_shards(search, &alone);

		if (subtree == NULL || size_of_tables(subtree) <= most_rows)
			continue;
		most_rows = size_of_tables(subtree);
		facts->items = alone.items;
		star->placement = subtree->placement;
	}
	if (facts->items == NIL)
		return false;
	foreach(lc, list_difference_ptr(search->items, facts->items))
	{
		if (can_extend_facts(search, lfirst(lc), NULL))
			facts->items = lappend(facts->items, lfirst(lc));
	}
	search->items = list_difference_ptr(search->items, facts->items);
	facts->is_on_shards = true;
	return true;
}

/* The conditions that read both of these, and nothing else. */
static List *
conditions_between(const List *conditions, Relids a, Relids b)
{
	List *between = NIL;
	const ListCell *lc;

	foreach(lc, conditions)
	{
		Relids read = px_entries_read_by(lfirst(lc), 0);

		if (bms_overlap(read, a) && bms_overlap(read, b) &&
			bms_is_subset(read, bms_union(a, b)))
			between = lappend(between, lfirst(lc));
	}
	return between;
}

static List *
conditions_on(const List *conditions, const PxTableSet *set)
{
	return conditions_between(conditions, px_entries_of_set(set), px_entries_of_set(set));
}

/* Moves to the dimension those of the conditions that can be its filters. */
static List *
take_filters(const StarSearch *search, PxTableSet *set, List *conditions)
{
	ListCell *lc;

	foreach(lc, conditions_on(conditions, set))
	{
		if (can_run_early(search, set, lfirst(lc)))
			set->filters = lappend(set->filters, lfirst(lc));
	}
	return list_difference_ptr(conditions, set->filters);
}

static void
take_filters_of_facts(const StarSearch *search)
{
	PxStar *star = search->star;
	PxTableSet *facts = linitial(star->sets);
	ListCell *lc;

	foreach(lc, conditions_on(star->conditions, facts))
	{
		if (contain_subplans(lfirst(lc)) ? can_extend_facts(search, NULL, lfirst(lc))
										 : can_send(star->level, lfirst(lc)))
			facts->filters = lappend(facts->filters, lfirst(lc));
	}
	star->conditions = list_difference_ptr(star->conditions, facts->filters);
}

static void
add_snowflake(StarSearch *search, PxTableSet *set)
{
	for (int i = 0; i < list_length(search->items); i++)
	{
		Node *item = list_nth(search->items, i);

		if (conditions_between(search->star->conditions, px_entries_of_set(set),
							   px_entries_in(item)) == NIL)
			continue;
		set->items = lappend(set->items, item);
		search->items = list_delete_nth_cell(search->items, i);
		i = -1;
	}
}

/* What is left over is joined to no fact table, and stays here. */
static void
find_inner_dimensions(StarSearch *search)
{
	PxStar *star = search->star;
	Relids facts = px_entries_of_set(linitial(star->sets));
	ListCell *lc;

	foreach(lc, search->items)
	{
		List *links =
			conditions_between(star->conditions, facts, px_entries_in(lfirst(lc)));

		if (links == NIL)
			continue;
		add_set(star, PX_INNER, star->level, list_make1(lfirst(lc)))->links = links;
		search->items = foreach_delete_current(search->items, lc);
	}
	for_each_from(lc, star->sets, 1)
	{
		add_snowflake(search, lfirst(lc));
		star->conditions = take_filters(search, lfirst(lc), star->conditions);
	}
	if (search->items != NIL)
		add_set(star, PX_INNER, star->level, search->items);
}

static void
add_left_join(const StarSearch *search, JoinExpr *join)
{
	PxStar *star = search->star;
	PxTableSet *set = add_set(star, PX_LEFT, star->level, list_make1(join->rarg));
	Relids near =
		bms_join(px_entries_of_set(linitial(star->sets)), px_entries_of_set(set));

	set->join = join;
	set->links = make_ands_implicit((Expr *) join->quals);
	set->is_on_shards = bms_is_subset(px_entries_read_by(join->quals, 0), near) &&
						can_extend_facts(search, join->rarg, join->quals);
	if (!set->is_on_shards)
		set->links = take_filters(search, set, set->links);
}

static void
add_key(PxTableSet *set, Node *own, Node *other)
{
	set->keys = lappend(set->keys, px_without_relabel(own));
	set->other_keys = lappend(set->other_keys, px_without_relabel(other));
}

static bool
is_hashable_equality(Node *condition)
{
	return is_opclause(condition) && list_length(((OpExpr *) condition)->args) == 2 &&
		   op_hashjoinable(((OpExpr *) condition)->opno, exprType(get_leftop(condition)));
}

static void
find_keys_of_in(PxTableSet *set)
{
	ListCell *lc;

	foreach(lc, make_ands_implicit((Expr *) set->sublink->testexpr))
	{
		if (is_hashable_equality(lfirst(lc)))
			add_key(set,
					(Node *) list_nth_node(TargetEntry, set->level->targetList,
										   foreach_current_index(lc))
						->expr,
					get_leftop(lfirst(lc)));
	}
}

static void
find_keys(PxTableSet *set)
{
	Relids own = px_entries_of_set(set);
	ListCell *lc;

	if (set->sublink != NULL && set->sublink->testexpr != NULL)
		find_keys_of_in(set);
	foreach(lc, set->links)
	{
		for (int side = 0; is_hashable_equality(lfirst(lc)) && side < 2; side++)
		{
			Node *key = list_nth(lfirst_node(OpExpr, lc)->args, side);
			Node *other =
				copyObject((Node *) list_nth(lfirst_node(OpExpr, lc)->args, 1 - side));
			Relids read = px_entries_read_by(key, 0);

			if (bms_is_empty(read) || !bms_is_subset(read, own) ||
				px_is_correlated(key) || bms_overlap(px_entries_read_by(other, 0), own))
				continue;
			if (set->sublink != NULL)
				IncrementVarSublevelsUp(other, -1, 1);
			if (contain_var_clause(other))
				add_key(set, key, other);
		}
	}
}

/* The set gets a subquery of its own, so that the condition is as it was if it stays. */
static void
add_subquery(const StarSearch *search, Node *condition)
{
	bool is_negated = is_notclause(condition);
	SubLink *link =
		(SubLink *) (is_negated ? (Node *) get_notclausearg(condition) : condition);
	List *items = NIL;
	List *conditions = NIL;
	Query *query;
	PxTableSet *set;

	if (!IsA(link, SubLink))
		return;
	query = (Query *) px_copy_keeping_erefs(link->subselect);
	if (link->subLinkType == ANY_SUBLINK && is_self_contained((Node *) query))
	{
		List *outputs = list_truncate(list_copy(query->targetList),
									  count_nonjunk_tlist_entries(query->targetList));

		query = px_select_all_of(px_make_subquery_entry(query, "listed"), outputs);
	}
	else if (link->subLinkType == EXISTS_SUBLINK && px_only_joins(query))
		query->targetList = NIL;
	else
		return;
	px_flatten_list((Node *) query->jointree, &items, &conditions);
	set = add_set(search->star, is_negated ? PX_ANTI : PX_SEMI, query, items);
	set->condition = condition;
	set->sublink = link;
	set->links = conditions;
	find_keys(set);
	set->links = take_filters(search, set, conditions);
}

/* The set's columns that anything but its filters reads. */
List *
px_columns_of_set(const PxStar *star, const PxTableSet *set)
{
	const Query *level = set->level;
	List *readers = list_make3(set->links, level->targetList, level->havingQual);
	Relids own = px_entries_of_set(set);
	List *columns = NIL;
	ListCell *lc;

	foreach(lc, level->rtable)
		readers = lappend(readers, px_group_keys_of(lfirst_node(RangeTblEntry, lc)));
	foreach(lc, set->sublink == NULL ? star->sets : NIL)
	{
		if (((PxTableSet *) lfirst(lc))->kind == PX_LEFT)
			readers = lappend(readers, ((PxTableSet *) lfirst(lc))->links);
	}
	if (set->sublink == NULL)
		readers = lappend(readers, star->conditions);
	foreach(lc, px_columns_read_by((Node *) readers))
	{
		if (bms_is_member((int) lfirst_node(Var, lc)->varno, own))
			columns = list_append_unique(columns, lfirst(lc));
	}
	return columns;
}

static bool
can_be_sent(const StarSearch *search, const PxTableSet *set)
{
	List *columns = px_columns_of_set(search->star, set);
	ListCell *lc;

	foreach(lc, columns)
	{
		if (!px_can_broadcast_column(lfirst(lc)))
			return false;
	}
	foreach(lc, set->links)
	{
		if (!can_send(set->level, lfirst(lc)))
			return false;
	}
	return columns != NIL && (set->links != NIL || set->keys != NIL) &&
		   can_run_early(search, set, (Node *) px_select_from_set(set, NIL));
}

/* Returns false unless the level, which is left as it is, has a dimension to send. */
bool
px_find_star(PxPushdown *pushdown, Query *level, const List *outer_levels,
			 PxEarlyWork early, PxStar *star)
{
	StarSearch search = {pushdown, early, star};
	bool has_dimension = false;
	PxJoins joins;
	ListCell *lc;

	*star = (PxStar){px_take_joins_apart(level, outer_levels, &joins)};
	if (star->level == NULL)
		return false;
	search.items = joins.items;
	star->conditions = joins.conditions;
	search.early.may_fail &=
		!px_has_gate((Node *) makeFromExpr(NIL, px_make_quals(joins.conditions)));
	if (!find_facts(&search))
		return false;
	take_filters_of_facts(&search);
	find_inner_dimensions(&search);
	foreach(lc, joins.left_joins)
		add_left_join(&search, lfirst(lc));
	foreach(lc, star->conditions)
		add_subquery(&search, lfirst(lc));
	for_each_from(lc, star->sets, 1)
	{
		PxTableSet *set = lfirst(lc);

		if (set->sublink == NULL)
			find_keys(set);
		set->can_be_sent = !set->is_on_shards && can_be_sent(&search, set);
		has_dimension |= set->can_be_sent;
	}
	return has_dimension;
}

/*
 * Gives the broadcast the set's query, and the level an entry for it.  Returns a cut that
 * is yet to have the level's columns refer to that entry.
 */
static PxCut *
begin_broadcast(const PxStar *star, const PxTableSet *set, PxBroadcast *broadcast)
{
	PxCut *cut = palloc(sizeof(PxCut));
	ListCell *lc;

	*cut = (PxCut){.outer = set->level,
				   .entries = px_entries_of_set(set),
				   .nulled_by = set->join ? bms_make_singleton(set->join->rtindex) : NULL,
				   .index = list_length(set->level->rtable) + 1};
	foreach(lc, broadcast->nkeys > 0 ? set->keys : NIL)
		px_fetch_output(cut, lfirst(lc));
	broadcast->nkeys = list_length(cut->outputs);
	foreach(lc, px_columns_of_set(star, set))
		px_fetch_output(cut, lfirst(lc));
	broadcast->query = px_select_from_set(set, get_tlist_exprs(cut->outputs, false));
	set->level->rtable = lappend(set->level->rtable, px_make_broadcast_entry(broadcast));
	return cut;
}

static void
finish_broadcast(PxCut *cut)
{
	int ncolumns PG_USED_FOR_ASSERTS_ONLY = list_length(cut->outputs);
	int index = -1;

	while ((index = bms_next_member(cut->entries, index)) >= 0)
		lfirst(list_nth_cell(cut->outer->rtable, index - 1)) = px_make_unused_entry();
	px_rewrite_outer(cut, px_fetch_columns, NULL);
	Assert(list_length(cut->outputs) == ncolumns);
}

static void
add_to_joins(PxJoins *joins, const PxTableSet *set, List *items, List *filters)
{
	if (set->kind == PX_INNER)
	{
		joins->items = list_concat(joins->items, items);
		joins->conditions = list_concat(joins->conditions, filters);
	}
	else if (set->kind == PX_LEFT)
	{
		set->join->rarg = linitial(items);
		set->join->quals = px_make_quals(list_concat_copy(set->links, filters));
		joins->left_joins = lappend(joins->left_joins, set->join);
	}
}

/*
 * Returns the level with placeholders for these sets, and uses the star up.  Each gets
 * the PxBroadcast in the same position, which says by its nkeys whether the set's keys
 * are unique.  The links of a set must read only those that are sent or on the shards.
 */
Query *
px_broadcast_sets(PxStar *star, const List *sets, const List *broadcasts)
{
	PxJoins sent = {0};
	PxJoins kept = {.conditions = list_copy(star->conditions)};
	List *cuts = NIL;
	int nsent = 0;
	ListCell *lc;

	foreach(lc, star->sets)
	{
		const PxTableSet *set = lfirst(lc);
		PxCut *cut;
		List *items;

		if (!list_member_ptr(sets, set))
		{
			add_to_joins(set->is_on_shards ? &sent : &kept, set, set->items,
						 set->filters);
			continue;
		}
		Assert(set == list_nth(sets, nsent));
		Assert(set->can_be_sent);
		cut = begin_broadcast(star, set, list_nth(broadcasts, nsent++));
		items = list_make1(px_make_from_item(cut->index));
		add_to_joins(&sent, set, items, NIL);
		if (set->sublink == NULL)
			cuts = lappend(cuts, cut);
		else
		{
			set->level->jointree = makeFromExpr(items, px_make_quals(set->links));
			finish_broadcast(cut);
			set->sublink->subselect = (Node *) set->level;
		}
	}
	star->level->jointree = px_put_joins_together(star->level, sent, kept);
	foreach(lc, cuts)
		finish_broadcast(lfirst(lc));
	return star->level;
}
