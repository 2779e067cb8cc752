/*
 * subtree.c
 *	  A part of a statement that shards run.
 *
 * In its place core is given a function in FROM, which is the kind of entry that has both
 * columns of its own and arguments:
 *
 *	  ROWS FROM (NULL AS (columns), generate_series(1, rows), subtree, $1, ...)
 *
 * So core sizes it, and does for its arguments all that it does for a function's: it
 * turns outer columns into parameters, plans subqueries, and orders lateral joins.  The
 * planner gives it foreign scans for paths, and the entry is never run.
 *
 * A subtree that postgres_fdw would send too goes "as stock": in its form, and without
 * assumptions.  It gives stock's answer whatever the remote columns are, so it costs no
 * check, and serves where nothing else may be sent.
 *
 * Trying a query leaves it as it is, so any number of ways to cut a level can be tried.
 * A subtree is printed only when its entry is made, which is done once.  All of its
 * tables are read as one user, since a member runs on one connection.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/planner.h"
#include "optimizer/tlist.h"
#include "partitioning/partdesc.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

#include "compat.h"
#include "deparse/parameters.h"
#include "deparse/stock.h"
#include "exprs.h"
#include "foreign_tables.h"
#include "pushdown/assumption.h"
#include "pushdown/subtree.h"
#include "reasons.h"
#include "settings.h"
#include "side_effects.h"

/* Of a FROM list that is only to be estimated. */
#define MOST_ITEMS_SEARCHED 4

/* Positions among the entry's functions. */
enum
{
	ENTRY_COLUMNS,
	ENTRY_ROWS,
	ENTRY_SUBTREE,
	ENTRY_FIRST_ARG
};

static PxPartitions *
partitions_of(PxPushdown *pushdown, const PxTableUse *use)
{
	ListCell *lc;

	foreach(lc, pushdown->partitions)
	{
		if (((PxPartitions *) lfirst(lc))->entry == use->rte->eref)
			return lfirst(lc);
	}
	pushdown->partitions =
		lappend(pushdown->partitions,
				px_find_partitions(use, pushdown->equalities, pushdown->glob));
	return llast(pushdown->partitions);
}

static Oid
user_for(Oid owner)
{
	return OidIsValid(owner) ? owner : GetUserId();
}

/* Returns false unless they may all be foreign, and are read as one user. */
static bool
find_tables(PxPushdown *pushdown, PxSubtree *subtree)
{
	ListCell *lc;

	foreach(lc, subtree->needs.tables)
	{
		const PxTableUse *use = lfirst(lc);

		if (use->rte->rtekind != RTE_RELATION)
			subtree->needs.tables = foreach_delete_current(subtree->needs.tables, lc);
		else if (!px_reaches_foreign_table(use->rte))
			return false;
	}
	foreach(lc, subtree->needs.tables)
	{
		const PxTableUse *use = lfirst(lc);

		if (subtree->tables == NIL)
			subtree->owner = use->owner;
		pushdown->glob->dependsOnRole |= use->owner != subtree->owner;
		if (user_for(use->owner) != user_for(subtree->owner))
			return false;
		subtree->tables = lappend(subtree->tables, partitions_of(pushdown, use));
		subtree->writes |= use->command != CMD_SELECT;
	}
	return subtree->tables != NIL;
}

/* A domain's constraints are checked as its values arrive, and not on the shard. */
static const char *
reason_in_outputs(const PxSubtree *subtree)
{
	ListCell *lc;

	foreach(lc, px_outputs_of(subtree->query))
	{
		const TargetEntry *output = lfirst(lc);
		Oid type = exprType((Node *) output->expr);

		if (output->resjunk)
			continue;
		if (get_typtype(type) == TYPTYPE_PSEUDO ||
			(getBaseType(type) != type && subtree->needs.makes_nulls) ||
			(!subtree->is_as_stock && px_conversion_effects((Node *) px_make_var(
										  1, 1, (Node *) output->expr)) != 0))
			return px_because(PX_NOT_PORTABLE, psprintf("type %s", format_type_be(type)));
	}
	if (count_nonjunk_tlist_entries(px_outputs_of(subtree->query)) >
			MaxHeapAttributeNumber ||
		list_length(px_outputs_of(subtree->query)) > MaxTupleAttributeNumber)
		return px_because(PX_NOT_PORTABLE, "so many columns");
	return NULL;
}

