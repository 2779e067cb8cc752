/*
 * join_tree.c
 *	  Takes the joins of a query level apart, and puts them together in another order.
 *
 * Shards can be given some of a level's relations only if those stand side by side in its
 * FROM clause.  The user may have written them in any order, or some of them in a view.
 * So simple subqueries are merged into the level, and each left join is moved above the
 * inner joins:
 *
 *	  (a LEFT JOIN b ON p) JOIN c ON q  =  (a CROSS JOIN c) LEFT JOIN b ON p WHERE q
 *
 * Nothing is changed within a full join, or on the nullable side of a left one.
 *
 * All this is done to a copy, so the level is as it was if no broadcast comes of it.  A
 * level that has a lateral item is not taken apart, since that item fixes an order.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "compat.h"
#include "exprs.h"
#include "foreign_tables.h"
#include "pushdown/cut.h"
#include "pushdown/join_tree.h"

/*
 * A key of a grouping set must stay apart from all else that the level computes.  And a
 * subquery in the select list may read a key of GROUP BY only if that is a column.
 */
static bool
can_replace_outputs(const Query *level, const Query *subquery)
{
	List *columns = NIL;
	ListCell *lc;

	if (level->groupingSets == NIL &&
		!contain_subplans((Node *) list_make2(level->targetList, level->havingQual)))
		return true;
	foreach(lc, get_tlist_exprs(subquery->targetList, false))
	{
		if (IsA(lfirst(lc), Const) && lfirst_node(Const, lc)->constisnull)
			continue;
		if (!IsA(lfirst(lc), Var) || list_member(columns, lfirst(lc)))
			return false;
		columns = lappend(columns, lfirst(lc));
	}
	return true;
}

/* Is the entry a subquery that only joins, filters and computes? */
bool
px_can_merge_subquery(const Query *level, const RangeTblEntry *rte)
{
	const Query *query = rte->subquery;

	return rte->rtekind == RTE_SUBQUERY && !rte->lateral && !rte->security_barrier &&
		   rte->securityQuals == NIL && px_only_joins(query) &&
		   !contain_subplans((Node *) query->targetList) &&
		   can_replace_outputs(level, query);
}

/* Returns where the tree has such a subquery that no join makes null, or NULL. */
static Node **
find_subquery(const Query *level, Node **link)
{
	JoinExpr *join = (JoinExpr *) *link;
	Node **found = NULL;
	ListCell *lc;

	check_stack_depth();
	if (IsA(*link, RangeTblRef))
		return px_can_merge_subquery(
				   level, rt_fetch(((RangeTblRef *) *link)->rtindex, level->rtable))
				   ? link
				   : NULL;
	if (IsA(*link, FromExpr))
	{
		foreach(lc, ((FromExpr *) *link)->fromlist)
			found = found ? found : find_subquery(level, (Node **) &lfirst(lc));
		return found;
	}
	if (join->jointype == JOIN_INNER || join->jointype == JOIN_LEFT)
		found = find_subquery(level, &join->larg);
	if (found == NULL && (join->jointype == JOIN_INNER || join->jointype == JOIN_RIGHT))
		found = find_subquery(level, &join->rarg);
	return found;
}

static Node *
replace_output(PxCut *cut, Node *node, void *arg)
{
	const TargetEntry *output;

	if (!px_is_inner_column(cut, node))
		return NULL;
	output = get_tle_by_resno(cut->inner->targetList, ((Var *) node)->varattno);
	cut->has_failed |= output == NULL;
	return output != NULL ? (Node *) copyObject(output->expr) : NULL;
}

/* Returns false, having spoilt the level, if it reads the subquery's whole row. */
static bool
merge_subquery(Query *level, Node **link)
{
	int index = castNode(RangeTblRef, *link)->rtindex;
	RangeTblEntry *rte = rt_fetch(index, level->rtable);
	Query *subquery = rte->subquery;
	PxCut cut = {subquery, level, bms_make_singleton(index)};

	OffsetVarNodes((Node *) subquery, list_length(level->rtable), 0);
	IncrementVarSublevelsUp((Node *) subquery, -1, 1);
	px_append_range_table(level, subquery);
	level->hasSubLinks |= subquery->hasSubLinks;
	level->hasRowSecurity |= subquery->hasRowSecurity;
	*link = (Node *) subquery->jointree;

	/* From 16 on, a view's own entry is the one by which its privileges are checked. */
	rte->rtekind = OidIsValid(rte->relid) ? RTE_RELATION : RTE_RESULT;
	rte->subquery = NULL;
	rte->inh = false;
	px_rewrite_outer(&cut, replace_output, NULL);
	return !cut.has_failed;
}

static bool
only_reads_local_tables(const Query *query)
{
	ListCell *lc;

	foreach(lc, query->rtable)
	{
		const RangeTblEntry *rte = lfirst(lc);

		if (rte->rtekind == RTE_RELATION ? px_reaches_foreign_table(rte)
										 : rte->rtekind != RTE_JOIN)
			return false;
	}
	return true;
}

/*
 * A WITH query that only joins and filters local tables gives the same rows each time, so
 * a reference can have a copy of its own.
 */
static void
inline_local_ctes(Query *level, const List *outer_levels)
{
	ListCell *lc;

	foreach(lc, level->rtable)
	{
		RangeTblEntry *rte = lfirst(lc);
		const CommonTableExpr *cte =
			px_find_cte(lcons(level, list_copy(outer_levels)), rte);
		Query *query = cte != NULL ? (Query *) cte->ctequery : NULL;

		if (query != NULL && cte->ctematerialized != CTEMaterializeAlways &&
			query->commandType == CMD_SELECT && px_only_joins(query) &&
			!query->hasSubLinks && only_reads_local_tables(query) &&
			!px_is_correlated((Node *) query) &&
			!contain_volatile_functions((Node *) query))
			*rte = (RangeTblEntry){.type = T_RangeTblEntry,
								   .rtekind = RTE_SUBQUERY,
								   .subquery = copyObject(query),
								   .alias = rte->alias,
								   .eref = rte->eref,
								   .inFromCl = rte->inFromCl};
	}
}

