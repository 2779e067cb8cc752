/*
 * upsert.c
 *	  Plans ON CONFLICT with a conflict target, for foreign tables.
 *
 * Each shard finds the unique index itself, and runs the whole clause.  That is one
 * machine's answer only if rows that conflict lie in one partition, so the target must
 * include the partition key, as one machine's index would.
 *
 * Unless the statement goes to the shards whole, the clause is printed here and taken
 * out.  What reads neither the old row nor the proposed one is computed here, as an
 * argument.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "compat.h"
#include "deparse/parameters.h"
#include "deparse/print.h"
#include "exprs.h"
#include "fdw_private.h"
#include "foreign_tables.h"
#include "options.h"
#include "planner/upsert.h"
#include "pushdown/assumption.h"
#include "side_effects.h"

/* An upsert that is being rewritten. */
typedef struct Upsert
{
	Query *insert;
	RangeTblEntry *table;
	PxWritePlan *plan;
	PlannerGlobal *glob;	/* collects the functions that the plan depends on */
	OnConflictExpr *closed; /* the clause, less the next */
	List *computed_here;	/* the assignments whose whole value is an argument */
	List *columns;			/* the Vars that have been printed */
} Upsert;

/* Is it an INSERT with more than the bare ON CONFLICT DO NOTHING that stock sends? */
bool
px_is_upsert(const Query *query)
{
	return query->onConflict != NULL && (query->onConflict->arbiterElems != NIL ||
										 OidIsValid(query->onConflict->constraint));
}

static RangeTblEntry *
table_of(const Query *insert)
{
	return rt_fetch(insert->resultRelation, insert->rtable);
}

/* The constraint is the parent's, and the shards' may have other names. */
static void
name_columns_of_constraint(Query *insert)
{
	OnConflictExpr *clause = insert->onConflict;
	Oid index_id = get_constraint_index(clause->constraint);
	Relation index;

	if (!OidIsValid(index_id))
		ereport(ERROR,
				(errcode(ERRCODE_WRONG_OBJECT_TYPE),
				 errmsg("constraint in ON CONFLICT clause has no associated index")));
	index = index_open(index_id, AccessShareLock);
	if (index->rd_index->indisexclusion)
		px_refuse_routed(insert, "It names an exclusion constraint.");
	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
	{
		InferenceElem *column = makeNode(InferenceElem);

		column->expr =
			(Node *) px_make_table_var(insert->resultRelation, table_of(insert)->relid,
									   index->rd_index->indkey.values[i]);
		clause->arbiterElems = lappend(clause->arbiterElems, column);
	}
	index_close(index, NoLock);
	clause->constraint = InvalidOid;
}

static bool
target_has_column(const OnConflictExpr *clause, AttrNumber attno)
{
	ListCell *lc;

	foreach(lc, clause->arbiterElems)
	{
		const Var *column = (Var *) lfirst_node(InferenceElem, lc)->expr;

		if (IsA(column, Var) && column->varattno == attno && attno > 0)
			return true;
	}
	return false;
}

/* The message is core's, since one machine could have no such index. */
static void
require_partition_key(const Query *insert, Oid partitioned)
{
	Relation table = table_open(partitioned, NoLock);
	PartitionKey key = RelationGetPartitionKey(table);

	for (int i = 0; i < key->partnatts; i++)
	{
		if (key->partattrs[i] == InvalidAttrNumber ||
			!target_has_column(
				insert->onConflict,
				get_attnum(table_of(insert)->relid,
						   get_attname(partitioned, key->partattrs[i], false))))
			ereport(
				ERROR,
				(errcode(ERRCODE_INVALID_COLUMN_REFERENCE),
				 errmsg(
					 "there is no unique or exclusion constraint matching the ON CONFLICT specification"),
				 errdetail(
					 "The conflict target must include the partition key of table \"%s\".",
					 RelationGetRelationName(table))));
	}
	table_close(table, NoLock);
}

/*
 * Gives each upsert into a foreign table or a sharded one a list of columns for its
 * target, and raises the errors that one machine would.
 */
void
px_check_upserts(Query *statement)
{
	ListCell *outer;

	foreach(outer, px_writes_in(statement))
	{
		Query *insert = lfirst(outer);
		ListCell *lc;

		if (!px_is_upsert(insert) || !px_reaches_foreign_table(table_of(insert)) ||
			table_of(insert)->relkind == RELKIND_RELATION)
			continue;
		if (OidIsValid(insert->onConflict->constraint))
			name_columns_of_constraint(insert);
		foreach(lc, px_partitioned_tables_in(table_of(insert)->relid))
			require_partition_key(insert, lfirst_oid(lc));
	}
}

