/*
 * targets.c
 *	  Describes the tables that a statement may write to.
 *
 * Their catalog rows are read without a lock, since stock locks a partition only when a
 * row comes to it.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "foreign/fdwapi.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "exclude.h"
#include "fdw/handler.h"
#include "planner/analyze/targets.h"
#include "remote/owner.h"

static List *
catalog_rows(Relation catalog, Oid index, AttrNumber column, Oid table)
{
	List *rows = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(table));
	scan = systable_beginscan(catalog, index, true, NULL, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		rows = lappend(rows, heap_copytuple(tuple));
	systable_endscan(scan);
	return rows;
}

static void
add_expression(PxTargets *targets, Relation catalog, HeapTuple row, AttrNumber column)
{
	bool isnull;
	Datum tree = heap_getattr(row, column, RelationGetDescr(catalog), &isnull);

	if (!isnull)
		targets->expressions =
			lappend(targets->expressions, stringToNode(TextDatumGetCString(tree)));
}

static bits8
kind_of_trigger(HeapTuple row)
{
	int type = ((Form_pg_trigger) GETSTRUCT(row))->tgtype;

	if (!heap_attisnull(row, Anum_pg_trigger_tgoldtable, NULL) ||
		!heap_attisnull(row, Anum_pg_trigger_tgnewtable, NULL))
		return PX_WITH_TRANSITION_TABLE;
	if (TRIGGER_FOR_AFTER(type))
		return TRIGGER_FOR_ROW(type) ? PX_AFTER_ROW : PX_AFTER_STATEMENT;
	return TRIGGER_FOR_ROW(type) ? PX_BEFORE_ROW : PX_BEFORE_STATEMENT;
}

/* Returns the kinds that the table has for those events. */
static bits8
add_triggers(PxTargets *targets, Oid table, int events)
{
	Relation catalog = table_open(TriggerRelationId, AccessShareLock);
	bits8 kinds = 0;
	ListCell *lc;

	foreach(lc, catalog_rows(catalog, TriggerRelidNameIndexId, Anum_pg_trigger_tgrelid,
							 table))
	{
		HeapTuple row = lfirst(lc);

		if (!(((Form_pg_trigger) GETSTRUCT(row))->tgtype & events))
			continue;
		kinds |= kind_of_trigger(row);
		add_expression(targets, catalog, row, Anum_pg_trigger_tgqual);
	}
	table_close(catalog, AccessShareLock);
	targets->triggers |= kinds;
	return kinds;
}

static void
add_checks(PxTargets *targets, Oid table)
{
	Relation catalog = table_open(ConstraintRelationId, AccessShareLock);
	ListCell *lc;

	foreach(lc, catalog_rows(catalog, ConstraintRelidTypidNameIndexId,
							 Anum_pg_constraint_conrelid, table))
		add_expression(targets, catalog, lfirst(lc), Anum_pg_constraint_conbin);
	table_close(catalog, AccessShareLock);
}

static void
add_foreign_table(PxTargets *targets, Oid table, bits8 triggers)
{
	Oid server = GetForeignServerIdByRelId(table);

	if (!list_member_oid(targets->servers, server))
	{
		bool is_postgres = px_is_postgres_fdw(server);
		bool is_ours = is_postgres && px_handles_server(server);

		targets->servers = lappend_oid(targets->servers, server);
		targets->has_other_wrapper |= !is_postgres;
		targets->has_ours |= is_ours;
		targets->has_others |= !is_ours;
	}
	targets->foreign_triggers |= triggers;
	targets->has_excluded |= px_table_is_excluded(table);
}

static void
add_table(PxTargets *targets, Oid table, int events)
{
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(table));
	const FormData_pg_class *form;
	bits8 triggers;

	if (!HeapTupleIsValid(tuple))
		return;
	form = (Form_pg_class) GETSTRUCT(tuple);
	triggers = form->relhastriggers ? add_triggers(targets, table, events) : 0;
	if (form->relkind == RELKIND_FOREIGN_TABLE)
		add_foreign_table(targets, table, triggers);
	else if (form->relkind != RELKIND_PARTITIONED_TABLE)
	{
		targets->has_others = true;
		if (form->relchecks > 0)
			add_checks(targets, table);
	}
	heap_freetuple(tuple);
}

/* Only the triggers for those events count. */
PxTargets
px_describe_targets(List *tables, int events)
{
	PxTargets targets = {.tables = tables};
	ListCell *lc;

	foreach(lc, tables)
		add_table(&targets, lfirst_oid(lc), events);
	return targets;
}

/* The table, and any partitions that a row may be routed to. */
List *
px_with_partitions(Oid table)
{
	return get_rel_relkind(table) == RELKIND_PARTITIONED_TABLE
			   ? find_all_inheritors(table, NoLock, NULL)
			   : list_make1_oid(table);
}

/* The OID of a range table entry's table. */
Oid
px_table_at(const PlannedStmt *statement, Index index)
{
	return rt_fetch(index, statement->rtable)->relid;
}

/* The OIDs of all that the node may write to. */
List *
px_tables_of_writer(const PlannedStmt *statement, const ModifyTable *plan)
{
	Oid root = px_table_at(statement, plan->rootRelation > 0 ? plan->rootRelation
															 : plan->nominalRelation);
	List *tables = NIL;
	ListCell *lc;

	if (get_rel_relkind(root) == RELKIND_PARTITIONED_TABLE &&
		plan->operation != CMD_DELETE &&
		(plan->operation != CMD_UPDATE || plan->partColsUpdated))
		return px_with_partitions(root);
	foreach(lc, plan->resultRelations)
		tables = lappend_oid(tables, px_table_at(statement, lfirst_int(lc)));

	/* An inheritance parent that is scanned is among them already. */
	return list_append_unique_oid(tables, root);
}