static const char *
reason_in_query(const PxSubtree *subtree, const PxParameters *parameters)
{
	const PxNeeds *needs = &subtree->needs;

	if (needs->cause != NULL)
		return px_because(PX_NOT_PORTABLE, needs->cause);
	if (needs->reads_domain)
		return px_because(PX_NOT_PORTABLE, "a column of a domain");
	if (needs->hides_rows && needs->may_fail)
		return PX_MAY_LEAK;
	if (parameters->has_fallible_key)
		return PX_FILTER_MAY_FAIL;
	if (parameters->has_own_filters && !px_enable_filters)
		return PX_FILTERS_DISABLED;
	return reason_in_outputs(subtree);
}

static List *
in_terms_of_leaf(const List *attnos, Oid table, Oid leaf)
{
	List *own = NIL;
	const ListCell *lc;

	foreach(lc, attnos)
		own = list_append_unique_int(
			own, table == leaf
					 ? lfirst_int(lc)
					 : get_attnum(
						   leaf, get_attname(table, (AttrNumber) lfirst_int(lc), false)));
	return own;
}

/* The table's attributes that must be as declared, if these outputs are computed with. */
static List *
columns_to_check(const PxSubtree *subtree, const PxTableUse *use, const List *outputs)
{
	List *columns = list_copy(use->computed);
	const ListCell *lc;

	foreach(lc, outputs)
	{
		const PxOrigin *origin = list_nth(subtree->origins, lfirst_int(lc) - 1);

		if (origin->table != NULL && origin->table->eref == use->rte->eref)
			columns = lappend_int(columns, ((Var *) origin->expr)->varattno);
	}
	return columns;
}

/*
 * Adds to *assumptions what the needs ask of the member's tables.  They are the subtree's
 * own, or those of something that computes with these of its outputs.  Returns why they
 * are known not to be met, or NULL.
 */
const char *
px_find_assumptions(const PxSubtree *subtree, const PxMember *member,
					const PxNeeds *needs, const List *outputs, List **assumptions)
{
	const char *reason = px_reason_in_needs(needs, member->serverid);
	ListCell *table;
	ListCell *leaves;

	Assert(list_length(member->leaves) == list_length(subtree->needs.tables));
	forboth(table, subtree->needs.tables, leaves, member->leaves)
	{
		const PxTableUse *use = lfirst(table);
		List *columns = columns_to_check(subtree, use, outputs);
		ListCell *lc;

		/* The time zone bears on how they are printed, and a UNION ALL on their types. */
		if (needs->portability.needs_time_zone || list_length(lfirst(leaves)) > 1)
			columns = list_concat(list_concat(columns, use->returned), use->filtered);
		else if (columns != NIL || px_needs_check(needs))
			columns = list_concat(columns, use->filtered);
		foreach(lc, reason == NULL ? lfirst(leaves) : NIL)
		{
			Oid leaf = ((PxLeafTable *) lfirst(lc))->rte->relid;
			PxAssumptionPlan *assumption = px_make_assumption(
				leaf, needs, in_terms_of_leaf(columns, use->rte->relid, leaf));

			assumption->joins_columns = subtree->joins_columns;
			reason = reason ? reason
							: px_reason_against_assumption(assumption,
														   user_for(subtree->owner));
			if (assumption->conditions != NIL || assumption->uses_time_zone)
				*assumptions = lappend(*assumptions, assumption);
		}
	}
	return reason;
}

static void
note_unsent(PxPushdown *pushdown, const PxSubtree *subtree, const char *reason)
{
	ListCell *lc;

	foreach(lc, px_explain_skipped ? subtree->needs.tables : NIL)
	{
		Oid table = ((PxTableUse *) lfirst(lc))->rte->relid;

		if (!OidIsValid(table) || list_member_oid(pushdown->unsent_tables, table))
			continue;
		pushdown->unsent_tables = lappend_oid(pushdown->unsent_tables, table);
		pushdown->unsent = lappend(
			pushdown->unsent, makeString(psprintf("the rest of the query: %s", reason)));
	}
}