/* Does DO UPDATE leave these columns of the table as the proposed row has them? */
static bool
keeps_columns(const OnConflictExpr *clause, const Bitmapset *columns)
{
	ListCell *lc;

	foreach(lc, clause->onConflictSet)
	{
		const TargetEntry *assignment = lfirst(lc);

		if (bms_is_member(assignment->resno - FirstLowInvalidHeapAttributeNumber,
						  columns) &&
			!px_assigns_proposed_value(clause, assignment))
			return false;
	}
	return true;
}

/*
 * The policies for the old row and for the updated one cannot be applied on a shard.  If
 * they read only columns of the conflict target, the proposed row can stand for both.
 */
static void
apply_policies_to_proposed_row(Query *insert)
{
	ListCell *lc;

	foreach(lc, insert->withCheckOptions)
	{
		WithCheckOption *check = lfirst(lc);
		Bitmapset *read = NULL;
		ListCell *column;

		if (check->kind == WCO_VIEW_CHECK || check->kind == WCO_RLS_INSERT_CHECK)
			continue;
		foreach(column, pull_vars_of_level(check->qual, 0))
		{
			AttrNumber attno = lfirst_node(Var, column)->varattno;

			read = bms_add_member(read, attno - FirstLowInvalidHeapAttributeNumber);
			if (!target_has_column(insert->onConflict, attno) ||
				!keeps_columns(insert->onConflict, read))
				px_refuse_routed(
					insert,
					"A policy reads a column that is not in the conflict target, or that is changed.");
		}
		check->kind = WCO_RLS_INSERT_CHECK;
	}
}

/*
 * The expressions whose values no two written rows may share.  Returns NIL if rows cannot
 * be told apart here, or there is just one.
 */
static List *
identity_of_rows(const Query *insert)
{
	const OnConflictExpr *clause = insert->onConflict;
	List *identity = NIL;
	Bitmapset *read = NULL;
	ListCell *lc;

	if (clause->action != ONCONFLICT_UPDATE ||
		(insert->jointree->fromlist == NIL && !insert->hasTargetSRFs))
		return NIL;
	foreach(lc, clause->arbiterElems)
	{
		Node *key = lfirst_node(InferenceElem, lc)->expr;

		if (!OidIsValid(lookup_type_cache(exprType(key), TYPECACHE_LT_OPR)->lt_opr))
			return NIL;
		identity = lappend(identity, key);
	}
	if (clause->arbiterWhere != NULL)
		identity = lappend(identity, px_make_if((Expr *) clause->arbiterWhere,
												(Expr *) makeBoolConst(true, false),
												(Expr *) makeBoolConst(false, true)));
	pull_varattnos((Node *) identity, insert->resultRelation, &read);
	if (!keeps_columns(clause, read))
		return NIL;
	identity = (List *) expression_planner((Expr *) identity);
	ChangeVarNodes((Node *) identity, insert->resultRelation, 1, 0);
	return identity;
}

static bool
is_whole_row(const Node *node)
{
	return IsA(node, Var) && ((const Var *) node)->varattno == InvalidAttrNumber;
}

/* Makes "(t.*) IS DISTINCT FROM (excluded.*)" a test of each column. */
static Node *
expand_whole_rows(Node *node, void *arg)
{
	Oid relid = ((Upsert *) arg)->table->relid;
	const List *rows =
		node != NULL && IsA(node, DistinctExpr) ? ((DistinctExpr *) node)->args : NIL;
	List *tests = NIL;
	Relation table;
	List *columns;
	ListCell *lc;

	if (rows == NIL || !is_whole_row(linitial(rows)) || !is_whole_row(lsecond(rows)))
		return expression_tree_mutator(node, expand_whole_rows, arg);
	table = table_open(relid, NoLock);
	columns = px_columns_of(table);
	table_close(table, NoLock);
	foreach(lc, columns)
	{
		Var *left = px_make_table_var((int) linitial_node(Var, rows)->varno, relid,
									  lfirst_int(lc));
		Var *right = px_make_table_var((int) lsecond_node(Var, rows)->varno, relid,
									   lfirst_int(lc));
		Oid equality = lookup_type_cache(left->vartype, TYPECACHE_EQ_OPR)->eq_opr;

		if (!OidIsValid(equality))
			return node;
		tests = lappend(tests, px_make_test(equality, (Expr *) left, (Expr *) right,
											left->varcollid));
		NodeSetTag(llast(tests), T_DistinctExpr);
	}
	return (Node *) make_orclause(tests);
}

