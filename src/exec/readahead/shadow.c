/*
 * shadow.c
 *	  Runs a copy of a local plan, to see which rows it will give for other parameters.
 *
 * It has an executor of its own, with the statement's snapshot. That is started and
 * ended within the sandbox, so after an error there is nothing to clean up.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "jit/jit.h"

#include "exec/readahead/shadow.h"

/* Starts the executor, in the current memory context. */
QueryDesc *
px_start_shadow(Plan *plan, EState *estate)
{
	PlannedStmt *statement = makeNode(PlannedStmt);
	QueryDesc *shadow;

	*statement = *estate->es_plannedstmt;
	statement->commandType = CMD_SELECT;
	statement->planTree = plan;
	statement->hasReturning = statement->hasModifyingCTE = statement->parallelModeNeeded =
		false;
	statement->subplans = statement->resultRelations = statement->rowMarks = NIL;
	statement->jitFlags = PGJIT_NONE;

	shadow = CreateQueryDesc(statement, estate->es_sourceText, estate->es_snapshot,
							 InvalidSnapshot, None_Receiver, estate->es_param_list_info,
							 estate->es_queryEnv, 0);
	standard_ExecutorStart(shadow, 0);
	return shadow;
}

/* Has its rows begin again, for the values that the statement's parameters now have. */
void
px_rescan_shadow(const QueryDesc *shadow, const EState *estate)
{
	const Bitmapset *params = shadow->plannedstmt->planTree->extParam;
	MemoryContext caller = MemoryContextSwitchTo(shadow->estate->es_query_cxt);
	int id = -1;

	while ((id = bms_next_member(params, id)) >= 0)
		shadow->estate->es_param_exec_vals[id] = estate->es_param_exec_vals[id];
	shadow->planstate->chgParam = bms_copy(params);
	ExecReScan(shadow->planstate);
	MemoryContextSwitchTo(caller);
}

/* Returns NULL after the last. */
TupleTableSlot *
px_next_shadow_row(const QueryDesc *shadow)
{
	MemoryContext caller = MemoryContextSwitchTo(shadow->estate->es_query_cxt);
	TupleTableSlot *slot = ExecProcNode(shadow->planstate);

	MemoryContextSwitchTo(caller);
	return TupIsNull(slot) ? NULL : slot;
}

/* Ends the executor, and frees it. */
void
px_end_shadow(QueryDesc *shadow)
{
	standard_ExecutorFinish(shadow);
	standard_ExecutorEnd(shadow);
	FreeQueryDesc(shadow);
}
