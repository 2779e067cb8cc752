/*
 * placement.c
 *	  Finds the shards that can run a query, and the partitions that each reads.
 *
 * One server can run anything, if pruning has left it all the tables.  So it can if every
 * table's key is restricted to one value that is known at executor start.
 *
 * Otherwise the query must "spread" over a table, its anchor: its result must be the
 * union of its results for each of the anchor's partitions.  The anchor must then not be
 * on the nullable side of a join, or in a subquery of an expression.  Any grouping,
 * window or DISTINCT above it must include its key, and there may be no LIMIT.  Every
 * other table must have the same bounds and servers, and its key must be equated with the
 * anchor's.  Each arm of a set operation has an anchor, as has each side of a full join.
 * If the anchor is in a WITH query, all the references to that must be joined on its key.
 *
 * Like partition pruning, this trusts every row to be within its partition's bounds.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/inherit.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/plancat.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"
#include "partitioning/partbounds.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "exprs.h"
#include "handler.h"
#include "pushdown/equalities.h"
#include "pushdown/placement.h"
#include "remote/owner.h"
#include "settings.h"
#include "side_effects.h"

/*
 * ------------------------------------------------------------
 * The foreign tables that hold the rows of a table in a query.
 *
 * Core finds them, and takes their locks, for a query of our making that reads only that
 * table.  What it leaves behind also serves to have it prune at run time.
 * ------------------------------------------------------------
 */

static PlannerInfo *
make_root(const PxTableUse *use, PlannerGlobal *glob)
{
	RangeTblEntry *rte =
		memcpy(palloc(sizeof(RangeTblEntry)), use->rte, sizeof(RangeTblEntry));
	Query *query = px_make_select();
	PlannerInfo *root = px_make_root(glob, query);

	/* An INSERT reaches a table's partitions, but not its other children. */
	if (use->command == CMD_INSERT)
		rte->inh = rte->relkind == RELKIND_PARTITIONED_TABLE;
	else if (rte->relkind != RELKIND_PARTITIONED_TABLE)
		rte->inh = rte->inh && has_subclass(rte->relid);
	rte->securityQuals = NIL;
	query->rtable = list_make1(rte);
	px_set_privileges(query, rte, use->privileges);
	setup_simple_rel_arrays(root);
	return root;
}

static void
add_leaf(PxPartitions *partitions, RelOptInfo *rel, int slot)
{
	RangeTblEntry *rte = partitions->root->simple_rte_array[rel->relid];
	PxLeafTable *leaf;

	if (IS_DUMMY_REL(rel) || rte->relkind == RELKIND_PARTITIONED_TABLE ||
		(IS_OTHER_REL(rel) &&
		 relation_excluded_by_constraints(partitions->root, rel, rte)))
		return;
	if (rte->relkind != RELKIND_FOREIGN_TABLE || !px_is_postgres_fdw(rel->serverid) ||
		!px_handles_server(rel->serverid) ||
		(!partitions->is_excluded && px_is_left_to_stock(rte->relid)))
	{
		partitions->others = lappend_oid(partitions->others, rte->relid);
		return;
	}
	leaf = palloc(sizeof(PxLeafTable));
	*leaf = (PxLeafTable){rel, rte, slot};
	partitions->remote = lappend(partitions->remote, leaf);
}

static void
add_partition(PxPartitions *partitions, RelOptInfo *rel, int slot)
{
	if (rel == NULL)
		return;
	add_leaf(partitions, rel, slot);
	for (int i = 0; rel->part_rels != NULL && i < rel->nparts; i++)
		add_partition(partitions, rel->part_rels[i], IS_OTHER_REL(rel) ? slot : i);
}

