/*
 * writing.c
 *	  Stands in front of every way in which postgres_fdw writes.
 *
 * When a write begins, its server is noted for the commit, and write/ may take it over.
 * Before a row is sent, it is tested against its partition's bound, and the scans that
 * are running are kept from seeing it.
 */
#include "postgres.h"

#include "foreign/foreign.h"
#include "utils/rel.h"

#include "compat.h"
#include "exclude.h"
#include "exec/fetch/snapshot.h"
#include "exec/write/bound.h"
#include "exec/write/copy.h"
#include "exec/write/node.h"
#include "exec/writing.h"
#include "fdw/handler.h"
#include "fdw/modify.h"
#include "remote/ending.h"

static Oid
server_of(Relation table)
{
	return GetForeignServerIdByRelId(RelationGetRelid(table));
}

static void
note_write(ResultRelInfo *target, CmdType operation, EState *estate)
{
	px_join_commit(RelationGetRelid(target->ri_RelationDesc),
				   px_writing_user(target, estate), true);
	px_prepare_bound(target, operation, estate);
}

static void
begin_modify(ModifyTableState *state, ResultRelInfo *target, List *fdw_private, int index,
			 int eflags)
{
	Oid table = RelationGetRelid(target->ri_RelationDesc);

	if (eflags & EXEC_FLAG_EXPLAIN_ONLY)
	{
		px_stock_routine()->BeginForeignModify(state, target, fdw_private, index, eflags);
		return;
	}
	if (state->operation != CMD_INSERT && !px_is_left_to_stock(table))
		fdw_private = px_require_sole_row(fdw_private, table);
	px_leave_to_stock(server_of(target->ri_RelationDesc));
	px_stock_routine()->BeginForeignModify(state, target, fdw_private, index, eflags);
	note_write(target, state->operation, state->ps.state);
	px_offer_to_write_node(state, target);
}

/* COPY has no plan.  A row that an UPDATE moves to this table is left to stock. */
static void
begin_insert(ModifyTableState *state, ResultRelInfo *target)
{
	px_leave_to_stock(server_of(target->ri_RelationDesc));
	px_stock_routine()->BeginForeignInsert(state, target);
	note_write(target, CMD_INSERT, state->ps.state);
	if (state->ps.plan == NULL)
		px_offer_to_copy(state, target);
	else if (state->operation == CMD_INSERT)
		px_offer_to_write_node(state, target);
}

static void
end_insert(EState *estate, ResultRelInfo *target)
{
	px_finish_copy(estate);
	px_stock_routine()->EndForeignInsert(estate, target);
}

static TupleTableSlot *
insert_row(EState *estate, ResultRelInfo *target, TupleTableSlot *row,
		   TupleTableSlot *plan_row)
{
	px_check_bound(target, row, estate);
	px_before_write(server_of(target->ri_RelationDesc), estate);
	return px_stock_routine()->ExecForeignInsert(estate, target, row, plan_row);
}

static TupleTableSlot **
insert_rows(EState *estate, ResultRelInfo *target, TupleTableSlot **rows,
			TupleTableSlot **plan_rows, int *nrows)
{
	for (int i = 0; i < *nrows; i++)
		px_check_bound(target, rows[i], estate);
	px_before_write(server_of(target->ri_RelationDesc), estate);
	return px_stock_routine()->ExecForeignBatchInsert(estate, target, rows, plan_rows,
													  nrows);
}

static TupleTableSlot *
write_by_ctid(ExecForeignUpdate_function write, EState *estate, ResultRelInfo *target,
			  TupleTableSlot *row, TupleTableSlot *plan_row)
{
	ErrorContextCallback context = {error_context_stack, px_explain_shared_ctid};

	px_before_write(server_of(target->ri_RelationDesc), estate);
	error_context_stack = &context;
	row = write(estate, target, row, plan_row);
	error_context_stack = context.previous;
	return row;
}

static TupleTableSlot *
update_row(EState *estate, ResultRelInfo *target, TupleTableSlot *row,
		   TupleTableSlot *plan_row)
{
	px_check_bound(target, row, estate);
	return write_by_ctid(px_stock_routine()->ExecForeignUpdate, estate, target, row,
						 plan_row);
}

static TupleTableSlot *
delete_row(EState *estate, ResultRelInfo *target, TupleTableSlot *row,
		   TupleTableSlot *plan_row)
{
	return write_by_ctid(px_stock_routine()->ExecForeignDelete, estate, target, row,
						 plan_row);
}

static void
begin_direct_write(ForeignScanState *node, int eflags)
{
	const ForeignScan *plan = (ForeignScan *) node->ss.ps.plan;
	bool is_run = !(eflags & EXEC_FLAG_EXPLAIN_ONLY);

	if (is_run)
		px_leave_to_stock(plan->fs_server);
	px_stock_routine()->BeginDirectModify(node, eflags);
	if (is_run)
		note_write(node->resultRelInfo, plan->operation, node->ss.ps.state);
}

static TupleTableSlot *
run_direct_write(ForeignScanState *node)
{
	px_before_write(((ForeignScan *) node->ss.ps.plan)->fs_server, node->ss.ps.state);
	return px_run_direct_write(node);
}

/* Core passes the tables of one server at a time. */
static void
truncate_tables(List *tables, DropBehavior behavior, bool restart_sequences)
{
	Relation first = linitial(tables);

	px_leave_to_stock(server_of(first));
	px_stock_routine()->ExecForeignTruncate(tables, behavior, restart_sequences);
	px_join_commit(RelationGetRelid(first), GetUserId(), true);
}

/* Puts these callbacks in place of postgres_fdw's. */
void
px_wrap_writes(FdwRoutine *routine)
{
	routine->BeginForeignModify = begin_modify;
	routine->BeginForeignInsert = begin_insert;
	routine->EndForeignInsert = end_insert;
	routine->ExecForeignInsert = insert_row;
	routine->ExecForeignBatchInsert = insert_rows;
	routine->ExecForeignUpdate = update_row;
	routine->ExecForeignDelete = delete_row;
	routine->BeginDirectModify = begin_direct_write;
	routine->IterateDirectModify = run_direct_write;
	routine->ExecForeignTruncate = truncate_tables;
}
