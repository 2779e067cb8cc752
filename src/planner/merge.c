/*
 * merge.c
 *	  Plans a MERGE into a sharded table.
 *
 * The join is made here like any other, by keys where that pays, and locks the target's
 * rows as that of an UPDATE does.  The statement becomes
 *
 *	  INSERT INTO target
 *	  SELECT CASE action WHEN 1 THEN new value ... END, ..., action, t.tableoid, t.ctid
 *	  FROM source LEFT JOIN target t ON ..., LATERAL (the first WHEN that applies) action
 *	  WHERE action > 0
 *
 * whose rows are the table's as they are to be, or as they were if they are to be
 * deleted.  So every expression is computed here, and only for the rows that one machine
 * would.
 *
 * The junk column "action" is a position in PxWritePlan.actions, counting from 1.  That
 * list leaves out the clauses that do nothing.  A MERGE that cannot be run in this way is
 * refused, since core has no other way to run it on a foreign table.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/prep.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "exprs.h"
#include "planner/merge.h"

#if PX_HAS_MERGE

/* A MERGE that is being rewritten. */
typedef struct Merge
{
	Query *query;
	int target;		/* the entry that is joined */
	JoinExpr *join; /* of that with the source */
	List *actions;	/* the MergeActions that do something */
	Var *action;	/* a position in those, counting from 1; or 0 */
	int depth;		/* of a mutator, in subqueries */
} Merge;

static Expr *
make_integer(int value)
{
	return (Expr *) makeConst(INT4OID, -1, InvalidOid, sizeof(int32),
							  Int32GetDatum(value), false, true);
}

/* Core has not marked the columns that the join may have made null, or not all. */
static void *
above_join(const Merge *merge, void *expr)
{
	JoinType type = merge->join->jointype;
	Relids nullable = NULL;

	if (type == JOIN_RIGHT || type == JOIN_FULL)
		nullable = bms_make_singleton(merge->target);
	if (type == JOIN_LEFT || type == JOIN_FULL)
		nullable = bms_add_members(nullable, px_entries_in(merge->join->rarg));
	return px_above_join(expr, nullable, merge->join->rtindex);
}

static Expr *
system_column(const Merge *merge, AttrNumber attno, Oid type)
{
	return above_join(merge, makeVar(merge->target, attno, type, -1, InvalidOid, 0));
}

/* The number of the first WHEN clause of that kind whose condition holds. */
static Expr *
first_action(const Merge *merge, PxMatchKind kind)
{
	const List *clauses = merge->query->mergeActionList;
	Expr *choice = make_integer(0);

	for (int i = list_length(clauses) - 1; i >= 0; i--)
	{
		MergeAction *clause = list_nth(clauses, i);
		int number = list_length(merge->actions);

		if (px_match_kind_of(clause) != kind)
			continue;
		while (number > 0 && list_nth(merge->actions, number - 1) != clause)
			number--;
		choice = clause->qual == NULL ? make_integer(number)
									  : px_make_if(above_join(merge, clause->qual),
												   make_integer(number), choice);
	}
	return choice;
}

/* As a function in FROM, the choice is made just once for each row. */
static void
add_choice_of_action(Merge *merge)
{
	Query *query = merge->query;
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	RangeTblFunction *function = makeNode(RangeTblFunction);
	Expr *has_source = (Expr *) px_merge_join_condition(query);
	Expr *for_target = first_action(merge, PX_MATCHED);

	if (has_source != NULL)
		for_target = px_make_if(above_join(merge, has_source), for_target,
								first_action(merge, PX_NOT_MATCHED_BY_SOURCE));
	function->funcexpr = (Node *) px_make_if(
		px_make_null_test(system_column(merge, SelfItemPointerAttributeNumber, TIDOID),
						  IS_NULL),
		first_action(merge, PX_NOT_MATCHED_BY_TARGET), for_target);
	function->funccolcount = 1;
	rte->rtekind = RTE_FUNCTION;
	rte->functions = list_make1(function);
	rte->eref = makeAlias("when_clause", list_make1(makeString("action")));
	rte->lateral = rte->inFromCl = true;
	query->rtable = lappend(query->rtable, rte);

	merge->action = makeVar(list_length(query->rtable), 1, INT4OID, -1, InvalidOid, 0);
	query->jointree->fromlist =
		lappend(query->jointree->fromlist, px_make_from_item(list_length(query->rtable)));
	query->jointree->quals =
		(Node *) px_make_test(Int4LessOperator, make_integer(0),
							  (Expr *) copyObject(merge->action), InvalidOid);
}

/* Returns a CASE that chooses by the row's action.  "values" has one for each action. */
static Expr *
by_action(const Merge *merge, const List *values)
{
	Expr *choice = llast(values);

	Assert(list_length(values) == list_length(merge->actions));
	for (int number = list_length(values) - 1; number > 0; number--)
	{
		Var *action = copyObject(merge->action);

		action->varlevelsup = merge->depth;
		choice = px_make_if(px_make_test(Int4EqualOperator, (Expr *) action,
										 make_integer(number), InvalidOid),
							list_nth(values, number - 1), choice);
	}
	return choice;
}

