/*
 * partial.c
 *	  Has shards group rows that are to be grouped again here.
 *
 * The shards' groups may be finer than the query's.  So where an expression cannot be
 * sent, its columns serve as keys in its place, and grouping sets are made from the
 * groups of all their keys.  DISTINCT is a grouping without aggregates.
 *
 * Part of a FROM list can be grouped beneath its joins too, by every column that is
 * needed of it outside the aggregates.  A join then treats all the rows of a group alike:
 * it drops or repeats the group as it would each of them, so the partial results add up
 * to the same.
 *
 * A column can stand in as a key only if its equal values are identical.  Otherwise a
 * shard would merge 1.0 and 1.00, which an expression here could tell apart.
 */
#include "postgres.h"

#include <math.h>

#include "access/sysattr.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"
#include "utils/typcache.h"

#include "compat.h"
#include "exprs.h"
#include "pushdown/aggregate.h"
#include "pushdown/assumption.h"
#include "pushdown/partial.h"
#include "remote/facts.h"

/* What a shard must save, in rows and as a factor, to be asked to group. */
#define MIN_ROWS_SAVED 10
#define MIN_SHRINKAGE 2

/*
 * Core supposes that a table's columns are correlated, and so never expects several of
 * them to make more groups than this share of its rows.  The keys of a fact table do.
 */
#define CORES_CAP_ON_GROUPS 0.1

/* A key that selects this share of a table pays for reading all of it. */
#define WIDE_KEY_SHARE 0.02

typedef struct Grouping
{
	PxPushdown *pushdown;
	Query *level;
	const PxFromGroup *group; /* NULL if it is the whole FROM list */
	PxCut cut;
	List *given; /* the level's keys that the shards compute */
	bool may_split_distinct;
	bool has_distinct_partial;
	bool has_finer_groups; /* some key is not the level's */
	bool reads_rows;	   /* some aggregate is computed here from the keys */
} Grouping;

/* Groups by the output, which may have been added just now. */
static Node *
fetch_key(Grouping *grouping, Node *key)
{
	Query *inner = grouping->cut.inner;
	Var *column = (Var *) px_fetch_output(&grouping->cut, key);
	TargetEntry *output = list_nth(grouping->cut.outputs, column->varattno - 1);

	if (output->ressortgroupref == 0)
		inner->groupClause = lappend(inner->groupClause, px_make_group_clause(output));
	return (Node *) column;
}

/* Whatever is computed here from a key must not tell its rows' values apart. */
static Node *
fetch_column_as_key(PxCut *cut, Node *node, void *arg)
{
	Grouping *grouping = arg;

	if (!px_is_inner_column(cut, node))
		return NULL;
	cut->has_failed |= !px_equal_means_identical(node);
	grouping->has_finer_groups |= !list_member(grouping->given, node);
	return fetch_key(grouping, node);
}

static Expr *
make_partial(Aggref *partial, void *arg)
{
	Grouping *grouping = arg;

	grouping->cut.inner->hasAggs = true;
	return (Expr *) px_fetch_output(&grouping->cut, (Node *) partial);
}

static bool
can_send(const Grouping *grouping, Node *expr)
{
	ListCell *lc;

	foreach(lc, pull_vars_of_level(expr, 0))
	{
		if (!px_is_inner_column(&grouping->cut, lfirst(lc)))
			return false;
	}
	return !contain_subplans(expr) && px_can_send_expression(expr, grouping->level);
}

/* Core may call "NULL = ANY (array)" strict, though it is false for an empty one. */
static bool
has_array_test(Node *node, void *arg)
{
	return node != NULL && (IsA(node, ScalarArrayOpExpr) ||
							expression_tree_walker(node, has_array_test, arg));
}

/* May it be computed for rows that a join will remove?  It must not fail on those. */
bool
px_aggregate_may_precede_joins(const Aggref *call)
{
	return !px_aggregate_may_overflow(call) &&
		   !px_may_fail_remotely(
			   (Node *) list_make2(get_tlist_exprs(call->args, true), call->aggfilter));
}

/* A partial aggregate does not cover the rows that the joins make up. */
static bool
may_precede_joins(const Grouping *grouping, const Aggref *call)
{
	Node *args = (Node *) get_tlist_exprs(call->args, true);

	if (!px_aggregate_may_precede_joins(call))
		return false;
	return bms_is_empty(grouping->group->nulled_by) ||
		   (contain_var_clause(args) && !contain_nonstrict_functions(args) &&
			!has_array_test(args, NULL));
}

