/*
 * whole_write.c
 *	  What it takes to send a statement that writes as it is.
 *
 * No ModifyTable is run for it here, so its tables must have nothing that one would do:
 * triggers, generated columns, or a bound that a new row could break.  An INSERT is not
 * routed, so it must be known beforehand which partition takes its rows.  Either their
 * key is one value, or it comes from the key of a table that has the same bounds.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "foreign/fdwapi.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "compat.h"
#include "deparse/stock.h"
#include "exprs.h"
#include "foreign_tables.h"
#include "options.h"
#include "pushdown/whole_write.h"
#include "side_effects.h"

static RangeTblEntry *
target_of(const Query *write)
{
	return rt_fetch(write->resultRelation, write->rtable);
}

static bool
needs_modify_table(Relation table)
{
	const TupleConstr *constraints = RelationGetDescr(table)->constr;

	for (int i = 0; constraints != NULL && i < RelationGetNumberOfAttributes(table); i++)
	{
		if (TupleDescAttr(RelationGetDescr(table), i)->attgenerated)
			return true;
	}
	return table->trigdesc != NULL;
}

/* Stock gives a value for every column, so no remote default applies. */
static bool
assign_all_columns(Query *insert, Relation table)
{
	List *assignments = NIL;

	for (int i = 0; i < RelationGetNumberOfAttributes(table); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), i);
		TargetEntry *given = get_tle_by_resno(insert->targetList, column->attnum);

		if (column->attisdropped)
			continue;
		if (given == NULL && getBaseType(column->atttypid) != column->atttypid)
			return false;
		if (given == NULL)
			given = makeTargetEntry(
				(Expr *) makeNullConst(column->atttypid, column->atttypmod,
									   column->attcollation),
				column->attnum, pstrdup(NameStr(column->attname)), false);
		assignments = lappend(assignments, given);
	}
	insert->targetList = assignments;
	return true;
}

/*
 * The origin of a value that is inserted, in a statement whose WITH queries it may read.
 */
static PxOrigin
origin_of_value(Query *statement, Query *insert, AttrNumber attno)
{
	return px_origin_of(insert, get_tle_by_resno(insert->targetList, attno),
						insert != statement ? list_make1(statement) : NIL);
}

/*
 * Lets the target be pruned like a table that is read: by its key's value, or by its
 * source.
 */
static bool
equate_key(PxPushdown *pushdown, Query *statement, Query *insert, Relation table)
{
	PartitionKey key = RelationGetPartitionKey(table);

	for (int i = 0; key != NULL && i < key->partnatts; i++)
	{
		PxColumn column = {target_of(insert)->eref, key->partattrs[i]};
		PxOrigin origin;
		Var *var;

		if (column.attno == InvalidAttrNumber)
			return false;
		origin = origin_of_value(statement, insert, column.attno);
		var = px_make_table_var(insert->resultRelation, RelationGetRelid(table),
								column.attno);
		if (!origin.is_exact || !px_equal_means_identical((Node *) var))
			return false;
		if (origin.table != NULL)
			px_add_equality(
				pushdown->equalities, column,
				px_column_of(
					insert,
					(Var *) get_tle_by_resno(insert->targetList, column.attno)->expr));
		else if (px_is_value(origin.expr))
			px_add_restriction(
				pushdown->equalities, column,
				px_make_test(lookup_type_cache(var->vartype, TYPECACHE_EQ_OPR)->eq_opr,
							 (Expr *) var, (Expr *) origin.expr, key->partcollation[i]));
		else
			return false;
	}
	return true;
}

static bool
prepare_write(PxPushdown *pushdown, Query *statement, Query *write)
{
	const RangeTblEntry *target = target_of(write);
	Relation table;
	bool can_send;

	/* An INSERT with junk columns stands for a MERGE. */
	if (px_is_merge(write) || !px_reaches_foreign_table(target) ||
		(write->commandType == CMD_INSERT && write->targetList != NIL &&
		 llast_node(TargetEntry, write->targetList)->resjunk))
		return false;
	table = table_open(target->relid, NoLock);
	can_send = !needs_modify_table(table);
	if (can_send && write->commandType == CMD_INSERT)
		can_send = !has_superclass(target->relid) && assign_all_columns(write, table) &&
				   equate_key(pushdown, statement, write, table);
	table_close(table, NoLock);
	return can_send;
}

/*
 * Is it an UPDATE or DELETE that planner/table_scan.c can send to each partition, with
 * nothing to be checked?  If so, it has no subtrees.
 */
bool
px_is_direct_write(const Query *statement)
{
	Relids target;
	ListCell *lc;

	if ((statement->commandType != CMD_UPDATE && statement->commandType != CMD_DELETE) ||
		statement->cteList != NIL || target_of(statement)->securityQuals != NIL ||
		bms_membership(px_entries_in((Node *) statement->jointree)) != BMS_SINGLETON)
		return false;
	target = bms_make_singleton(statement->resultRelation);
	foreach(lc, statement->targetList)
	{
		Node *value = (Node *) lfirst_node(TargetEntry, lc)->expr;

		if (!px_reads_clock(value) && !px_stock_would_send(value, target, InvalidOid))
			return false;
	}
	return px_stock_would_send(statement->jointree->quals, target, InvalidOid);
}

