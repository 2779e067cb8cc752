/*
 * normalize.c
 *	  Brings a statement into the form that the rest of pushdown/ expects.
 *
 * These are the planner's own first steps, and it does not mind finding them done.  Every
 * column becomes that of a table or a subquery, and not of a join or of GROUP BY.  A WITH
 * query that is read once becomes a subquery.  Constants are folded, which also inlines
 * simple SQL functions, and a view's columns that nothing reads become NULLs.
 *
 * The statement means the same afterwards.  If it cannot be normalized it is left half
 * done, so the caller must work on a copy.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parse_clause.h"
#include "parser/parse_oper.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "compat.h"
#include "exprs.h"
#include "pushdown/normalize.h"

typedef struct Inlining
{
	const CommonTableExpr *cte;
	int depth;
} Inlining;

typedef struct Folding
{
	PlannerInfo *root;
	List *keys;
} Folding;

typedef struct ColumnSearch
{
	Bitmapset **columns; /* by range table index */
	int depth;
} ColumnSearch;

static bool
find_columns(Node *node, void *arg)
{
	const ColumnSearch *search = arg;
	const Var *var = (Var *) node;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_columns,
								 (&(ColumnSearch){search->columns, search->depth + 1}),
								 QTW_IGNORE_JOINALIASES);
	if (IsA(node, Var) && (int) var->varlevelsup == search->depth && var->varattno >= 0)
		search->columns[var->varno] =
			bms_add_member(search->columns[var->varno], var->varattno);
	return expression_tree_walker(node, find_columns, arg);
}

/*
 * For each entry, the columns that the query reads.  Member 0 stands for the whole row.
 */
static Bitmapset **
columns_read(Query *query)
{
	ColumnSearch search = {
		palloc0((list_length(query->rtable) + 1) * sizeof(Bitmapset *))};

	query_tree_walker(query, find_columns, &search, QTW_IGNORE_JOINALIASES);
	return search.columns;
}

static Node *
flatten_aliases(Node *node, void *query)
{
	return px_flatten_join_aliases(query, node);
}

/* Returns false if the whole row of a join is read, which takes the planner to expand. */
static bool
flatten_joins(Query *query)
{
	Bitmapset **columns = NULL;
	ListCell *lc;

	foreach(lc, query->rtable)
	{
		if (lfirst_node(RangeTblEntry, lc)->rtekind != RTE_JOIN)
			continue;
		columns = columns ? columns : columns_read(query);
		if (bms_is_member(0, columns[foreach_current_index(lc) + 1]))
			return false;
	}
	if (columns != NULL)
		query_tree_mutator(query, flatten_aliases, query,
						   QTW_DONT_COPY_QUERY | QTW_IGNORE_JOINALIASES);
	return true;
}

/* Grouping sets need the entry, to tell a key that they have made null. */
static void
flatten_groups(Query *query)
{
	ListCell *lc;

	foreach(lc, query->groupingSets == NIL ? query->rtable : NIL)
	{
		if (!px_is_group_entry(lfirst_node(RangeTblEntry, lc)))
			continue;
		query->targetList = (List *) px_flatten_groups(query, (Node *) query->targetList);
		query->havingQual = px_flatten_groups(query, query->havingQual);
		lfirst(lc) = px_make_unused_entry();
		px_forget_group_entry(query);
	}
}

typedef struct UngroupedSearch
{
	List *keys;
	List *columns;
} UngroupedSearch;

/* Returns true at anything that could hide such a column, or that cannot be a key. */
static bool
find_ungrouped(Node *node, void *arg)
{
	UngroupedSearch *search = arg;
	const Var *var = (Var *) node;
	Oid order;
	bool is_hashable;

	if (node == NULL || IsA(node, Aggref) || list_member(search->keys, node))
		return false;
	if (IsA(node, SubLink))
		return true;
	if (!IsA(node, Var) || var->varlevelsup > 0)
		return expression_tree_walker(node, find_ungrouped, arg);
	get_sort_group_operators(var->vartype, false, false, false, &order, NULL, NULL,
							 &is_hashable);
	search->columns = list_append_unique(search->columns, node);
	return var->varattno <= 0 || !OidIsValid(order) || !is_hashable;
}