/* Equal values must be in one partition, so the key must go by the usual equality. */
static List *
find_key(const RelOptInfo *rel)
{
	PartitionScheme scheme = rel->part_scheme;
	List *key = NIL;

	for (int i = 0; scheme != NULL && i < scheme->partnatts; i++)
	{
		const Var *column = linitial(rel->partexprs[i]);
		const TypeCacheEntry *type;

		if (!IsA(column, Var) ||
			(OidIsValid(scheme->partcollation[i]) &&
			 !get_collation_isdeterministic(scheme->partcollation[i])))
			return NIL;
		type = lookup_type_cache(column->vartype,
								 TYPECACHE_BTREE_OPFAMILY | TYPECACHE_HASH_OPFAMILY);
		if (scheme->partopfamily[i] != type->btree_opf &&
			scheme->partopfamily[i] != type->hash_opf)
			return NIL;
		key = lappend_int(key, column->varattno);
	}
	return key;
}

/* Could any PxPartitions be excluded? */
bool
px_may_exclude_tables(void)
{
	return !px_enabled || px_exclude_tables[0] != '\0';
}

/* The result is good for as long as the partition directory in "glob" is. */
PxPartitions *
px_find_partitions(const PxTableUse *use, PxEqualities *equalities, PlannerGlobal *glob)
{
	PxPartitions *partitions = palloc(sizeof(PxPartitions));
	PlannerInfo *root = make_root(use, glob);
	RangeTblEntry *rte = root->simple_rte_array[1];
	RelOptInfo *rel = build_simple_rel(root, 1, NULL);
	ListCell *lc;

	*partitions = (PxPartitions){use->rte->eref, rte->relid, root, rel};
	partitions->is_excluded = rte->relkind == RELKIND_FOREIGN_TABLE && !rte->inh
								  ? px_is_left_to_stock(rte->relid)
								  : !px_enabled || px_table_is_excluded(rte->relid);
	if (!rte->inh)
	{
		add_leaf(partitions, rel, 0);
		return partitions;
	}
	partitions->restrictions = px_restrictions_on(equalities, use->rte);
	partitions->key = find_key(rel);
	foreach(lc, partitions->restrictions)
		rel->baserestrictinfo =
			lappend(rel->baserestrictinfo, make_simple_restrictinfo(root, lfirst(lc)));
	expand_inherited_rtentry(root, rel, rte, 1);
	if (rte->relkind == RELKIND_PARTITIONED_TABLE)
		add_partition(partitions, rel, 0);
	else
	{
		foreach(lc, root->append_rel_list)
			add_leaf(partitions,
					 root->simple_rel_array[lfirst_node(AppendRelInfo, lc)->child_relid],
					 0);
	}
	return partitions;
}

/*
 * Would rows with equal keys have the same slot in both tables?  One may be of int, and
 * one of bigint.
 */
bool
px_have_same_bounds(const PxPartitions *a, const PxPartitions *b)
{
	PartitionScheme left = a->rel->part_scheme;
	PartitionScheme right = b->rel->part_scheme;

	if (a->key == NIL || list_length(a->key) != list_length(b->key) ||
		left->strategy != right->strategy || a->rel->nparts != b->rel->nparts ||
		a->rel->nparts <= 0)
		return false;
	for (int i = 0; i < left->partnatts; i++)
	{
		if (left->partopfamily[i] != right->partopfamily[i] ||
			left->partcollation[i] != right->partcollation[i] ||
			(left->partopcintype[i] != right->partopcintype[i] &&
			 !(px_is_integer(left->partopcintype[i]) &&
			   px_is_integer(right->partopcintype[i]) && left->parttypbyval[i] &&
			   right->parttypbyval[i])))
			return false;
	}
	return partition_bounds_equal(left->partnatts, left->parttyplen, left->parttypbyval,
								  a->rel->boundinfo, b->rel->boundinfo);
}

/*
 * Core adds a partition's own constraint to what prunes its members.  If that holds a
 * nested IS NOT NULL, a key beyond the last range misses the default member, and loses
 * its rows.  The relation may be NULL.
 */
bool
px_may_be_pruned_wrongly(const RelOptInfo *rel)
{
	ListCell *lc;

	if (rel == NULL || rel->boundinfo == NULL)
		return false;
	foreach(lc, rel->partition_qual)
	{
		if (IsA(lfirst(lc), BoolExpr) &&
			rel->part_scheme->strategy == PARTITION_STRATEGY_RANGE &&
			partition_bound_has_default(rel->boundinfo))
			return true;
	}
	for (int i = 0; rel->part_rels != NULL && i < rel->nparts; i++)
	{
		if (px_may_be_pruned_wrongly(rel->part_rels[i]))
			return true;
	}
	return false;
}

