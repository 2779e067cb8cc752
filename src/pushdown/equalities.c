/*
 * equalities.c
 *	  Where each column comes from, and what a statement's conditions say of it.
 *
 * To choose shards, "o.tenant = 7" must reach the table of a subquery that has only
 * "i.tenant = o.tenant".  To join on them, it must be known that two tables' rows meet
 * only if their keys are equal.  Core finds that out for one query level at a time, and
 * too late.  So this makes a graph of the whole statement's columns.
 *
 * An edge from a to b says: a row in which a is not null matters to the result only where
 * b is equal to it.  A restriction on a says: such a row matters only if it passes.  Rows
 * that do not matter can be left out, so a table inherits the restrictions of every
 * column that its own lead to.
 *
 * A condition gives edges only from the relations that it filters.  So "a LEFT JOIN b ON
 * a.k = b.k" leads from b to a and not back, and a subquery leads to its outer query.  A
 * subquery's column leads to the column that it returns, and that leads back if a
 * condition could be pushed down to it.
 *
 * The statement must have been normalized.  A column is known by the eref of its range
 * table entry, so a copy of a query is in the graph only if it keeps those pointers.  To
 * leave an edge out is always safe.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "exprs.h"
#include "pushdown/equalities.h"

/*
 * ------------------------------------------------------------
 * Follows a column down to the table that it comes from.
 * ------------------------------------------------------------
 */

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
static bool
output_takes_conditions(Query *query, const TargetEntry *output)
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
		origin.takes_conditions &= output_takes_conditions(query, output);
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

/*
 * ------------------------------------------------------------
 * What a statement's conditions say of each column.
 * ------------------------------------------------------------
 */

typedef struct Vertex
{
	PxColumn column; /* the hash key; attribute 0 has restrictions on the whole table */
	List *edges;
	List *sources; /* in a CTE, of which each reference has rows of its own */
	List *restrictions;
} Vertex;

struct PxEqualities
{
	HTAB *vertices;
};

typedef struct Reading
{
	PxEqualities *equalities;
	List *levels;	  /* innermost first */
	List *references; /* the range table entries of CTEs */
	List *ctes;		  /* the CommonTableExpr of each */
} Reading;

static bool read_tree(Node *node, void *arg);