/* Is the level grouped by all the columns of its only table's partition key? */
static bool
groups_by_key(const Query *query, const PxPartitions *table)
{
	List *missing = list_copy(table->key);
	ListCell *lc;

	foreach(lc, get_sortgrouplist_exprs(query->groupClause, query->targetList))
	{
		const Var *column = px_as_column(lfirst(lc));

		if (column != NULL && px_column_of(query, column).entry == table->entry)
			missing = list_delete_int(missing, column->varattno);
	}
	return table->key != NIL && missing == NIL;
}

/*
 * postgres_fdw is offered the work of foreign tables that have no children, and the
 * groups of each partition if core makes those one by one.  This much can be told without
 * opening the partitions.
 */
static bool
may_be_offered_to_stock(const Query *query, const List *uses)
{
	const ListCell *lc;

	foreach(lc, uses)
	{
		const RangeTblEntry *rte = ((PxTableUse *) lfirst(lc))->rte;

		if (rte->rtekind == RTE_RELATION && rte->relkind != RELKIND_FOREIGN_TABLE)
			return enable_partitionwise_aggregate && query->groupClause != NIL &&
				   !px_has_limit(query);
	}
	return true;
}

static bool
is_placed_as_stock(const PxSubtree *subtree)
{
	ListCell *lc;

	foreach(lc, subtree->tables)
	{
		const PxPartitions *table = lfirst(lc);

		if (table->root->simple_rte_array[1]->inh)
			return list_length(subtree->tables) == 1 &&
				   !subtree->placement.needs_choice &&
				   list_length(subtree->placement.members) ==
					   list_length(table->remote) &&
				   groups_by_key(subtree->query, table);
	}
	return true;
}

/* Rows that are locked are always sorted there, or all of them would be. */
static bool
is_sorted_as_stock(const PxPushdown *pushdown, const Query *closed)
{
	Query unsorted = *closed;

	unsorted.sortClause = NIL;
	unsorted.limitCount = unsorted.limitOffset = NULL;
	return closed->sortClause == NIL || closed->rowMarks != NIL ||
		   px_stock_sorts_for_limit(closed, px_estimate_query(pushdown, &unsorted).rows);
}

/* postgres_fdw's parameters are just the statement's, outer columns and subqueries. */
static bool
are_stock_parameters(const List *args)
{
	const ListCell *lc;

	foreach(lc, args)
	{
		const Node *arg = px_without_relabel(lfirst(lc));

		if (!IsA(arg, Param) && !IsA(arg, Var) && !IsA(arg, SubLink))
			return false;
	}
	return true;
}

static PxSubtree *
try_as_stock(PxPushdown *pushdown, Query *query, int flags, bool takes_sublinks)
{
	PxParameters parameters = {.takes_sublinks = takes_sublinks};
	PxSubtree *subtree;
	ListCell *lc;

	if (!px_has_stock_clauses(query) ||
		(pushdown->broadcasts != NIL && px_has_broadcast_entry(query)))
		return NULL;
	subtree = palloc0(sizeof(PxSubtree));
	subtree->is_as_stock = true;
	subtree->query = (Query *) px_parameterize((Node *) query, &parameters);
	subtree->args = parameters.args;
	if (!are_stock_parameters(subtree->args) ||
		checkExprHasSubLink((Node *) subtree->query))
		return NULL;
	subtree->needs = px_examine_stock_query(subtree->query);
	if (subtree->needs.cause != NULL ||
		!may_be_offered_to_stock(query, subtree->needs.tables) ||
		reason_in_outputs(subtree) != NULL || !find_tables(pushdown, subtree) ||
		!px_place_query(query, subtree->tables, pushdown->equalities, flags,
						&subtree->placement) ||
		!is_placed_as_stock(subtree))
		return NULL;
	foreach(lc, subtree->placement.members)
	{
		if (!px_stock_would_run(subtree->query, ((PxMember *) lfirst(lc))->serverid,
								&subtree->as_stock))
			return NULL;
	}
	return is_sorted_as_stock(pushdown, subtree->query) ? subtree : NULL;
}

