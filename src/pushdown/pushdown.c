/*
 * pushdown.c
 *	  Replaces the parts of a statement that shards can run.
 *
 * This is done before planning, since a path no longer knows a window, a WITH query or a
 * subquery as SQL.  From the top down, each query level is offered to the shards
 *
 * 1. with all of its clauses, and then with fewer and fewer, down to its FROM list;
 * 2. where its grouping cannot go whole, as partial groups;
 * 3. in groups of the items of its FROM list, perhaps grouped beneath their joins.
 *
 * Small tables that are worth sending along are chosen first (see star_levels.c).
 *
 * What postgres_fdw would send of a level goes as stock (see subtree.c).  Nothing else is
 * sent of one that locks rows, or in a plan that may have no assumptions.
 *
 * The levels within what is left come next.  A level that only reads, filters and sorts
 * one table is left alone: the planner gives that table's scans the same, and can join
 * them in more ways.
 *
 * The search works on a copy, so the caller's statement is untouched if nothing is sent.
 * A write goes to the shards here only as a whole statement; otherwise just the queries
 * within it are offered.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "partitioning/partdesc.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "exprs.h"
#include "foreign_tables.h"
#include "nodes.h"
#include "pushdown/from_list.h"
#include "pushdown/normalize.h"
#include "pushdown/partial.h"
#include "pushdown/payoff.h"
#include "pushdown/pushdown.h"
#include "pushdown/star_levels.h"
#include "pushdown/whole_write.h"
#include "settings.h"
#include "side_effects.h"

/* Nothing is planned around the result of a whole statement, so it is not estimated. */
#define ROWS_OF_STATEMENT 100

/* A level's clauses, in the order in which they are applied. */
typedef enum Stage
{
	STAGE_FROM,
	STAGE_GROUP,
	STAGE_WINDOW,
	STAGE_DISTINCT,
	STAGE_LIMIT /* and ORDER BY */
} Stage;

/* How a level stands to the one above it. */
typedef enum Nesting
{
	IS_STATEMENT,
	STANDS_ALONE, /* core plans it by itself, as it does a scalar subquery */
	MAY_BE_MERGED
} Nesting;

/* One way to cut a level after a stage. */
typedef struct Offer
{
	Query *level;
	bool is_statement;
	Stage stage;
	int as_stock;		   /* PX_MAY_GO_AS_STOCK, PX_MUST_GO_AS_STOCK, or 0 */
	bool keeps_having;	   /* it is applied here, to the shards' groups */
	bool computes_outputs; /* the shards compute what they can of the select list */
	bool repeats_distinct; /* DISTINCT ON is done there, and again here */
	List *keys; /* the level's target entries that the inner clauses refer to */
} Offer;

typedef struct WorkSearch
{
	int ntables;
	bool counts_limits;
	bool has_work;
} WorkSearch;

static bool
has_stage(const Query *query, Stage stage)
{
	switch (stage)
	{
		case STAGE_FROM:
			return true;
		case STAGE_GROUP:
			return px_is_grouped(query);
		case STAGE_WINDOW:
			return query->hasWindowFuncs;
		case STAGE_DISTINCT:
			return query->distinctClause != NIL;
		case STAGE_LIMIT:
			break;
	}
	return query->sortClause != NIL || query->limitCount != NULL ||
		   query->limitOffset != NULL;
}

static bool
find_work(Node *node, void *arg)
{
	WorkSearch *search = arg;
	const Query *query = (Query *) node;
	int before = search->ntables;

	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
	{
		search->ntables += px_reaches_foreign_table((RangeTblEntry *) node) ||
						   px_broadcast_at((RangeTblEntry *) node) != NULL;
		return false;
	}
	if (!IsA(node, Query))
		return expression_tree_walker(node, find_work, arg);
	query_tree_walker(unconstify(Query *, query), find_work, arg,
					  QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_JOINALIASES);
	if (search->ntables == before)
		return false;
	search->has_work |= query->commandType != CMD_SELECT || px_is_grouped(query) ||
						query->hasWindowFuncs || query->distinctClause != NIL ||
						query->cteList != NIL ||
						(search->counts_limits && px_has_limit(query));
	if (query->setOperations != NULL)
		search->has_work |= !px_only_appends(query->setOperations);
	else
		search->has_work |=
			search->ntables - before > 1 &&
			(query->hasSubLinks ||
			 bms_membership(px_entries_in((Node *) query->jointree)) == BMS_MULTIPLE);
	return false;
}

