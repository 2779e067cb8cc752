/*
 * stock.c
 *	  What postgres_fdw sends, and the form in which it does.
 *
 * Such a condition is always sent, and in that form.  It then gives stock's answer
 * whatever the remote columns really are, so nothing need be known of them.  An ordinary
 * look-up thus costs no check of its table.  A column that is an enum there, and text
 * here, can be compared with a literal.
 *
 * The same goes for a whole query level that is made of such expressions, and only joins,
 * groups, locks, sorts for a LIMIT, updates or deletes.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "deparse/stock.h"
#include "exprs.h"
#include "options.h"
#include "remote/column_match.h"

/* postgres_fdw takes a sorted scan to cost so many times as much. */
#define STOCK_SORT_FACTOR 1.2

typedef struct StockExamination
{
	Relids own;
	Oid serverid;
	Oid collation; /* of the nodes looked at so far, if a remote column gives them one */
} StockExamination;

/* The extension that an object belongs to, if any. */
Oid
px_extension_of(Oid catalog, Oid object)
{
	Oid element = catalog == TypeRelationId ? get_element_type(object) : InvalidOid;

	return getExtensionOfObject(catalog, OidIsValid(element) ? element : object);
}

static bool
is_shared(const StockExamination *search, Oid catalog, Oid object)
{
	return object < FirstGenbkiObjectId ||
		   (OidIsValid(search->serverid) &&
			px_server_has_extension(search->serverid, px_extension_of(catalog, object)));
}

/* A constant such as 'english'::regconfig is printed as a name. */
static bool
names_shared_object(const Const *constant)
{
	return constant->constisnull || !constant->constbyval ||
		   constant->consttype >= FirstGenbkiObjectId ||
		   px_is_portable_type(constant->consttype) ||
		   DatumGetObjectId(constant->constvalue) < FirstNormalObjectId;
}

/*
 * CASE x WHEN y is printed without its comparisons, so each must still be one: the
 * planner simplifies those of booleans.
 */
bool
px_case_is_printable(const CaseExpr *choice)
{
	ListCell *lc;

	foreach(lc, choice->arg != NULL ? choice->args : NIL)
	{
		const Expr *test = lfirst_node(CaseWhen, lc)->expr;

		if (!is_opclause(test) || ((const OpExpr *) test)->opno >= FirstGenbkiObjectId ||
			!IsA(strip_implicit_coercions(get_leftop(test)), CaseTestExpr))
			return false;
	}
	return true;
}

static bool
is_known_node(const StockExamination *search, const Node *node)
{
	switch (nodeTag(node))
	{
		case T_Var:
			return ((const Var *) node)->varattno > 0 ||
				   ((const Var *) node)->varattno == SelfItemPointerAttributeNumber;
		case T_Const:
			return names_shared_object((const Const *) node);
		case T_Param:
			return ((const Param *) node)->paramkind <= PARAM_EXEC;
		case T_FuncExpr:
			return is_shared(search, ProcedureRelationId,
							 ((const FuncExpr *) node)->funcid);
		case T_Aggref:
			return ((const Aggref *) node)->agglevelsup == 0 &&
				   is_shared(search, ProcedureRelationId,
							 ((const Aggref *) node)->aggfnoid);
		case T_OpExpr:
		case T_DistinctExpr:
			return is_shared(search, OperatorRelationId, ((const OpExpr *) node)->opno);
		case T_ScalarArrayOpExpr:
			return is_shared(search, OperatorRelationId,
							 ((const ScalarArrayOpExpr *) node)->opno);
		case T_SubscriptingRef:
			return ((const SubscriptingRef *) node)->refassgnexpr == NULL;
		case T_CaseExpr:
			return PX_STOCK_SENDS_CASE && px_case_is_printable((const CaseExpr *) node);
		case T_CaseTestExpr:
		case T_RelabelType:
		case T_BoolExpr:
		case T_NullTest:
		case T_ArrayExpr:
			return true;
		default:
			return false;
	}
}

static bool
is_remote_column(const StockExamination *search, const Node *node)
{
	return IsA(node, CaseTestExpr) ||
		   (IsA(node, Var) && ((const Var *) node)->varlevelsup == 0 &&
			bms_is_member((int) ((const Var *) node)->varno, search->own));
}

/* postgres_fdw prints no collation, so any that matters must be a remote column's. */
static bool
stays_local(Node *node, void *arg)
{
	StockExamination *search = arg;
	StockExamination below = {search->own, search->serverid};
	Oid collation;

	if (node == NULL)
		return false;
	if (IsA(node, SortGroupClause))
		return !is_shared(search, OperatorRelationId, ((SortGroupClause *) node)->sortop);
	if (IsA(node, List) || IsA(node, CaseWhen) || IsA(node, TargetEntry))
		return expression_tree_walker(node, stays_local, search);
	if (!is_known_node(search, node) ||
		!is_shared(search, TypeRelationId, exprType(node)) ||
		expression_tree_walker(node, stays_local, &below))
		return true;
	if (OidIsValid(exprInputCollation(node)) &&
		exprInputCollation(node) != below.collation)
		return true;

	collation = exprCollation(node);
	if (!OidIsValid(collation))
		return false;
	if (!is_remote_column(search, node) && collation != below.collation)
		return collation != DEFAULT_COLLATION_OID;
	if (!OidIsValid(search->collation) || search->collation == DEFAULT_COLLATION_OID)
		search->collation = collation;
	return collation != search->collation && collation != DEFAULT_COLLATION_OID;
}