/* A parent's key does not hold across its inheritance children. */
static bool
has_inheritance(const Query *query)
{
	ListCell *lc;

	foreach(lc, query->rtable)
	{
		const RangeTblEntry *rte = lfirst(lc);

		if (rte->rtekind == RTE_RELATION && rte->inh &&
			rte->relkind != RELKIND_PARTITIONED_TABLE && has_subclass(rte->relid))
			return true;
	}
	return false;
}

/*
 * "SELECT name ... GROUP BY id" rests on a primary key, which a shard may not know of.
 * Grouping by the name too makes the same groups, and needs none.
 */
static void
group_by_dependent_columns(Query *query)
{
	UngroupedSearch search = {0};
	ListCell *lc;

	if (query->constraintDeps == NIL || query->groupingSets != NIL ||
		has_inheritance(query))
		return;
	search.keys = get_sortgrouplist_exprs(query->groupClause, query->targetList);
	if (find_ungrouped((Node *) list_make2(query->targetList, query->havingQual),
					   &search))
		return;
	foreach(lc, search.columns)
	{
		TargetEntry *key = tlist_member(lfirst(lc), query->targetList);
		SortGroupClause *clause = makeNode(SortGroupClause);

		if (key == NULL)
		{
			key = makeTargetEntry(copyObject((Expr *) lfirst(lc)),
								  (AttrNumber) (list_length(query->targetList) + 1), NULL,
								  true);
			query->targetList = lappend(query->targetList, key);
		}
		clause->tleSortGroupRef = assignSortGroupRef(key, query->targetList);
		get_sort_group_operators(exprType(lfirst(lc)), true, true, false, &clause->sortop,
								 &clause->eqop, NULL, &clause->hashable);
		query->groupClause = lappend(query->groupClause, clause);
	}
	query->constraintDeps = NIL;
}

static bool
inline_at_reference(Node *node, void *arg)
{
	const Inlining *inlining = arg;
	RangeTblEntry *rte = (RangeTblEntry *) node;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, inline_at_reference,
								 (&(Inlining){inlining->cte, inlining->depth + 1}),
								 QTW_EXAMINE_RTES_AFTER);
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, inline_at_reference, arg);
	if (rte->rtekind == RTE_CTE && (int) rte->ctelevelsup == inlining->depth &&
		strcmp(rte->ctename, inlining->cte->ctename) == 0)
	{
		*rte = (RangeTblEntry){.type = T_RangeTblEntry,
							   .rtekind = RTE_SUBQUERY,
							   .subquery = copyObject((Query *) inlining->cte->ctequery),
							   .alias = rte->alias,
							   .eref = rte->eref,
							   .inFromCl = rte->inFromCl};
		IncrementVarSublevelsUp((Node *) rte->subquery, inlining->depth, 1);
	}
	return false;
}

static bool
locks_rows(Node *node, void *arg)
{
	if (node != NULL && IsA(node, Query))
		return ((Query *) node)->rowMarks != NIL ||
			   query_tree_walker((Query *) node, locks_rows, arg, 0);
	return expression_tree_walker(node, locks_rows, arg);
}

static void
inline_ctes(Query *query)
{
	ListCell *lc;

	foreach(lc, query->cteList)
	{
		CommonTableExpr *cte = lfirst(lc);

		if (cte->cterefcount > 1 || cte->cterecursive ||
			cte->ctematerialized == CTEMaterializeAlways ||
			castNode(Query, cte->ctequery)->commandType != CMD_SELECT ||
			locks_rows(cte->ctequery, NULL) || contain_volatile_functions(cte->ctequery))
			continue;
		query->cteList = foreach_delete_current(query->cteList, lc);
		inline_at_reference((Node *) query, &(Inlining){cte, -1});
	}
}

