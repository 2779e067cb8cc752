/*
 * cut.c
 *	  Cuts a query level in two: what shards run, and what is left for here.
 *
 * Both halves are shallow copies of the level, and every range table entry keeps its
 * index in the half that has it.  The level itself changes only when the cut is finished,
 * so one that fails is just dropped.
 *
 * The half that shards run is the "inner" query, and the other the "outer" one.  The
 * subtree's entry is the last in the outer query's range table.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "compat.h"
#include "exprs.h"
#include "pushdown/cut.h"
#include "pushdown/payoff.h"

typedef struct Rewriting
{
	PxCut *cut;
	PxCutRule rule;
	void *arg;
	int depth;
} Rewriting;

/*
 * Adds the items and conditions of a FROM list or an inner join, and of those within it.
 */
void
px_flatten_list(Node *list, List **items, List **conditions)
{
	const JoinExpr *join = (JoinExpr *) list;
	ListCell *lc;

	if (IsA(list, FromExpr))
	{
		foreach(lc, ((FromExpr *) list)->fromlist)
			px_flatten_list(lfirst(lc), items, conditions);
		*conditions = list_concat(
			*conditions, make_ands_implicit((Expr *) ((FromExpr *) list)->quals));
	}
	else if (IsA(list, JoinExpr) && join->jointype == JOIN_INNER)
	{
		px_flatten_list(join->larg, items, conditions);
		px_flatten_list(join->rarg, items, conditions);
		*conditions = list_concat(*conditions, make_ands_implicit((Expr *) join->quals));
	}
	else
		*items = lappend(*items, list);
}

/* The entry comes first, since a lateral item must follow those that it reads. */
static Node *
replace_group(Node *item, const PxFromGroup *group, int index)
{
	List *items = NIL;
	List *conditions = NIL;
	JoinExpr *join;
	ListCell *lc;

	if (item == group->list)
	{
		px_flatten_list(item, &items, &conditions);
		return (Node *) makeFromExpr(
			lcons(px_make_from_item(index), list_difference_ptr(items, group->items)),
			px_make_quals(list_difference_ptr(conditions, group->conditions)));
	}
	if (IsA(item, FromExpr))
	{
		foreach(lc, ((FromExpr *) item)->fromlist)
			items = lappend(items, replace_group(lfirst(lc), group, index));
		return (Node *) makeFromExpr(items, ((FromExpr *) item)->quals);
	}
	if (!IsA(item, JoinExpr))
		return item;
	join = memcpy(palloc(sizeof(JoinExpr)), item, sizeof(JoinExpr));
	join->larg = replace_group(join->larg, group, index);
	join->rarg = replace_group(join->rarg, group, index);
	return (Node *) join;
}

/* A join is printed only if its sides are tables or joins. */
static bool
has_nested_list(Node *item, bool is_nested)
{
	ListCell *lc;

	if (IsA(item, JoinExpr))
		return has_nested_list(((JoinExpr *) item)->larg, true) ||
			   has_nested_list(((JoinExpr *) item)->rarg, true);
	foreach(lc, IsA(item, FromExpr) && !is_nested ? ((FromExpr *) item)->fromlist : NIL)
	{
		if (has_nested_list(lfirst(lc), true))
			return true;
	}
	return IsA(item, FromExpr) && is_nested;
}

static Relids
entries_of_level(const Query *level)
{
	Relids entries = px_entries_in((Node *) level->jointree);
	ListCell *lc;

	foreach(lc, level->setOperations != NULL ? level->rtable : NIL)
	{
		if (lfirst_node(RangeTblEntry, lc)->rtekind == RTE_SUBQUERY)
			entries = bms_add_member(entries, foreach_current_index(lc) + 1);
	}
	if (level->onConflict != NULL && level->onConflict->exclRelIndex > 0)
		entries = bms_add_member(entries, level->onConflict->exclRelIndex);
	return level->resultRelation > 0 ? bms_add_member(entries, level->resultRelation)
									 : entries;
}