static void
collect_joins(Query *level, Node *item, PxJoins *joins)
{
	List *items = NIL;
	ListCell *lc;

	px_flatten_list(item, &items, &joins->conditions);
	foreach(lc, items)
	{
		JoinExpr *join = lfirst(lc);
		Node *preserved;

		if (!IsA(join, JoinExpr) || join->jointype == JOIN_FULL)
		{
			joins->items = lappend(joins->items, join);
			continue;
		}
		preserved = join->jointype == JOIN_LEFT ? join->larg : join->rarg;
		join->rarg = join->jointype == JOIN_LEFT ? join->rarg : join->larg;
		join->larg = preserved;
		join->jointype = rt_fetch(join->rtindex, level->rtable)->jointype = JOIN_LEFT;
		collect_joins(level, preserved, joins);
		joins->left_joins = lappend(joins->left_joins, join);
	}
}

/*
 * A left join is an inner one if a condition rejects the rows that it makes up.  Returns
 * the indexes of such joins.
 */
static Relids
reduce_left_joins(Query *level, PxJoins *joins)
{
	Relids reduced = NULL;

	for (int i = list_length(joins->left_joins) - 1; i >= 0; i--)
	{
		JoinExpr *join = list_nth(joins->left_joins, i);

		if (!bms_overlap(find_nonnullable_rels((Node *) joins->conditions),
						 px_entries_in(join->rarg)))
			continue;
		px_flatten_list((Node *) makeFromExpr(list_make1(join->rarg), join->quals),
						&joins->items, &joins->conditions);
		joins->left_joins = list_delete_nth_cell(joins->left_joins, i);
		rt_fetch(join->rtindex, level->rtable)->jointype = JOIN_INNER;
		reduced = bms_add_member(reduced, join->rtindex);
	}
	return reduced;
}

/*
 * Returns a copy of a SELECT that has an empty FROM clause, and sets *joins to what was
 * in that.  Returns NULL if the order of its joins must stay as it is.  The outer levels
 * are given innermost first.
 */
Query *
px_take_joins_apart(Query *level, const List *outer_levels, PxJoins *joins)
{
	Query *copy = (Query *) px_copy_keeping_erefs((Node *) level);
	Node **link;
	Relids reduced;
	ListCell *lc;

	Assert(level->commandType == CMD_SELECT);
	inline_local_ctes(copy, outer_levels);
	while ((link = find_subquery(copy, (Node **) &copy->jointree)) != NULL)
	{
		if (!merge_subquery(copy, link))
			return NULL;
	}
	foreach(lc, copy->rtable)
	{
		if (lfirst_node(RangeTblEntry, lc)->lateral)
			return NULL;
	}
	*joins = (PxJoins){0};
	collect_joins(copy, (Node *) copy->jointree, joins);
	copy->jointree = makeFromExpr(NIL, NULL);
	reduced = reduce_left_joins(copy, joins);
	if (bms_is_empty(reduced))
		return copy;
	joins->conditions = (List *) px_beneath_joins((Node *) joins->conditions, reduced);
	joins->left_joins = (List *) px_beneath_joins((Node *) joins->left_joins, reduced);
	return (Query *) px_beneath_joins((Node *) copy, reduced);
}

static Node *
make_cross_join(Query *level, Node *left, Node *right)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	JoinExpr *join = makeNode(JoinExpr);

	rte->rtekind = RTE_JOIN;
	rte->jointype = join->jointype = JOIN_INNER;
	rte->eref = makeAlias("unnamed_join", NIL);
	rte->inFromCl = true;
	level->rtable = lappend(level->rtable, rte);
	join->larg = left;
	join->rarg = right;
	join->rtindex = list_length(level->rtable);
	return (Node *) join;
}

static Node *
add_left_joins(Node *item, const List *left_joins)
{
	const ListCell *lc;

	foreach(lc, left_joins)
	{
		lfirst_node(JoinExpr, lc)->larg = item;
		item = lfirst(lc);
	}
	return item;
}

/*
 * Returns a FROM clause for the level, in which the first joins are made before the rest.
 * They must read nothing of those.
 */
FromExpr *
px_put_joins_together(Query *level, PxJoins first, PxJoins rest)
{
	List *conditions = list_concat_copy(first.conditions, rest.conditions);
	Relids last = NULL;
	List *early = NIL;
	Node *item = linitial(first.items);
	ListCell *lc;

	Assert(level->jointree->fromlist == NIL);

	/* The side of a join cannot be printed if it is a list. */
	if (first.left_joins != NIL)
	{
		for_each_from(lc, first.items, 1)
			item = make_cross_join(level, item, lfirst(lc));
		first.items = list_make1(add_left_joins(item, first.left_joins));
	}
	foreach(lc, rest.left_joins)
		last = bms_join(last, px_entries_in(lfirst_node(JoinExpr, lc)->rarg));
	foreach(lc, conditions)
	{
		if (!bms_overlap(px_entries_read_by(lfirst(lc), 0), last))
			early = lappend(early, lfirst(lc));
	}
	item = (Node *) makeFromExpr(list_concat_copy(first.items, rest.items),
								 px_make_quals(early));
	if (rest.left_joins == NIL)
		return (FromExpr *) item;
	return makeFromExpr(list_make1(add_left_joins(item, rest.left_joins)),
						px_make_quals(list_difference_ptr(conditions, early)));
}