static bool
has_excluded_table(const PxSubtree *subtree)
{
	ListCell *lc;

	foreach(lc, subtree->tables)
	{
		if (((PxPartitions *) lfirst(lc))->is_excluded)
			return true;
	}
	return false;
}

/* *first is the first column that has been met, and NULL to begin with. */
static bool
reads_two_entries(Node *node, void *first)
{
	const Var *var = (Var *) node;
	const Var **known = first;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_walker(node, reads_two_entries, first);
	if (*known == NULL)
		*known = var;
	return var->varno != (*known)->varno || var->varlevelsup != (*known)->varlevelsup;
}

/* Might a shard have an index on an expression, to serve such a join? */
static bool
joins_computed_values(Node *node, void *arg)
{
	if (node != NULL && IsA(node, Query))
		return query_tree_walker((Query *) node, joins_computed_values, arg,
								 QTW_IGNORE_JOINALIASES);
	if (is_opclause(node) && exprType(node) == BOOLOID &&
		reads_two_entries(node, &(const Var *){NULL}))
		return !IsA(px_without_relabel(linitial(((OpExpr *) node)->args)), Var) ||
			   !IsA(px_without_relabel(llast(((OpExpr *) node)->args)), Var);
	return expression_tree_walker(node, joins_computed_values, arg);
}

static PxSubtree *
try_with_assumptions(PxPushdown *pushdown, Query *query, int flags, bool takes_sublinks)
{
	PxParameters parameters = {.takes_sublinks = takes_sublinks};
	PxSubtree *subtree = palloc0(sizeof(PxSubtree));
	const char *reason;
	ListCell *lc;

	subtree->query = (Query *) px_parameterize((Node *) query, &parameters);
	subtree->args = parameters.args;
	subtree->as_stock = parameters.as_stock;
	if (pushdown->broadcasts != NIL)
		subtree->broadcasts =
			px_unnest_broadcasts(subtree->query, list_length(subtree->args));
	subtree->needs = px_examine_query(subtree->query, subtree->as_stock);
	reason = reason_in_query(subtree, &parameters);
	if (reason == NULL &&
		!(find_tables(pushdown, subtree) && !has_excluded_table(subtree) &&
		  px_place_query(query, subtree->tables, pushdown->equalities, flags,
						 &subtree->placement)))
		return NULL;
	subtree->joins_columns = list_length(subtree->tables) > 1 &&
							 !joins_computed_values((Node *) subtree->query, NULL);
	foreach(lc, subtree->placement.members)
	{
		PxMember *member = lfirst(lc);

		if (reason == NULL)
			reason = px_find_assumptions(subtree, member, &subtree->needs, NIL,
										 &member->assumptions);
	}
	if (reason == NULL)
		return subtree;
	note_unsent(pushdown, subtree, reason);
	return NULL;
}

static bool
has_param(Node *node, void *arg)
{
	if (node != NULL && IsA(node, Query))
		return query_tree_walker((Query *) node, has_param, arg, 0);
	return node != NULL &&
		   (IsA(node, Param) || expression_tree_walker(node, has_param, arg));
}

/*
 * In a batch or a shared cursor, a parameter is a column of an outer query.  An aggregate
 * that read nothing else would become that query's.
 */
static bool
aggregates_only_params(Node *node, void *arg)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, aggregates_only_params, arg, 0);
	if (IsA(node, Aggref) && !contain_vars_of_level(node, 0) && has_param(node, NULL))
		return true;
	return expression_tree_walker(node, aggregates_only_params, arg);
}

static PxSubtree *
try_subtree(PxPushdown *pushdown, Query *query, int flags, bool takes_sublinks)
{
	PxSubtree *subtree = NULL;

	if (flags & (PX_MAY_GO_AS_STOCK | PX_MUST_GO_AS_STOCK | PX_AS_STOCK_IF_EXCLUDED))
		subtree = try_as_stock(pushdown, query, flags, takes_sublinks);
	if (subtree != NULL && (flags & PX_AS_STOCK_IF_EXCLUDED) &&
		!has_excluded_table(subtree))
		subtree = NULL;
	if (subtree != NULL || pushdown->only_as_stock || (flags & PX_MUST_GO_AS_STOCK))
		return subtree;
	return try_with_assumptions(pushdown, query, flags, takes_sublinks);
}