/* Without a group, the inner query has all of the level's FROM list or set operation. */
PxCut
px_begin_cut(Query *level, const PxFromGroup *group)
{
	Query *inner = memcpy(palloc(sizeof(Query)), level, sizeof(Query));
	Query *outer = memcpy(palloc(sizeof(Query)), level, sizeof(Query));
	PxCut cut = {inner, outer, .index = list_length(level->rtable) + 1};
	ListCell *lc;

	if (group != NULL)
	{
		cut.nulled_by = group->nulled_by;
		inner->jointree = makeFromExpr(group->items, px_make_quals(group->conditions));
		inner->cteList = NIL;
		outer->jointree =
			(FromExpr *) replace_group((Node *) level->jointree, group, cut.index);
	}
	else
		outer->jointree = makeFromExpr(list_make1(px_make_from_item(cut.index)), NULL);
	cut.entries = entries_of_level(inner);
	cut.has_failed = has_nested_list((Node *) inner->jointree, false);
	outer->setOperations = NULL;
	inner->rtable = outer->rtable = inner->targetList = NIL;
	inner->hasTargetSRFs = false;
	foreach(lc, level->rtable)
	{
		bool is_inner = bms_is_member(foreach_current_index(lc) + 1, cut.entries);

		inner->rtable =
			lappend(inner->rtable, is_inner ? lfirst(lc) : px_make_unused_entry());
		outer->rtable =
			lappend(outer->rtable, is_inner ? px_make_unused_entry() : lfirst(lc));
	}
	outer->rtable = lappend(outer->rtable, px_make_unused_entry());
	return cut;
}

/* Leaves the level's grouping to that half, and takes it from the other. */
void
px_keep_grouping_in(PxCut *cut, Query *query)
{
	Query *other = query == cut->inner ? cut->outer : cut->inner;
	ListCell *lc;

	Assert(query == cut->inner || query == cut->outer);
	other->hasAggs = other->groupDistinct = false;
	other->groupClause = other->groupingSets = other->constraintDeps = NIL;
	other->havingQual = NULL;
	px_forget_group_entry(other);
	foreach(lc, query == cut->inner ? other->rtable : NIL)
	{
		if (!px_is_group_entry(lfirst_node(RangeTblEntry, lc)))
			continue;
		lfirst(list_nth_cell(query->rtable, foreach_current_index(lc))) = lfirst(lc);
		lfirst(lc) = px_make_unused_entry();
		cut->entries = bms_add_member(cut->entries, foreach_current_index(lc) + 1);
	}
}

/* Takes from the inner query all the clauses that follow the grouping. */
void
px_keep_the_rest_outside(PxCut *cut)
{
	Query *inner = cut->inner;

	inner->windowClause = inner->distinctClause = inner->sortClause = NIL;
	inner->hasWindowFuncs = inner->hasDistinctOn = false;
	inner->limitCount = inner->limitOffset = NULL;
	inner->limitOption = LIMIT_OPTION_COUNT;
}

/* Is the node a column that only the inner query has? */
bool
px_is_inner_column(const PxCut *cut, const Node *node)
{
	return IsA(node, Var) && ((const Var *) node)->varlevelsup == 0 &&
		   bms_is_member((int) ((const Var *) node)->varno, cut->entries);
}

/* Has the inner query return the expression, as a further output. */
TargetEntry *
px_add_output(PxCut *cut, Node *expr)
{
	AttrNumber resno = (AttrNumber) (list_length(cut->outputs) + 1);

	cut->outputs = lappend(cut->outputs, makeTargetEntry((Expr *) expr, resno,
														 psprintf("c%d", resno), false));
	return llast(cut->outputs);
}

/*
 * Has the inner query return the expression if it does not yet, and returns that column.
 */
Node *
px_fetch_output(PxCut *cut, Node *expr)
{
	Node *beneath =
		bms_is_empty(cut->nulled_by) ? expr : px_beneath_joins(expr, cut->nulled_by);
	int position = px_find_expr(&cut->output_index, cut->outputs, beneath);
	const TargetEntry *output =
		position >= 0 ? list_nth(cut->outputs, position) : px_add_output(cut, beneath);
	Var *column = px_make_var(cut->index, output->resno, expr);

	px_set_nulling_joins(
		column, IsA(expr, Var)
					? bms_intersect(px_nulling_joins((Var *) expr), cut->nulled_by)
					: bms_copy(cut->nulled_by));
	return (Node *) column;
}

/* The rule for a cut that computes nothing. */
Node *
px_fetch_columns(PxCut *cut, Node *node, void *arg)
{
	return px_is_inner_column(cut, node) ? px_fetch_output(cut, node) : NULL;
}

/* In a subquery the rule is asked only about the level's columns. */
static Node *
rewrite(Node *node, void *arg)
{
	const Rewriting *rewriting = arg;
	Node *result = NULL;

	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
		return (Node *) query_tree_mutator(
			(Query *) node, rewrite,
			(&(Rewriting){rewriting->cut, rewriting->rule, rewriting->arg,
						  rewriting->depth + 1}),
			QTW_IGNORE_JOINALIASES);
	if (rewriting->depth == 0)
		result = rewriting->rule(rewriting->cut, node, rewriting->arg);
	else if (IsA(node, Var) && (int) ((Var *) node)->varlevelsup == rewriting->depth)
	{
		Var *column = copyObject((Var *) node);

		column->varlevelsup = 0;
		result = rewriting->rule(rewriting->cut, (Node *) column, rewriting->arg);
		IncrementVarSublevelsUp(result, rewriting->depth, 0);
	}
	else if ((IsA(node, Aggref) &&
			  (int) ((Aggref *) node)->agglevelsup == rewriting->depth) ||
			 (IsA(node, GroupingFunc) &&
			  (int) ((GroupingFunc *) node)->agglevelsup == rewriting->depth))
		rewriting->cut->has_failed = true;
	return result != NULL ? result : expression_tree_mutator(node, rewrite, arg);
}

