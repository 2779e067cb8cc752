/*
 * modify.c
 *	  Writes a ModifyTable's or a COPY's rows to one foreign table, each with a statement.
 *
 * An INSERT gives a value for every column, so no remote default applies.  An UPDATE or
 * DELETE names its row by ctid.  If the remote table has partitions or children, each may
 * have a row with that ctid, so the statement is made to fail rather than write to
 * several.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "exec/fetch/snapshot.h"
#include "exec/write/bound.h"
#include "exec/write/modify.h"
#include "fdw/options.h"
#include "remote/row.h"
#include "remote/trip.h"
#include "remote/values.h"

/* That one statement can have, by the protocol. */
#define MOST_PARAMS PG_UINT16_MAX

/* The row that a write has returned. */
typedef struct Returned
{
	const PxModify *modify;
	HeapTuple packed;
} Returned;

static uint64 last_statement;

static bool
is_generated(Relation table, int attno)
{
	return TupleDescAttr(RelationGetDescr(table), attno - 1)->attgenerated != '\0';
}

/* The columns of a set that is in the form that pull_varattnos() gives. */
static List *
columns_in(Relation table, const Bitmapset *set)
{
	bool has_all =
		bms_is_member(InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber, set);
	List *columns = NIL;
	ListCell *lc;

	foreach(lc, lappend_int(px_columns_of(table), SelfItemPointerAttributeNumber))
	{
		if ((has_all && lfirst_int(lc) > 0) ||
			bms_is_member(lfirst_int(lc) - FirstLowInvalidHeapAttributeNumber, set))
			columns = lappend_int(columns, lfirst_int(lc));
	}
	return columns;
}

/* A BEFORE trigger may change any column. */
static List *
columns_to_set(ResultRelInfo *table, CmdType operation, EState *estate)
{
	if (operation == CMD_DELETE)
		return NIL;
	if (operation == CMD_INSERT ||
		(table->ri_TrigDesc != NULL && table->ri_TrigDesc->trig_update_before_row))
		return px_columns_of(table->ri_RelationDesc);
	return columns_in(table->ri_RelationDesc, ExecGetAllUpdatedCols(table, estate));
}

/* In a finished plan, the columns of any other table have a special varno. */
static bool
collect_columns(Node *node, void *set)
{
	const Var *var = (Var *) node;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_walker(node, collect_columns, set);
	if (!IS_SPECIAL_VARNO(var->varno))
		*(Bitmapset **) set = bms_add_member(
			*(Bitmapset **) set, var->varattno - FirstLowInvalidHeapAttributeNumber);
	return false;
}

/* Has the table an AFTER trigger for each row of that operation? */
bool
px_has_after_row_trigger(const ResultRelInfo *table, CmdType operation)
{
	const TriggerDesc *triggers = table->ri_TrigDesc;

	if (triggers == NULL)
		return false;
	if (operation == CMD_INSERT)
		return triggers->trig_insert_after_row;
	return operation == CMD_UPDATE ? triggers->trig_update_after_row
								   : triggers->trig_delete_after_row;
}

/* "readers" are the table's RETURNING list and check options. */
static List *
columns_to_return(const ResultRelInfo *table, CmdType operation, List *readers)
{
	Bitmapset *read = NULL;

	if (px_has_after_row_trigger(table, operation))
		read = bms_make_singleton(InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber);
	collect_columns((Node *) readers, &read);
	return columns_in(table->ri_RelationDesc, read);
}

/* Appends each column's value, after its name if "with_names". */
static void
append_values(StringInfo sql, const PxModify *modify, bool with_names, int *nparams)
{
	Relation table = modify->table->ri_RelationDesc;
	ListCell *lc;

	foreach(lc, modify->columns)
	{
		if (foreach_current_index(lc) > 0)
			appendStringInfoString(sql, ", ");
		if (with_names)
			appendStringInfo(
				sql,
				"%s = ", px_remote_column_list(table, list_make1_int(lfirst_int(lc))));
		if (is_generated(table, lfirst_int(lc)))
			appendStringInfoString(sql, "DEFAULT");
		else
			appendStringInfo(sql, "$%d", ++*nparams);
	}
}