/* Distinct values add up if no two shards have the same in one group. */
static bool
is_distinct_by_shard(const Grouping *grouping, const Aggref *call)
{
	Grouping trial = {grouping->pushdown, grouping->level,
					  .cut = px_begin_cut(grouping->level, NULL)};
	const PxSubtree *subtree;
	ListCell *lc;

	px_keep_grouping_in(&trial.cut, trial.cut.outer);
	px_keep_the_rest_outside(&trial.cut);
	foreach(lc, list_concat_copy(grouping->given, get_tlist_exprs(call->args, true)))
		fetch_key(&trial, lfirst(lc));
	subtree = px_try_cut(grouping->pushdown, &trial.cut, 0);
	return subtree != NULL && list_length(subtree->placement.members) > 1 &&
		   !subtree->placement.needs_choice;
}

static Node *
split_aggregate(Grouping *grouping, Aggref *call)
{
	Expr *result;

	px_depend_on_functions(grouping->pushdown->glob, list_make1_oid(call->aggfnoid));
	grouping->cut.has_failed |= px_has_own_privileges(call->aggfnoid);
	if (px_aggregate_splits(call) && can_send(grouping, (Node *) call) &&
		(grouping->group == NULL || may_precede_joins(grouping, call)) &&
		(call->aggdistinct == NIL ||
		 (grouping->may_split_distinct && is_distinct_by_shard(grouping, call))))
	{
		grouping->has_distinct_partial |= call->aggdistinct != NIL;
		return (Node *) px_combine_partials(call, make_partial, grouping);
	}
	grouping->reads_rows = true;
	result = px_aggregate_groups((Aggref *) px_apply_rule(&grouping->cut, (Node *) call,
														  fetch_column_as_key, grouping),
								 make_partial, grouping);
	grouping->cut.has_failed |= result == NULL;
	return result != NULL ? (Node *) result : (Node *) call;
}

static Node *
regroup(PxCut *cut, Node *node, void *arg)
{
	Grouping *grouping = arg;

	if (list_member(grouping->given, node))
		return fetch_key(grouping, node);
	if (IsA(node, Aggref) && ((Aggref *) node)->agglevelsup == 0)
		return split_aggregate(grouping, (Aggref *) node);
	return fetch_column_as_key(cut, node, arg);
}

static bool
aggregates(const Query *level)
{
	return level->hasAggs || level->groupClause != NIL;
}

/*
 * The level's keys that a shard would group by as the level does.  Beneath a join they
 * are also read by its conditions, so only columns serve.
 */
static List *
keys_to_give(const Grouping *grouping)
{
	Query *level = grouping->level;
	List *keys = NIL;
	ListCell *lc;

	foreach(lc, aggregates(level) ? level->groupClause : level->distinctClause)
	{
		const SortGroupClause *clause = lfirst(lc);
		Node *key = px_flatten_groups(
			level, get_sortgroupclause_expr(lfirst(lc), level->targetList));

		if (grouping->group == NULL && contain_var_clause(key) &&
			can_send(grouping, key) &&
			clause->eqop == lookup_type_cache(exprType(key), TYPECACHE_EQ_OPR)->eq_opr)
			keys = lappend(keys, key);
		else if (!IsA(key, Var) && grouping->group == NULL)
		{
			/* One that is computed here may tell apart what another takes for equal. */
			ListCell *column;

			foreach(column, pull_vars_of_level(key, 0))
			{
				if (!px_equal_means_identical(lfirst(column)))
					return NIL;
			}
		}
	}
	return keys;
}

/* Returns NULL if there is no such grouping. */
static PxSubtree *
try_grouping(Grouping *grouping, int flags)
{
	PxCut *cut = &grouping->cut;
	const Query *level = grouping->level;

	*cut = px_begin_cut(grouping->level, grouping->group);
	px_keep_grouping_in(cut, cut->outer);
	px_keep_the_rest_outside(cut);
	grouping->given = keys_to_give(grouping);
	px_rewrite_outer(cut, regroup, grouping);

	/* Without keys even an empty shard has a group, as only its aggregates can tell. */
	if (cut->inner->groupClause == NIL &&
		(level->groupClause != NIL || grouping->group != NULL || !cut->inner->hasAggs ||
		 grouping->reads_rows))
		return NULL;
	if (grouping->has_distinct_partial && grouping->has_finer_groups)
		return NULL;
	return px_try_cut(grouping->pushdown, cut,
					  flags | PX_REGROUPS |
						  (grouping->has_distinct_partial ? PX_KEEPS_SLOTS : 0));
}