/* Makes an empty graph in the current memory context. */
PxEqualities *
px_create_equalities(void)
{
	PxEqualities *equalities = palloc(sizeof(PxEqualities));
	HASHCTL control = {.keysize = sizeof(PxColumn),
					   .entrysize = sizeof(Vertex),
					   .hcxt = CurrentMemoryContext};

	equalities->vertices = hash_create("pxrescan equalities", 16, &control,
									   HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	return equalities;
}

static Vertex *
find_vertex(PxEqualities *equalities, PxColumn column, HASHACTION action)
{
	PxColumn key;
	Vertex *vertex;
	bool found;

	memset(&key, 0, sizeof(key));
	key.entry = column.entry;
	key.attno = column.attno;
	vertex = hash_search(equalities->vertices, &key, action, &found);
	if (vertex != NULL && !found)
		vertex->edges = vertex->sources = vertex->restrictions = NIL;
	return vertex;
}

#define vertex_of(equalities, column) find_vertex(equalities, column, HASH_ENTER)

/* Adds an edge: a row in which "from" is not null matters only where "to" equals it. */
void
px_add_equality(PxEqualities *equalities, PxColumn from, PxColumn to)
{
	Vertex *vertex = vertex_of(equalities, from);

	vertex->edges = list_append_unique_ptr(vertex->edges, vertex_of(equalities, to));
}

/*
 * Adds a condition whose only column, wherever that is said to be, stands for this one.
 */
void
px_add_restriction(PxEqualities *equalities, PxColumn column, Expr *test)
{
	Vertex *vertex = vertex_of(equalities, column);

	vertex->restrictions = lappend(vertex->restrictions, test);
}

/* The column of that query level that the Var refers to. */
PxColumn
px_column_of(const Query *level, const Var *var)
{
	return (PxColumn){rt_fetch(var->varno, level->rtable)->eref, var->varattno};
}

/* Returns NULL unless the expression is a column, perhaps under another type's name. */
Var *
px_as_column(Node *expr)
{
	expr = px_without_relabel(expr);
	return IsA(expr, Var) && ((Var *) expr)->varattno > 0 ? (Var *) expr : NULL;
}

static bool
is_string(Oid type)
{
	return type == TEXTOID || type == VARCHAROID;
}

static bool
is_usual_equality(Oid op, Oid type)
{
	return get_op_opfamily_strategy(
			   op, lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf) ==
		   BTEqualStrategyNumber;
}

/* Is it "left = right", such that whatever is true of the one is true of the other? */
bool
px_equates_columns(Node *condition, Node **left, Node **right)
{
	const OpExpr *op = (OpExpr *) condition;
	Oid a;
	Oid b;

	if (!is_opclause(condition) || list_length(op->args) != 2)
		return false;
	*left = px_without_relabel(linitial(op->args));
	*right = px_without_relabel(lsecond(op->args));
	a = exprType(*left);
	b = exprType(*right);
	return px_equal_means_identical(*left) && px_equal_means_identical(*right) &&
		   ((a == b && (exprTypmod(*left) == exprTypmod(*right) ||
						(a != NUMERICOID && a != BPCHAROID))) ||
			(px_is_integer(a) && px_is_integer(b)) || (is_string(a) && is_string(b))) &&
		   is_usual_equality(op->opno, a) &&
		   (!OidIsValid(op->inputcollid) ||
			get_collation_isdeterministic(op->inputcollid));
}

/* Returns false unless the expression is a column of one of the levels. */
static bool
resolve(const List *levels, Node *expr, PxColumn *column)
{
	const Var *var = (Var *) expr;

	if (!IsA(var, Var) || var->varattno <= 0 ||
		(int) var->varlevelsup >= list_length(levels))
		return false;
	*column = px_column_of(list_nth(levels, (int) var->varlevelsup), var);
	return true;
}

static bool
is_filtered(const Node *expr, Relids filtered)
{
	return ((const Var *) expr)->varlevelsup == 0 &&
		   bms_is_member((int) ((const Var *) expr)->varno, filtered);
}

/* Only the rows of "x IN (SELECT c ...)" in which c is x can make it true. */
static void
read_in(const Reading *reading, const SubLink *link)
{
	Query *subquery = (Query *) link->subselect;
	ListCell *lc;

	foreach(lc, make_ands_implicit((Expr *) link->testexpr))
	{
		const TargetEntry *output;
		PxColumn inner;
		PxColumn outer;
		Node *left;
		Node *right;

		if (!px_equates_columns(lfirst(lc), &left, &right) || !IsA(right, Param) ||
			((Param *) right)->paramkind != PARAM_SUBLINK ||
			subquery->setOperations != NULL)
			continue;
		output = get_tle_by_resno(subquery->targetList,
								  (AttrNumber) ((Param *) right)->paramid);
		if (output_takes_conditions(subquery, output) &&
			resolve(list_make1(subquery), (Node *) output->expr, &inner) &&
			resolve(reading->levels, left, &outer))
			px_add_equality(reading->equalities, inner, outer);
	}
}

static bool
reads_outer_level(Node *node, void *arg)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return ((Var *) node)->varlevelsup > 0 || ((Var *) node)->varattno <= 0;
	return IsA(node, SubLink) || IsA(node, Aggref) || IsA(node, GroupingFunc) ||
		   IsA(node, CurrentOfExpr) ||
		   expression_tree_walker(node, reads_outer_level, arg);
}