/*
 * Returns an expression of the level, or a list of them, as the outer query is to have
 * it.
 */
Node *
px_apply_rule(PxCut *cut, Node *node, PxCutRule rule, void *arg)
{
	return rewrite(node, &(Rewriting){cut, rule, arg});
}

/* Does the same to all that the outer query has. */
void
px_rewrite_outer(PxCut *cut, PxCutRule rule, void *arg)
{
	query_tree_mutator(cut->outer, rewrite, (&(Rewriting){cut, rule, arg}),
					   QTW_DONT_COPY_QUERY | QTW_IGNORE_JOINALIASES);
}

static bool
reads_cte_at(Node *node, void *depth)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
		return ((RangeTblEntry *) node)->rtekind == RTE_CTE &&
			   (int) ((RangeTblEntry *) node)->ctelevelsup == *(int *) depth;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, reads_cte_at, &(int){*(int *) depth + 1},
								 QTW_EXAMINE_RTES_BEFORE);
	return expression_tree_walker(node, reads_cte_at, depth);
}

static bool
reads_own_cte(Query *query)
{
	return query_tree_walker(query, reads_cte_at, &(int){0},
							 QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_CTE_SUBQUERIES);
}

/*
 * Returns the subtree for the inner query, or NULL.  The level's WITH queries go there if
 * it reads them, and the outer query must then not.
 */
PxSubtree *
px_try_cut(PxPushdown *pushdown, PxCut *cut, int flags)
{
	Query *inner = cut->inner;
	PxSubtree *subtree;

	if (inner->commandType == CMD_SELECT)
		inner->targetList = list_concat_copy(cut->outputs, inner->targetList);
	else
		inner->returningList = cut->outputs;
	if (inner->cteList != NIL && (inner->hasModifyingCTE || reads_own_cte(inner)))
	{
		cut->has_failed |= reads_own_cte(cut->outer);
		cut->outer->cteList = NIL;
		cut->outer->hasRecursive = cut->outer->hasModifyingCTE = false;
	}
	else
		inner->cteList = NIL;
	if (!bms_is_empty(cut->nulled_by))
		inner->jointree =
			(FromExpr *) px_beneath_joins((Node *) inner->jointree, cut->nulled_by);
	subtree = cut->has_failed ? NULL : px_try_subtree(pushdown, inner, flags);
	if (subtree == NULL)
		return NULL;
	return px_multiplies_data(pushdown, subtree,
							  cut->outer->hasAggs && cut->outputs != NIL &&
								  !inner->hasAggs && inner->groupClause == NIL)
			   ? NULL
			   : subtree;
}

/* A query that returns all the columns of the entry, which moves down into it. */
Query *
px_select_all_of(RangeTblEntry *entry, const List *outputs)
{
	Query *query = px_make_select();
	const ListCell *lc;

	query->rtable = list_make1(entry);
	query->jointree->fromlist = list_make1(px_make_from_item(1));
	query->hasSubLinks = checkExprHasSubLink((Node *) entry->functions);
	IncrementVarSublevelsUp_rtable(query->rtable, 1, 1);
	foreach(lc, outputs)
	{
		TargetEntry *output = flatCopyTargetEntry(lfirst(lc));

		output->expr = (Expr *) px_make_var(1, output->resno, (Node *) output->expr);
		output->ressortgroupref = 0;
		query->targetList = lappend(query->targetList, output);
	}
	return query;
}

/*
 * Makes the level the outer query, with the entry in the inner one's place.
 *
 * To recheck a row, core needs a copy of each relation's, which it cannot make for a
 * subtree.  It can for a subquery, and a barrier keeps that one from being flattened.
 */
void
px_finish_cut(PxPushdown *pushdown, PxCut *cut, RangeTblEntry *entry, Query *level)
{
	Assert(!cut->has_failed);
	Assert(cut->index == list_length(cut->outer->rtable));
	if (pushdown->may_recheck && entry->rtekind == RTE_FUNCTION)
		entry = px_make_subquery_entry(px_select_all_of(entry, cut->outputs), "remote");
	entry->security_barrier = pushdown->may_recheck;
	llast(cut->outer->rtable) = entry;
	cut->outer->hasSubLinks |= checkExprHasSubLink((Node *) entry->functions);
	*level = *cut->outer;
}