/* Is it known that the table has no index for a condition that reads an outer row? */
static bool
lacks_index(const PxSubtree *subtree, const PxLeafTable *leaf)
{
	const PxTableFacts *facts = px_find_facts(
		leaf->rte->relid, OidIsValid(subtree->owner) ? subtree->owner : GetUserId());
	const PxPartitions *table = linitial(subtree->tables);
	ListCell *lc;

	if (facts == NULL || facts->kind != PX_STORED_RELATION)
		return false;
	foreach(lc, make_ands_implicit((Expr *) subtree->query->jointree->quals))
	{
		Expr *test = px_as_key_test(lfirst(lc), NULL);
		const Var *column = test ? px_as_column(linitial(px_operands_of(test))) : NULL;

		if (column != NULL && !IsA(lsecond(px_operands_of(test)), Const) &&
			px_column_of(subtree->query, column).entry == table->entry &&
			list_member_int(
				facts->indexed,
				get_attnum(leaf->rte->relid,
						   get_attname(table->relid, column->varattno, false))))
			return false;
	}
	return true;
}

/*
 * Should a subtree that is run for each outer row be sent?  The rows of one table can be
 * fetched for many keys in one scan, and its aggregates cannot.  So those must save rows,
 * and must not mean a scan for each key where the rows would not.  Stock sends the
 * aggregates of a table that has no partitions, whatever they save.
 */
bool
px_repays_each_call(PxPushdown *pushdown, const PxSubtree *subtree)
{
	const PxPartitions *table = linitial(subtree->tables);
	double table_rows = 0;
	PxEstimate estimate;
	ListCell *lc;

	if (list_length(subtree->tables) > 1 || table->rel->serverid != InvalidOid ||
		!px_is_correlated((Node *) subtree->args))
		return true;
	if (!px_was_analyzed(subtree))
		return false;
	foreach(lc, table->remote)
		table_rows += ((PxLeafTable *) lfirst(lc))->rel->tuples;
	estimate = px_estimate_query(pushdown, subtree->query);
	return estimate.largest_rows - estimate.rows >= MIN_ROWS_SAVED &&
		   (estimate.largest_rows >= WIDE_KEY_SHARE * table_rows ||
			!lacks_index(subtree, linitial(table->remote)));
}

/* Is each group sure to lie on one shard? */
static bool
groups_by_shard_key(const Grouping *grouping, const PxSubtree *subtree)
{
	return list_length(subtree->placement.members) == 1 ||
		   px_place_query(grouping->cut.inner, subtree->tables,
						  grouping->pushdown->equalities, 0, &(PxPlacement){0});
}

/*
 * Returns the rows that the shards are expected to send, or 0 if that is not worth
 * asking.  Core takes an expression to have as many values as its columns, though
 * date_trunc() has far fewer.  So only the keys that are columns count.
 */
static double
estimate_groups(const Grouping *grouping, const PxSubtree *subtree)
{
	Query query = *subtree->query;
	int nmembers = list_length(subtree->placement.members);
	PxEstimate estimate;
	double rows;
	ListCell *lc;

	if (query.groupClause == NIL)
		return nmembers;
	query.groupClause = query.targetList = NIL;
	query.hasAggs = false;
	foreach(lc, subtree->query->groupClause)
	{
		TargetEntry *key = flatCopyTargetEntry(
			get_sortgroupclause_tle(lfirst(lc), subtree->query->targetList));

		if (px_as_column((Node *) key->expr) == NULL)
			continue;
		key->resno = (AttrNumber) (list_length(query.targetList) + 1);
		query.targetList = lappend(query.targetList, key);
		query.groupClause = lappend(query.groupClause, lfirst(lc));
	}
	estimate = px_estimate_query(grouping->pushdown, &query);
	if (query.groupClause == NIL)
		return Min(estimate.rows, DEFAULT_NUM_DISTINCT * nmembers);
	if (estimate.rows >= floor(estimate.largest_rows * CORES_CAP_ON_GROUPS))
		estimate.rows = Max(estimate.rows, estimate.combinations);
	rows = Min(estimate.rows * (groups_by_shard_key(grouping, subtree) ? 1 : nmembers),
			   estimate.largest_rows);
	if (!px_was_analyzed(subtree))
		return grouping->group == NULL && !grouping->has_finer_groups ? Max(rows, 1) : 0;

	/* Tables are broadcast only where that is expected to leave few rows or groups. */
	if (subtree->broadcasts != NIL)
		return Max(rows, 1);
	return rows * MIN_SHRINKAGE <= estimate.largest_rows &&
				   estimate.largest_rows - rows >= MIN_ROWS_SAVED
			   ? rows
			   : 0;
}

/*
 * The same grouping, for the table's partitions that take no work.  The planner prunes
 * the rest.
 */