/*
 * Returns NULL unless shards can run the query, which is left as it is.  It is to stand
 * at the level of the entry that replaces it.  The flags are those of placement.h.
 *
 * A subquery that cannot go along, and that reads none of its columns, becomes an
 * argument.
 */
PxSubtree *
px_try_subtree(PxPushdown *pushdown, Query *query, int flags)
{
	PxSubtree *subtree = try_subtree(pushdown, query, flags, false);

	if (subtree == NULL && query->hasSubLinks)
		subtree = try_subtree(pushdown, query, flags, true);
	return subtree != NULL && aggregates_only_params((Node *) subtree->query, NULL)
			   ? NULL
			   : subtree;
}

/* Could an expression of the level be part of a subtree?  It must have no subquery. */
bool
px_can_send_expression(Node *expr, Query *level)
{
	PxNeeds needs =
		px_examine_for_level(px_parameterize(expr, &(PxParameters){0}), level);

	Assert(!contain_subplans(expr));
	return needs.cause == NULL && !needs.reads_domain;
}

/* Could the part of the expression that a shard would compute raise an error? */
bool
px_may_fail_remotely(Node *expr)
{
	return px_expression_effects(px_parameterize(expr, &(PxParameters){0})) &
		   PX_EFFECT_FAILS;
}

static bool
reads_outer_row(Node *node, void *depth)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return (int) ((Var *) node)->varlevelsup > *(int *) depth;
	if (IsA(node, Param))
		return ((Param *) node)->paramkind == PARAM_EXEC;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, reads_outer_row,
								 &(int){*(int *) depth + 1}, QTW_IGNORE_JOINALIASES);
	return expression_tree_walker(node, reads_outer_row, depth);
}

/*
 * Does a query, or an expression of one, read an outer row or a SQL function's argument?
 */
bool
px_is_correlated(Node *tree)
{
	return reads_outer_row(tree, &(int){tree != NULL && IsA(tree, Query) ? -1 : 0});
}

/* Does an estimate of its rows rest on anything? */
bool
px_was_analyzed(const PxSubtree *subtree)
{
	ListCell *lc;

	foreach(lc, subtree->tables)
	{
		const PxPartitions *table = lfirst(lc);

		if (table->remote != NIL &&
			((PxLeafTable *) linitial(table->remote))->rel->tuples < 0)
			return false;
	}
	return true;
}

/*
 * Only sizes are wanted, and the search for the best order of joins is exponential.  So
 * core is made to join a long FROM list from left to right, until the GUC level ends.
 */
static void
fix_join_order(FromExpr *from)
{
	if (list_length(from->fromlist) <= MOST_ITEMS_SEARCHED)
		return;
	set_config_option("from_collapse_limit", "1", PGC_USERSET, PGC_S_SESSION,
					  GUC_ACTION_SAVE, true, 0, false);
	while (list_length(from->fromlist) > 2)
		from->fromlist = lcons(
			makeFromExpr(list_make2(linitial(from->fromlist), lsecond(from->fromlist)),
						 NULL),
			list_copy_tail(from->fromlist, 2));
}

static double
bytes_of_tables(const PlannerInfo *root)
{
	double bytes = 0;

	check_stack_depth();
	for (int i = 1; i < root->simple_rel_array_size; i++)
	{
		const RelOptInfo *rel = root->simple_rel_array[i];

		if (rel != NULL && rel->reloptkind == RELOPT_BASEREL)
			bytes += rel->subroot != NULL
						 ? bytes_of_tables(rel->subroot)
						 : rel->rows * (PX_BYTES_OF_ROW + rel->reltarget->width);
	}
	return bytes;
}

/* Has core plan a copy of an uncorrelated SELECT, as if it were run here. */
PlannerInfo *
px_plan_for_estimate(const PxPushdown *pushdown, Query *query)
{
	PlannerGlobal *glob = makeNode(PlannerGlobal);
	int guc_level = NewGUCNestLevel();
	PlannerInfo *root;

	Assert(query->commandType == CMD_SELECT);
	query = copyObject(px_with_broadcast_queries(query, pushdown->broadcasts));
	glob->partition_directory = pushdown->glob->partition_directory;
	fix_join_order(query->jointree);
	root = px_plan_level(glob, query);
	AtEOXact_GUC(true, guc_level);
	pushdown->glob->partition_directory = glob->partition_directory;
	return root;
}