/* A domain may refuse the null of a column that an INSERT leaves out. */
static Expr *
new_value(const Merge *merge, const MergeAction *action, Form_pg_attribute column)
{
	TargetEntry *given = get_tle_by_resno(action->targetList, column->attnum);
	int32 typmod = column->atttypmod;
	Oid base = getBaseTypeAndTypmod(column->atttypid, &typmod);

	if (given != NULL)
		return above_join(merge, given->expr);
	if (action->commandType != CMD_INSERT)
		return above_join(
			merge, px_make_table_var(merge->target, column->attrelid, column->attnum));
	return (Expr *) coerce_to_domain(
		(Node *) makeNullConst(base, typmod, column->attcollation), base, typmod,
		column->atttypid, COERCION_IMPLICIT, COERCE_IMPLICIT_CAST, -1, false);
}

static List *
new_row(const Merge *merge)
{
	Relation table =
		table_open(rt_fetch(merge->target, merge->query->rtable)->relid, NoLock);
	List *row = NIL;

	for (int i = 0; i < RelationGetNumberOfAttributes(table); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), i);
		List *values = NIL;
		ListCell *lc;

		if (column->attisdropped || column->attgenerated)
			continue;
		foreach(lc, merge->actions)
			values = lappend(values, new_value(merge, lfirst(lc), column));
		row = lappend(row, makeTargetEntry(by_action(merge, values), column->attnum,
										   pstrdup(NameStr(column->attname)), false));
	}
	table_close(table, NoLock);
	return row;
}

/* Replaces each call of merge_action(). */
static Node *
name_actions(Node *node, void *arg)
{
	Merge *merge = arg;
	List *names = NIL;
	ListCell *lc;

	if (node != NULL && IsA(node, Query))
	{
		Merge within = *merge;

		within.depth++;
		return (Node *) query_tree_mutator((Query *) node, name_actions, &within, 0);
	}
	if (node == NULL || !px_is_merge_action_call(node))
		return expression_tree_mutator(node, name_actions, arg);
	foreach(lc, merge->actions)
	{
		CmdType command = lfirst_node(MergeAction, lc)->commandType;
		const char *name = command == CMD_INSERT   ? "INSERT"
						   : command == CMD_UPDATE ? "UPDATE"
												   : "DELETE";

		names = lappend(names, makeConst(TEXTOID, -1, exprCollation(node), -1,
										 CStringGetTextDatum(name), false, false));
	}
	return (Node *) by_action(merge, names);
}

static PxActionPlan *
describe_action(const Query *query, const MergeAction *action)
{
	PxActionPlan *plan = px_make_node(PxActionPlan);
	ListCell *lc;

	plan->operation = action->commandType;
	foreach(lc, action->commandType == CMD_UPDATE ? action->targetList : NIL)
	{
		if (lfirst_node(TargetEntry, lc)->resjunk)
			px_refuse_routed(query, "It sets several columns from one subquery.");
		plan->assigned = lappend_int(plan->assigned, lfirst_node(TargetEntry, lc)->resno);
	}
	return plan;
}

/* RETURNING reads the INSERT's table, and not the rows that were joined. */
static void
insert_into_copy_of_target(Merge *merge)
{
	Query *query = merge->query;
	RangeTblEntry *joined = rt_fetch(merge->target, query->rtable);
	RangeTblEntry *rte = copyObject(joined);

	rte->inh = false;
	px_copy_privileges(query, rte, joined);
	query->rtable = lappend(query->rtable, rte);
	query->resultRelation = list_length(query->rtable);
	query->commandType = CMD_INSERT;
	query->returningList = copyObject(query->returningList);
	ChangeVarNodes((Node *) query->returningList, merge->target, query->resultRelation,
				   0);
	query->returningList =
		(List *) name_actions(above_join(merge, query->returningList), merge);
	px_forget_merge(query);
}

static PxWritePlan *
rewrite_merge(Query *query)
{
	Merge merge = {query, query->resultRelation};
	PxWritePlan *plan = px_make_node(PxWritePlan);
	bool changes_rows = false;
	ListCell *lc;

	if (query->withCheckOptions != NIL ||
		rt_fetch(merge.target, query->rtable)->securityQuals != NIL)
		px_refuse_routed(
			query,
			"The table has policies, or is written through a view that checks or hides rows.");
	foreach(lc, query->mergeActionList)
	{
		MergeAction *action = lfirst(lc);

		if (action->commandType == CMD_NOTHING)
			continue;
		merge.actions = lappend(merge.actions, action);
		plan->actions = lappend(plan->actions, describe_action(query, action));
		changes_rows |= action->commandType != CMD_INSERT;
	}
	if (merge.actions == NIL)
		px_refuse_routed(query, "All of its clauses do nothing.");

	transform_MERGE_to_join(query);
	merge.join = linitial_node(JoinExpr, query->jointree->fromlist);
	add_choice_of_action(&merge);
	query->targetList = new_row(&merge);
	px_add_junk(query, (Expr *) merge.action, PX_ACTION_COLUMN);
	if (changes_rows)
	{
		px_add_junk(query, system_column(&merge, TableOidAttributeNumber, OIDOID),
					PX_TABLE_COLUMN);
		px_add_junk(query, system_column(&merge, SelfItemPointerAttributeNumber, TIDOID),
					"ctid");
	}
	insert_into_copy_of_target(&merge);
	return plan;
}

#endif /* PX_HAS_MERGE */

/* Makes INSERTs of the statement's MERGEs into tables that are ours. */
void
px_route_merges(Query *statement, PxRoutedWrites *routed)
{
#if PX_HAS_MERGE
	ListCell *lc;

	foreach(lc, px_writes_in(statement))
	{
		Query *write = lfirst(lc);

		if (px_is_merge(write) && px_can_route(routed, write, &(List *){NIL}))
			px_note_routed(routed, write, rewrite_merge(write));
	}
#endif
}