/*
 * Would a shard do more for the query than for scans of its tables?  The LIMIT of one
 * that is run for each outer row goes with its table's keys.
 */
static bool
has_work(Query *query)
{
	WorkSearch search = {.counts_limits = !px_is_correlated((Node *) query)};

	find_work((Node *) query, &search);
	return search.has_work;
}

static List *
clauses_of(const Query *query)
{
	List *clauses = list_concat(
		list_concat_copy(query->groupClause, query->distinctClause), query->sortClause);
	ListCell *lc;

	foreach(lc, query->windowClause)
		clauses = list_concat(
			list_concat(clauses, lfirst_node(WindowClause, lc)->partitionClause),
			lfirst_node(WindowClause, lc)->orderClause);
	return clauses;
}

static bool
is_key_of(const Query *query, const TargetEntry *entry)
{
	return entry->ressortgroupref != 0 &&
		   get_sortgroupref_clause_noerr(entry->ressortgroupref, clauses_of(query)) !=
			   NULL;
}

static void
drop_window(Query *query)
{
	query->windowClause = NIL;
	query->hasWindowFuncs = false;
}

static void
drop_distinct(Query *query)
{
	query->distinctClause = NIL;
	query->hasDistinctOn = false;
}

/* DISTINCT ON goes by the ORDER BY, wherever that is finally done. */
static void
divide_clauses(PxCut *cut, const Offer *offer)
{
	Query *without_limit = offer->stage >= STAGE_LIMIT ? cut->outer : cut->inner;

	px_keep_grouping_in(cut, offer->stage >= STAGE_GROUP ? cut->inner : cut->outer);
	if (offer->keeps_having)
	{
		cut->outer->jointree->quals = cut->inner->havingQual;
		cut->inner->havingQual = NULL;
	}
	drop_window(offer->stage >= STAGE_WINDOW ? cut->outer : cut->inner);
	if (!offer->repeats_distinct)
		drop_distinct(offer->stage >= STAGE_DISTINCT ? cut->outer : cut->inner);
	if (!without_limit->hasDistinctOn)
		without_limit->sortClause = NIL;
	without_limit->limitCount = without_limit->limitOffset = NULL;
	without_limit->limitOption = LIMIT_OPTION_COUNT;
}

static bool
is_inner_result(const PxCut *cut, const Offer *offer, const Node *node)
{
	if (IsA(node, Aggref))
		return offer->stage >= STAGE_GROUP && ((const Aggref *) node)->agglevelsup == 0;
	if (IsA(node, GroupingFunc))
		return offer->stage >= STAGE_GROUP &&
			   ((const GroupingFunc *) node)->agglevelsup == 0;
	if (IsA(node, WindowFunc))
		return offer->stage >= STAGE_WINDOW;
	return px_is_inner_column(cut, node) ||
		   (!IsA(node, Const) && tlist_member((Expr *) node, offer->keys) != NULL);
}

/*
 * Should the shards compute all of this entry of the select list?  Beneath another level,
 * one that could fail may be meant only for the rows that pass a condition there.
 */
static bool
is_computed_remotely(const Offer *offer, Node *expr)
{
	if (!offer->computes_outputs || expression_returns_set(expr) ||
		(offer->stage < STAGE_GROUP && px_is_grouped(offer->level)) ||
		(offer->stage < STAGE_WINDOW && contain_window_function(expr)))
		return false;
	if (contain_subplans(expr))
		return true;
	return contain_vars_of_level(expr, 0) &&
		   get_typtype(exprType(expr)) != TYPTYPE_PSEUDO &&
		   px_can_send_expression(expr, offer->level) &&
		   (offer->is_statement || !px_may_fail_remotely(expr));
}