static const char *
print_insert(const PxModify *modify, int nrows)
{
	Relation table = modify->table->ri_RelationDesc;
	StringInfoData sql;
	int nparams = 0;

	initStringInfo(&sql);
	appendStringInfo(&sql, "INSERT INTO %s",
					 px_declaration_of(RelationGetRelid(table)).name);
	if (modify->columns == NIL)
		appendStringInfoString(&sql, " DEFAULT VALUES");
	else
		appendStringInfo(&sql, "(%s) VALUES ",
						 px_remote_column_list(table, modify->columns));
	for (int i = 0; i < nrows && modify->columns != NIL; i++)
	{
		appendStringInfoString(&sql, i > 0 ? ", (" : "(");
		append_values(&sql, modify, false, &nparams);
		appendStringInfoChar(&sql, ')');
	}
	appendStringInfoString(&sql, modify->ending);
	return sql.data;
}

static const char *
print_write_by_ctid(const PxModify *modify, CmdType operation)
{
	const char *name =
		px_declaration_of(RelationGetRelid(modify->table->ri_RelationDesc)).name;
	StringInfoData sql;
	int nparams = 1;

	initStringInfo(&sql);
	appendStringInfo(&sql, operation == CMD_UPDATE ? "UPDATE %s SET " : "DELETE FROM %s",
					 name);
	append_values(&sql, modify, true, &nparams);
	appendStringInfo(&sql, " WHERE ctid = (SELECT ctid FROM %s WHERE ctid = $1)%s", name,
					 modify->ending);
	return sql.data;
}

static void
prepare_params(PxModify *modify)
{
	Relation table = modify->table->ri_RelationDesc;
	AttrNumber attno = 1;
	ListCell *lc;

	foreach(lc, modify->columns)
	{
		if (!is_generated(table, lfirst_int(lc)))
			modify->sent_columns = lappend_int(modify->sent_columns, lfirst_int(lc));
	}
	modify->params = CreateTemplateTupleDesc((modify->ctid_position > 0) +
											 list_length(modify->sent_columns));
	if (modify->ctid_position > 0)
		TupleDescInitEntry(modify->params, attno++, NULL, TIDOID, -1, 0);
	foreach(lc, modify->sent_columns)
		TupleDescCopyEntry(modify->params, attno++, RelationGetDescr(table),
						   (AttrNumber) lfirst_int(lc));
	modify->output = palloc(modify->params->natts * sizeof(FmgrInfo));
	for (int i = 0; i < modify->params->natts; i++)
	{
		Oid function;
		bool is_varlena;

		getTypeOutputInfo(TupleDescAttr(modify->params, i)->atttypid, &function,
						  &is_varlena);
		fmgr_info(function, &modify->output[i]);
	}
}

static void
prepare_results(PxModify *modify)
{
	Relation table = modify->table->ri_RelationDesc;

	modify->ending = psprintf("%s RETURNING %s", modify->ending,
							  px_remote_column_list(table, modify->returned_columns));
	modify->input = TupleDescGetAttInMetadata(RelationGetDescr(table));
	modify->results = CreateTemplateTupleDesc(1);
	TupleDescInitEntry(modify->results, 1, NULL, BYTEAOID, -1, 0);
	modify->decoded =
		ExecInitExtraTupleSlot(modify->estate, RelationGetDescr(table), &TTSOpsVirtual);
}

/*
 * The parameters of one row's write, in the current memory context.  An INSERT needs no
 * plan_row.
 */