/* "certain" are the relations that no outer join beneath the condition makes rows of. */
static void
read_restriction(const Reading *reading, Expr *condition, Relids filtered, Relids certain)
{
	const Query *level = linitial(reading->levels);
	List *columns;
	const Var *first;
	bool has_one_column = true;
	ListCell *lc;

	if (reads_outer_level((Node *) condition, NULL) ||
		contain_volatile_functions((Node *) condition))
		return;
	columns = pull_var_clause((Node *) condition, 0);
	first = columns != NIL ? linitial(columns) : NULL;
	if (first == NULL || !is_filtered((const Node *) first, filtered))
		return;
	foreach(lc, columns)
	{
		if (lfirst_node(Var, lc)->varno != first->varno)
			return;
		has_one_column &= lfirst_node(Var, lc)->varattno == first->varattno;
	}
	if (has_one_column && !bms_is_empty(find_nonnullable_rels((Node *) condition)))
		px_add_restriction(reading->equalities, px_column_of(level, first), condition);
	else if (bms_is_member((int) first->varno, certain))
		px_add_restriction(
			reading->equalities,
			(PxColumn){px_column_of(level, first).entry, InvalidAttrNumber}, condition);
}

static void
read_quals(const Reading *reading, Node *quals, Relids filtered, Relids certain)
{
	ListCell *lc;

	foreach(lc, make_ands_implicit((Expr *) quals))
	{
		Node *condition = lfirst(lc);
		PxColumn a;
		PxColumn b;
		Node *left;
		Node *right;

		if (IsA(condition, SubLink) &&
			((SubLink *) condition)->subLinkType == ANY_SUBLINK)
			read_in(reading, (SubLink *) condition);
		else if (px_equates_columns(condition, &left, &right) &&
				 resolve(reading->levels, left, &a) &&
				 resolve(reading->levels, right, &b))
		{
			if (is_filtered(left, filtered))
				px_add_equality(reading->equalities, a, b);
			if (is_filtered(right, filtered))
				px_add_equality(reading->equalities, b, a);
		}
		else
			read_restriction(reading, (Expr *) condition, filtered, certain);
	}
}

/* Returns the item's relations that it makes no rows of. */
static Relids
read_item(const Reading *reading, Node *item)
{
	const JoinExpr *join = (JoinExpr *) item;
	Relids left = NULL;
	Relids right;
	ListCell *lc;

	if (IsA(item, RangeTblRef))
		return px_entries_in(item);
	if (IsA(item, FromExpr))
	{
		foreach(lc, ((FromExpr *) item)->fromlist)
			left = bms_join(left, read_item(reading, lfirst(lc)));
		read_quals(reading, ((FromExpr *) item)->quals, px_entries_in(item), left);
		return left;
	}
	left = read_item(reading, join->larg);
	right = read_item(reading, join->rarg);
	switch (join->jointype)
	{
		case JOIN_INNER:
			left = bms_join(left, right);
			read_quals(reading, join->quals, px_entries_in(item), left);
			return left;
		case JOIN_LEFT:
			read_quals(reading, join->quals, px_entries_in(join->rarg), right);
			return left;
		case JOIN_RIGHT:
			read_quals(reading, join->quals, px_entries_in(join->larg), left);
			return right;
		default:
			return NULL;
	}
}

/* A set operation's column has the values of any arm, so it leads to none of them. */
static void
link_arms(PxEqualities *equalities, const Query *query, const TargetEntry *output,
		  PxColumn outer)
{
	ListCell *lc;

	foreach(lc, query->rtable)
	{
		const RangeTblEntry *arm = lfirst(lc);

		if (arm->rtekind == RTE_SUBQUERY &&
			exprType((Node *) get_tle_by_resno(arm->subquery->targetList, output->resno)
						 ->expr) == exprType((Node *) output->expr) &&
			px_equal_means_identical((Node *) output->expr))
			px_add_equality(equalities, (PxColumn){arm->eref, output->resno}, outer);
	}
}