static Node *
fetch_results(PxCut *cut, Node *node, void *arg)
{
	const Offer *offer = arg;
	TargetEntry *entry = (TargetEntry *) node;

	if (IsA(node, TargetEntry) && list_member_ptr(px_outputs_of(offer->level), entry) &&
		(list_member_ptr(offer->keys, entry) ||
		 is_computed_remotely(offer, (Node *) entry->expr)))
	{
		entry = flatCopyTargetEntry(entry);
		entry->expr = (Expr *) px_fetch_output(cut, (Node *) entry->expr);
		return (Node *) entry;
	}
	return is_inner_result(cut, offer, node) ? px_fetch_output(cut, node) : NULL;
}

/* A key that no output stands for is computed, but not returned. */
static void
refer_to_keys(PxCut *cut, const List *keys)
{
	const ListCell *outer;

	foreach(outer, keys)
	{
		const TargetEntry *key = lfirst(outer);
		TargetEntry *own = NULL;
		ListCell *lc;

		foreach(lc, cut->outputs)
		{
			if (own == NULL && lfirst_node(TargetEntry, lc)->ressortgroupref == 0 &&
				equal(lfirst_node(TargetEntry, lc)->expr, key->expr))
				own = lfirst(lc);
		}
		if (own == NULL)
		{
			own = makeTargetEntry(key->expr,
								  (AttrNumber) (list_length(cut->outputs) +
												list_length(cut->inner->targetList) + 1),
								  NULL, true);
			cut->inner->targetList = lappend(cut->inner->targetList, own);
		}
		own->ressortgroupref = key->ressortgroupref;
	}
}

/* A set operation and a plain DISTINCT go by all the columns, so they keep just those. */
static void
divide_select_list(PxCut *cut, Offer *offer)
{
	bool keeps_columns =
		cut->inner->setOperations != NULL ||
		(cut->inner->distinctClause != NIL && !cut->inner->hasDistinctOn);
	Query *outer = cut->outer;
	ListCell *lc;

	outer->targetList = NIL;
	foreach(lc, px_outputs_of(offer->level))
	{
		TargetEntry *entry = lfirst(lc);

		if (is_key_of(cut->inner, entry))
			offer->keys = lappend(offer->keys, entry);
		if (keeps_columns && !entry->resjunk)
			px_add_output(cut, (Node *) entry->expr);
		if (!entry->resjunk || is_key_of(outer, entry))
			outer->targetList = lappend(outer->targetList, entry);
	}
	px_rewrite_outer(cut, fetch_results, offer);
	foreach(lc, outer->targetList)
		lfirst_node(TargetEntry, lc)->resno =
			(AttrNumber) (foreach_current_index(lc) + 1);
	refer_to_keys(cut, offer->keys);
}

/* What is left of a write is a SELECT of its RETURNING list. */
static void
leave_write_inside(PxCut *cut, const Query *write)
{
	Query *outer = cut->outer;

	cut->inner->targetList = write->targetList;
	outer->commandType = CMD_SELECT;
	outer->resultRelation = 0;
	outer->returningList = outer->withCheckOptions = NIL;
	outer->onConflict = NULL;
	px_forget_old_and_new(outer);
}

/*
 * A subquery or function that stayed here would see the writes.  A select list is also
 * computed for the rows that an OFFSET skips.
 */
static bool
is_sound(const PxCut *cut, const Offer *offer, const PxSubtree *subtree)
{
	Node *left_here = (Node *) cut->outer->targetList;
	PxSideEffects effects = px_expression_effects(left_here);

	if (subtree->writes)
		return !contain_subplans(left_here) &&
			   !(effects & (PX_EFFECT_MUTABLE | PX_EFFECT_VOLATILE)) &&
			   px_writes_fit(subtree);
	return cut->inner->limitOffset == NULL ||
		   !(effects & (PX_EFFECT_FAILS | PX_EFFECT_VOLATILE));
}

