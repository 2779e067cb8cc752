/*
 * exprs.c
 *	  What makefuncs.h and nodeFuncs.h lack for expressions and queries.
 *
 * Nothing here knows of shards.  A node that is made shares the arguments that it was
 * given, so a caller that goes on to change one must pass a copy.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_oper.h"
#include "parser/parse_relation.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "exprs.h"

/*
 * ------------------------------------------------------------
 * Makes nodes, and answers simple questions about them.
 * ------------------------------------------------------------
 */

/* Makes a constant. */
Expr *
px_make_bigint(int64 value)
{
	return (Expr *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
							  Int64GetDatum(value), false, FLOAT8PASSBYVAL);
}

/* Makes a parameter that can stand for the model. */
Expr *
px_make_param(ParamKind kind, int id, const Node *model)
{
	Param *param = makeNode(Param);

	param->paramkind = kind;
	param->paramid = id;
	param->paramtype = exprType(model);
	param->paramtypmod = exprTypmod(model);
	param->paramcollid = exprCollation(model);
	param->location = -1;
	return (Expr *) param;
}

/* The function must need no collation, and its result must not be polymorphic. */
Expr *
px_make_call(Oid function, List *args)
{
	return (Expr *) makeFuncExpr(function, get_func_rettype(function), args, InvalidOid,
								 InvalidOid, COERCE_EXPLICIT_CALL);
}

/* Makes "left op right", for an operator that returns a boolean. */
Expr *
px_make_test(Oid op, Expr *left, Expr *right, Oid collation)
{
	Expr *test = make_opclause(op, BOOLOID, false, left, right, InvalidOid, collation);

	set_opfuncid((OpExpr *) test);
	return test;
}

/* Makes "arg IS [NOT] NULL", which for a row tests the row and not its fields. */
Expr *
px_make_null_test(Expr *arg, NullTestType type)
{
	NullTest *test = makeNode(NullTest);

	test->arg = arg;
	test->nulltesttype = type;
	test->location = -1;
	return (Expr *) test;
}

/* Makes "arg IS TRUE" or the like. */
Expr *
px_make_boolean_test(Expr *arg, BoolTestType type)
{
	BooleanTest *test = makeNode(BooleanTest);

	test->arg = arg;
	test->booltesttype = type;
	test->location = -1;
	return (Expr *) test;
}

/* Makes a CASE with one WHEN, for a type that has no collation. */
Expr *
px_make_if(Expr *condition, Expr *result, Expr *otherwise)
{
	CaseExpr *choice = makeNode(CaseExpr);
	CaseWhen *when = makeNode(CaseWhen);

	when->expr = condition;
	when->result = result;
	when->location = choice->location = -1;
	choice->casetype = exprType((Node *) result);
	choice->args = list_make1(when);
	choice->defresult = otherwise;
	return (Expr *) choice;
}

/* The expression beneath any binary-compatible casts. */
Node *
px_without_relabel(Node *expr)
{
	while (IsA(expr, RelabelType))
		expr = (Node *) ((RelabelType *) expr)->arg;
	return expr;
}

/* Converts the expression as an explicit cast would. */
Expr *
px_make_cast(Expr *expr, Oid type)
{
	return (Expr *) coerce_to_target_type(NULL, (Node *) expr, exprType((Node *) expr),
										  type, -1, COERCION_EXPLICIT,
										  COERCE_EXPLICIT_CAST, -1);
}

/* Makes a column of that range table entry that can stand for the model. */
Var *
px_make_var(int varno, int attno, const Node *model)
{
	return makeVar(varno, (AttrNumber) attno, exprType(model), exprTypmod(model),
				   exprCollation(model), 0);
}

/* Makes a column of the table, which has that range table index. */
Var *
px_make_table_var(int varno, Oid table, int attno)
{
	Oid type;
	int32 typmod;
	Oid collation;

	get_atttypetypmodcoll(table, (AttrNumber) attno, &type, &typmod, &collation);
	return makeVar(varno, (AttrNumber) attno, type, typmod, collation, 0);
}

