/*
 * payoff.c
 *	  Says when sending work would take longer than doing it here.
 *
 * Work is sent without a costing of both ways, since it nearly always pays.  These are
 * the exceptions.  Each is ruled out by a glance at the query, before anything is
 * estimated.
 *
 * Only time is at stake here: either answer leads to a plan that gives the right rows.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "exprs.h"
#include "pushdown/aggregate.h"
#include "pushdown/equalities.h"
#include "pushdown/payoff.h"

/*
 * A level's "terms" are its group keys, window functions and partial aggregates.  Each is
 * printed, and parsed and planned on a shard, where core compares it with every other.
 */
#define FEW_TERMS 64
#define TERM_US 25.0
#define PAIR_OF_TERMS_US 0.15

/* What is saved on a row that stays on its shard, and on each of its terms. */
#define ROW_US 1.0
#define TERM_OF_ROW_US 0.02

/* In bytes: a wide column, and what can be fetched in the time of a further trip. */
#define WIDE_COLUMN 256
#define BYTES_OF_TRIP (128 * 1024)

static bool
reads_outer_cte(Node *node, void *depth)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
		return ((RangeTblEntry *) node)->rtekind == RTE_CTE &&
			   (int) ((RangeTblEntry *) node)->ctelevelsup > *(int *) depth;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, reads_outer_cte,
								 &(int){*(int *) depth + 1}, QTW_EXAMINE_RTES_BEFORE);
	return expression_tree_walker(node, reads_outer_cte, depth);
}

/*
 * Estimates the rows of the level's FROM list that meet the conditions, which take the
 * place of its WHERE.  Returns -1 if the level cannot be planned by itself.
 */
double
px_estimate_input(const PxPushdown *pushdown, const Query *level, Node *conditions)
{
	Query query = *level;
	ListCell *lc;

	if (level->commandType != CMD_SELECT || level->setOperations != NULL ||
		level->hasModifyingCTE)
		return -1;
	query.jointree = makeFromExpr(level->jointree->fromlist, conditions);
	query.targetList = query.groupClause = query.groupingSets = query.windowClause = NIL;
	query.distinctClause = query.sortClause = query.rowMarks = query.rtable = NIL;
	query.havingQual = query.limitCount = query.limitOffset = NULL;
	query.hasAggs = query.hasWindowFuncs = query.hasTargetSRFs = false;
	px_forget_group_entry(&query);
	foreach(lc, level->rtable)
		query.rtable =
			lappend(query.rtable, px_is_group_entry(lfirst_node(RangeTblEntry, lc))
									  ? px_make_unused_entry()
									  : lfirst(lc));
	if (px_is_correlated((Node *) &query) || reads_outer_cte((Node *) &query, &(int){-1}))
		return -1;
	return px_estimate_query(pushdown, &query).rows;
}

static bool
count_terms(Node *node, void *count)
{
	if (node == NULL)
		return false;
	if (IsA(node, Aggref))
		*(int *) count += px_terms_of_aggregate((Aggref *) node);
	else if (IsA(node, WindowFunc))
		*(int *) count += 1;
	return expression_tree_walker(node, count_terms, count);
}

static bool
has_too_many_terms(Node *node, void *pushdown)
{
	Query *level = (Query *) node;
	int terms;

	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, has_too_many_terms, pushdown);
	terms = list_length(level->groupClause);
	if (level->hasAggs || level->hasWindowFuncs)
		count_terms((Node *) list_make2(level->targetList, level->havingQual), &terms);
	if (terms > FEW_TERMS)
	{
		double rows = px_estimate_input(pushdown, level, level->jointree->quals);

		if (rows >= 0 && rows * (ROW_US + terms * TERM_OF_ROW_US) <
							 terms * (TERM_US + terms * PAIR_OF_TERMS_US))
			return true;
	}
	return query_tree_walker(level, has_too_many_terms, pushdown, QTW_IGNORE_JOINALIASES);
}

/*
 * Returns false if the level, or one within it, has so many aggregates and so few rows
 * that those could be fetched before a shard had planned it.
 */
bool
px_repays_planning(const PxPushdown *pushdown, Query *level)
{
	return !has_too_many_terms((Node *) level, unconstify(PxPushdown *, pushdown));
}