static bool
make_offer(PxPushdown *pushdown, Offer offer)
{
	PxCut cut = px_begin_cut(offer.level, NULL);
	int flags = (offer.stage == STAGE_LIMIT ? PX_KEEPS_ORDER : 0) |
				(offer.repeats_distinct ? PX_REGROUPS : 0) | offer.as_stock;
	PxSubtree *subtree;
	double rows = ROWS_OF_STATEMENT;

	divide_clauses(&cut, &offer);
	if (offer.level->commandType != CMD_SELECT)
		leave_write_inside(&cut, offer.level);
	divide_select_list(&cut, &offer);
	if (offer.level->returningList != NIL && cut.outputs == NIL)
		px_add_output(&cut, makeBoolConst(true, false)); /* so that it returns rows */
	subtree = px_try_cut(pushdown, &cut, flags);
	if (subtree == NULL || !has_work(cut.inner) || !is_sound(&cut, &offer, subtree) ||
		!px_repays_each_call(pushdown, subtree))
		return false;
	if (offer.stage >= STAGE_GROUP && px_is_grouped(offer.level) &&
		offer.level->groupClause == NIL)
		rows = 1;
	else if (!offer.is_statement)
		rows = px_estimate_query(pushdown, subtree->query).rows;
	pushdown->may_recheck &= !subtree->writes;
	px_finish_cut(pushdown, &cut, px_make_subtree_entry(pushdown, subtree, rows),
				  offer.level);
	return true;
}

static bool
computes_anything(const Query *level)
{
	ListCell *lc;

	foreach(lc, px_outputs_of(level))
	{
		const Expr *expr = lfirst_node(TargetEntry, lc)->expr;

		if (!IsA(expr, Var) && !IsA(expr, Const) && !IsA(expr, Aggref) &&
			!IsA(expr, WindowFunc))
			return true;
	}
	return false;
}

static bool
offer_stage(PxPushdown *pushdown, Offer offer)
{
	offer.computes_outputs = true;
	if (computes_anything(offer.level) && make_offer(pushdown, offer))
		return true;
	offer.computes_outputs = false;
	return make_offer(pushdown, offer);
}

static Stage
last_stage_of(const Query *level)
{
	Stage stage = STAGE_LIMIT;

	while (!has_stage(level, stage))
		stage--;
	return stage;
}

/*
 * A FROM list that core would merge into the level above is of use only if it can be sent
 * that level's conditions and keys, which takes assumptions.
 */
static Offer
begin_offer(Query *level, Nesting nesting, Stage stage)
{
	Offer offer = {level, nesting == IS_STATEMENT, stage};

	if (level->rowMarks != NIL)
		offer.as_stock = PX_MUST_GO_AS_STOCK;
	else if (stage > STAGE_FROM || nesting != MAY_BE_MERGED)
		offer.as_stock = PX_MAY_GO_AS_STOCK;
	return offer;
}

/*
 * A set-returning function in the select list comes between the windows and DISTINCT.  A
 * FROM list alone is not offered where core could join it better: with an outer row's
 * columns for keys, or beside rows that may be rechecked.
 */
static bool
offer_stages(PxPushdown *pushdown, Query *level, Nesting nesting)
{
	for (int stage = last_stage_of(level); stage >= STAGE_FROM; stage--)
	{
		Offer offer = begin_offer(level, nesting, stage);

		if (!has_stage(level, stage) || (stage > STAGE_WINDOW && level->hasTargetSRFs) ||
			(stage == STAGE_FROM &&
			 (pushdown->may_recheck || px_is_correlated((Node *) level))))
			continue;
		if (stage == STAGE_LIMIT && !px_has_limit(level) &&
			px_is_correlated((Node *) level))
			continue;
		if (offer_stage(pushdown, offer))
			return true;
		offer.repeats_distinct = true;
		if (stage == STAGE_DISTINCT && level->hasDistinctOn && !px_is_grouped(level) &&
			offer_stage(pushdown, offer))
			return true;
		if (stage == (px_is_grouped(level) ? STAGE_GROUP : STAGE_DISTINCT) &&
			!pushdown->only_as_stock && px_send_partial_groups(pushdown, level, NULL))
			return true;
		if (stage == STAGE_GROUP && level->havingQual != NULL &&
			(level->hasAggs || level->groupClause != NIL) &&
			make_offer(pushdown, (Offer){level, offer.is_statement, stage,
										 PX_MUST_GO_AS_STOCK, .keeps_having = true}))
			return true;
	}
	return false;
}