/* Are equal values of the expression the same in every way, as 1.0 and 1.00 are not? */
bool
px_equal_means_identical(const Node *expr)
{
	if (OidIsValid(exprCollation(expr)) &&
		!get_collation_isdeterministic(exprCollation(expr)))
		return false;
	switch (exprType(expr))
	{
		case BOOLOID:
		case BYTEAOID:
		case DATEOID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case TEXTOID:
		case TIMEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
		case UUIDOID:
		case VARCHAROID:
			return true;
		case BPCHAROID:
		case NUMERICOID:
			return exprTypmod(expr) >= 0;
		default:
			return type_is_enum(exprType(expr));
	}
}

/* Is it smallint, integer or bigint? */
bool
px_is_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

/* Makes a SELECT without columns or tables. */
Query *
px_make_select(void)
{
	Query *query = makeNode(Query);

	query->commandType = CMD_SELECT;
	query->jointree = makeFromExpr(NIL, NULL);
	return query;
}

/* Makes the item of a FROM list that stands for that range table entry. */
Node *
px_make_from_item(int rtindex)
{
	RangeTblRef *item = makeNode(RangeTblRef);

	item->rtindex = rtindex;
	return (Node *) item;
}

/* Makes an entry that only keeps those after it in their places. */
RangeTblEntry *
px_make_unused_entry(void)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);

	rte->rtekind = RTE_RESULT;
	rte->eref = makeAlias("*RESULT*", NIL);
	return rte;
}

/* Makes the entry of a subquery in FROM, all of whose columns must have names. */
RangeTblEntry *
px_make_subquery_entry(Query *subquery, const char *name)
{
	return addRangeTableEntryForSubquery(make_parsestate(NULL), subquery,
										 makeAlias(name, NIL), false, true)
		->p_rte;
}

/*
 * The range table indexes in a join tree or a part of one, those of its joins included.
 */
Relids
px_entries_in(const Node *item)
{
	Relids entries = NULL;
	ListCell *lc;

	if (IsA(item, RangeTblRef))
		return bms_make_singleton(((const RangeTblRef *) item)->rtindex);
	if (IsA(item, JoinExpr))
		return bms_add_member(bms_join(px_entries_in(((const JoinExpr *) item)->larg),
									   px_entries_in(((const JoinExpr *) item)->rarg)),
							  ((const JoinExpr *) item)->rtindex);
	foreach(lc, castNode(FromExpr, unconstify(Node *, item))->fromlist)
		entries = bms_join(entries, px_entries_in(lfirst(lc)));
	return entries;
}

/* The range table indexes of the tree's columns that are so many levels up. */
Relids
px_entries_read_by(Node *tree, int levelsup)
{
	Relids entries = NULL;
	ListCell *lc;

	foreach(lc, pull_vars_of_level(tree, levelsup))
		entries = bms_add_member(entries, (int) lfirst_node(Var, lc)->varno);
	return entries;
}

/* The columns of its own level that an expression reads, in its subqueries too. */
List *
px_columns_read_by(Node *expr)
{
	List *columns = copyObject(pull_vars_of_level(expr, 0));
	ListCell *lc;

	foreach(lc, columns)
		lfirst_node(Var, lc)->varlevelsup = 0;
	return columns;
}

/* Does the query return groups of its rows? */
bool
px_is_grouped(const Query *query)
{
	return query->hasAggs || query->groupClause != NIL || query->groupingSets != NIL ||
		   query->havingQual != NULL;
}

/* Has it a FROM clause, perhaps a WHERE, and otherwise just a plain select list? */
bool
px_only_joins(const Query *query)
{
	return query->jointree->fromlist != NIL && !px_is_grouped(query) &&
		   !query->hasWindowFuncs && !query->hasTargetSRFs &&
		   query->distinctClause == NIL && query->sortClause == NIL &&
		   query->limitCount == NULL && query->limitOffset == NULL &&
		   query->cteList == NIL && query->rowMarks == NIL;
}

/* Makes the output a key, with its type's usual equality, and returns the clause. */
SortGroupClause *
px_make_group_clause(TargetEntry *output)
{
	SortGroupClause *clause = makeNode(SortGroupClause);

	clause->tleSortGroupRef = output->ressortgroupref = output->resno;
	get_sort_group_operators(exprType((Node *) output->expr), false, false, false,
							 &clause->sortop, &clause->eqop, NULL, &clause->hashable);
	return clause;
}

