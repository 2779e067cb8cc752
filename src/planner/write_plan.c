/*
 * write_plan.c
 *	  Puts in the PxWrite nodes, and has core plan an upsert or a MERGE as an INSERT.
 *
 * Nothing empties a batched scan's cache when its own statement writes. So a batched scan
 * on a server that is written to must be "sealed": beneath a node that reads all of its
 * input, and only once, with no write in between.
 */
#include "postgres.h"

#include "access/table.h"
#include "executor/executor.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "partitioning/partdesc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "foreign_tables.h"
#include "handler.h"
#include "planner/plan_tree.h"
#include "planner/write_effects.h"
#include "planner/write_plan.h"
#include "remote/owner.h"
#include "settings.h"

/*
 * ------------------------------------------------------------
 * What upserts and MERGE share: core plans either as a plain INSERT.
 *
 * It refuses both for a foreign table, but only in planning.  As an INSERT it routes the
 * rows, computes their generated columns and projects RETURNING, and a PxWritePlan tells
 * the executor the rest.  What that needs of each row goes in junk columns, one of which
 * only says whose plan it is.
 *
 * Any table that core or another wrapper writes to would get just that INSERT.  So every
 * partition must be one of ours.
 * ------------------------------------------------------------
 */

#define PLAN_COLUMN "pxrescan write %d"
#define ARGUMENT_COLUMN "pxrescan argument %d"

/* Adds the table to one list, and any partitions to both. */
static void
collect_tables(Oid relid, List **partitioned, List **leaves)
{
	Relation table;
	PartitionDesc partitions;
	List *children = NIL;
	ListCell *lc;

	if (get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE)
	{
		*leaves = lappend_oid(*leaves, relid);
		return;
	}
	*partitioned = lappend_oid(*partitioned, relid);
	table = table_open(relid, RowExclusiveLock);
	partitions = RelationGetPartitionDesc(table, true);
	for (int i = 0; i < partitions->nparts; i++)
		children = lappend_oid(children, partitions->oids[i]);
	table_close(table, NoLock);
	foreach(lc, children)
		collect_tables(lfirst_oid(lc), partitioned, leaves);
}

/*
 * The table if it is partitioned, and any of its partitions that are.  They are locked.
 */
List *
px_partitioned_tables_in(Oid root)
{
	List *partitioned = NIL;

	collect_tables(root, &partitioned, &(List *){NIL});
	return partitioned;
}

static Oid
table_of(const Query *write)
{
	return rt_fetch(write->resultRelation, write->rtable)->relid;
}

/* Raises the error that refuses an upsert or a MERGE.  The reason is a sentence. */
void
px_refuse_routed(const Query *write, const char *reason)
{
	ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot run this %s on table \"%s\"",
						   write->onConflict != NULL ? "ON CONFLICT" : "MERGE",
						   get_rel_name(table_of(write))),
					errdetail_internal("%s", reason)));
}

static bool
names_old_or_new(Node *node, void *arg)
{
	if (node != NULL && IsA(node, Query))
		return query_tree_walker((Query *) node, names_old_or_new, arg, 0);
	return node != NULL &&
		   (IsA(node, Var) ? px_names_old_or_new((Var *) node)
						   : expression_tree_walker(node, names_old_or_new, arg));
}

/*
 * Lists the servers of the write's table, or raises an error.  Returns false if it is to
 * be left to core, which can run a MERGE that has no foreign partition left after
 * pruning.
 */
bool
px_can_route(PxRoutedWrites *routed, const Query *write, List **servers)
{
	List *leaves = NIL;
	Oid stranger = InvalidOid;
	ListCell *lc;

	*servers = NIL;
	if (!px_reaches_foreign_table(rt_fetch(write->resultRelation, write->rtable)))
		return false;
	collect_tables(table_of(write), &routed->glob.relationOids, &leaves);
	foreach(lc, leaves)
	{
		Oid leaf = lfirst_oid(lc);
		Oid server =
			get_rel_relkind(leaf) == RELKIND_FOREIGN_TABLE && !px_table_is_excluded(leaf)
				? GetForeignServerIdByRelId(leaf)
				: InvalidOid;

		if (list_member_oid(*servers, server))
			continue;
		if (OidIsValid(server) && px_is_postgres_fdw(server) && px_handles_server(server))
			*servers = lappend_oid(*servers, server);
		else
			stranger = leaf;
	}
	if (*servers == NIL || (OidIsValid(stranger) && px_is_merge(write)))
		return false;
	if (OidIsValid(stranger))
		px_refuse_routed(
			write, psprintf("Partition \"%s\" is local, or is not handled by pxrescan.",
							get_rel_name(stranger)));
	if (names_old_or_new((Node *) write->returningList, NULL))
		px_refuse_routed(write, "RETURNING names OLD or NEW.");
	return true;
}