static void
link_outputs(PxEqualities *equalities, const RangeTblEntry *rte)
{
	Query *query = rte->subquery;
	ListCell *lc;

	foreach(lc, query->targetList)
	{
		const TargetEntry *output = lfirst(lc);
		PxColumn outer = {rte->eref, output->resno};
		bool takes_conditions;
		PxColumn inner;

		if (output->resjunk || !resolve(list_make1(query), (Node *) output->expr, &inner))
			continue;

		/* Of 1.0 and 1.00, a group returns just one. */
		takes_conditions = output_takes_conditions(query, output) &&
						   px_equal_means_identical((Node *) output->expr);
		if (query->setOperations == NULL)
			px_add_equality(equalities, outer, inner);
		if (takes_conditions && query->setOperations == NULL)
			px_add_equality(equalities, inner, outer);
		else if (takes_conditions)
			link_arms(equalities, query, output, outer);
	}
}

static void
note_reference(Reading *reading, RangeTblEntry *rte)
{
	CommonTableExpr *cte = px_find_cte(reading->levels, rte);

	if (cte == NULL)
		return;
	reading->references = lappend(reading->references, rte);
	reading->ctes = lappend(reading->ctes, cte);
}

static bool
read_tree(Node *node, void *arg)
{
	Reading *reading = arg;
	Query *query = (Query *) node;
	ListCell *lc;

	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, read_tree, arg);
	reading->levels = lcons(query, reading->levels);

	/* The join tree of a MERGE does not say which rows matter. */
	if (query->commandType != CMD_SELECT && query->commandType != CMD_INSERT &&
		query->commandType != CMD_UPDATE && query->commandType != CMD_DELETE)
		query_tree_walker(query, read_tree, reading, QTW_IGNORE_JOINALIASES);
	else
	{
		read_item(reading, (Node *) query->jointree);
		foreach(lc, query->rtable)
		{
			RangeTblEntry *rte = lfirst(lc);
			Relids itself = bms_make_singleton(foreach_current_index(lc) + 1);
			ListCell *policy;

			foreach(policy, rte->securityQuals)
				read_quals(reading, lfirst(policy), itself, itself);
			if (rte->rtekind == RTE_SUBQUERY)
				link_outputs(reading->equalities, rte);
			else if (rte->rtekind == RTE_CTE)
				note_reference(reading, rte);
		}
		query_tree_walker(query, read_tree, reading, QTW_IGNORE_JOINALIASES);
	}
	reading->levels = list_delete_first(reading->levels);
	return false;
}

/* The vertex, and all that it leads to. */
static List *
reach(Vertex *start, bool enters_ctes)
{
	List *vertices = start != NULL ? list_make1(start) : NIL;

	for (int i = 0; i < list_length(vertices); i++)
	{
		const Vertex *vertex = list_nth(vertices, i);

		vertices = list_concat_unique_ptr(vertices, vertex->edges);
		if (enters_ctes)
			vertices = list_concat_unique_ptr(vertices, vertex->sources);
	}
	return vertices;
}

/* Is there a path from the one column to the other? */
bool
px_implies_equality(PxEqualities *equalities, PxColumn from, PxColumn to)
{
	return list_member_ptr(reach(vertex_of(equalities, from), false),
						   vertex_of(equalities, to));
}

/* If each step keeps the column as it was, it has only values of the first. */
static bool
find_recursive_source(const Reading *reading, const CommonTableExpr *cte,
					  AttrNumber attno, PxColumn *source)
{
	const Query *query = (Query *) cte->ctequery;
	const SetOperationStmt *arms = (SetOperationStmt *) query->setOperations;
	ListCell *reference;
	ListCell *lc;

	if (!IsA(arms->larg, RangeTblRef) || !IsA(arms->rarg, RangeTblRef))
		return false;
	*source = (PxColumn){
		rt_fetch(((RangeTblRef *) arms->larg)->rtindex, query->rtable)->eref, attno};
	forboth(reference, reading->references, lc, reading->ctes)
	{
		const RangeTblEntry *rte = lfirst(reference);

		if (lfirst(lc) == cte && rte->self_reference)
			return px_implies_equality(
				reading->equalities,
				(PxColumn){
					rt_fetch(((RangeTblRef *) arms->rarg)->rtindex, query->rtable)->eref,
					attno},
				(PxColumn){rte->eref, attno});
	}
	return false;
}

