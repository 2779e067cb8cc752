/*
 * target.c
 *	  Takes over the writes to one foreign table, and converts what they send and return.
 *
 * postgres_fdw still begins and ends the write, with all its own checks, and its state
 * stays in place.  Only the callback that writes one row is replaced.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "utils/rel.h"

#include "exclude.h"
#include "exec/write/target.h"
#include "remote/row.h"

typedef struct Position
{
	Relation table;
	AttrNumber attno;
} Position;

static PxWriteCallback *
callback_for(FdwRoutine *routine, CmdType operation)
{
	if (operation == CMD_INSERT)
		return &routine->ExecForeignInsert;
	Assert(operation == CMD_UPDATE || operation == CMD_DELETE);
	return operation == CMD_UPDATE ? &routine->ExecForeignUpdate
								   : &routine->ExecForeignDelete;
}

static bool
has_after_row_trigger(const TriggerDesc *triggers, CmdType operation)
{
	if (triggers == NULL)
		return false;
	if (operation == CMD_INSERT)
		return triggers->trig_insert_after_row;
	return operation == CMD_UPDATE ? triggers->trig_update_after_row
								   : triggers->trig_delete_after_row;
}

/* ModifyTable has yet to give its own tables their RETURNING and check options. */
static bool
has_results(const ModifyTableState *state, const ResultRelInfo *table)
{
	const ModifyTable *plan = (ModifyTable *) state->ps.plan;

	return has_after_row_trigger(table->ri_TrigDesc, state->operation) ||
		   (plan != NULL &&
			(plan->returningLists != NIL || plan->withCheckOptionLists != NIL));
}

static TupleDesc
tupdesc_of_params(const PxFdwModify *modify)
{
	TupleDesc table = RelationGetDescr(modify->table->ri_RelationDesc);
	TupleDesc tupdesc = CreateTemplateTupleDesc(modify->nparams);
	AttrNumber attno = 1;
	ListCell *lc;

	if (modify->ctid_position > 0)
		TupleDescInitEntry(tupdesc, attno++, NULL, TIDOID, -1, 0);
	foreach(lc, modify->sent_columns)
		TupleDescCopyEntry(tupdesc, attno++, table, (AttrNumber) lfirst_int(lc));
	return tupdesc;
}

static void
prepare_for_pipelines(PxTarget *target, PxFdwModify *modify)
{
	PxConnection *connection = px_connection_of_write(modify);

	if (!connection->takes_batches)
		return;
	target->connection = connection;
	target->modify = modify;
	target->params = tupdesc_of_params(modify);
	if (modify->returned_columns == NIL)
		return;
	target->results = CreateTemplateTupleDesc(1);
	TupleDescInitEntry(target->results, 1, NULL, BYTEAOID, -1, 0);
	target->decoded = ExecInitExtraTupleSlot(
		modify->estate, RelationGetDescr(modify->table->ri_RelationDesc), &TTSOpsVirtual);
}

/*
 * Has "write" called for each row of a write that postgres_fdw has just begun.  The
 * target lasts for the query.
 */
PxTarget *
px_take_over_target(ModifyTableState *state, ResultRelInfo *table, PxWriteCallback write,
					void *owner)
{
	MemoryContext caller = MemoryContextSwitchTo(state->ps.state->es_query_cxt);
	Oid serverid = GetForeignServerIdByRelId(RelationGetRelid(table->ri_RelationDesc));
	PxTarget *target = palloc(sizeof(PxTarget));
	PxFdwModify *modify =
		px_server_is_excluded(serverid) ? NULL : px_modify_at(state, table);

	*target = (PxTarget){
		.routine = *table->ri_FdwRoutine,
		.write_as_stock = *callback_for(table->ri_FdwRoutine, state->operation),
		.owner = owner,
		.needs_results = has_results(state, table),
	};
	*callback_for(&target->routine, state->operation) = write;
	table->ri_FdwRoutine = &target->routine;
	if (modify != NULL)
		prepare_for_pipelines(target, modify);
	MemoryContextSwitchTo(caller);
	return target;
}

