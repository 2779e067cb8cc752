/*
 * origin.c
 *	  Follows a column down to the table that it comes from.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "exprs.h"
#include "pushdown/origin.h"

/* Does a LIMIT or an OFFSET leave out any rows?  OFFSET 0 is only a fence. */
bool
px_has_limit(const Query *query)
{
	const Const *offset = (const Const *) query->limitOffset;

	return query->limitCount != NULL ||
		   (offset != NULL && !(IsA(offset, Const) && !offset->constisnull &&
								DatumGetInt64(offset->constvalue) == 0));
}

/* The output may repeat a key's expression, without being that key's entry. */
static bool
is_among(const TargetEntry *output, List *clauses, List *tlist)
{
	ListCell *lc;

	if (get_sortgroupref_clause_noerr(output->ressortgroupref, clauses) != NULL)
		return true;
	foreach(lc, tlist)
	{
		const TargetEntry *key = lfirst(lc);

		if (key->ressortgroupref != 0 && equal(key->expr, output->expr) &&
			get_sortgroupref_clause_noerr(key->ressortgroupref, clauses) != NULL)
			return true;
	}
	return false;
}

/*
 * Is it the same whether rows are ruled out by the column before the query's grouping and
 * all that follows it, or afterwards?
 */
bool
px_output_takes_conditions(Query *query, const TargetEntry *output)
{
	ListCell *lc;

	if (px_has_limit(query) || query->groupingSets != NIL)
		return false;
	if ((query->hasAggs || query->groupClause != NIL || query->havingQual != NULL) &&
		!is_among(output, query->groupClause, query->targetList))
		return false;
	foreach(lc, query->windowClause)
	{
		if (!is_among(output, lfirst_node(WindowClause, lc)->partitionClause,
					  query->targetList))
			return false;
	}
	return !query->hasDistinctOn ||
		   is_among(output, query->distinctClause, query->targetList);
}

/* The target entries that the query returns, followed by any that it only sorts by. */
List *
px_outputs_of(const Query *query)
{
	return query->commandType == CMD_SELECT ? query->targetList : query->returningList;
}

static bool
may_be_made_null(const Node *item, int index, bool is_nullable)
{
	const JoinExpr *join = (const JoinExpr *) item;
	ListCell *lc;

	if (IsA(item, RangeTblRef))
		return is_nullable && ((const RangeTblRef *) item)->rtindex == index;
	if (IsA(item, JoinExpr))
		return may_be_made_null(join->larg, index,
								is_nullable || join->jointype == JOIN_RIGHT ||
									join->jointype == JOIN_FULL) ||
			   may_be_made_null(join->rarg, index,
								is_nullable || join->jointype == JOIN_LEFT ||
									join->jointype == JOIN_FULL);
	foreach(lc, ((const FromExpr *) item)->fromlist)
	{
		if (may_be_made_null(lfirst(lc), index, is_nullable))
			return true;
	}
	return false;
}

/*
 * The WITH query that the entry refers to, or NULL if none of the levels has it.  They
 * are the entry's own and those around it, innermost first.
 */
CommonTableExpr *
px_find_cte(const List *levels, const RangeTblEntry *rte)
{
	ListCell *lc;

	if (rte->rtekind != RTE_CTE || (int) rte->ctelevelsup >= list_length(levels))
		return NULL;
	foreach(lc, list_nth_node(Query, levels, (int) rte->ctelevelsup)->cteList)
	{
		if (strcmp(lfirst_node(CommonTableExpr, lc)->ctename, rte->ctename) == 0)
			return lfirst(lc);
	}
	return NULL;
}

/* Returns the query of a subquery or a CTE, and sets *levels to those around it. */
static Query *
query_of(const RangeTblEntry *rte, List **levels)
{
	const CommonTableExpr *cte = px_find_cte(*levels, rte);

	if (rte->rtekind == RTE_SUBQUERY)
		return rte->subquery;
	if (cte == NULL || rte->self_reference)
		return NULL;
	*levels = list_copy_tail(*levels, (int) rte->ctelevelsup);
	return (Query *) cte->ctequery;
}

/*
 * Finds the origin of one of the query's outputs, or of a value that it assigns.
 * "levels" are the queries around it whose CTEs it may read, innermost first.  Through a
 * set operation the origin is that in the first arm, and so is not exact.
 */
PxOrigin
px_origin_of(Query *query, const TargetEntry *output, List *levels)
{
	PxOrigin origin = {.takes_conditions = true, .is_exact = true};

	for (;;)
	{
		const Var *var = (Var *) output->expr;
		RangeTblEntry *rte;

		origin.expr = (Node *) output->expr;
		origin.takes_conditions &= px_output_takes_conditions(query, output);
		origin.is_exact &= query->groupingSets == NIL && query->setOperations == NULL;
		if (!IsA(var, Var) || var->varlevelsup > 0 || var->varattno <= 0)
			return origin;
		rte = rt_fetch(var->varno, query->rtable);
		origin.is_exact &=
			!may_be_made_null((Node *) query->jointree, (int) var->varno, false);
		origin.takes_conditions &= rte->rtekind != RTE_CTE;
		if (rte->rtekind == RTE_RELATION)
		{
			origin.table = rte;
			return origin;
		}
		levels = lcons(query, list_copy(levels));
		query = query_of(rte, &levels);
		if (query == NULL)
			return origin;
		output = get_tle_by_resno(px_outputs_of(query), var->varattno);
	}
}
