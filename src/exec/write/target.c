/*
 * target.c
 *	  Stands in front of the callback that writes one row to a foreign table.
 *
 * The table may be on a server of postgres_fdw's, beside others that are ours.
 */
#include "postgres.h"

#include "exec/write/target.h"

static PxWriteCallback *
callback_for(FdwRoutine *routine, CmdType operation)
{
	if (operation == CMD_INSERT)
		return &routine->ExecForeignInsert;
	Assert(operation == CMD_UPDATE || operation == CMD_DELETE);
	return operation == CMD_UPDATE ? &routine->ExecForeignUpdate
								   : &routine->ExecForeignDelete;
}

/* ModifyTable has yet to give its own tables their RETURNING and check options. */
static bool
has_results(const ModifyTableState *state, const ResultRelInfo *table)
{
	const ModifyTable *plan = (ModifyTable *) state->ps.plan;

	return px_has_after_row_trigger(table, state->operation) ||
		   (plan != NULL &&
			(plan->returningLists != NIL || plan->withCheckOptionLists != NIL));
}

/*
 * Has "write" called for each row of a write that has just begun.  The
 * target lasts for the query.
 */
PxTarget *
px_take_over_target(ModifyTableState *state, ResultRelInfo *table, PxWriteCallback write,
					void *owner)
{
	MemoryContext caller = MemoryContextSwitchTo(state->ps.state->es_query_cxt);
	PxTarget *target = palloc(sizeof(PxTarget));

	*target = (PxTarget){
		.routine = *table->ri_FdwRoutine,
		.write_at_once = *callback_for(table->ri_FdwRoutine, state->operation),
		.owner = owner,
		.modify = px_modify_of(table),
		.needs_results = has_results(state, table),
	};
	*callback_for(&target->routine, state->operation) = write;
	table->ri_FdwRoutine = &target->routine;
	MemoryContextSwitchTo(caller);
	return target;
}