HeapTuple
px_pack_write_params(const PxModify *modify, TupleTableSlot *row,
					 TupleTableSlot *plan_row)
{
	Datum *values = palloc(modify->params->natts * sizeof(Datum));
	bool *nulls = palloc(modify->params->natts * sizeof(bool));
	int i = 0;
	ListCell *lc;

	px_check_bound(modify->table, row, modify->estate);
	if (plan_row != NULL && modify->ctid_position > 0)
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
	return heap_form_tuple(modify->params, values, nulls);
}

static void
print_params(const PxModify *modify, HeapTuple packed, const char **texts)
{
	int nparams = modify->params->natts;
	Datum *values = palloc(nparams * sizeof(Datum));
	bool *nulls = palloc(nparams * sizeof(bool));

	heap_deform_tuple(packed, modify->params, values, nulls);
	for (int i = 0; i < nparams; i++)
		texts[i] = nulls[i] ? NULL : OutputFunctionCall(&modify->output[i], values[i]);
	pfree(values);
	pfree(nulls);
}

/* The request that writes one row.  The caller must have set the transmission modes. */
PxRequest
px_make_write_request(const PxModify *modify, HeapTuple params)
{
	PxRequest request = {.scan = modify->scan,
						 .sql = modify->sql,
						 .is_stocks = true,
						 .writes = true,
						 .statement = modify->statement,
						 .nparams = modify->params->natts,
						 .params = palloc(modify->params->natts * sizeof(char *))};

	print_params(modify, params, request.params);
	return request;
}

/*
 * Did that request write its row?  A remote trigger or rule may have kept it from doing
 * so.
 */
bool
px_was_written(const PxModify *modify, const PxReply *reply)
{
	Assert(reply->outcome == PX_SUCCEEDED);
	return (modify->returned_columns != NIL ? reply->nrows : reply->ncounted) > 0;
}

/* A returned row, still as text, since an input function must not run in mid-trip. */
HeapTuple
px_pack_result(const PxModify *modify, const PGresult *result, int row)
{
	int ncolumns = list_length(modify->returned_columns);
	Size size;
	bytea *packed;

	if (ncolumns == 0 || PQnfields(result) != ncolumns)
		elog(ERROR, "remote query result does not match the foreign table");
	size = VARHDRSZ + px_packed_size(result, row, 0, ncolumns);
	packed = palloc(size);
	SET_VARSIZE(packed, size);
	px_pack_row(result, row, 0, ncolumns, VARDATA(packed));
	return heap_form_tuple(modify->results, &(Datum){PointerGetDatum(packed)},
						   &(bool){false});
}

/* Converts a returned row into the slot.  Columns that were not returned are null. */
void
px_store_result(const PxModify *modify, HeapTuple packed, TupleTableSlot *slot)
{
	MemoryContext caller =
		MemoryContextSwitchTo(GetPerTupleMemoryContext(modify->estate));
	bool isnull;
	bytea *text = DatumGetByteaPP(heap_getattr(packed, 1, modify->results, &isnull));

	px_decode_table_row(modify->table->ri_RelationDesc, modify->input,
						modify->returned_columns, VARDATA_ANY(text), modify->decoded);
	MemoryContextSwitchTo(caller);
	ExecForceStoreHeapTuple(px_form_tuple(modify->decoded), slot, true);
}

/* An error context callback for a write, given its PxModify. */
void
px_explain_shared_ctid(void *modify)
{
	if (((PxModify *) modify)->ctid_position > 0 &&
		geterrcode() == ERRCODE_CARDINALITY_VIOLATION)
		errhint(
			"If the remote table has partitions or children, a ctid does not identify a row of it. Write through a foreign table for each of those.");
}

static void
run_write(PxModify *modify, PxRequest *request)
{
	ErrorContextCallback context = {error_context_stack, px_explain_shared_ctid, modify};

	px_before_write(modify->scan->serverid, modify->estate);
	error_context_stack = &context;
	px_run_trip(PX_TRIP_PLAIN, list_make1(request));
	error_context_stack = context.previous;
}