/* Has the INSERT's input carry the expression. */
void
px_add_junk(Query *insert, Expr *expr, const char *name)
{
	int last = insert->targetList != NIL
				   ? llast_node(TargetEntry, insert->targetList)->resno
				   : 0;

	insert->targetList =
		lappend(insert->targetList,
				makeTargetEntry(expr, (AttrNumber) (last + 1), pstrdup(name), true));
}

/* The same for the next argument of the plan's ON CONFLICT. */
void
px_add_argument(Query *insert, PxWritePlan *plan, Expr *expr)
{
	plan->conflict->arguments = lappend_int(plan->conflict->arguments, 0);
	px_add_junk(insert, expr,
				psprintf(ARGUMENT_COLUMN, list_length(plan->conflict->arguments)));
}

/* Records that the INSERT is to be run by that plan. */
void
px_note_routed(PxRoutedWrites *routed, Query *insert, PxWritePlan *plan)
{
	Assert(insert->commandType == CMD_INSERT && insert->onConflict == NULL);
	Assert(px_is_routed_write(plan));
	routed->plans = lappend(routed->plans, plan);
	px_add_junk(insert, (Expr *) makeBoolConst(false, true),
				psprintf(PLAN_COLUMN, list_length(routed->plans)));
}

static void
find_columns(PxWritePlan *plan, List *columns)
{
	AttrNumber ctid = ExecFindJunkAttributeInTlist(columns, "ctid");
	ListCell *lc;

	foreach(lc, plan->conflict != NULL ? plan->conflict->arguments : NIL)
		lfirst_int(lc) = ExecFindJunkAttributeInTlist(
			columns, psprintf(ARGUMENT_COLUMN, foreach_current_index(lc) + 1));
	if (AttributeNumberIsValid(ctid))
		plan->identity = list_make2(
			makeVar(OUTER_VAR, ExecFindJunkAttributeInTlist(columns, PX_TABLE_COLUMN),
					OIDOID, -1, InvalidOid, 0),
			makeVar(OUTER_VAR, ctid, TIDOID, -1, InvalidOid, 0));
}

/* The completed plan for a finished ModifyTable, or NULL unless it is such an INSERT. */
static PxWritePlan *
routed_plan_of(const PxRoutedWrites *routed, const ModifyTable *writer)
{
	List *columns = outerPlan(writer)->targetlist;
	ListCell *lc;

	foreach(lc, routed->plans)
	{
		if (!AttributeNumberIsValid(ExecFindJunkAttributeInTlist(
				columns, psprintf(PLAN_COLUMN, foreach_current_index(lc) + 1))))
			continue;
		find_columns(lfirst(lc), columns);
		return lfirst(lc);
	}
	return NULL;
}

/*
 * ------------------------------------------------------------
 * Puts in the PxWrite nodes, and finds where keys are safe from the statement's own
 * writes.
 * ------------------------------------------------------------
 */

static int
last_id_within(Plan *plan)
{
	int last;
	ListCell *lc;

	if (plan == NULL)
		return 0;
	check_stack_depth();
	last = plan->plan_node_id;
	foreach(lc, px_child_links(plan))
	{
		int id = last_id_within(*(Plan **) lfirst(lc));

		last = Max(last, id);
	}
	return last;
}

/* Without a foreign scan, we have not met the planner's counter. */
static int
next_node_id(const PxPlannerState *planning, const PlannedStmt *statement)
{
	int last = 0;
	ListCell *lc;

	if (px_has_scans(planning) || px_stock_servers(planning) != NIL)
		return px_next_plan_node_id(planning);
	foreach(lc, lappend(list_copy(statement->subplans), statement->planTree))
	{
		int id = last_id_within(lfirst(lc));

		last = Max(last, id);
	}
	return last + 1;
}

static bool
may_move_rows(const PxWriteReport *report)
{
	const ModifyTable *writer = report->writer;

	return writer->operation == CMD_UPDATE && writer->partColsUpdated &&
		   report->servers != NIL &&
		   bms_num_members(writer->fdwDirectModifyPlans) <
			   list_length(writer->resultRelations);
}