/* Returns the sizes in such a plan of a closed SELECT. */
PxEstimate
px_estimate_query(const PxPushdown *pushdown, Query *closed)
{
	PlannerInfo *root = px_plan_for_estimate(pushdown, closed);
	PxEstimate estimate = {.combinations = 1};
	ListCell *lc;

	estimate.rows =
		fetch_upper_rel(root, UPPERREL_FINAL, NULL)->cheapest_total_path->rows;
	estimate.input_bytes = bytes_of_tables(root);
	for (int i = 1; i < root->simple_rel_array_size; i++)
	{
		const RelOptInfo *rel = root->simple_rel_array[i];

		if (rel == NULL || rel->reloptkind != RELOPT_BASEREL)
			continue;
		estimate.input_rows += rel->rows;
		estimate.largest_rows = Max(estimate.largest_rows, rel->rows);
	}
	foreach(lc, get_sortgrouplist_exprs(root->parse->groupClause, root->processed_tlist))
		estimate.combinations *= estimate_num_groups(root, list_make1(lfirst(lc)),
													 estimate.largest_rows, NULL, NULL);
	return estimate;
}

static int
key_column_for(const PxPushdown *pushdown, const PxSubtree *subtree,
			   const PxOrigin *origin, const TargetEntry *output)
{
	const PxPartitions *anchor = subtree->placement.anchor;
	ListCell *lc;

	if (anchor == NULL || subtree->placement.needs_choice || origin->table == NULL)
		return 0;
	if (origin->table->eref == anchor->entry && origin->is_exact)
		return ((Var *) origin->expr)->varattno;
	foreach(lc, anchor->key)
	{
		if (px_implies_equality(pushdown->equalities,
								px_column_of(subtree->query, (Var *) output->expr),
								(PxColumn){anchor->entry, (AttrNumber) lfirst_int(lc)}))
			return lfirst_int(lc);
	}
	return 0;
}

static RangeTblFunction *
make_function(void *expr)
{
	RangeTblFunction *function = makeNode(RangeTblFunction);

	function->funcexpr = expr;
	return function;
}

/* EXPLAIN shows an output under the name of its origin. */
static RangeTblFunction *
describe_outputs(const PxPushdown *pushdown, PxSubtree *subtree)
{
	RangeTblFunction *columns = make_function(makeNullConst(RECORDOID, -1, InvalidOid));
	ListCell *lc;

	foreach(lc, px_outputs_of(subtree->query))
	{
		const TargetEntry *output = lfirst(lc);
		const Node *expr = (Node *) output->expr;
		PxOrigin *origin;

		if (output->resjunk)
			continue;
		origin = palloc(sizeof(PxOrigin));
		*origin = px_origin_of(subtree->query, output, NIL);
		subtree->origins = lappend(subtree->origins, origin);
		subtree->key_columns = lappend_int(
			subtree->key_columns, key_column_for(pushdown, subtree, origin, output));
		columns->funccolnames =
			lappend(columns->funccolnames,
					makeString(origin->table != NULL
								   ? get_attname(origin->table->relid,
												 ((Var *) origin->expr)->varattno, false)
								   : psprintf("c%d", output->resno)));
		columns->funccoltypes = lappend_oid(columns->funccoltypes, exprType(expr));
		columns->funccoltypmods = lappend_int(columns->funccoltypmods, exprTypmod(expr));
		columns->funccolcollations =
			lappend_oid(columns->funccolcollations, exprCollation(expr));
		columns->funccolcount++;
	}
	return columns;
}

/*
 * Prints the subtree, and returns the entry that stands for it, which is expected to have
 * so many rows.  Its arguments are the subtree's, then a subquery for each broadcast,
 * and then the values of its key tests.
 */