/*
 * Would postgres_fdw send the expression to the server that has the relations "own"?  Any
 * other column is a parameter.  Without a server, only what is built in is sent.
 */
bool
px_stock_would_send(Node *expr, Relids own, Oid serverid)
{
	return !stays_local(expr, &(StockExamination){own, serverid}) &&
		   !contain_mutable_functions(expr);
}

/*
 * Is it the time of the transaction or the statement, perhaps as another kind of date or
 * time?  That cannot fail, and does not depend on the styles in which values are sent.
 */
bool
px_reads_clock(const Node *expr)
{
	const FuncExpr *call = (const FuncExpr *) expr;

	if (IsA(expr, SQLValueFunction))
		return exprType(expr) != NAMEOID;
	if (!IsA(expr, FuncExpr) || call->funcid >= FirstGenbkiObjectId)
		return false;
	if (call->funcformat == COERCE_IMPLICIT_CAST ||
		call->funcformat == COERCE_EXPLICIT_CAST)
		return TypeCategory(exprType(expr)) == TYPCATEGORY_DATETIME &&
			   px_reads_clock(linitial(call->args));
	switch (call->funcid)
	{
		case F_NOW:
		case F_STATEMENT_TIMESTAMP:
		case F_TRANSACTION_TIMESTAMP:
			return true;
		default:
			return false;
	}
}

static bool
is_grouped(const Query *query)
{
	return query->hasAggs || query->groupClause != NIL || query->havingQual != NULL;
}

/* Core would merge such a subquery into the level above, as it does a simple view. */
static bool
only_joins(const Query *query)
{
	return !is_grouped(query) && query->sortClause == NIL && query->limitCount == NULL &&
		   query->limitOffset == NULL && !query->hasForUpdate && !query->hasTargetSRFs;
}

/*
 * Does the query have only the kinds of clause and of entry that postgres_fdw sends?
 * Without a LIMIT, it may well leave a sort to be done here.
 */
bool
px_has_stock_clauses(const Query *query)
{
	Relids entries;
	int index = -1;

	check_stack_depth();
	if (query->commandType == CMD_INSERT || query->cteList != NIL ||
		query->setOperations != NULL || query->windowClause != NIL ||
		query->distinctClause != NIL || query->groupingSets != NIL ||
		query->groupDistinct || query->limitOption == LIMIT_OPTION_WITH_TIES ||
		(query->sortClause != NIL && query->limitCount == NULL))
		return false;
	entries = px_entries_in((Node *) query->jointree);
	while ((index = bms_next_member(entries, index)) >= 0)
	{
		const RangeTblEntry *rte = rt_fetch(index, query->rtable);

		if (rte->securityQuals != NIL)
			return false;
		if (rte->rtekind == RTE_SUBQUERY
				? rte->lateral || rte->security_barrier || !only_joins(rte->subquery) ||
					  !px_has_stock_clauses(rte->subquery)
				: rte->rtekind != RTE_RELATION && rte->rtekind != RTE_JOIN)
			return false;
	}
	return entries != NULL;
}

/* Adds the conditions of a FROM list, and of the joins in it. */
static List *
add_conditions(List *conditions, Node *item)
{
	const JoinExpr *join = (JoinExpr *) item;
	ListCell *lc;

	if (IsA(item, RangeTblRef))
		return conditions;
	if (IsA(item, JoinExpr))
		return list_concat(
			add_conditions(add_conditions(conditions, join->larg), join->rarg),
			make_ands_implicit((Expr *) join->quals));
	foreach(lc, castNode(FromExpr, item)->fromlist)
		conditions = add_conditions(conditions, lfirst(lc));
	return list_concat(conditions,
					   make_ands_implicit((Expr *) ((FromExpr *) item)->quals));
}

/*
 * postgres_fdw fetches a column of any type.  It computes an output only for a grouping
 * or a sort, and otherwise fetches the columns of that.
 */
static bool
add_output(List **computed, const TargetEntry *output, bool is_in_grouping)
{
	if (IsA(output->expr, Var) && output->ressortgroupref == 0)
		return true;
	*computed = lappend(*computed, output->expr);
	return IsA(output->expr, Const) || output->ressortgroupref != 0 || is_in_grouping;
}

/*
 * A view's columns that nothing reads have become NULLs, whose types the server may lack.
 * Nothing that postgres_fdw sends computes with such a type, so any other will do.
 */
static void
retype_nulls(Query *subquery, Oid serverid)
{
	ListCell *lc;

	foreach(lc, subquery->targetList)
	{
		TargetEntry *output = lfirst(lc);

		if (IsA(output->expr, Const) && ((Const *) output->expr)->constisnull &&
			!px_stock_would_send((Node *) output->expr, NULL, serverid))
			output->expr = (Expr *) makeNullConst(TEXTOID, -1, DEFAULT_COLLATION_OID);
	}
}