static double
rows_of_tables(const PxPushdown *pushdown, const Query *level, const PxFromGroup *group)
{
	Relids entries = px_entries_in((Node *) makeFromExpr(group->items, NULL));
	double rows = 0;
	int index = -1;

	while ((index = bms_next_member(entries, index)) >= 0)
	{
		ListCell *outer;

		foreach(outer, pushdown->partitions)
		{
			const PxPartitions *table = lfirst(outer);
			ListCell *lc;

			foreach(lc, table->entry == rt_fetch(index, level->rtable)->eref
							? table->remote
							: NIL)
				rows += ((PxLeafTable *) lfirst(lc))->rel->tuples;
		}
	}
	return rows;
}

/* Only the largest group is worth grouping beneath the joins, which an IN may become. */
static void
offer_groups(PxPushdown *pushdown, Query *level)
{
	List *groups = px_find_groups(pushdown, level);
	const PxFromGroup *largest = NULL;
	int position = 0;
	ListCell *lc;

	foreach(lc, groups)
	{
		if (largest == NULL || rows_of_tables(pushdown, level, lfirst(lc)) >
								   rows_of_tables(pushdown, level, largest))
			largest = lfirst(lc);
	}
	if (largest != NULL &&
		(bms_membership(px_entries_in((Node *) level->jointree)) == BMS_MULTIPLE ||
		 contain_subplans(level->jointree->quals)) &&
		px_send_partial_groups(pushdown, level, largest))
		groups = px_find_groups(pushdown, level);
	while (position < list_length(groups))
	{
		if (px_send_group(pushdown, level, list_nth(groups, position)))
			groups = px_find_groups(pushdown, level);
		else
			position++;
	}
}

/*
 * If nothing else has been made of a FROM list, it still goes where postgres_fdw would
 * join it.
 */
static void
offer_parts(PxPushdown *pushdown, Query *level, Nesting nesting)
{
	int nsubtrees = list_length(pushdown->subtrees);
	bool is_remote = !px_reads_local_table(level, (Node *) level->jointree);

	if (is_remote && offer_stages(pushdown, level, nesting))
		return;
	if (!pushdown->may_recheck && level->setOperations == NULL &&
		(!pushdown->only_as_stock || px_may_exclude_tables()))
		offer_groups(pushdown, level);
	if (is_remote && list_length(pushdown->subtrees) == nsubtrees &&
		nesting != MAY_BE_MERGED &&
		(pushdown->may_recheck || px_is_correlated((Node *) level)))
		make_offer(pushdown, (Offer){level, nesting == IS_STATEMENT, STAGE_FROM,
									 PX_MUST_GO_AS_STOCK});
}

static void
offer_level(PxPushdown *pushdown, Query *level, Nesting nesting)
{
	bool only_as_stock = pushdown->only_as_stock;

	if (level->commandType != CMD_SELECT || level->hasModifyingCTE || !has_work(level))
		return;
	pushdown->only_as_stock = only_as_stock || !px_repays_planning(pushdown, level);
	offer_parts(pushdown, level, nesting);
	pushdown->only_as_stock = only_as_stock;
}

static bool offer_levels(Node *node, void *pushdown);

static bool
offer_with_inner_levels(PxPushdown *pushdown, Node *level, Nesting nesting)
{
	offer_level(pushdown, castNode(Query, level), nesting);
	return query_tree_walker((Query *) level, offer_levels, pushdown,
							 QTW_IGNORE_JOINALIASES);
}

