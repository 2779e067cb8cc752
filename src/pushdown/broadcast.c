/*
 * broadcast.c
 *	  A small table that is sent to the shards as arrays.
 *
 * While subtrees are sought, a placeholder stands for the table: a subquery that has its
 * columns and reads nothing.  To placement.c that is a relation which every shard has
 * whole, like a VALUES list.  So it is never an anchor, and a row of it that matches
 * nothing is not returned by each shard.  In a subtree the placeholder becomes
 *
 *	  (SELECT DISTINCT ON (c1) c1, c2
 *	   FROM ROWS FROM (unnest($1), unnest($2), generate_series(1, cardinality($2))))
 *
 * Two parts of that are only for the shard's planner.  DISTINCT ON removes nothing, as
 * the executor makes sure, but shows that the key is unique.  Without it the large table
 * would be hashed instead.  The series is for a shared cursor, which is planned without
 * its parameters.  It is then expected to have 1000 rows and an array 10, which would
 * invite a nested loop.
 *
 * The rows come from an InitPlan, "(SELECT ROW(c1, c2) FROM ...)", so core checks the
 * table's privileges and applies its policies.  A PxBroadcast node is later put on top of
 * that plan, and returns one row with an array for each field.
 *
 * No placeholder may reach core's planner, which would take it for the table's rows.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "exprs.h"
#include "pushdown/broadcast.h"

typedef struct Unnesting
{
	int nparams;
	List *broadcasts;
} Unnesting;

/*
 * Would every shard read an array of the column's values back as they are, and compare
 * them as we do?  No column there vouches for a collation, or for a type of the user's.
 */
bool
px_can_broadcast_column(const Var *column)
{
	if (column->varattno <= 0 ||
		(OidIsValid(column->varcollid) && column->varcollid != DEFAULT_COLLATION_OID))
		return false;
	switch (column->vartype)
	{
		case BPCHAROID:
		case FLOAT4OID:
		case FLOAT8OID:
		case INETOID:
		case INTERVALOID:
		case JSONBOID:
		case NUMERICOID:
			return true;
		default:
			return px_equal_means_identical((const Node *) column) &&
				   !type_is_enum(column->vartype);
	}
}

static List *
columns_of(const PxBroadcast *broadcast)
{
	return get_tlist_exprs(broadcast->query->targetList, false);
}

static TargetEntry *
add_output(Query *query, void *expr)
{
	AttrNumber resno = (AttrNumber) (list_length(query->targetList) + 1);

	query->targetList = lappend(
		query->targetList, makeTargetEntry(expr, resno, psprintf("c%d", resno), false));
	return llast(query->targetList);
}

/* Returns the placeholder that stands for the table until a subtree takes it. */
RangeTblEntry *
px_make_broadcast_entry(PxBroadcast *broadcast)
{
	Query *query = px_make_select();
	RangeTblEntry *rte;
	ListCell *lc;

	Assert(broadcast->nkeys <= list_length(columns_of(broadcast)));
	foreach(lc, columns_of(broadcast))
		add_output(query, makeNullConst(exprType(lfirst(lc)), exprTypmod(lfirst(lc)),
										exprCollation(lfirst(lc))));
	add_output(query, makeConst(INTERNALOID, -1, InvalidOid, sizeof(void *),
								PointerGetDatum(broadcast), false, true))
		->resjunk = true;
	rte = px_make_subquery_entry(query, "broadcast");
	broadcast->entry = rte->eref;
	return rte;
}

/* The table for which the entry is a placeholder, or NULL. */
PxBroadcast *
px_broadcast_at(const RangeTblEntry *rte)
{
	const Const *pointer = NULL;

	if (rte->rtekind == RTE_SUBQUERY && rte->subquery->targetList != NIL)
		pointer = (Const *) llast_node(TargetEntry, rte->subquery->targetList)->expr;
	return pointer != NULL && IsA(pointer, Const) && pointer->consttype == INTERNALOID &&
				   !pointer->constisnull
			   ? (PxBroadcast *) DatumGetPointer(pointer->constvalue)
			   : NULL;
}

static bool
find_placeholder(Node *node, void *arg)
{
	if (node != NULL && IsA(node, RangeTblEntry))
		return px_broadcast_at((RangeTblEntry *) node) != NULL;
	if (node != NULL && IsA(node, Query))
		return query_tree_walker((Query *) node, find_placeholder, arg,
								 QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_JOINALIASES);
	return expression_tree_walker(node, find_placeholder, arg);
}

/* Is there a placeholder at any level of the query? */
bool
px_has_broadcast_entry(Query *query)
{
	return find_placeholder((Node *) query, NULL);
}

static Expr *
make_array(Node *column, int paramid)
{
	Param *array = (Param *) px_make_param(PARAM_EXTERN, paramid, column);

	array->paramtype = get_array_type(array->paramtype);
	array->paramtypmod = -1;
	return (Expr *) array;
}

static void
add_function(RangeTblEntry *rte, Oid function, List *args, Node *model)
{
	RangeTblFunction *column = makeNode(RangeTblFunction);
	FuncExpr *call = makeFuncExpr(function, exprType(model), args, exprCollation(model),
								  InvalidOid, COERCE_EXPLICIT_CALL);

	call->funcretset = true;
	column->funcexpr = (Node *) call;
	column->funccolcount = 1;
	rte->functions = lappend(rte->functions, column);
	rte->eref->colnames = lappend(rte->eref->colnames, makeString("c"));
}

