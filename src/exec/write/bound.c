/*
 * bound.c
 *	  Keeps a row out of a foreign partition that it does not belong to.
 *
 * Core leaves a foreign table's constraints to its server, and a shard seldom knows the
 * bounds of its partition.  Yet pruning trusts them, so a row that is written outside
 * them is never found again by its key.  The CHECK constraints of an inheritance child
 * are trusted in the same way, and serve as its bound.
 *
 * An UPDATE that is sent as one statement is made to return the columns of the bound. The
 * error then rolls it back on the shard.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "optimizer/appendinfo.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/partcache.h"
#include "utils/rel.h"

#include "exclude.h"
#include "exec/write/bound.h"
#include "fdw/handler.h"
#include "fdw/private.h"
#include "remote/row.h"

/*
 * The conditions that the table's rows must not fail, with 1 for its varno; NIL if
 * none.
 */
static List *
bound_of(Relation table)
{
	const TupleConstr *constraints = RelationGetDescr(table)->constr;
	List *bound = NIL;

	if (px_is_left_to_stock(RelationGetRelid(table)))
		return NIL;
	if (table->rd_rel->relispartition)
		return RelationGetPartitionQual(table);
	if (constraints == NULL || constraints->num_check == 0 ||
		!has_superclass(RelationGetRelid(table)))
		return NIL;
	for (int i = 0; i < constraints->num_check; i++)
	{
		Node *check = stringToNode(constraints->check[i].ccbin);

		if (constraints->check[i].ccvalid && !contain_mutable_functions(check))
			bound = lappend(bound, check);
	}
	return bound;
}

/* The columns are in the form that pull_varattnos() gives. */
static bool
reads_any(const List *bound, const Bitmapset *columns)
{
	Bitmapset *read = NULL;

	pull_varattnos((Node *) bound, 1, &read);
	return bms_overlap(read, columns) ||
		   bms_is_member(InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber, read);
}

/*
 * To be called when a write to a foreign table begins.  A row that core has routed there
 * needs no test, nor one whose key is not set, unless a trigger could change it.
 */
void
px_prepare_bound(ResultRelInfo *table, CmdType operation, EState *estate)
{
	const TriggerDesc *triggers = table->ri_TrigDesc;
	List *bound;

	if (operation == CMD_DELETE ||
		(operation == CMD_INSERT && table->ri_RootResultRelInfo != NULL &&
		 !(triggers != NULL && triggers->trig_insert_before_row)))
		return;
	bound = bound_of(table->ri_RelationDesc);
	if (bound != NIL && (operation == CMD_INSERT ||
						 (triggers != NULL && triggers->trig_update_before_row) ||
						 reads_any(bound, ExecGetUpdatedCols(table, estate))))
		table->ri_PartitionCheckExpr = ExecPrepareCheck(bound, estate);
}

/* Raises an error unless the row may be written to the table. */
void
px_check_bound(ResultRelInfo *table, TupleTableSlot *row, EState *estate)
{
	if (table->ri_PartitionCheckExpr != NULL &&
		!ExecPartitionCheck(table, row, estate, false))
		ereport(
			ERROR,
			(errcode(ERRCODE_CHECK_VIOLATION),
			 errmsg("new row for foreign table \"%s\" violates its partition constraint",
					RelationGetRelationName(table->ri_RelationDesc)),
			 errhint(
				 "Insert rows through the parent table. To move a row to another partition, delete it and insert it again."),
			 errtable(table->ri_RelationDesc)));
}

/* The bound's columns as a RETURNING list, if the UPDATE sets any of them. */
static List *
columns_to_return(PlannerInfo *root, Index relid)
{
	Relation table = table_open(planner_rt_fetch(relid, root)->relid, NoLock);
	List *bound = bound_of(table);
	List *values;
	List *attrs;

	table_close(table, NoLock);
	get_translated_update_targetlist(root, relid, &values, &attrs);
	if (!reads_any(bound, px_column_set(attrs)))
		return NIL;
	ChangeVarNodes((Node *) bound, 1, (int) relid, 0);
	return add_to_flat_tlist(NIL, pull_var_clause((Node *) bound, 0));
}

/* PlanDirectModify. */
bool
px_plan_direct_write(PlannerInfo *root, ModifyTable *plan, Index relid, int index)
{
	List *columns = plan->operation == CMD_UPDATE ? columns_to_return(root, relid) : NIL;
	ModifyTable shown = *plan;

	if (columns != NIL)
	{
		if (plan->returningLists != NIL)
			columns = list_concat_copy(list_nth(plan->returningLists, index), columns);
		shown.returningLists = NIL;
		while (list_length(shown.returningLists) <= index)
			shown.returningLists = lappend(shown.returningLists, columns);
	}
	return px_stock_routine()->PlanDirectModify(root, &shown, relid, index);
}