static Node *
copy_tree(Node *node, void *arg)
{
	return node != NULL && IsA(node, Query)
			   ? (Node *) query_tree_mutator((Query *) node, copy_tree, arg, 0)
			   : expression_tree_mutator(node, copy_tree, arg);
}

/* Copies a query or an expression, whose entries can still be known by their erefs. */
Node *
px_copy_keeping_erefs(Node *tree)
{
	return copy_tree(tree, NULL);
}

/* The AND of the conditions, or NULL if there are none. */
Node *
px_make_quals(List *conditions)
{
	return conditions != NIL ? (Node *) make_ands_explicit(conditions) : NULL;
}

/* The statement if it writes, and those of its WITH queries that do. */
List *
px_writes_in(Query *statement)
{
	List *writes = statement->commandType != CMD_SELECT ? list_make1(statement) : NIL;
	ListCell *lc;

	foreach(lc, statement->cteList)
	{
		Query *query = (Query *) lfirst_node(CommonTableExpr, lc)->ctequery;

		if (query->commandType != CMD_SELECT)
			writes = lappend(writes, query);
	}
	return writes;
}

/*
 * ------------------------------------------------------------
 * Finds an expression in a long list, without comparing it with every member.
 *
 * A generated query may have a thousand outputs or parameters, and each must be looked
 * for among those before it.  Core has no hash function for trees, so here is a rough
 * one: it need only be the same for trees that are equal().
 * ------------------------------------------------------------
 */

/* A list of no more than this is searched from end to end. */
#define SHORT_LIST 16

#define BUCKETS 1024

struct PxExprIndex
{
	int length;				/* of the list, when it was last seen */
	List *buckets[BUCKETS]; /* of positions */
};

static uint32
hash_constant(const Const *constant)
{
	if (constant->constisnull)
		return 0;
	if (constant->constbyval)
		return hash_bytes((const unsigned char *) &constant->constvalue, sizeof(Datum));
	return hash_bytes(
		(const unsigned char *) DatumGetPointer(constant->constvalue),
		(int) datumGetSize(constant->constvalue, false, constant->constlen));
}

static bool
hash_tree(Node *node, void *hash)
{
	uint32 word;

	if (node == NULL)
		return false;
	if (IsA(node, Const))
		word = hash_constant((Const *) node);
	else if (IsA(node, Var))
		word = hash_combine(((Var *) node)->varno, (uint32) ((Var *) node)->varattno);
	else if (IsA(node, Param))
		word = (uint32) ((Param *) node)->paramid;
	else
		word = nodeTag(node);
	*(uint32 *) hash = hash_combine(*(uint32 *) hash, murmurhash32(word));
	return expression_tree_walker(node, hash_tree, hash);
}

static List **
bucket_for(PxExprIndex *index, const Node *expr)
{
	uint32 hash = 0;

	hash_tree(unconstify(Node *, expr), &hash);
	return &index->buckets[murmurhash32(hash) % BUCKETS];
}

static const Node *
expr_at(const List *list, int position)
{
	const Node *member = list_nth(list, position);

	return IsA(member, TargetEntry) ? (Node *) ((const TargetEntry *) member)->expr
									: member;
}

/*
 * Returns the position of the first member that equals the expression, or -1.  A
 * TargetEntry stands for its own expression.
 *
 * *index is NULL to begin with, and is made in the current memory context.  Between two
 * calls with it, the list may only be added to.
 */
int
px_find_expr(PxExprIndex **index, const List *list, const Node *expr)
{
	ListCell *lc;

	if (list_length(list) <= SHORT_LIST)
	{
		for (int position = 0; position < list_length(list); position++)
		{
			if (equal(expr_at(list, position), expr))
				return position;
		}
		return -1;
	}
	if (*index == NULL)
		*index = palloc0(sizeof(PxExprIndex));
	Assert((*index)->length <= list_length(list));
	while ((*index)->length < list_length(list))
	{
		List **bucket = bucket_for(*index, expr_at(list, (*index)->length));

		*bucket = lappend_int(*bucket, (*index)->length++);
	}
	foreach(lc, *bucket_for(*index, expr))
	{
		if (equal(expr_at(list, lfirst_int(lc)), expr))
			return lfirst_int(lc);
	}
	return -1;
}