/* The parameters of one row's write, in the current memory context. */
HeapTuple
px_pack_write_params(const PxTarget *target, TupleTableSlot *row,
					 TupleTableSlot *plan_row)
{
	const PxFdwModify *modify = target->modify;
	Datum *values = palloc(modify->nparams * sizeof(Datum));
	bool *nulls = palloc(modify->nparams * sizeof(bool));
	int i = 0;
	ListCell *lc;

	if (modify->ctid_position > 0)
	{
		values[i] = slot_getattr(plan_row, modify->ctid_position, &nulls[i]);
		if (nulls[i++])
			elog(ERROR, "ctid is NULL");
	}
	foreach(lc, modify->sent_columns)
	{
		values[i] = slot_getattr(row, lfirst_int(lc), &nulls[i]);
		i++;
	}
	return heap_form_tuple(target->params, values, nulls);
}

/* The same as text.  The caller must have set the transmission modes. */
const char **
px_print_write_params(const PxTarget *target, HeapTuple packed)
{
	int nparams = target->modify->nparams;
	const char **texts = palloc(nparams * sizeof(char *));
	Datum *values = palloc(nparams * sizeof(Datum));
	bool *nulls = palloc(nparams * sizeof(bool));

	heap_deform_tuple(packed, target->params, values, nulls);
	for (int i = 0; i < nparams; i++)
		texts[i] =
			nulls[i] ? NULL : OutputFunctionCall(&target->modify->output[i], values[i]);
	pfree(values);
	pfree(nulls);
	return texts;
}

/* A returned row, still as text, since an input function must not run in mid-trip. */
HeapTuple
px_pack_result(const PxTarget *target, const PGresult *result, int row)
{
	int ncolumns = list_length(target->modify->returned_columns);
	Size size;
	bytea *packed;

	if (ncolumns == 0 || PQnfields(result) != ncolumns)
		elog(ERROR, "remote query result does not match the foreign table");
	size = VARHDRSZ + px_packed_size(result, row, 0, ncolumns);
	packed = palloc(size);
	SET_VARSIZE(packed, size);
	px_pack_row(result, row, 0, ncolumns, VARDATA(packed));
	return heap_form_tuple(target->results, &(Datum){PointerGetDatum(packed)},
						   &(bool){false});
}

/* Worded as postgres_fdw words it, for those who match on the context. */
static void
describe_position(void *arg)
{
	const Position *position = arg;
	TupleDesc tupdesc = RelationGetDescr(position->table);

	errcontext("column \"%s\" of foreign table \"%s\"",
			   position->attno > 0
				   ? NameStr(TupleDescAttr(tupdesc, position->attno - 1)->attname)
				   : "ctid",
			   RelationGetRelationName(position->table));
}

static void
decode_result(const PxTarget *target, HeapTuple result)
{
	const PxFdwModify *modify = target->modify;
	Position position = {modify->table->ri_RelationDesc, InvalidAttrNumber};
	ErrorContextCallback context = {error_context_stack, describe_position, &position};
	bool isnull;
	bytea *packed = DatumGetByteaPP(heap_getattr(result, 1, target->results, &isnull));

	error_context_stack = &context;
	px_convert_row(modify->input, &(PxRowLayout){modify->returned_columns},
				   VARDATA_ANY(packed), target->decoded, &position.attno);
	error_context_stack = context.previous;
}

/* Converts a returned row into the slot, as postgres_fdw would have left it. */
void
px_store_result(const PxTarget *target, HeapTuple packed, TupleTableSlot *slot)
{
	MemoryContext caller =
		MemoryContextSwitchTo(GetPerTupleMemoryContext(target->modify->estate));

	decode_result(target, packed);
	MemoryContextSwitchTo(caller);
	ExecForceStoreHeapTuple(px_form_tuple(target->decoded), slot, true);
}