/*
 * ------------------------------------------------------------
 * Tests whether a query spreads over an anchor, and makes its members.
 *
 * A table's "slot" is one of its top-level partitions.  In tables with the same bounds,
 * rows with equal keys have the same slot.  A table's leaves are listed in order of slot.
 * ------------------------------------------------------------
 */

/* One statement reads no more partitions than this as the arms of a UNION ALL. */
#define MOST_PARTITIONS_IN_ONE 64

typedef struct PlacementSearch
{
	Query *top;
	List *tables; /* of PxPartitions */
	PxEqualities *equalities;
	int flags;
	bool needs_slots; /* rows with equal keys must stay together */
} PlacementSearch;

/* How the rows of a query, or of part of one, spread. */
typedef struct Spread
{
	List *anchors; /* of PxPartitions */

	/*
	 * Each is a list of PxColumn, for the columns of the partition key.  Where they are
	 * not null, they give the row's slot.
	 */
	List *keys;
	bool has_full_join; /* so they may be null in any slot */
} Spread;

typedef struct TableSearch
{
	const PlacementSearch *search;
	const List *skipped; /* queries that are not looked into */
	List *found;
} TableSearch;

typedef struct ReferenceSearch
{
	const char *name; /* of a WITH query */
	int depth;		  /* beneath the level that has it */
	List *found;	  /* the erefs */
} ReferenceSearch;

static bool spread_query(PlacementSearch *search, Query *query, const Alias *entry,
						 Spread *spread);

static PxPartitions *
partitions_of(const PlacementSearch *search, const RangeTblEntry *rte)
{
	ListCell *lc;

	foreach(lc, search->tables)
	{
		if (((PxPartitions *) lfirst(lc))->entry == rte->eref)
			return lfirst(lc);
	}
	return NULL;
}

static List *
make_key(const Alias *entry, const List *attnos)
{
	List *key = NIL;
	const ListCell *lc;

	foreach(lc, attnos)
	{
		key = lappend(key, palloc(sizeof(PxColumn)));
		*(PxColumn *) llast(key) = (PxColumn){entry, (AttrNumber) lfirst_int(lc)};
	}
	return key;
}

static bool
is_constant_test(const Expr *test)
{
	return IsA(lsecond(px_operands_of(test)), Const);
}

/* The graph has those of the table's key tests that read no outer query. */
static List *
key_tests_on(const PlacementSearch *search, const PxPartitions *table)
{
	List *tests = NIL;
	ListCell *lc;

	foreach(lc, table->restrictions)
	{
		if (px_as_key_test(lfirst(lc), NULL) != NULL)
			tests = lappend(tests, lfirst(lc));
	}
	foreach(lc, table->rel->part_scheme
					? make_ands_implicit((Expr *) search->top->jointree->quals)
					: NIL)
	{
		Expr *test = px_as_key_test(lfirst(lc), NULL);
		PxColumn column;

		if (test == NULL || px_is_value(lsecond(px_operands_of(test))))
			continue;
		column = px_column_of(search->top, px_as_column(linitial(px_operands_of(test))));
		for (int attno = 1; attno <= table->rel->max_attr; attno++)
		{
			Expr *own =
				px_implies_equality(search->equalities,
									(PxColumn){table->entry, (AttrNumber) attno}, column)
					? px_restate_test(test, px_make_table_var(1, table->relid, attno))
					: NULL;

			if (own != NULL)
				tests = list_append_unique(tests, own);
		}
	}
	return tests;
}

/* The values of which the tests allow the column just one. */
static List *
values_for(const List *tests, int attno)
{
	List *values = NIL;
	const ListCell *lc;

	foreach(lc, tests)
	{
		if (px_is_equality_test(lfirst(lc)) &&
			px_as_column(linitial(px_operands_of(lfirst(lc))))->varattno == attno)
			values = lappend(values, lsecond(px_operands_of(lfirst(lc))));
	}
	return values;
}

