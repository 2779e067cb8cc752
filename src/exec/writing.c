/*
 * writing.c
 *	  Hands each write, TRUNCATE and ANALYZE to the owner of its table's server.
 *
 * Core asks for the callbacks that begin these before it knows the server.  A write that
 * has begun here gets callbacks of its own.
 */
#include "postgres.h"

#include "foreign/foreign.h"
#include "parser/parsetree.h"
#include "utils/rel.h"

#include "exec/write/copy.h"
#include "exec/write/modify.h"
#include "exec/write/node.h"
#include "exec/writing.h"
#include "fdw/handler.h"
#include "remote/analyze.h"
#include "remote/owner.h"
#include "remote/truncate.h"

static Oid
server_of(Relation table)
{
	return GetForeignServerIdByRelId(RelationGetRelid(table));
}

/* Our own statement is printed as the write begins. */
static List *
plan_modify(PlannerInfo *root, ModifyTable *plan, Index relid, int index)
{
	if (px_handles_server(
			GetForeignServerIdByRelId(planner_rt_fetch(relid, root)->relid)))
		return NIL;
	return px_stock_routine()->PlanForeignModify(root, plan, relid, index);
}

/* postgres_fdw would run an upsert or a MERGE as the INSERT that it was planned as. */
static void
require_plain_write(const ModifyTableState *state, Oid serverid)
{
	const Plan *input = state->ps.plan != NULL ? outerPlan(state->ps.plan) : NULL;

	if (px_is_custom_scan(input, PX_WRITE_NAME) &&
		px_is_routed_write(px_private(PxWritePlan, input)))
		px_refuse_outdated_plan(serverid);
}

static void
begin_modify(ModifyTableState *state, ResultRelInfo *table, List *fdw_private, int index,
			 int eflags)
{
	Oid serverid = server_of(table->ri_RelationDesc);

	if ((eflags & EXEC_FLAG_EXPLAIN_ONLY) ? px_handles_server(serverid)
										  : px_claim_server(serverid))
		px_begin_modify(state, table, px_writer_of_node(state, table), eflags);
	else if (fdw_private != NIL)
		px_stock_routine()->BeginForeignModify(state, table, fdw_private, index, eflags);
	else
		px_refuse_outdated_plan(serverid);
}

/* COPY has no plan. */
static void
begin_insert(ModifyTableState *state, ResultRelInfo *table)
{
	Oid serverid = server_of(table->ri_RelationDesc);

	if (px_claim_server(serverid))
		px_begin_insert(state, table,
						state->ps.plan != NULL ? px_writer_of_node(state, table)
											   : px_writer_of_copy(state));
	else
	{
		require_plain_write(state, serverid);
		px_stock_routine()->BeginForeignInsert(state, table);
	}
}

static void
end_insert(EState *estate, ResultRelInfo *table)
{
	px_finish_copy(estate);
	if (px_modify_of(table) != NULL)
		px_end_modify(estate, table);
	else
		px_stock_routine()->EndForeignInsert(estate, table);
}

static void
truncate_tables(List *tables, DropBehavior behavior, bool restart_sequences)
{
	if (px_claim_server(server_of(linitial(tables))))
		px_truncate_tables(tables, behavior, restart_sequences);
	else
		px_stock_routine()->ExecForeignTruncate(tables, behavior, restart_sequences);
}

static bool
analyze_table(Relation table, AcquireSampleRowsFunc *sample, BlockNumber *npages)
{
	if (px_claim_server(server_of(table)))
		return px_analyze_table(table, sample, npages);
	return px_stock_routine()->AnalyzeForeignTable(table, sample, npages);
}

/* Puts these callbacks in place of postgres_fdw's. */
void
px_wrap_writes(FdwRoutine *routine)
{
	routine->PlanForeignModify = plan_modify;
	routine->BeginForeignModify = begin_modify;
	routine->BeginForeignInsert = begin_insert;
	routine->EndForeignInsert = end_insert;
	routine->ExecForeignTruncate = truncate_tables;
	routine->AnalyzeForeignTable = analyze_table;
}