/* A remote rule may return several rows for one, and then the first counts. */
static void
keep_returned(void *arg, const PGresult *result, int row)
{
	Returned *returned = arg;

	if (returned->packed == NULL)
		returned->packed = px_pack_result(returned->modify, result, row);
}

static TupleTableSlot *
write_row(EState *estate, ResultRelInfo *table, TupleTableSlot *row,
		  TupleTableSlot *plan_row)
{
	PxModify *modify = table->ri_FdwState;
	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(estate));
	HeapTuple params = px_pack_write_params(modify, row, plan_row);
	int modes = px_set_transmission_modes();
	PxRequest request = px_make_write_request(modify, params);
	Returned returned = {modify};

	px_reset_transmission_modes(modes);
	request.on_row = keep_returned;
	request.arg = &returned;
	run_write(modify, &request);
	MemoryContextSwitchTo(caller);
	if (returned.packed != NULL)
		px_store_result(modify, returned.packed, row);
	return px_was_written(modify, &request.reply) ? row : NULL;
}

static void
prepare_batch(PxModify *modify, int nrows)
{
	const char *sql = print_insert(modify, nrows);

	if (modify->batch_sql != NULL)
		pfree(unconstify(char *, modify->batch_sql));
	modify->batch_sql = MemoryContextStrdup(modify->estate->es_query_cxt, sql);
	modify->batch_statement = ++last_statement;
	modify->batch_rows = nrows;
}

