/*
 * sublink.c
 *	  Rewrites "x IN (SELECT c FROM foreign_table)" so that x can be sent as a key.
 *
 * Where such a subquery cannot become a semi join (under NOT or OR, or in the
 * select list) PostgreSQL pulls and hashes it without costing anything else.
 * This is the same, in three-valued logic:
 *
 *	  CASE WHEN EXISTS (... WHERE c = x) THEN true
 *		   WHEN x IS NULL THEN CASE WHEN EXISTS (...) THEN NULL ELSE false END
 *		   WHEN EXISTS (... WHERE c IS NULL) THEN NULL
 *		   ELSE false END
 *
 * Unless every scan of the first EXISTS ends up batched, at less than the cost of a pull,
 * the statement is planned again as it was written.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "exprs.h"
#include "foreign_tables.h"
#include "pushdown/sublink.h"

/* The first EXISTS has one table, and then this entry, which is not in its FROM. */
#define NUMBERING_ENTRY 2

/*
 * Makes the entry that marks a rewritten "x IN (...)": VALUES (number, x), under an empty
 * name, which SQL cannot give.  Core replaces x there just as it does in the comparison,
 * so px_rewrite_number() can recognise the comparison by that operand.
 */
static RangeTblEntry *
make_numbering_entry(int number, Node *value)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);

	rte->rtekind = RTE_VALUES;
	rte->eref = makeAlias("", NIL);
	rte->values_lists = list_make1(list_make2(px_make_bigint(number), copyObject(value)));
	return rte;
}

/* If a rewrite has added that condition to the level, returns its number; else 0. */
int
px_rewrite_number(const PlannerInfo *root, const Expr *clause)
{
	const List *rtable = root->parse->rtable;
	const RangeTblEntry *rte =
		list_length(rtable) >= NUMBERING_ENTRY ? rt_fetch(NUMBERING_ENTRY, rtable) : NULL;
	const List *row;
	ListCell *lc;

	if (rte == NULL || rte->rtekind != RTE_VALUES || rte->eref->aliasname[0] != '\0' ||
		!IsA(clause, OpExpr))
		return 0;
	row = linitial(rte->values_lists);
	foreach(lc, ((const OpExpr *) clause)->args)
	{
		if (equal(px_without_relabel(lfirst(lc)), px_without_relabel(lsecond(row))))
			return (int) DatumGetInt64(linitial_node(Const, row)->constvalue);
	}
	return 0;
}

static bool
is_plain_remote_column(Query *query)
{
	const RangeTblEntry *rte =
		list_length(query->rtable) == 1 ? linitial(query->rtable) : NULL;

	if (rte == NULL || !px_reaches_foreign_table(rte))
		return false;
	return list_length(query->targetList) == 1 &&
		   IsA(linitial_node(TargetEntry, query->targetList)->expr, Var) &&
		   !query->hasAggs && !query->hasWindowFuncs && !query->hasSubLinks &&
		   query->cteList == NIL && query->groupClause == NIL &&
		   query->groupingSets == NIL && query->havingQual == NULL &&
		   query->limitCount == NULL && query->limitOffset == NULL &&
		   query->rowMarks == NIL && !query->hasDistinctOn &&
		   !contain_volatile_functions((Node *) query) &&
		   !contain_vars_of_level((Node *) query, 1);
}

/* The operator must be one that never returns NULL for two values. */
static bool
can_rewrite(const SubLink *link)
{
	const OpExpr *test = (OpExpr *) link->testexpr;

	return link->subLinkType == ANY_SUBLINK && IsA(test, OpExpr) &&
		   list_length(test->args) == 2 &&
		   IsA(px_without_relabel(linitial(test->args)), Var) &&
		   IsA(px_without_relabel(lsecond(test->args)), Param) && op_strict(test->opno) &&
		   op_hashjoinable(test->opno, exprType(linitial(test->args))) &&
		   is_plain_remote_column((Query *) link->subselect);
}