/* RETURNING has the new value of a column, and WHERE speaks of the old. */
static bool
find_source(const Reading *reading, const CommonTableExpr *cte, AttrNumber attno,
			PxColumn *source)
{
	Query *query = (Query *) cte->ctequery;
	const Var *var = (Var *) get_tle_by_resno(px_outputs_of(query), attno)->expr;

	if (query->setOperations != NULL)
		return cte->cterecursive && find_recursive_source(reading, cte, attno, source);
	if (query->commandType != CMD_SELECT && query->commandType != CMD_DELETE &&
		!(query->commandType == CMD_UPDATE && IsA(var, Var) &&
		  get_tle_by_resno(query->targetList, var->varattno) == NULL))
		return false;
	return resolve(list_make1(query), unconstify(Node *, (const Node *) var), source);
}

/*
 * Adds what the queries in a normalized tree say.  References to levels above the tree
 * are passed over.
 */
void
px_read_conditions(PxEqualities *equalities, Node *tree)
{
	Reading reading = {equalities};
	ListCell *reference;
	ListCell *cte;

	read_tree(tree, &reading);
	forboth(reference, reading.references, cte, reading.ctes)
	{
		const CommonTableExpr *definition = lfirst(cte);

		for (int attno = 1; attno <= list_length(definition->ctecolnames); attno++)
		{
			PxColumn column = {lfirst_node(RangeTblEntry, reference)->eref,
							   (AttrNumber) attno};
			PxColumn source;

			if (find_source(&reading, definition, column.attno, &source))
				vertex_of(equalities, column)->sources =
					list_make1(vertex_of(equalities, source));
		}
	}
}

static bool
is_column_of(Node *expr, Relids own)
{
	const Var *var = px_as_column(expr);

	return var != NULL && var->varlevelsup == 0 &&
		   (own == NULL || bms_is_member((int) var->varno, own));
}

static bool
is_free_of(Node *expr, Relids own)
{
	ListCell *lc;

	foreach(lc, pull_vars_of_level(expr, 0))
	{
		if (own == NULL ||
			(IsA(lfirst(lc), Var)
				 ? bms_is_member((int) lfirst_node(Var, lc)->varno, own)
				 : bms_overlap(lfirst_node(PlaceHolderVar, lc)->phrels, own)))
			return false;
	}
	return !contain_subplans(expr) && !contain_volatile_functions(expr);
}

/*
 * A "key test" is "column op value" or "column op ANY (values)", by which partitions can
 * be pruned at run time.  Returns the condition in that form, or NULL.  "own" are the
 * relations whose column it is, and of which the value reads none; NULL for the level's.
 */
Expr *
px_as_key_test(Expr *condition, Relids own)
{
	List *operands;

	if ((!IsA(condition, OpExpr) && !IsA(condition, ScalarArrayOpExpr)) ||
		list_length(px_operands_of(condition)) != 2)
		return NULL;
	operands = px_operands_of(condition);
	if (is_column_of(linitial(operands), own) && is_free_of(lsecond(operands), own))
		return condition;
	if (!IsA(condition, OpExpr) || !is_column_of(lsecond(operands), own) ||
		!is_free_of(linitial(operands), own) ||
		!OidIsValid(get_commutator(((OpExpr *) condition)->opno)))
		return NULL;
	return px_make_test(get_commutator(((OpExpr *) condition)->opno), lsecond(operands),
						linitial(operands), ((OpExpr *) condition)->inputcollid);
}

/* Does the key test, which may be NULL, leave its column just one value? */
bool
px_is_equality_test(const Expr *test)
{
	const OpExpr *op = (const OpExpr *) test;

	return test != NULL && IsA(test, OpExpr) &&
		   is_usual_equality(op->opno,
							 exprType((Node *) px_as_column(linitial(op->args)))) &&
		   (!OidIsValid(op->inputcollid) ||
			get_collation_isdeterministic(op->inputcollid));
}

static Node *
replace_column(Node *node, void *column)
{
	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, replace_column, column);
	return applyRelabelType(column, exprType(node), exprTypmod(node), exprCollation(node),
							COERCE_IMPLICIT_CAST, -1, false);
}