static Query *
group_others(const PxCut *cut, const PxPartitions *table)
{
	Query *query = copyObject(cut->inner);
	ScalarArrayOpExpr *test = makeNode(ScalarArrayOpExpr);
	ArrayBuildState *others = initArrayResult(OIDOID, CurrentMemoryContext, false);
	ListCell *lc;

	foreach(lc, table->others)
		accumArrayResult(others, ObjectIdGetDatum(lfirst_oid(lc)), false, OIDOID,
						 CurrentMemoryContext);
	test->opno = lookup_type_cache(OIDOID, TYPECACHE_EQ_OPR)->eq_opr;
	test->useOr = true;
	test->args = list_make2(makeVar(bms_singleton_member(cut->entries),
									TableOidAttributeNumber, OIDOID, -1, InvalidOid, 0),
							makeConst(OIDARRAYOID, -1, InvalidOid, -1,
									  makeArrayResult(others, CurrentMemoryContext),
									  false, false));
	test->location = -1;
	query->jointree->quals = make_and_qual(query->jointree->quals, (Node *) test);
	IncrementVarSublevelsUp((Node *) query, 2, 1);
	return query;
}

/* Returns the entry of "subtree UNION ALL others". */
static RangeTblEntry *
add_others(const PxCut *cut, RangeTblEntry *subtree, const PxPartitions *table)
{
	Query *remote = px_select_all_of(subtree, cut->outputs);
	Query *query = px_make_select();
	SetOperationStmt *both = makeNode(SetOperationStmt);
	ListCell *lc;

	query->targetList = copyObject(remote->targetList);
	IncrementVarSublevelsUp((Node *) remote, 1, 1);
	query->rtable =
		list_make2(px_make_subquery_entry(remote, "remote"),
				   px_make_subquery_entry(group_others(cut, table), "others"));
	both->op = SETOP_UNION;
	both->all = true;
	both->larg = px_make_from_item(1);
	both->rarg = px_make_from_item(2);
	foreach(lc, cut->outputs)
	{
		Node *output = (Node *) lfirst_node(TargetEntry, lc)->expr;

		both->colTypes = lappend_oid(both->colTypes, exprType(output));
		both->colTypmods = lappend_int(both->colTypmods, exprTypmod(output));
		both->colCollations = lappend_oid(both->colCollations, exprCollation(output));
	}
	query->setOperations = (Node *) both;
	return px_make_subquery_entry(query, "partial");
}

static bool
is_one_table(const Query *level, const PxFromGroup *group)
{
	const List *items = group != NULL ? group->items : level->jointree->fromlist;

	return list_length(items) == 1 && IsA(linitial(items), RangeTblRef) &&
		   !level->hasSubLinks &&
		   rt_fetch(linitial_node(RangeTblRef, items)->rtindex, level->rtable)->rtekind ==
			   RTE_RELATION;
}

/*
 * Has shards group the level's FROM list, or just that group of it, for the level's GROUP
 * BY, aggregates or DISTINCT.  Returns false if they cannot, or would save too little.
 */
bool
px_send_partial_groups(PxPushdown *pushdown, Query *level, const PxFromGroup *group)
{
	Grouping grouping = {pushdown, level, group,
						 .may_split_distinct =
							 group == NULL && level->groupingSets == NIL};
	int flags = is_one_table(level, group) ? PX_READS_OTHERS : 0;
	const PxPartitions *table;
	PxSubtree *subtree;
	RangeTblEntry *entry;
	double rows;

	if (!(aggregates(level) || (level->distinctClause != NIL && !level->hasDistinctOn &&
								!level->hasWindowFuncs && level->groupingSets == NIL &&
								level->havingQual == NULL)) ||
		level->hasTargetSRFs || (group != NULL && group->is_in_full_join) ||
		contain_volatile_functions((Node *) level))
		return false;
	subtree = try_grouping(&grouping, flags);
	if (subtree == NULL && grouping.has_distinct_partial)
	{
		grouping = (Grouping){pushdown, level, group};
		subtree = try_grouping(&grouping, flags);
	}
	rows = subtree != NULL && px_repays_each_call(pushdown, subtree)
			   ? estimate_groups(&grouping, subtree)
			   : 0;
	if (rows == 0)
		return false;
	table = linitial(subtree->tables);
	Assert(table->others == NIL || (flags & PX_READS_OTHERS));
	entry = px_make_subtree_entry(pushdown, subtree, rows);
	px_finish_cut(pushdown, &grouping.cut,
				  table->others != NIL ? add_others(&grouping.cut, entry, table) : entry,
				  level);
	return true;
}