static Expr *
make_exists(const SubLink *link, Expr *condition)
{
	SubLink *exists = makeNode(SubLink);
	Query *query = (Query *) copyObject(link->subselect);

	query->jointree->quals = make_and_qual(query->jointree->quals, (Node *) condition);

	/* With an OFFSET, core does not plan it a second time, to be hashed. */
	query->targetList = query->sortClause = query->distinctClause = NIL;
	query->limitOffset = (Node *) px_make_bigint(0);
	query->limitOption = LIMIT_OPTION_COUNT;
	exists->subLinkType = EXISTS_SUBLINK;
	exists->subselect = (Node *) query;
	exists->location = -1;
	return (Expr *) exists;
}

static Expr *
null_if_exists(const SubLink *link, Expr *condition)
{
	return px_make_if(make_exists(link, condition), (Expr *) makeBoolConst(false, true),
					  (Expr *) makeBoolConst(false, false));
}

static Node *
rewrite_in(const SubLink *link, bool null_is_false, int *count)
{
	OpExpr *match = copyObject((OpExpr *) link->testexpr);
	Node *value = linitial(((OpExpr *) link->testexpr)->args);
	Expr *column =
		linitial_node(TargetEntry, ((Query *) link->subselect)->targetList)->expr;
	Expr *exists;
	Query *query;
	Expr *unmatched;

	IncrementVarSublevelsUp(linitial(match->args), 1, 0);
	if (IsA(lsecond(match->args), RelabelType))
		lsecond_node(RelabelType, match->args)->arg = copyObject(column);
	else
		lsecond(match->args) = copyObject(column);
	exists = make_exists(link, (Expr *) match);
	query = (Query *) ((SubLink *) exists)->subselect;
	query->rtable =
		lappend(query->rtable, make_numbering_entry(++*count, linitial(match->args)));
	Assert(list_length(query->rtable) == NUMBERING_ENTRY);
	if (null_is_false)
		return (Node *) exists;

	unmatched =
		px_make_if(px_make_null_test((Expr *) copyObject(value), IS_NULL),
				   null_if_exists(link, NULL),
				   null_if_exists(link, px_make_null_test(copyObject(column), IS_NULL)));
	return (Node *) px_make_if(exists, (Expr *) makeBoolConst(true, false), unmatched);
}

/* Leaves subqueries' own Query nodes as they are. */
static Node *
rewrite_expression(Node *node, void *count)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, SubLink) && can_rewrite((SubLink *) node))
		return rewrite_in((SubLink *) node, false, count);
	return expression_tree_mutator(node, rewrite_expression, count);
}

/* An IN that is ANDed at the top becomes a semi join, which needs no help. */
static Node *
rewrite_condition(Node *node, bool under_or, int *count)
{
	ListCell *lc;

	if (node != NULL && IsA(node, SubLink) && can_rewrite((SubLink *) node))
		return under_or ? rewrite_in((SubLink *) node, true, count) : node;
	if (!is_andclause(node) && !is_orclause(node))
		return rewrite_expression(node, count);
	foreach(lc, ((BoolExpr *) node)->args)
		lfirst(lc) = rewrite_condition(lfirst(lc), under_or || is_orclause(node), count);
	return node;
}

static bool
rewrite_queries(Node *node, void *count)
{
	Query *query = (Query *) node;

	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, rewrite_queries, count);

	query_tree_walker(query, rewrite_queries, count, 0);
	if (!query->hasSubLinks || query->jointree == NULL)
		return false;
	query->jointree->quals = rewrite_condition(query->jointree->quals, false, count);

	/* A grouped select list must go on matching its GROUP BY. */
	if (query->groupClause == NIL && query->groupingSets == NIL)
		query->targetList =
			(List *) rewrite_expression((Node *) query->targetList, count);
	return false;
}

/* Rewrites the query in place.  Returns how many INs it rewrote, numbered from 1. */
int
px_rewrite_sublinks(Query *query)
{
	int count = 0;

	rewrite_queries((Node *) query, &count);
	return count;
}