static bool
would_run(Query *query, Oid serverid, bool is_in_grouping, List **computed)
{
	Relids entries = px_entries_in((Node *) query->jointree);
	List *exprs = add_conditions(NIL, (Node *) query->jointree);
	bool is_select = query->commandType == CMD_SELECT;
	ListCell *lc;

	foreach(lc, is_select ? query->targetList : query->returningList)
	{
		if (!add_output(&exprs, lfirst(lc), is_in_grouping))
			return false;
	}
	foreach(lc, is_select ? NIL : query->targetList)
		exprs = lappend(exprs, lfirst_node(TargetEntry, lc)->expr);
	exprs = list_concat(exprs, make_ands_implicit((Expr *) query->havingQual));
	foreach(lc,
			list_concat_copy(exprs, list_make4(query->groupClause, query->sortClause,
											   query->limitCount, query->limitOffset)))
	{
		if (!px_stock_would_send(lfirst(lc), entries, serverid))
			return false;
	}
	*computed = list_concat(*computed, exprs);
	foreach(lc, query->rtable)
	{
		RangeTblEntry *rte = lfirst(lc);

		if (rte->rtekind != RTE_SUBQUERY ||
			!bms_is_member(foreach_current_index(lc) + 1, entries))
			continue;
		retype_nulls(rte->subquery, serverid);
		if (!would_run(rte->subquery, serverid, is_in_grouping, computed))
			return false;
	}
	return true;
}

/*
 * Would postgres_fdw send all of a closed query to the server?  It must have passed
 * px_has_stock_clauses(), and may be changed in ways that keep its meaning.  Sets
 * *computed to all that is to be printed in stock's form.
 */
bool
px_stock_would_run(Query *query, Oid serverid, List **computed)
{
	*computed = NIL;
	return would_run(query, serverid, is_grouped(query), computed);
}

/* Returns 0 unless it is a constant. */
static double
rows_in(const Node *term)
{
	const Const *constant = (const Const *) term;

	return term != NULL && IsA(term, Const) && !constant->constisnull
			   ? (double) DatumGetInt64(constant->constvalue)
			   : 0;
}

/*
 * Would postgres_fdw send the query's ORDER BY, if it expected so many rows to be sorted?
 * It does if the LIMIT saves more than the sort costs.  Otherwise it sorts here, and so
 * by the declared types and the local collations.
 */
bool
px_stock_sorts_for_limit(const Query *query, double rows)
{
	return query->limitCount != NULL &&
		   rows > STOCK_SORT_FACTOR *
					  (rows_in(query->limitCount) + rows_in(query->limitOffset));
}

static bool
is_implicit_cast(const Node *node)
{
	return (IsA(node, FuncExpr) &&
			((const FuncExpr *) node)->funcformat == COERCE_IMPLICIT_CAST) ||
		   (IsA(node, RelabelType) &&
			((const RelabelType *) node)->relabelformat == COERCE_IMPLICIT_CAST);
}

/*
 * Returns a literal that the shard takes for a value of whatever type it expects.  Needs
 * the transmission modes.
 */
Node *
px_without_type(const Const *literal)
{
	Oid output;
	bool is_varlena;

	if (literal->constisnull)
		return (Node *) makeNullConst(UNKNOWNOID, -1, InvalidOid);
	getTypeOutputInfo(literal->consttype, &output, &is_varlena);
	return (Node *) makeConst(
		UNKNOWNOID, -1, InvalidOid, -2,
		CStringGetDatum(OidOutputFunctionCall(output, literal->constvalue)), false,
		false);
}

static void
drop_type_of_literal(ListCell *operand, const Node *other)
{
	const Const *literal = lfirst(operand);

	if (IsA(literal, Const) && IsA(other, Var) && !literal->constisnull &&
		literal->consttype == exprType(other) &&
		TypeCategory(literal->consttype) != TYPCATEGORY_NUMERIC &&
		TypeCategory(literal->consttype) != TYPCATEGORY_BOOLEAN)
		lfirst(operand) = px_without_type(literal);
}

static Node *
to_stock_form(Node *node, void *arg)
{
	if (node == NULL)
		return NULL;
	if (is_implicit_cast(node))
		return to_stock_form(IsA(node, FuncExpr) ? linitial(((FuncExpr *) node)->args)
												 : (Node *) ((RelabelType *) node)->arg,
							 arg);
	node = expression_tree_mutator(node, to_stock_form, arg);
	if (IsA(node, OpExpr) && list_length(((OpExpr *) node)->args) == 2)
	{
		List *args = ((OpExpr *) node)->args;

		drop_type_of_literal(list_nth_cell(args, 0), lsecond(args));
		drop_type_of_literal(list_nth_cell(args, 1), linitial(args));
	}
	return node;
}

/*
 * Returns the expression without its implicit casts, and without the type of a literal
 * that is compared with a column.  The result is only for printing.  Needs the
 * transmission modes.
 */
Node *
px_in_stock_form(Node *expr)
{
	return to_stock_form(expr, NULL);
}