/* Are the rows that agree in these expressions of the level all in one slot? */
static bool
decide_slot(PlacementSearch *search, const Query *level, const List *exprs,
			const Spread *spread)
{
	const PxPartitions *anchor = linitial(spread->anchors);
	List *tests = list_length(spread->anchors) == 1 ? key_tests_on(search, anchor) : NIL;
	ListCell *column;
	ListCell *attno;

	search->needs_slots = true;
	if (spread->keys == NIL || spread->has_full_join)
		return false;
	forboth(column, linitial(spread->keys), attno, anchor->key)
	{
		bool is_decided = values_for(tests, lfirst_int(attno)) != NIL;
		const ListCell *lc;

		foreach(lc, exprs)
		{
			const Var *var = px_as_column(lfirst(lc));

			is_decided |=
				var != NULL && var->varlevelsup == 0 &&
				(!OidIsValid(exprCollation(lfirst(lc))) ||
				 get_collation_isdeterministic(exprCollation(lfirst(lc)))) &&
				px_implies_equality(search->equalities, *(PxColumn *) lfirst(column),
									px_column_of(level, var));
		}
		if (!is_decided)
			return false;
	}
	return true;
}

static bool
clauses_decide_slot(PlacementSearch *search, Query *level, List *clauses,
					const Spread *spread)
{
	return decide_slot(search, level, get_sortgrouplist_exprs(clauses, level->targetList),
					   spread);
}

static bool
key_follows(const PlacementSearch *search, const List *a, const List *b)
{
	const ListCell *left;
	const ListCell *right;

	forboth(left, a, right, b)
	{
		if (!px_follows(search->equalities, *(PxColumn *) lfirst(left),
						*(PxColumn *) lfirst(right)))
			return false;
	}
	return true;
}

static bool
leads_to(const PlacementSearch *search, const Query *level, const PxColumn *column,
		 Node *expr)
{
	return IsA(expr, Var) && ((Var *) expr)->varlevelsup == 0 &&
		   px_implies_equality(search->equalities, *column,
							   px_column_of(level, (Var *) expr));
}

/* The graph has no edges for a full join, since it filters neither side. */
static bool
full_join_equates(const PlacementSearch *search, const Query *level, const JoinExpr *join,
				  const List *left_key, const List *right_key)
{
	const ListCell *left;
	const ListCell *right;

	forboth(left, left_key, right, right_key)
	{
		bool is_equated = false;
		ListCell *lc;

		foreach(lc, make_ands_implicit((Expr *) join->quals))
		{
			Node *a;
			Node *b;

			is_equated |= px_equates_columns(lfirst(lc), &a, &b) &&
						  ((leads_to(search, level, lfirst(left), a) &&
							leads_to(search, level, lfirst(right), b)) ||
						   (leads_to(search, level, lfirst(left), b) &&
							leads_to(search, level, lfirst(right), a)));
		}
		if (!is_equated)
			return false;
	}
	return true;
}

static bool
find_references(Node *node, void *arg)
{
	ReferenceSearch *search = arg;
	const RangeTblEntry *rte = (RangeTblEntry *) node;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		search->depth++;
		query_tree_walker((Query *) node, find_references, arg,
						  QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_JOINALIASES);
		search->depth--;
		return false;
	}
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, find_references, arg);
	if (rte->rtekind == RTE_CTE && (int) rte->ctelevelsup == search->depth &&
		strcmp(rte->ctename, search->name) == 0)
		search->found = lappend(search->found, rte->eref);
	return false;
}

/* The outputs in which the query returns the key, or NIL unless it returns all of it. */
static List *
outputs_of_key(const PlacementSearch *search, const Query *query, const List *key)
{
	List *attnos = NIL;
	const ListCell *column;

	foreach(column, key)
	{
		ListCell *lc;

		foreach(lc, query->targetList)
		{
			const TargetEntry *output = lfirst(lc);

			if (list_length(attnos) == foreach_current_index(column) &&
				!output->resjunk &&
				leads_to(search, query, lfirst(column), (Node *) output->expr))
				attnos = lappend_int(attnos, output->resno);
		}
	}
	return list_length(attnos) == list_length(key) ? attnos : NIL;
}

