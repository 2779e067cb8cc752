/*
 * routed.c
 *	  What upserts and MERGE share: core plans either as a plain INSERT.
 *
 * It refuses both for a foreign table, but only in planning.  As an INSERT it routes the
 * rows, computes their generated columns and projects RETURNING, and a PxWritePlan tells
 * the executor the rest.  What that needs of each row goes in junk columns, one of which
 * only says whose plan it is.
 *
 * Any table that core or another wrapper writes to would get just that INSERT.  So every
 * partition must be one of ours.
 */
#include "postgres.h"

#include "access/table.h"
#include "executor/executor.h"
#include "foreign/foreign.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "partitioning/partdesc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "exclude.h"
#include "fdw/handler.h"
#include "foreign_tables.h"
#include "planner/rewrite/routed.h"
#include "remote/owner.h"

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

/* Does not return.  The reason is a sentence. */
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
PxWritePlan *
px_routed_plan_of(const PxRoutedWrites *routed, const ModifyTable *writer)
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