/* Rows that come from here are routed, and not printed. */
static bool
inserts_local_rows(const Query *statement)
{
	ListCell *lc;

	foreach(lc, statement->commandType == CMD_INSERT ? statement->rtable : NIL)
	{
		if (lfirst_node(RangeTblEntry, lc)->rtekind == RTE_VALUES)
			return true;
	}
	return statement->onConflict != NULL && statement->jointree->fromlist == NIL;
}

/*
 * Readies the statement's writes to be sent whole, or returns false if they cannot be.
 * Either way it may be changed, but still means the same.
 */
bool
px_prepare_writes(PxPushdown *pushdown, Query *statement)
{
	ListCell *lc;

	if (px_is_direct_write(statement) || inserts_local_rows(statement))
		return false;
	foreach(lc, px_writes_in(statement))
	{
		if (!prepare_write(pushdown, statement, lfirst(lc)))
			return false;
	}
	return true;
}

static int
position_of(const PxSubtree *subtree, const RangeTblEntry *rte)
{
	int position = 0;

	while (((PxPartitions *) list_nth(subtree->tables, position))->entry != rte->eref)
		position++;
	return position;
}

static List *
assignments_of(const Query *write)
{
	if (write->onConflict != NULL)
		return write->onConflict->onConflictSet;
	return write->commandType == CMD_UPDATE ? write->targetList : NIL;
}

/* Might the write take a row outside the bounds of the table, or of its inheritance? */
static bool
sets_bound(const Query *update, Relation leaf)
{
	const TupleConstr *constraints = RelationGetDescr(leaf)->constr;
	Bitmapset *read = NULL;
	ListCell *lc;

	if (!leaf->rd_rel->relispartition)
		return constraints != NULL && constraints->num_check > 0 &&
			   has_superclass(RelationGetRelid(leaf));
	pull_varattnos((Node *) RelationGetPartitionQual(leaf), 1, &read);
	foreach(lc, assignments_of(update))
	{
		char *name = get_attname(target_of(update)->relid,
								 lfirst_node(TargetEntry, lc)->resno, false);

		if (bms_is_member(get_attnum(RelationGetRelid(leaf), name) -
							  FirstLowInvalidHeapAttributeNumber,
						  read))
			return true;
	}
	return bms_is_member(InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber, read);
}

/*
 * The leaf of an INSERT must not be a partition of a partition, which has a further key.
 */
static bool
leaf_takes(const Query *write, const PxPartitions *target, const PxLeafTable *leaf)
{
	Relation table = table_open(leaf->rte->relid, NoLock);
	bool takes = !needs_modify_table(table) &&
				 !px_declaration_of(leaf->rte->relid).renames_columns &&
				 (GetFdwRoutineForRelation(table, false)->IsForeignRelUpdatable(table) &
				  (1 << write->commandType)) &&
				 !(assignments_of(write) != NIL && sets_bound(write, table)) &&
				 !(write->commandType == CMD_INSERT && leaf->rel != target->rel &&
				   leaf->rel != target->rel->part_rels[leaf->slot]);

	table_close(table, NoLock);
	return takes;
}

/*
 * Pruning has left each member one partition of the target, but that proves nothing
 * unless the key is sure to be in some partition.  It is if it comes from a table with
 * the same bounds, or if pruning has gone by its very value.
 */
static bool
rows_have_a_partition(const PxSubtree *subtree, Query *insert, const PxPartitions *target)
{
	ListCell *lc;

	foreach(lc, target->key)
	{
		PxOrigin origin =
			origin_of_value(subtree->query, insert, (AttrNumber) lfirst_int(lc));
		const PxPartitions *source;

		if (origin.table == NULL)
		{
			if (!(IsA(origin.expr, Const) && enable_partition_pruning) &&
				!subtree->placement.needs_choice)
				return false;
			continue;
		}
		source = list_nth(subtree->tables, position_of(subtree, origin.table));
		if (list_length(target->key) > 1 || !px_have_same_bounds(source, target) ||
			linitial_int(source->key) != ((Var *) origin.expr)->varattno)
			return false;
	}
	return target->key != NIL || target->rel->part_scheme == NULL;
}

/* Can the subtree's members do all of its writes, each on one table? */
bool
px_writes_fit(const PxSubtree *subtree)
{
	ListCell *outer;

	Assert(subtree->writes);
	foreach(outer, px_writes_in(subtree->query))
	{
		Query *write = lfirst(outer);
		int position = position_of(subtree, target_of(write));
		const PxPartitions *target = list_nth(subtree->tables, position);
		ListCell *lc;

		if (write->commandType == CMD_INSERT &&
			!rows_have_a_partition(subtree, write, target))
			return false;
		foreach(lc, subtree->placement.members)
		{
			const List *leaves = list_nth(((PxMember *) lfirst(lc))->leaves, position);

			if (list_length(leaves) != 1 || !leaf_takes(write, target, linitial(leaves)))
				return false;
		}
	}
	return true;
}