/* A shard computes one slot of the level's WITH query, which all its references read. */
static bool
spread_cte(PlacementSearch *search, Query *level, const RangeTblEntry *rte,
		   Spread *spread, List **subqueries)
{
	const CommonTableExpr *cte = px_find_cte(list_make1(level), rte);
	Query *query = cte != NULL ? (Query *) cte->ctequery : NULL;
	ReferenceSearch references = {rte->ctename, -1};
	List *attnos;
	ListCell *lc;

	if (query == NULL || cte->cterecursive || query->commandType != CMD_SELECT ||
		query->setOperations != NULL || !spread_query(search, query, NULL, spread) ||
		spread->keys == NIL || spread->has_full_join)
		return false;
	attnos = outputs_of_key(search, query, linitial(spread->keys));
	if (attnos == NIL)
		return false;
	spread->keys = list_make1(make_key(rte->eref, attnos));
	find_references((Node *) level, &references);
	foreach(lc, references.found)
	{
		if (!key_follows(search, make_key(lfirst(lc), attnos), linitial(spread->keys)))
			return false;
	}
	search->needs_slots = true;
	*subqueries = lappend(*subqueries, query);
	return true;
}

/* Sets *subqueries to those of the level that hold an anchor. */
static bool
spread_item(PlacementSearch *search, Query *level, Node *item, Spread *spread,
			List **subqueries)
{
	const JoinExpr *join = (JoinExpr *) item;
	Spread right = {0};
	ListCell *lc;

	if (IsA(item, RangeTblRef))
	{
		RangeTblEntry *rte = rt_fetch(((RangeTblRef *) item)->rtindex, level->rtable);
		PxPartitions *table = partitions_of(search, rte);

		if (table != NULL)
			*spread = (Spread){list_make1(table),
							   table->key ? list_make1(make_key(table->entry, table->key))
										  : NIL};
		else if (rte->rtekind == RTE_SUBQUERY &&
				 spread_query(search, rte->subquery, rte->eref, spread))
			*subqueries = lappend(*subqueries, rte->subquery);
		else
			return rte->rtekind == RTE_CTE &&
				   spread_cte(search, level, rte, spread, subqueries);
		return true;
	}
	if (IsA(item, FromExpr))
	{
		foreach(lc, ((FromExpr *) item)->fromlist)
		{
			if (spread_item(search, level, lfirst(lc), spread, subqueries))
				return true;
		}
		return false;
	}
	if (join->jointype != JOIN_FULL)
		return (join->jointype != JOIN_RIGHT &&
				spread_item(search, level, join->larg, spread, subqueries)) ||
			   (join->jointype != JOIN_LEFT &&
				spread_item(search, level, join->rarg, spread, subqueries));

	search->needs_slots = true;
	if (!spread_item(search, level, join->larg, spread, subqueries) ||
		!spread_item(search, level, join->rarg, &right, subqueries) ||
		spread->keys == NIL || right.keys == NIL ||
		!full_join_equates(search, level, join, linitial(spread->keys),
						   linitial(right.keys)))
	{
		/* Another anchor would leave a subquery that has been passed unchecked. */
		*subqueries = NIL;
		return false;
	}
	*spread = (Spread){list_concat(spread->anchors, right.anchors),
					   list_concat(spread->keys, right.keys), true};
	return true;
}

static bool
find_tables(Node *node, void *arg)
{
	TableSearch *tables = arg;

	if (node == NULL || list_member_ptr(tables->skipped, node))
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_tables, arg,
								 QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_JOINALIASES);
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, find_tables, arg);
	if (partitions_of(tables->search, (RangeTblEntry *) node) != NULL)
		tables->found =
			lappend(tables->found, partitions_of(tables->search, (RangeTblEntry *) node));
	return false;
}