static bool
collect_subqueries(Node *node, void *list)
{
	if (node == NULL || !IsA(node, SubLink))
		return expression_tree_walker(node, collect_subqueries, list);
	if (!contain_volatile_functions(node))
		*(List **) list = lappend(*(List **) list, node);
	return false;
}

/*
 * Can an assigned value be computed here?  It is then computed even for a row that meets
 * no conflict, which must leave no trace.
 */
static bool
can_be_argument(Node *value)
{
	return !contain_vars_of_level(value, 0) &&
		   !(px_expression_effects(value) & PX_EFFECT_SETS) &&
		   !(contain_subplans(value) && contain_volatile_functions(value));
}

/* The executor has a domain's new value returned, and so checked. */
static void
divide_assignments(Upsert *upsert)
{
	OnConflictExpr *clause = upsert->closed;
	PxConflictPlan *plan = upsert->plan->conflict;
	ListCell *lc;

	foreach(lc, clause->onConflictSet)
	{
		TargetEntry *assignment = lfirst(lc);

		if (assignment->resjunk)
			px_refuse_routed(upsert->insert,
							 "It sets several columns from one subquery.");
		plan->assigned = lappend_int(plan->assigned, assignment->resno);
		if (can_be_argument((Node *) assignment->expr))
		{
			upsert->computed_here = lappend(upsert->computed_here, assignment);
			plan->arguments_vary |= contain_volatile_functions((Node *) assignment->expr);
			clause->onConflictSet = foreach_delete_current(clause->onConflictSet, lc);
		}
		else if (IsA(assignment->expr, CoerceToDomain))
			assignment->expr = ((CoerceToDomain *) assignment->expr)->arg;
	}
}

static void
close_clause(Upsert *upsert)
{
	PxParameters parameters = {0};
	ListCell *lc;

	/* That also inlines the SQL functions behind some operators. */
	upsert->closed = (OnConflictExpr *) eval_const_expressions(
		px_make_root(upsert->glob, upsert->insert), (Node *) upsert->insert->onConflict);
	upsert->closed->exclRelTlist = NIL;
	divide_assignments(upsert);
	collect_subqueries((Node *) upsert->closed, &parameters.operands);
	upsert->closed = (OnConflictExpr *) px_parameterize(
		expand_whole_rows((Node *) upsert->closed, upsert), &parameters);
	if (checkExprHasSubLink((Node *) upsert->closed))
		px_refuse_routed(upsert->insert,
						 "A subquery in it reads the conflicting row, or is volatile.");
	foreach(lc, parameters.args)
		px_add_argument(upsert->insert, upsert->plan, lfirst(lc));
	foreach(lc, upsert->computed_here)
		px_add_argument(upsert->insert, upsert->plan, lfirst_node(TargetEntry, lc)->expr);
}

static PxAssumptionPlan *
assumption_of_clause(const Upsert *upsert, const List *servers)
{
	PxNeeds needs = px_examine_conflict_clause(upsert->closed, upsert->insert);
	PxAssumptionPlan *assumption;
	const ListCell *lc;

	if (needs.cause != NULL)
		px_refuse_routed(
			upsert->insert,
			psprintf("It has %s, which a shard cannot be sent.", needs.cause));
	foreach(lc, servers)
	{
		if (px_reason_in_needs(&needs, lfirst_oid(lc)) != NULL)
			px_refuse_routed(
				upsert->insert,
				"It uses an extension that a server's \"extensions\" option does not name.");
	}
	px_depend_on_functions(upsert->glob, needs.functions);
	assumption = px_make_assumption(
		upsert->table->relid, &needs,
		needs.tables ? ((PxTableUse *) linitial(needs.tables))->computed : NIL);
	return assumption->conditions != NIL || assumption->uses_time_zone ? assumption
																	   : NULL;
}

/*
 * Prints a part of the clause.  Each column becomes a parameter, numbered after the
 * arguments, which the executor replaces by the column's remote name.
 */
