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
#include "partition_bound.h"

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
	bound = px_bound_of(table->ri_RelationDesc);
	if (bound != NIL && (operation == CMD_INSERT ||
						 (triggers != NULL && triggers->trig_update_before_row) ||
						 px_bound_reads_any(bound, ExecGetUpdatedCols(table, estate))))
		table->ri_PartitionCheckExpr = ExecPrepareCheck(bound, estate);
}

/* Does the row pass whatever test px_prepare_bound() has prepared? */
bool
px_is_within_bound(ResultRelInfo *table, TupleTableSlot *row, EState *estate)
{
	return table->ri_PartitionCheckExpr == NULL ||
		   ExecPartitionCheck(table, row, estate, false);
}

/* Raises an error unless the row may be written to the table. */
void
px_check_bound(ResultRelInfo *table, TupleTableSlot *row, EState *estate)
{
	if (!px_is_within_bound(table, row, estate))
		ereport(
			ERROR,
			(errcode(ERRCODE_CHECK_VIOLATION),
			 errmsg("new row for foreign table \"%s\" violates its partition constraint",
					RelationGetRelationName(table->ri_RelationDesc)),
			 errhint(
				 "Insert rows, and set their partition key, through the parent table."),
			 errtable(table->ri_RelationDesc)));
}