static TupleTableSlot **
insert_rows(EState *estate, ResultRelInfo *table, TupleTableSlot **rows,
			TupleTableSlot **plan_rows, int *nrows)
{
	PxModify *modify = table->ri_FdwState;
	MemoryContext memory = AllocSetContextCreate(
		CurrentMemoryContext, "pxrescan inserted rows", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	HeapTuple *params = palloc(*nrows * sizeof(HeapTuple));
	int width = modify->params->natts;
	PxRequest request = {modify->scan, .is_stocks = true, .writes = true,
						 .nparams = *nrows * width};
	int modes;

	if (*nrows != modify->batch_rows)
		prepare_batch(modify, *nrows);
	request.sql = modify->batch_sql;
	request.statement = modify->batch_statement;
	request.params = palloc(request.nparams * sizeof(char *));
	for (int i = 0; i < *nrows; i++)
		params[i] = px_pack_write_params(modify, rows[i], NULL);
	modes = px_set_transmission_modes();
	for (int i = 0; i < *nrows; i++)
		print_params(modify, params[i], request.params + (ptrdiff_t) i * width);
	px_reset_transmission_modes(modes);
	run_write(modify, &request);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
	*nrows = (int) request.reply.ncounted;
	return *nrows > 0 ? rows : NULL;
}

/* A row must go alone if anything is to look at the table before or after it. */
static int
rows_per_insert(ResultRelInfo *table)
{
	const PxModify *modify = table->ri_FdwState;

	if (table->ri_projectReturning != NULL || table->ri_WithCheckOptions != NIL ||
		px_has_after_row_trigger(table, CMD_INSERT) || modify->columns == NIL ||
		(table->ri_TrigDesc != NULL && table->ri_TrigDesc->trig_insert_before_row))
		return 1;
	return Min(px_batch_size_of(RelationGetRelid(table->ri_RelationDesc)),
			   MOST_PARAMS / Max(modify->params->natts, 1));
}

static void
explain_modify(ModifyTableState *state, ResultRelInfo *table, List *fdw_private,
			   int index, ExplainState *es)
{
	if (!es->verbose)
		return;
	ExplainPropertyText("Remote SQL", ((PxModify *) table->ri_FdwState)->sql, es);
	if (table->ri_BatchSize > 0)
		ExplainPropertyInteger("Batch Size", NULL, table->ri_BatchSize, es);
}

/* The table gets a routine of its own, which has none of postgres_fdw's writing in it. */
static void
install_callbacks(ResultRelInfo *table)
{
	FdwRoutine *routine = palloc(sizeof(FdwRoutine));

	*routine = *table->ri_FdwRoutine;
	routine->ExecForeignInsert = routine->ExecForeignUpdate = routine->ExecForeignDelete =
		write_row;
	routine->ExecForeignBatchInsert = insert_rows;
	routine->GetForeignModifyBatchSize = rows_per_insert;
	routine->ExplainForeignModify = explain_modify;
	routine->EndForeignModify = NULL;
	table->ri_FdwRoutine = routine;
}

static void
begin_write(ModifyTableState *state, ResultRelInfo *table, CmdType operation,
			List *readers, bool is_run)
{
	const ModifyTable *plan = (ModifyTable *) state->ps.plan;
	EState *estate = state->ps.state;
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	PxModify *modify = palloc(sizeof(PxModify));

	/* Core has refused DO UPDATE, for want of an index. */
	Assert(plan == NULL || plan->onConflictAction != ONCONFLICT_UPDATE);
	*modify = (PxModify){
		.table = table,
		.estate = estate,
		.statement = ++last_statement,
		.columns = columns_to_set(table, operation, estate),
		.ending = plan && plan->onConflictAction == ONCONFLICT_NOTHING
					  ? " ON CONFLICT DO NOTHING"
					  : "",
		.returned_columns = columns_to_return(table, operation, readers),
	};
	if (operation != CMD_INSERT)
		modify->ctid_position =
			ExecFindJunkAttributeInTlist(outerPlan(plan)->targetlist, "ctid");
	prepare_params(modify);
	if (modify->returned_columns != NIL)
		prepare_results(modify);
	modify->sql = operation == CMD_INSERT ? print_insert(modify, 1)
										  : print_write_by_ctid(modify, operation);
	if (is_run)
	{
		modify->scan =
			px_scan_of_table(table->ri_RelationDesc, px_writing_user(table, estate));
		px_prepare_bound(table, operation, estate);
	}
	table->ri_FdwState = modify;
	install_callbacks(table);
	MemoryContextSwitchTo(caller);
}

/* The index of the table in the plan's lists, which pruning may have left longer. */
static int
position_in_plan(const ModifyTable *plan, const ResultRelInfo *table)
{
	int position = 0;

	while ((Index) list_nth_int(plan->resultRelations, position) !=
		   table->ri_RangeTableIndex)
		position++;
	return position;
}

/* Begins the write to one of a ModifyTable's own tables.  It contacts no server. */
void
px_begin_modify(ModifyTableState *state, ResultRelInfo *table, int eflags)
{
	const ModifyTable *plan = (ModifyTable *) state->ps.plan;
	List *readers = NIL;

	if (plan->returningLists != NIL)
		readers =
			list_make1(list_nth(plan->returningLists, position_in_plan(plan, table)));
	if (plan->withCheckOptionLists != NIL)
		readers = lappend(
			readers, list_nth(plan->withCheckOptionLists, position_in_plan(plan, table)));
	begin_write(state, table, state->operation, readers,
				!(eflags & EXEC_FLAG_EXPLAIN_ONLY));
}

/* The same for a table that COPY writes to, or that rows are routed to. */
void
px_begin_insert(ModifyTableState *state, ResultRelInfo *table)
{
	/* The UPDATE would come to the row there, and change it again. */
	if (table->ri_usesFdwDirectModify || table->ri_FdwState != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot route tuples into foreign table to be updated \"%s\"",
						RelationGetRelationName(table->ri_RelationDesc))));
	begin_write(state, table, CMD_INSERT,
				list_make2(table->ri_returningList, table->ri_WithCheckOptions), true);
}

/* Returns NULL unless the write has been begun here. */
PxModify *
px_modify_of(const ResultRelInfo *table)
{
	return table->ri_FdwRoutine->ExplainForeignModify == explain_modify
			   ? table->ri_FdwState
			   : NULL;
}