/* Returns NULL if the ModifyTable needs no node. */
static PxWritePlan *
plan_for_writer(const PxWriteReport *report, const PxRoutedWrites *routed)
{
	PxWritePlan *plan = routed_plan_of(routed, report->writer);
	bool has_reason = px_explain_skipped && report->reason != NULL;

	if (plan == NULL && !report->is_deferred && !has_reason && !may_move_rows(report))
		return NULL;
	if (plan == NULL)
		plan = px_make_node(PxWritePlan);
	plan->is_deferred = report->is_deferred;
	plan->reads_all_first = report->reads_all_first;
	plan->reason = has_reason ? (Node *) makeString(pstrdup(report->reason)) : NULL;
	return plan;
}

/* To be called last, with the reports of px_examine_writes(). */
void
px_finish_writes(const PxPlannerState *planning, PlannedStmt *statement,
				 const List *writes, const PxRoutedWrites *routed)
{
	const ListCell *lc;

	statement->relationOids =
		list_concat(statement->relationOids, routed->glob.relationOids);
	statement->invalItems = list_concat(statement->invalItems, routed->glob.invalItems);
	foreach(lc, writes)
	{
		const PxWriteReport *report = lfirst(lc);
		Plan *writer = &report->writer->plan;
		PxWritePlan *plan = plan_for_writer(report, routed);

		/* A trigger that is added to a partition, or dropped, must discard the plan. */
		statement->relationOids = list_concat(statement->relationOids, report->tables);
		if (report->servers != NIL && px_may_handle_servers())
			px_keep_targets(statement, report->writer, px_minor_version());
		if (plan != NULL)
			writer->lefttree = px_put_write_above(
				writer->lefttree, next_node_id(planning, statement), plan);
	}
}

/* Does the statement write to the scan's server? */
bool
px_is_written(const PxAnalysis *analysis, const PxScan *scan)
{
	ListCell *lc;

	foreach(lc, analysis->writes)
	{
		if (list_member_oid(((PxWriteReport *) lfirst(lc))->servers,
							scan->plan->fs_server))
			return true;
	}
	return false;
}

/* The ids of the CTEs and subqueries that the node may cause to run. */
static List *
subplans_run_by(const PxAnalysis *analysis, const Plan *plan)
{
	List *ids = IsA(plan, CteScan) ? list_make1_int(((CteScan *) plan)->ctePlanId) : NIL;
	ListCell *lc;

	foreach(lc, analysis->init_plans)
	{
		if (bms_overlap_list(plan->allParam, lfirst_node(SubPlan, lc)->setParam))
			ids = lappend_int(ids, lfirst_node(SubPlan, lc)->plan_id);
	}
	foreach(lc, px_subplans_in((Node *) px_node_expressions(plan)))
		ids = lappend_int(ids, lfirst_node(SubPlan, lc)->plan_id);
	return ids;
}

static bool
writes_to_server(const PxAnalysis *analysis, const Plan *plan)
{
	ListCell *lc;

	foreach(lc, analysis->writes)
	{
		const PxWriteReport *report = lfirst(lc);

		if (plan == &report->writer->plan)
			return report->servers != NIL;
	}
	return false;
}

/*
 * A CTE that writes does so as it is read, perhaps through another CTE or a subquery.
 */
static bool
may_run_writer(const PxAnalysis *analysis, Plan *plan, Bitmapset **visited)
{
	ListCell *lc;

	Assert(plan != NULL);
	check_stack_depth();
	if (writes_to_server(analysis, plan))
		return true;
	foreach(lc, px_child_links(plan))
	{
		if (may_run_writer(analysis, *(Plan **) lfirst(lc), visited))
			return true;
	}
	foreach(lc, subplans_run_by(analysis, plan))
	{
		if (bms_is_member(lfirst_int(lc), *visited))
			continue;
		*visited = bms_add_member(*visited, lfirst_int(lc));
		if (may_run_writer(
				analysis, *px_subplan_link(analysis->statement, lfirst_int(lc)), visited))
			return true;
	}
	return false;
}

/* If the node is run only once, are its children sealed? */
bool
px_seals(const PxAnalysis *analysis, Plan *plan)
{
	bool reads_all = px_reads_all_input_first(plan);
	Bitmapset *visited = NULL;
	ListCell *lc;

	foreach(lc, analysis->writes)
	{
		const PxWriteReport *report = lfirst(lc);

		reads_all |= plan == &report->writer->plan && report->reads_all_first;
	}
	return analysis->writes != NIL && reads_all &&
		   !(analysis->statement->hasModifyingCTE &&
			 may_run_writer(analysis, plan->lefttree, &visited));
}