/* Returns the key test for a column that is equal to its own, or NULL. */
Expr *
px_restate_test(Expr *test, Var *column)
{
	Expr *copy = copyObject(test);
	Oid *op = IsA(copy, OpExpr) ? &((OpExpr *) copy)->opno
								: &((ScalarArrayOpExpr *) copy)->opno;
	ListCell *left = list_head(px_operands_of(copy));
	Oid family;
	Oid own_type;
	Oid value_type;

	if (!px_is_integer(column->vartype) || exprType(lfirst(left)) == column->vartype)
	{
		lfirst(left) = replace_column(lfirst(left), column);
		return copy;
	}
	family = lookup_type_cache(column->vartype, TYPECACHE_BTREE_OPFAMILY)->btree_opf;
	op_input_types(*op, &own_type, &value_type);
	*op = get_opfamily_member(family, column->vartype, value_type,
							  (int16) get_op_opfamily_strategy(*op, family));
	lfirst(left) = column;
	if (!OidIsValid(*op))
		return NULL;
	if (IsA(copy, OpExpr))
		((OpExpr *) copy)->opfuncid = get_opcode(*op);
	else
		((ScalarArrayOpExpr *) copy)->opfuncid = get_opcode(*op);
	return copy;
}

/* The values of which the column is restricted to one. */
static List *
values_of(Vertex *vertex)
{
	List *values = NIL;
	ListCell *outer;

	foreach(outer, reach(vertex, true))
	{
		ListCell *lc;

		foreach(lc, ((Vertex *) lfirst(outer))->restrictions)
		{
			Expr *test = px_as_key_test(lfirst(lc), NULL);

			if (px_is_equality_test(test))
				values = lappend(values, lsecond(px_operands_of(test)));
		}
	}
	return values;
}

/*
 * Does a row that has the first column matter to one that has the second only if they
 * agree?  That both lead to a third is not enough: it may be one that a LIMIT has chosen.
 */
bool
px_follows(PxEqualities *equalities, PxColumn follower, PxColumn leader)
{
	return px_implies_equality(equalities, follower, leader) ||
		   list_intersection(values_of(vertex_of(equalities, follower)),
							 values_of(vertex_of(equalities, leader))) != NIL;
}

static Expr *
restate(Expr *condition, Var *column)
{
	Expr *test = px_as_key_test(condition, NULL);

	if (test != NULL)
		return px_restate_test(test, column);
	return px_is_integer(column->vartype) &&
				   exprType(linitial(pull_var_clause((Node *) condition, 0))) !=
					   column->vartype
			   ? NULL
			   : (Expr *) replace_column((Node *) condition, column);
}

static Node *
renumber_columns(Node *node, void *arg)
{
	if (node != NULL && IsA(node, Var))
		return (Node *) px_make_var(1, ((Var *) node)->varattno, node);
	return expression_tree_mutator(node, renumber_columns, arg);
}

/*
 * The conditions that the table's rows must pass in order to matter, with 1 for its
 * index.
 */
List *
px_restrictions_on(PxEqualities *equalities, const RangeTblEntry *table)
{
	const Vertex *whole = find_vertex(equalities, (PxColumn){table->eref}, HASH_FIND);
	List *conditions =
		whole ? (List *) renumber_columns((Node *) whole->restrictions, NULL) : NIL;

	for (int attno = 1; attno <= list_length(table->eref->colnames); attno++)
	{
		Vertex *vertex = find_vertex(
			equalities, (PxColumn){table->eref, (AttrNumber) attno}, HASH_FIND);
		ListCell *outer;

		foreach(outer, reach(vertex, true))
		{
			ListCell *lc;

			foreach(lc, ((Vertex *) lfirst(outer))->restrictions)
			{
				Expr *condition =
					restate(lfirst(lc), px_make_table_var(1, table->relid, attno));

				if (condition != NULL)
					conditions = lappend(conditions, condition);
			}
		}
	}
	return conditions;
}