RangeTblEntry *
px_make_subtree_entry(PxPushdown *pushdown, PxSubtree *subtree, double rows)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	RangeTblFunction *columns = describe_outputs(pushdown, subtree);
	FuncExpr *series = (FuncExpr *) px_make_call(
		F_GENERATE_SERIES_INT8_INT8,
		list_make2(px_make_bigint(1), px_make_bigint((int64) Min(rows, 1e15))));
	ListCell *lc;

	Assert(subtree->template == NULL);
	Assert(subtree->is_as_stock || !pushdown->only_as_stock);
	subtree->template = px_print_query(subtree->query, subtree->as_stock);
	subtree->rows = rows;
	pushdown->subtrees = lappend(pushdown->subtrees, subtree);
	px_depend_on_functions(pushdown->glob,
						   lappend_oid(list_copy(subtree->needs.functions), F_COUNT_));
	px_read_conditions(pushdown->equalities, (Node *) subtree->args);

	series->funcretset = true;
	rte->rtekind = RTE_FUNCTION;
	rte->eref =
		makeAlias(list_length(subtree->tables) == 1
					  ? ((PxPartitions *) linitial(subtree->tables))->entry->aliasname
					  : "remote",
				  copyObject(columns->funccolnames));
	rte->inFromCl = true;
	rte->functions =
		list_make3(columns, make_function(series),
				   make_function(makeConst(INTERNALOID, -1, InvalidOid, sizeof(void *),
										   PointerGetDatum(subtree), false, true)));
	foreach(lc, subtree->args)
		rte->functions = lappend(rte->functions, make_function(lfirst(lc)));
	foreach(lc, subtree->broadcasts)
		rte->functions =
			lappend(rte->functions, make_function(px_make_broadcast_link(lfirst(lc))));
	foreach(lc, subtree->placement.key_tests)
		rte->functions =
			lappend(rte->functions,
					make_function(copyObject(lsecond(px_operands_of(lfirst(lc))))));
	return rte;
}

/*
 * The subtree that the entry stands for, or NULL.  SQL has no constant of type internal.
 */
const PxSubtree *
px_subtree_at(const RangeTblEntry *rte)
{
	const Const *pointer = NULL;

	if (rte->rtekind == RTE_FUNCTION && list_length(rte->functions) >= ENTRY_FIRST_ARG)
		pointer = (Const *) list_nth_node(RangeTblFunction, rte->functions, ENTRY_SUBTREE)
					  ->funcexpr;
	return pointer != NULL && IsA(pointer, Const) && pointer->consttype == INTERNALOID &&
				   !pointer->constisnull
			   ? (const PxSubtree *) DatumGetPointer(pointer->constvalue)
			   : NULL;
}

/*
 * Can a shard apply a condition on these outputs to their tables?  Otherwise it would run
 * all of the subtree first.
 */
bool
px_outputs_reach_tables(const PxSubtree *subtree, const List *outputs)
{
	const ListCell *lc;

	foreach(lc, outputs)
	{
		const PxOrigin *origin = list_nth(subtree->origins, lfirst_int(lc) - 1);

		if (origin->table == NULL || !origin->takes_conditions)
			return false;
	}
	return outputs != NIL;
}

/* The arguments of such an entry, as core has them now. */
List *
px_args_of_entry(const RangeTblEntry *rte)
{
	List *args = NIL;
	ListCell *lc;

	for_each_from(lc, rte->functions, ENTRY_FIRST_ARG)
		args = lappend(args, lfirst_node(RangeTblFunction, lc)->funcexpr);
	return args;
}

/* The statement for one member of a subtree that is in a query. */
char *
px_sql_of_member(const PxSubtree *subtree, const PxMember *member)
{
	List *sources = NIL;
	ListCell *outer;

	Assert(subtree->template != NULL);
	foreach(outer, subtree->template->gaps)
	{
		const PxGap *gap = lfirst(outer);
		int position = 0;
		List *leaves = NIL;
		ListCell *lc;

		while (((PxPartitions *) list_nth(subtree->tables, position))->entry !=
			   gap->entry)
			position++;
		foreach(lc, (List *) list_nth(member->leaves, position))
			leaves = lappend_oid(leaves, ((PxLeafTable *) lfirst(lc))->rte->relid);
		sources = lappend(
			sources,
			px_print_partitions(
				gap, ((PxPartitions *) list_nth(subtree->tables, position))->relid,
				leaves));
	}
	return px_fill_template(subtree->template, sources);
}