/* Is each of the level's other tables needed only in the slot of the anchor's row? */
static bool
others_follow(PlacementSearch *search, Query *level, const Spread *spread,
			  List *subqueries)
{
	TableSearch tables = {search, subqueries};
	ListCell *outer;

	find_tables((Node *) level, &tables);
	foreach(outer, list_difference_ptr(tables.found, spread->anchors))
	{
		const PxPartitions *table = lfirst(outer);
		bool follows = false;
		ListCell *lc;

		search->needs_slots = true;
		foreach(lc, px_have_same_bounds(table, linitial(spread->anchors)) ? spread->keys
																		  : NIL)
			follows |=
				key_follows(search, make_key(table->entry, table->key), lfirst(lc));
		if (!follows)
			return false;
	}
	return true;
}

/* Returns, for each column of the key, the positions in which the arm has it. */
static List *
positions_of_key(const PlacementSearch *search, const RangeTblEntry *arm,
				 const Spread *spread)
{
	List *positions = NIL;
	ListCell *lc;

	foreach(lc,
			spread->keys != NIL && !spread->has_full_join ? linitial(spread->keys) : NIL)
	{
		Bitmapset *own = NULL;

		for (int n = 1; n <= list_length(arm->eref->colnames); n++)
		{
			if (px_implies_equality(search->equalities, *(PxColumn *) lfirst(lc),
									(PxColumn){arm->eref, (AttrNumber) n}))
				own = bms_add_member(own, n);
		}
		positions = lappend(positions, own);
	}
	return positions;
}

/* Is the set operation made of UNION ALL alone? */
bool
px_only_appends(const Node *node)
{
	const SetOperationStmt *operation = (const SetOperationStmt *) node;

	return IsA(node, RangeTblRef) ||
		   (operation->op == SETOP_UNION && operation->all &&
			px_only_appends(operation->larg) && px_only_appends(operation->rarg));
}

/* Rows can be equal only within a slot, if all the arms have their keys in one place. */
static bool
spread_arms(PlacementSearch *search, Query *query, const Alias *entry, Spread *spread)
{
	List *positions = NIL;
	List *attnos = NIL;
	ListCell *outer;
	ListCell *lc;

	*spread = (Spread){0};
	foreach(outer, query->rtable)
	{
		RangeTblEntry *arm = lfirst(outer);
		ListCell *known;
		List *own;
		Spread of_arm;

		if (arm->rtekind != RTE_SUBQUERY)
			continue;
		if (!spread_query(search, arm->subquery, arm->eref, &of_arm))
			return false;
		own = positions_of_key(search, arm, &of_arm);
		if (spread->anchors == NIL || list_length(own) != list_length(positions))
			positions = spread->anchors == NIL ? own : NIL;
		forboth(known, positions, lc, own)
			lfirst(known) = bms_intersect(lfirst(known), lfirst(lc));
		spread->anchors = list_concat(spread->anchors, of_arm.anchors);
	}
	foreach(lc, positions)
	{
		if (!bms_is_empty(lfirst(lc)))
			attnos = lappend_int(attnos, bms_next_member(lfirst(lc), -1));
	}
	if (attnos != NIL && list_length(attnos) == list_length(positions))
		spread->keys = list_make1(make_key(entry, attnos));
	search->needs_slots |= !px_only_appends(query->setOperations);
	return query->cteList == NIL &&
		   (spread->keys != NIL || px_only_appends(query->setOperations));
}

static bool
spread_from_list(PlacementSearch *search, Query *query, Spread *spread)
{
	List *subqueries = NIL;
	Node *from = query->commandType == CMD_UPDATE || query->commandType == CMD_DELETE
					 ? px_make_from_item(query->resultRelation)
					 : (Node *) query->jointree;

	return spread_item(search, query, from, spread, &subqueries) &&
		   others_follow(search, query, spread, subqueries);
}