/* Of the subqueries in expressions, core can make a join of IN and EXISTS. */
static bool
offer_levels(Node *node, void *pushdown)
{
	const SubLink *link = (SubLink *) node;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return offer_with_inner_levels(pushdown, node,
									   last_stage_of((Query *) node) > STAGE_FROM ||
											   ((Query *) node)->hasForUpdate
										   ? STANDS_ALONE
										   : MAY_BE_MERGED);
	if (IsA(node, CommonTableExpr))
		return offer_with_inner_levels(pushdown, ((CommonTableExpr *) node)->ctequery,
									   STANDS_ALONE);
	if (IsA(node, SubLink) && link->subLinkType != ANY_SUBLINK &&
		link->subLinkType != EXISTS_SUBLINK)
		return offer_levels(link->testexpr, pushdown) ||
			   offer_with_inner_levels(pushdown, link->subselect, STANDS_ALONE);
	return expression_tree_walker(node, offer_levels, pushdown);
}

static bool
may_recheck(Node *node, void *arg)
{
	const Query *query = (Query *) node;

	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, may_recheck, arg);
	return query->rowMarks != NIL ||
		   (query->commandType != CMD_SELECT && query->commandType != CMD_INSERT) ||
		   query_tree_walker((Query *) node, may_recheck, arg, QTW_IGNORE_JOINALIASES);
}

/*
 * Offers the shards a whole statement that writes.  It must be run to its end, so none of
 * its clauses may stay here.
 */
static void
offer_write(PxPushdown *pushdown, Query *statement)
{
	Offer offer = {statement, true, last_stage_of(statement),
				   px_enable_batch_writes ? PX_MAY_GO_AS_STOCK : PX_MUST_GO_AS_STOCK};

	if (!statement->hasTargetSRFs && px_prepare_writes(pushdown, statement))
		offer_stage(pushdown, offer);
}

/*
 * Points *statement to a copy that has subtrees in it, unless nothing is sent.  One that
 * writes may become a SELECT of a subtree that does.  Returns NULL if there was nothing
 * to look for.  With "only_as_stock", no subtree has assumptions.
 */
PxPushdown *
px_push_down(Query **statement, ParamListInfo params, int cursor_options,
			 bool only_as_stock)
{
	PxPushdown *pushdown;
	Query *query;

	if (!(has_work(*statement) ||
		  (px_enable_bc2host && px_filters_by_other_tables(*statement))) ||
		(!(*statement)->hasSubLinks && px_is_direct_write(*statement)))
		return NULL;
	query = copyObject(*statement);
	pushdown = palloc(sizeof(PxPushdown));
	*pushdown = (PxPushdown){makeNode(PlannerGlobal), px_create_equalities(),
							 .only_as_stock = only_as_stock,
							 .may_recheck = may_recheck((Node *) query, NULL)};
	pushdown->glob->boundParams = params;
	if (!px_normalize(query, pushdown->glob))
		return NULL;
	px_read_conditions(pushdown->equalities, (Node *) query);
	if (query->commandType != CMD_SELECT || query->hasModifyingCTE)
		offer_write(pushdown, query);
	if (px_enable_bc2host && !(cursor_options & PX_CURSOR_OPT_NO_BROADCASTS) &&
		!only_as_stock && !pushdown->may_recheck && !query->hasModifyingCTE &&
		pushdown->subtrees == NIL)
		px_choose_broadcasts(pushdown, query, cursor_options);
	if (pushdown->subtrees == NIL)
		offer_level(pushdown, query, IS_STATEMENT);
	query_tree_walker(query, offer_levels, pushdown, QTW_IGNORE_JOINALIASES);

	/* No subtree has taken some table that was to be sent. */
	if (pushdown->broadcasts != NIL && px_has_broadcast_entry(query))
	{
		px_end_pushdown(pushdown);
		return px_push_down(statement, params,
							cursor_options | PX_CURSOR_OPT_NO_BROADCASTS, only_as_stock);
	}
	if (pushdown->subtrees != NIL)
		*statement = query;
	return pushdown;
}

/* To be called once the plan is finished.  "pushdown" may be NULL. */
void
px_end_pushdown(PxPushdown *pushdown)
{
	if (pushdown != NULL && pushdown->glob->partition_directory != NULL)
		DestroyPartitionDirectory(pushdown->glob->partition_directory);
}