static Query *
select_from_arrays(const PxBroadcast *broadcast, int *nparams)
{
	Query *query = px_make_select();
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	Const *one =
		makeConst(INT4OID, -1, InvalidOid, sizeof(int32), Int32GetDatum(1), false, true);
	List *array = NIL;
	ListCell *lc;

	rte->rtekind = RTE_FUNCTION;
	rte->eref = makeAlias("arrays", NIL);
	rte->inFromCl = true;
	query->rtable = list_make1(rte);
	query->jointree->fromlist = list_make1(px_make_from_item(1));
	query->hasDistinctOn = broadcast->nkeys > 0;
	foreach(lc, columns_of(broadcast))
	{
		TargetEntry *output =
			add_output(query, px_make_var(1, foreach_current_index(lc) + 1, lfirst(lc)));

		array = list_make1(make_array(lfirst(lc), ++*nparams));
		add_function(rte, F_UNNEST_ANYARRAY, array, lfirst(lc));
		if (output->resno <= broadcast->nkeys)
			query->distinctClause =
				lappend(query->distinctClause, px_make_group_clause(output));
	}
	add_function(rte, F_GENERATE_SERIES_INT4_INT4,
				 list_make2(one, px_make_call(F_CARDINALITY, array)), (Node *) one);
	return query;
}

static bool
unnest_placeholders(Node *node, void *arg)
{
	Unnesting *unnesting = arg;
	PxBroadcast *broadcast;

	if (node != NULL && IsA(node, Query))
		return query_tree_walker((Query *) node, unnest_placeholders, arg,
								 QTW_EXAMINE_RTES_AFTER | QTW_IGNORE_JOINALIASES);
	if (node == NULL || !IsA(node, RangeTblEntry))
		return expression_tree_walker(node, unnest_placeholders, arg);
	broadcast = px_broadcast_at((RangeTblEntry *) node);
	if (broadcast == NULL)
		return false;
	((RangeTblEntry *) node)->subquery =
		select_from_arrays(broadcast, &unnesting->nparams);
	unnesting->broadcasts = lappend(unnesting->broadcasts, broadcast);
	return false;
}

/*
 * Has the placeholders of a closed query read arrays, which are numbered after its other
 * parameters.  Returns their PxBroadcasts, in the order of those numbers.
 */
List *
px_unnest_broadcasts(Query *closed, int nparams)
{
	Unnesting unnesting = {nparams};

	unnest_placeholders((Node *) closed, &unnesting);
	return unnesting.broadcasts;
}

static Node *
put_queries_back(Node *node, void *broadcasts)
{
	Query *query;
	ListCell *outer;

	if (node == NULL || !IsA(node, Query))
		return expression_tree_mutator(node, put_queries_back, broadcasts);
	query = query_tree_mutator((Query *) node, put_queries_back, broadcasts, 0);
	foreach(outer, query->rtable)
	{
		RangeTblEntry *rte = lfirst(outer);
		ListCell *lc;

		foreach(lc, (List *) broadcasts)
		{
			if (((PxBroadcast *) lfirst(lc))->entry == rte->eref)
				rte->subquery = ((PxBroadcast *) lfirst(lc))->query;
		}
	}
	return (Node *) query;
}

/* Returns the query as it would read those tables itself, for core to estimate. */
Query *
px_with_broadcast_queries(Query *query, const List *broadcasts)
{
	return broadcasts == NIL ? query
							 : (Query *) put_queries_back((Node *) query,
														  unconstify(List *, broadcasts));
}

/* Returns the subquery that core is to make the InitPlan of. */
Node *
px_make_broadcast_link(const PxBroadcast *broadcast)
{
	Query *query = (Query *) px_copy_keeping_erefs((Node *) broadcast->query);
	RowExpr *row = makeNode(RowExpr);
	SubLink *link = makeNode(SubLink);

	row->args = get_tlist_exprs(query->targetList, false);
	row->row_typeid = RECORDOID;
	row->row_format = COERCE_EXPLICIT_CALL;
	row->colnames = broadcast->entry->colnames;
	row->location = link->location = -1;
	query->targetList = NIL;
	add_output(query, row);
	link->subLinkType = EXPR_SUBLINK;
	link->subselect = (Node *) query;
	return (Node *) link;
}

/* The OIDs of the types of its columns. */
List *
px_broadcast_types(const PxBroadcast *broadcast)
{
	List *types = NIL;
	ListCell *lc;

	foreach(lc, columns_of(broadcast))
		types = lappend_oid(types, exprType(lfirst(lc)));
	return types;
}

/* Returns an expression for each array, given one for the result of the InitPlan. */
List *
px_broadcast_arrays(const PxBroadcast *broadcast, Expr *record)
{
	List *arrays = NIL;
	ListCell *lc;

	foreach(lc, columns_of(broadcast))
	{
		FieldSelect *array = makeNode(FieldSelect);

		array->arg = record;
		array->fieldnum = (AttrNumber) (foreach_current_index(lc) + 1);
		array->resulttype = get_array_type(exprType(lfirst(lc)));
		array->resulttypmod = -1;
		array->resultcollid = exprCollation(lfirst(lc));
		arrays = lappend(arrays, array);
	}
	return arrays;
}