static const char *
print_expression(Upsert *upsert, Node *expr, bool is_qualified)
{
	int narguments = list_length(upsert->plan->conflict->arguments);
	const char *sql = px_print_with_gaps(expr, narguments, &upsert->columns);
	List *names = NIL;
	ListCell *lc;

	while (list_length(names) < narguments)
		names = lappend(names, psprintf("$%d", list_length(names) + 1));
	foreach(lc, upsert->columns)
	{
		bool is_proposed =
			(int) lfirst_node(Var, lc)->varno == upsert->closed->exclRelIndex;
		const char *qualifier = is_proposed ? "excluded." : PX_TARGET_ALIAS ".";

		names = lappend(names, psprintf("%s$%d", is_qualified ? qualifier : "",
										list_length(names) + 1));
	}
	return px_replace_params(sql, names);
}

static void
append_assignment(StringInfo sql, Upsert *upsert, AttrNumber attno, const char *value)
{
	Var *column =
		px_make_table_var(upsert->insert->resultRelation, upsert->table->relid, attno);

	appendStringInfo(sql, "%s%s = %s", sql->len > 0 ? ", " : "",
					 print_expression(upsert, (Node *) column, false), value);
}

/* The shard makes an assignment's casts, and takes an argument's type from its column. */
static const char *
print_assignments(Upsert *upsert)
{
	int number = list_length(upsert->plan->conflict->arguments) -
				 list_length(upsert->computed_here);
	StringInfoData sql;
	ListCell *lc;

	initStringInfo(&sql);
	foreach(lc, upsert->closed->onConflictSet)
		append_assignment(
			&sql, upsert, lfirst_node(TargetEntry, lc)->resno,
			print_expression(
				upsert,
				strip_implicit_coercions((Node *) lfirst_node(TargetEntry, lc)->expr),
				true));
	foreach(lc, upsert->computed_here)
		append_assignment(&sql, upsert, lfirst_node(TargetEntry, lc)->resno,
						  psprintf("$%d", ++number));
	return sql.data;
}

static char *
print_clause(Upsert *upsert)
{
	const OnConflictExpr *clause = upsert->closed;
	StringInfoData sql;
	ListCell *lc;

	initStringInfo(&sql);
	foreach(lc, clause->arbiterElems)
	{
		Node *key = lfirst_node(InferenceElem, lc)->expr;

		appendStringInfo(&sql, IsA(key, Var) ? "%s%s" : "%s(%s)",
						 sql.len > 0 ? ", " : "ON CONFLICT (",
						 print_expression(upsert, key, false));
	}
	appendStringInfoChar(&sql, ')');
	if (clause->arbiterWhere != NULL)
		appendStringInfo(&sql, " WHERE %s",
						 print_expression(upsert, clause->arbiterWhere, false));
	if (clause->action == ONCONFLICT_NOTHING)
		appendStringInfoString(&sql, " DO NOTHING");
	else
		appendStringInfo(&sql, " DO UPDATE SET %s", print_assignments(upsert));
	if (clause->onConflictWhere != NULL)
		appendStringInfo(&sql, " WHERE %s",
						 print_expression(upsert, clause->onConflictWhere, true));
	return sql.data;
}

static PxWritePlan *
take_out_clause(Query *insert, const List *servers, PlannerGlobal *glob)
{
	Upsert upsert = {insert, table_of(insert), px_make_node(PxWritePlan), glob};
	PxConflictPlan *conflict = px_make_node(PxConflictPlan);
	ListCell *lc;

	Assert(!OidIsValid(insert->onConflict->constraint));
	upsert.plan->conflict = conflict;
	upsert.plan->identity = identity_of_rows(insert);
	apply_policies_to_proposed_row(insert);
	close_clause(&upsert);
	conflict->assumption = assumption_of_clause(&upsert, servers);
	conflict->sql = (Node *) makeString(print_clause(&upsert));
	foreach(lc, upsert.columns)
		conflict->columns =
			lappend_int(conflict->columns, lfirst_node(Var, lc)->varattno);
	insert->onConflict = NULL;
	return upsert.plan;
}

/*
 * Makes plain INSERTs of the upserts that px_check_upserts() has seen, if they are ours.
 */
void
px_route_upserts(Query *statement, PxRoutedWrites *routed)
{
	ListCell *lc;

	foreach(lc, px_writes_in(statement))
	{
		Query *insert = lfirst(lc);
		List *servers;

		if (px_is_upsert(insert) && px_can_route(routed, insert, &servers))
			px_note_routed(routed, insert,
						   take_out_clause(insert, servers, &routed->glob));
	}
}