/* "entry" is the eref under which the level above knows the query. */
static bool
spread_query(PlacementSearch *search, Query *query, const Alias *entry, Spread *spread)
{
	bool is_top = query == search->top;
	bool is_redone = is_top && (search->flags & PX_REGROUPS);
	bool keeps_order = is_top ? (search->flags & PX_KEEPS_ORDER) : !query->hasDistinctOn;
	ListCell *lc;

	check_stack_depth();
	if (query->hasModifyingCTE ||
		!(query->setOperations != NULL ? spread_arms(search, query, entry, spread)
									   : spread_from_list(search, query, spread)))
		return false;

	/* Without GROUP BY, a slot that has no rows would still have a group. */
	if (!is_redone &&
		(query->hasAggs || query->groupClause != NIL || query->groupingSets != NIL ||
		 query->havingQual != NULL) &&
		(query->groupClause == NIL || query->groupingSets != NIL ||
		 !clauses_decide_slot(search, query, query->groupClause, spread)))
		return false;
	foreach(lc, query->windowClause)
	{
		if (!clauses_decide_slot(search, query,
								 lfirst_node(WindowClause, lc)->partitionClause, spread))
			return false;
	}
	if (!is_redone && query->distinctClause != NIL &&
		!clauses_decide_slot(search, query, query->distinctClause, spread))
		return false;
	return !(px_has_limit(query) || (keeps_order && query->sortClause != NIL)) ||
		   decide_slot(search, query, NIL, spread);
}

/* Returns NULL unless there are leaves, and they are all on one server. */
static PxMember *
make_member(List *leaves, RelOptInfo *partition)
{
	PxMember *member = palloc(sizeof(PxMember));
	ListCell *outer;

	*member = (PxMember){InvalidOid, leaves, partition};
	foreach(outer, leaves)
	{
		ListCell *lc;

		foreach(lc, (List *) lfirst(outer))
		{
			Oid serverid = ((PxLeafTable *) lfirst(lc))->rel->serverid;

			if (OidIsValid(member->serverid) && member->serverid != serverid)
				return NULL;
			member->serverid = serverid;
		}
	}
	return OidIsValid(member->serverid) ? member : NULL;
}

static bool
place_on_one_server(const PlacementSearch *search, int most_of_a_table,
					PxPlacement *placement)
{
	List *leaves = NIL;
	PxMember *member;
	ListCell *lc;

	foreach(lc, search->tables)
	{
		const PxPartitions *table = lfirst(lc);

		if (table->others != NIL || list_length(table->remote) > most_of_a_table)
			return false;
		leaves = lappend(leaves, table->remote);
	}
	member = make_member(leaves, NULL);
	*placement = (PxPlacement){member ? list_make1(member) : NIL};
	return member != NULL;
}

/* Makes a member for each slot in which one of the anchors has rows. */
static bool
place_by_slot(const PlacementSearch *search, const List *anchors, PxPlacement *placement)
{
	const PxPartitions *first = linitial(anchors);
	int *done = palloc0(list_length(search->tables) * sizeof(int));
	ListCell *lc;

	foreach(lc, search->tables)
	{
		if (((PxPartitions *) lfirst(lc))->others != NIL ||
			!px_have_same_bounds(first, lfirst(lc)))
			return false;
	}
	for (int slot = 0; slot < first->rel->nparts; slot++)
	{
		List *leaves = NIL;
		bool has_rows = false;

		foreach(lc, search->tables)
		{
			const PxPartitions *table = lfirst(lc);
			int *next = &done[foreach_current_index(lc)];
			List *own = NIL;

			while (*next < list_length(table->remote) &&
				   ((PxLeafTable *) list_nth(table->remote, *next))->slot == slot)
				own = lappend(own, list_nth(table->remote, (*next)++));
			Assert(*next == list_length(table->remote) ||
				   ((PxLeafTable *) list_nth(table->remote, *next))->slot > slot);
			has_rows |= own != NIL && list_member_ptr(anchors, table);
			leaves = lappend(leaves, own);
		}
		if (!has_rows)
			continue;
		placement->members =
			lappend(placement->members, make_member(leaves, first->rel->part_rels[slot]));
		if (llast(placement->members) == NULL)
			return false;
	}
	return placement->members != NIL;
}