/* The average width of the table's column that an expression of the subtree repeats. */
static int
width_at_origin(const PxSubtree *subtree, Expr *expr)
{
	PxOrigin origin =
		px_origin_of(subtree->query, makeTargetEntry(expr, 0, NULL, false), NIL);
	ListCell *lc;

	foreach(lc, origin.table != NULL ? subtree->tables : NIL)
	{
		const PxPartitions *table = lfirst(lc);
		const PxLeafTable *leaf;
		AttrNumber attno;

		if (table->entry != origin.table->eref || table->remote == NIL)
			continue;
		leaf = linitial(table->remote);
		attno =
			get_attnum(leaf->rte->relid,
					   get_attname(table->relid, ((Var *) origin.expr)->varattno, false));
		return Max(leaf->rel->attr_widths[attno - leaf->rel->min_attr],
				   get_attavgwidth(leaf->rte->relid, attno));
	}
	return 0;
}

/* A string that is computed from a wide column is taken to be as wide. */
static int
width_of_wide_outputs(const PxSubtree *subtree)
{
	int total = 0;
	ListCell *outer;

	foreach(outer, px_outputs_of(subtree->query))
	{
		const TargetEntry *output = lfirst(outer);
		int widest = 0;
		ListCell *lc;

		if (output->resjunk || get_typlen(exprType((Node *) output->expr)) > 0)
			continue;
		foreach(lc, pull_vars_of_level((Node *) output->expr, 0))
		{
			if (get_typlen(exprType(lfirst(lc))) < 0)
				widest = Max(widest, width_at_origin(subtree, lfirst(lc)));
		}
		total += widest >= WIDE_COLUMN ? widest : 0;
	}
	return total;
}

/*
 * Would the subtree's joins repeat values so often, that its tables are less to fetch
 * than its result?  Narrow values count only if "is_summed_up": a client would take as
 * long to get them.
 */
bool
px_multiplies_data(const PxPushdown *pushdown, const PxSubtree *subtree,
				   bool is_summed_up)
{
	PxEstimate estimate;
	int width;

	if (list_length(subtree->tables) == 1 || subtree->writes || subtree->is_as_stock)
		return false;
	width = width_of_wide_outputs(subtree);
	if (width == 0 && !is_summed_up)
		return false;
	estimate = px_estimate_query(pushdown, subtree->query);
	return estimate.rows * (PX_BYTES_OF_ROW + width) >
		   2 * estimate.input_bytes + BYTES_OF_TRIP;
}

static bool
is_read_in_order(Query *level, const PxTableFacts *facts)
{
	PxOrigin origin;

	if (level->sortClause == NIL)
		return true;
	origin = px_origin_of(
		level, get_sortgroupclause_tle(linitial(level->sortClause), level->targetList),
		NIL);
	return origin.table != NULL && facts != NULL &&
		   list_member_int(
			   facts->indexed,
			   get_attnum(facts->key.relid,
						  get_attname(origin.table->relid,
									  ((Var *) origin.expr)->varattno, false)));
}

static bool
stops_at_a_match(Node *node, void *facts)
{
	Query *level = (Query *) node;

	if (node == NULL)
		return false;
	if (IsA(node, SubLink) && ((SubLink *) node)->subLinkType == EXISTS_SUBLINK &&
		!px_is_correlated(((SubLink *) node)->subselect))
		return true;
	if (!IsA(node, Query))
		return expression_tree_walker(node, stops_at_a_match, facts);
	return (level->limitCount != NULL && !level->hasAggs && level->groupClause == NIL &&
			is_read_in_order(level, facts)) ||
		   query_tree_walker(level, stops_at_a_match, facts, QTW_IGNORE_JOINALIASES);
}

/*
 * Might a shard find all that the subtree wants early in a scan?  Parallel workers would
 * then search on, and be waited for.  "facts" are of one of its tables, or NULL.
 */
bool
px_may_stop_early(const PxSubtree *subtree, const PxTableFacts *facts)
{
	return stops_at_a_match((Node *) subtree->query, unconstify(PxTableFacts *, facts));
}