/* What stands around the keys and aggregates must go on matching GROUP BY. */
static Node *
fold_in_groups(Node *node, void *arg)
{
	const Folding *folding = arg;

	if (node == NULL || IsA(node, Query))
		return node;
	if (IsA(node, Aggref) || list_member(folding->keys, node))
		return eval_const_expressions(folding->root, node);
	return expression_tree_mutator(node, fold_in_groups, arg);
}

static void
fold_conditions(PlannerInfo *root, Node *item)
{
	ListCell *lc;

	if (IsA(item, JoinExpr))
	{
		JoinExpr *join = (JoinExpr *) item;

		join->quals = eval_const_expressions(root, join->quals);
		fold_conditions(root, join->larg);
		fold_conditions(root, join->rarg);
	}
	else if (IsA(item, FromExpr))
	{
		((FromExpr *) item)->quals =
			eval_const_expressions(root, ((FromExpr *) item)->quals);
		foreach(lc, ((FromExpr *) item)->fromlist)
			fold_conditions(root, lfirst(lc));
	}
}

#define FOLD(field)                                                                      \
	((field) = (void *) eval_const_expressions(folding.root, (Node *) (field)))

static void
fold_constants(Query *query, PlannerGlobal *glob)
{
	Folding folding = {px_make_root(glob, query)};
	ListCell *lc;

	fold_conditions(folding.root, (Node *) query->jointree);
	FOLD(query->onConflict);
	FOLD(query->limitOffset);
	FOLD(query->limitCount);
	foreach(lc, query->rtable)
		FOLD(lfirst_node(RangeTblEntry, lc)->securityQuals);
	foreach(lc, query->windowClause)
	{
		FOLD(lfirst_node(WindowClause, lc)->startOffset);
		FOLD(lfirst_node(WindowClause, lc)->endOffset);
	}
	if (query->groupClause == NIL)
	{
		FOLD(query->targetList);
		FOLD(query->havingQual);
		return;
	}
	if (query->groupingSets == NIL)
		folding.keys = get_sortgrouplist_exprs(query->groupClause, query->targetList);
	query->targetList = (List *) fold_in_groups((Node *) query->targetList, &folding);
	query->havingQual = fold_in_groups(query->havingQual, &folding);
}

static void
drop_outputs(Query *subquery, const Bitmapset *read)
{
	ListCell *lc;

	if (bms_is_member(0, read) || subquery->setOperations != NULL)
		return;
	foreach(lc, subquery->targetList)
	{
		TargetEntry *output = lfirst(lc);
		Node *expr = (Node *) output->expr;

		if (!bms_is_member(output->resno, read) && output->ressortgroupref == 0 &&
			!contain_volatile_functions(expr) && !expression_returns_set(expr))
			output->expr = (Expr *) makeNullConst(exprType(expr), exprTypmod(expr),
												  exprCollation(expr));
	}
}

/* The arms of a set operation are read by position. */
static void
drop_unused_outputs(Query *query)
{
	Bitmapset **columns = NULL;
	ListCell *lc;

	foreach(lc, query->setOperations == NULL ? query->rtable : NIL)
	{
		RangeTblEntry *rte = lfirst(lc);

		if (rte->rtekind != RTE_SUBQUERY || query->rowMarks != NIL)
			continue;
		columns = columns ? columns : columns_read(query);
		drop_outputs(rte->subquery, columns[foreach_current_index(lc) + 1]);
	}
}

/* From the top down, so that nothing is folded in a part that is never run. */
static bool
normalize(Node *node, void *glob)
{
	Query *query = (Query *) node;

	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, normalize, glob);
	flatten_groups(query);
	if (!flatten_joins(query))
		return true;
	group_by_dependent_columns(query);
	inline_ctes(query);
	fold_constants(query, glob);
	drop_unused_outputs(query);
	return query_tree_walker(query, normalize, glob, QTW_IGNORE_JOINALIASES);
}

/*
 * Rewrites the statement in place, with the planner's parameters, and adds to "glob" what
 * the result depends on.  Returns false, having left it half done, if that cannot be.
 */
bool
px_normalize(Query *query, PlannerGlobal *glob)
{
	return !normalize((Node *) query, glob);
}