/* Makes a member for each partition.  All the tables must be anchors. */
static bool
place_by_leaf(const PlacementSearch *search, PxPlacement *placement)
{
	ListCell *outer;

	foreach(outer, search->tables)
	{
		const PxPartitions *table = lfirst(outer);
		ListCell *leaf;

		if (table->others != NIL && !(search->flags & PX_READS_OTHERS))
			return false;
		foreach(leaf, table->remote)
		{
			List *leaves = NIL;
			ListCell *lc;

			foreach(lc, search->tables)
				leaves =
					lappend(leaves, lfirst(lc) == table ? list_make1(lfirst(leaf)) : NIL);
			placement->members =
				lappend(placement->members,
						make_member(leaves, ((PxLeafTable *) lfirst(leaf))->rel));
		}
	}
	return placement->members != NIL;
}

static void
prune_by(const PlacementSearch *search, PxPartitions *anchor, PxPlacement *placement)
{
	ListCell *lc;

	if (anchor->rel->part_scheme == NULL || px_may_be_pruned_wrongly(anchor->rel))
		return;
	placement->anchor = anchor;
	foreach(lc, key_tests_on(search, anchor))
	{
		/* The member that is chosen must run, even if an outer row rules its rows out. */
		if (!is_constant_test(lfirst(lc)) &&
			(!placement->needs_choice ||
			 px_is_value(lsecond(px_operands_of(lfirst(lc))))))
			placement->key_tests = lappend(placement->key_tests, lfirst(lc));
	}
}

static bool
place_by_spreading(PlacementSearch *search, PxPlacement *placement)
{
	Spread spread;

	*placement = (PxPlacement){0};
	if (!spread_query(search, search->top, NULL, &spread) ||
		!(search->needs_slots ? place_by_slot(search, spread.anchors, placement)
							  : place_by_leaf(search, placement)))
		return false;
	Assert(search->needs_slots ||
		   list_difference_ptr(search->tables, spread.anchors) == NIL);
	if (list_length(spread.anchors) == 1)
		prune_by(search, linitial(spread.anchors), placement);
	return true;
}

/*
 * Is each column of all the tables' keys restricted to one value, known at executor
 * start?
 */
static bool
have_one_key(const PlacementSearch *search)
{
	const PxPartitions *first = linitial(search->tables);

	for (int i = 0; i < list_length(first->key); i++)
	{
		List *common = NIL;
		bool has_value = false;
		ListCell *lc;

		foreach(lc, search->tables)
		{
			const PxPartitions *table = lfirst(lc);
			List *own =
				i < list_length(table->key)
					? values_for(key_tests_on(search, table), list_nth_int(table->key, i))
					: NIL;

			common = table == first ? own : list_intersection(common, own);
		}
		foreach(lc, common)
			has_value |= px_is_value(lfirst(lc));
		if (!has_value)
			return false;
	}
	return first->key != NIL;
}

static bool
place_by_choosing(const PlacementSearch *search, PxPlacement *placement)
{
	*placement = (PxPlacement){.needs_choice = true};
	if (!have_one_key(search) ||
		!place_by_slot(search, list_make1(linitial(search->tables)), placement))
		return false;
	prune_by(search, linitial(search->tables), placement);
	return placement->key_tests != NIL && list_length(placement->members) > 1;
}

/*
 * Returns false if no shards can run the query.  "tables" has the PxPartitions of all
 * that it reads and writes remotely, and "flags" are those of placement.h.
 */
bool
px_place_query(Query *query, List *tables, PxEqualities *equalities, int flags,
			   PxPlacement *placement)
{
	PlacementSearch search = {query, tables, equalities, flags,
							  (flags & PX_KEEPS_SLOTS) != 0};

	return place_on_one_server(&search, 1, placement) ||
		   place_by_spreading(&search, placement) ||
		   place_by_choosing(&search, placement) ||
		   place_on_one_server(&search, MOST_PARTITIONS_IN_ONE, placement);
}
