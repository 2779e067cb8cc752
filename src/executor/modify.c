/*
 * modify.c
 *	  The callbacks through which a ModifyTable or a COPY writes to one foreign table.
 *
 * Each row is queued for a target.  Unless the writer has a handler that puts it off, the
 * queue is sent at once, and the row gets its result.
 *
 * The target is the table's own, but for two cases.  A row whose new key belongs in
 * another partition leaves one and arrives in the other.  And a MERGE comes as an INSERT
 * of each row as it is to be, whose junk columns say what to do, and to which old row.
 *
 * A new row must pass the table's policies and its partition's bound before it is queued,
 * since core applies neither to a foreign table.  A row that is written at once has the
 * queue to itself, so the next result is its own.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/appendinfo.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"

#include "compat.h"
#include "executor/modify.h"
#include "executor/row_movement.h"
#include "executor/write_target.h"
#include "fdw_private.h"
#include "foreign_tables.h"
#include "handler.h"
#include "options.h"
#include "remote/row.h"
#include "settings.h"

/*
 * ------------------------------------------------------------
 * Keeps a row out of a foreign partition that it does not belong to.
 *
 * Core leaves a foreign table's constraints to its server, and a shard seldom knows the
 * bounds of its partition.  Yet pruning trusts them, so a row that is written outside
 * them is never found again by its key.  The CHECK constraints of an inheritance child
 * are trusted in the same way, and serve as its bound.
 *
 * An UPDATE that is sent as one statement is made to return the columns of the bound. The
 * error then rolls it back on the shard.
 * ------------------------------------------------------------
 */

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
static bool
is_within_bound(ResultRelInfo *table, TupleTableSlot *row, EState *estate)
{
	return table->ri_PartitionCheckExpr == NULL ||
		   ExecPartitionCheck(table, row, estate, false);
}

/* Raises an error unless the row may be written to the table. */
void
px_check_bound(ResultRelInfo *table, TupleTableSlot *row, EState *estate)
{
	if (!is_within_bound(table, row, estate))
		ereport(
			ERROR,
			(errcode(ERRCODE_CHECK_VIOLATION),
			 errmsg("new row for foreign table \"%s\" violates its partition constraint",
					RelationGetRelationName(table->ri_RelationDesc)),
			 errhint(
				 "Insert rows, and set their partition key, through the parent table."),
			 errtable(table->ri_RelationDesc)));
}

/*
 * ------------------------------------------------------------
 * Queues each row for its target, and hands back its result.
 * ------------------------------------------------------------
 */

struct PxModify
{
	ResultRelInfo *table;
	PxWriter *writer;
	bool owns_writer;
	PxTarget *by_ctid; /* of an UPDATE or DELETE; otherwise NULL */
	PxTarget *insert;  /* NULL until a row is routed here */
	List *identity;	   /* see PxWritePlan */
	bool may_conflict_out_of_bound;

	/* for a MERGE: positions in the plan's row */
	AttrNumber action_position;
	AttrNumber tableoid_position;

	/* once a row has moved out of it */
	ProjectionInfo *returning; /* core's own */
	Oid holder;				   /* the table that has the row at hand */
};

static bool
has_column(const Bitmapset *set, int attno)
{
	return bms_is_member(attno - FirstLowInvalidHeapAttributeNumber, set);
}

/* The columns of a set that is in the form that pull_varattnos() gives. */
static List *
columns_in(Relation table, const Bitmapset *set)
{
	List *columns = NIL;
	ListCell *lc;

	foreach(lc, lappend_int(px_columns_of(table), SelfItemPointerAttributeNumber))
	{
		if (has_column(set, lfirst_int(lc)) ||
			(lfirst_int(lc) > 0 && has_column(set, InvalidAttrNumber)))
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

static bool
has_after_row_trigger(const ResultRelInfo *table, CmdType operation)
{
	const TriggerDesc *triggers = table->ri_TrigDesc;

	if (triggers == NULL)
		return false;
	if (operation == CMD_INSERT)
		return triggers->trig_insert_after_row;
	return operation == CMD_UPDATE ? triggers->trig_update_after_row
								   : triggers->trig_delete_after_row;
}

/* A policy is applied before a row is written, and a view's check option after. */
static List *
check_options_in(const List *options)
{
	List *of_views = NIL;
	const ListCell *lc;

	foreach(lc, options)
	{
		if (lfirst_node(WithCheckOption, lc)->kind == WCO_VIEW_CHECK)
			of_views = lappend(of_views, lfirst(lc));
	}
	return of_views;
}

static void
refuse_triggers(const PxModify *modify, const TriggerDesc *triggers, Relation table)
{
	bool is_merge = modify->writer->plan->actions != NIL;

	if (triggers != NULL &&
		(is_merge || triggers->trig_insert_after_row || triggers->trig_insert_new_table ||
		 triggers->trig_update_before_row || triggers->trig_update_after_row ||
		 triggers->trig_update_before_statement || triggers->trig_update_after_statement))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot run %s on table \"%s\", which has a local trigger",
							   is_merge ? "MERGE" : "ON CONFLICT DO UPDATE",
							   RelationGetRelationName(table)),
						errhint("Create the trigger on the remote tables instead.")));
}

/*
 * Returns the columns that must come back from an upsert: those of a bound that it may
 * break, and those of domains, whose constraints are checked as they arrive.
 */
static Bitmapset *
begin_upsert(PxModify *modify, PxTarget *model)
{
	const PxWriter *writer = modify->writer;
	const PxConflictPlan *conflict = writer->plan->conflict;
	Relation named = writer->state->rootResultRelInfo->ri_RelationDesc;
	List *assigned = px_columns_by_name(conflict->assigned, named, model->table);
	List *bound = px_bound_of(model->table);
	Bitmapset *read = NULL;
	ListCell *lc;

	px_add_conflict_clause(model, conflict, named);
	modify->may_conflict_out_of_bound =
		assigned != NIL && px_bound_reads_any(bound, px_column_set(assigned));
	if (modify->may_conflict_out_of_bound)
	{
		pull_varattnos((Node *) bound, 1, &read);
		modify->table->ri_PartitionCheckExpr =
			ExecPrepareCheck(bound, writer->state->ps.state);
	}
	foreach(lc, assigned)
	{
		Oid type =
			TupleDescAttr(RelationGetDescr(model->table), lfirst_int(lc) - 1)->atttypid;

		if (getBaseType(type) != type)
			read =
				bms_add_member(read, lfirst_int(lc) - FirstLowInvalidHeapAttributeNumber);
	}
	return read;
}

/* What an upsert or a MERGE adds to the INSERT that it has been planned as. */
static Bitmapset *
begin_routed(PxModify *modify, PxTarget *model)
{
	ModifyTableState *state = modify->writer->state;
	const PxWritePlan *plan = modify->writer->plan;
	Relation named = state->rootResultRelInfo->ri_RelationDesc;
	List *plan_columns = outerPlan(state->ps.plan)->targetlist;

	if (plan->actions != NIL || plan->conflict->assigned != NIL)
	{
		refuse_triggers(modify, named->trigdesc, named);
		refuse_triggers(modify, modify->table->ri_TrigDesc, model->table);
	}
	modify->identity = ExecInitExprList(
		map_partition_varattnos(plan->identity, 1, model->table, named), NULL);
	if (plan->conflict != NULL)
		return begin_upsert(modify, model);
	modify->action_position =
		ExecFindJunkAttributeInTlist(plan_columns, PX_ACTION_COLUMN);
	modify->tableoid_position =
		ExecFindJunkAttributeInTlist(plan_columns, PX_TABLE_COLUMN);
	return NULL;
}

static PxTarget *
create_target(PxModify *modify, CmdType operation, List *returning, List *options,
			  bool is_run)
{
	ResultRelInfo *table = modify->table;
	ModifyTableState *state = modify->writer->state;
	const ModifyTable *plan = (ModifyTable *) state->ps.plan;
	const PxWritePlan *own = modify->writer->plan;
	EState *estate = state->ps.state;
	List *readers = list_concat_copy(returning, check_options_in(options));
	PxTarget model = {table->ri_RelationDesc, NULL, operation,
					  columns_to_set(table, operation, estate)};
	Bitmapset *read = NULL;

	/* Core has refused DO UPDATE, unless the planner has taken it out. */
	Assert(plan == NULL || plan->onConflictAction != ONCONFLICT_UPDATE);
	if (is_run)
	{
		model.scan = px_scan_of_table(model.table, px_writing_user(table, estate));
		px_prepare_bound(table, operation, estate);
	}
	if (plan != NULL && plan->onConflictAction == ONCONFLICT_NOTHING)
		model.on_conflict = "ON CONFLICT DO NOTHING";
	if (plan != NULL && px_is_routed_write(own))
		read = begin_routed(modify, &model);
	if (has_after_row_trigger(table, operation))
		read =
			bms_add_member(read, InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber);
	collect_columns((Node *) readers, &read);
	model.returned_columns = columns_in(model.table, read);

	/* That is how a client tells an upsert's new rows from those that it has updated. */
	model.returns_xmax =
		own->conflict != NULL && has_column(read, MaxTransactionIdAttributeNumber);
	model.needs_results =
		readers != NIL || read != NULL || own->identity != NIL || own->actions != NIL;
	return px_create_target(model, state);
}

static PxTarget *
own_target(const PxWrite *write)
{
	return write->operation == CMD_INSERT ? write->modify->insert
										  : write->modify->by_ctid;
}

/* Must the row come back through px_take_result(), once it has been sent? */
bool
px_write_needs_result(const PxWrite *write)
{
	return own_target(write)->needs_results;
}

static void
queue_for(const PxWrite *write, PxTarget *target, TupleTableSlot *row, bool is_arrival)
{
	px_queue_write(px_queue_of(write->modify->writer),
				   (PxQueuedRow){target, write->line, .is_arrival = is_arrival}, row,
				   write->plan_row);
}

static void
queue_departure(const PxWrite *write, Oid source)
{
	queue_for(
		write,
		px_target_by_oid(write->modify->writer, source, PX_DEPARTURE, own_target(write)),
		NULL, false);
}

/* Stores a row of the write's table in the slot of another table's target. */
static TupleTableSlot *
row_for(const PxWrite *write, const PxTarget *target)
{
	Relation table = write->modify->table->ri_RelationDesc;

	ExecForceStoreHeapTuple(
		px_convert_tuple(ExecCopySlotHeapTuple(write->row), table, target->table),
		target->slot, false);
	return target->slot;
}

static void
queue_merge_action(const PxWrite *write)
{
	const PxModify *modify = write->modify;
	bool isnull;
	int number =
		DatumGetInt32(slot_getattr(write->plan_row, modify->action_position, &isnull));
	const PxActionPlan *action = list_nth(modify->writer->plan->actions, number - 1);
	Oid holder;

	if (action->operation == CMD_INSERT)
	{
		queue_for(write, modify->insert, write->row, false);
		return;
	}
	holder = DatumGetObjectId(
		slot_getattr(write->plan_row, modify->tableoid_position, &isnull));
	if (action->operation == CMD_UPDATE &&
		holder != RelationGetRelid(modify->insert->table))
	{
		queue_departure(write, holder);
		queue_for(write, modify->insert, write->row, true);
	}
	else
		queue_for(write, px_target_by_oid(modify->writer, holder, number, modify->insert),
				  write->row, false);
}

/* Only an UPDATE of the parent's key has been planned so that no row is updated twice. */
static bool
may_move_rows(const PxWrite *write)
{
	const PxModify *modify = write->modify;
	const ModifyTableState *state = modify->writer->state;

	return write->operation == CMD_UPDATE && !modify->owns_writer &&
		   ((ModifyTable *) state->ps.plan)->partColsUpdated &&
		   state->rootResultRelInfo != modify->table;
}

/* Returns the row's new partition, or NULL if it stays. */
static ResultRelInfo *
destination_of(const PxWrite *write)
{
	ResultRelInfo *table = write->modify->table;
	ModifyTableState *state = write->modify->writer->state;
	Relation source = table->ri_RelationDesc;
	ResultRelInfo *destination;

	if (!may_move_rows(write) || is_within_bound(table, write->row, state->ps.state))
	{
		px_check_bound(table, write->row, state->ps.state);
		return NULL;
	}
	destination = px_find_new_partition(state, source, ExecCopySlotHeapTuple(write->row));
	px_require_no_move_triggers(state, source, destination->ri_RelationDesc);
	if (destination->ri_FdwRoutine != NULL && px_modify_of(destination) == NULL)
		px_refuse_move(source, "Its new partition is not one that pxrescan writes to.");
	return destination;
}

/*
 * Core applies no policy to a foreign table's new row.  Returns the partition that the
 * row has yet to be inserted into, if that is a local one.
 */
static ResultRelInfo *
queue_row(const PxWrite *write)
{
	const PxModify *modify = write->modify;
	const ModifyTableState *state = modify->writer->state;
	ResultRelInfo *destination;

	if (write->operation != CMD_DELETE && modify->table->ri_WithCheckOptions != NIL)
		ExecWithCheckOptions(state->operation == CMD_UPDATE ? WCO_RLS_UPDATE_CHECK
															: WCO_RLS_INSERT_CHECK,
							 modify->table, write->row, state->ps.state);
	destination = write->operation != CMD_DELETE ? destination_of(write) : NULL;
	Assert(write->plan_row != NULL || modify->writer->plan->actions == NIL);
	if (write->plan_row != NULL && modify->writer->plan->actions != NIL)
		queue_merge_action(write);
	else if (destination == NULL)
		queue_for(write, own_target(write), write->row, false);
	else
	{
		queue_departure(write, RelationGetRelid(modify->table->ri_RelationDesc));
		if (destination->ri_FdwRoutine == NULL)
			return destination;
		queue_for(write, px_modify_of(destination)->insert,
				  row_for(write, px_modify_of(destination)->insert), true);
	}
	return NULL;
}

static MemoryContext
switch_to_row_memory(const PxWrite *write)
{
	return MemoryContextSwitchTo(
		GetPerTupleMemoryContext(write->modify->writer->state->ps.state));
}

/* Adds the row to its writer's queue.  The statement's table has no local partition. */
void
px_queue_row(const PxWrite *write)
{
	MemoryContext caller = switch_to_row_memory(write);

	if (queue_row(write) != NULL)
		px_refuse_move(write->modify->table->ri_RelationDesc,
					   "A local partition was attached after the statement was planned.");
	MemoryContextSwitchTo(caller);
}

static Datum
project_for_holder(ExprState *state, ExprContext *econtext, bool *isnull)
{
	const PxModify *modify = state->evalfunc_private;

	modify->returning->pi_state.flags = state->flags;
	econtext->ecxt_scantuple->tts_tableOid = modify->holder;
	return ExecEvalExpr(&modify->returning->pi_state, econtext, isnull);
}

/* Core would give RETURNING the old partition's tableoid, just before projecting it. */
static void
note_holder(PxModify *modify, Relation holder)
{
	ResultRelInfo *table = modify->table;

	modify->holder = RelationGetRelid(holder);
	if (holder == table->ri_RelationDesc || modify->returning != NULL ||
		table->ri_projectReturning == NULL)
		return;
	modify->returning = table->ri_projectReturning;
	table->ri_projectReturning = MemoryContextAlloc(
		modify->writer->state->ps.state->es_query_cxt, sizeof(ProjectionInfo));
	*table->ri_projectReturning = *modify->returning;
	table->ri_projectReturning->pi_state.evalfunc = project_for_holder;
	table->ri_projectReturning->pi_state.evalfunc_private = modify;
}

/*
 * Raises an error, with core's message, if DO UPDATE took the row out of its partition.
 */
static void
check_upserted_row(const PxWrite *write)
{
	ResultRelInfo *table = write->modify->table;
	EState *estate = write->modify->writer->state->ps.state;

	if (table->ri_RelationDesc->rd_rel->relispartition &&
		!is_within_bound(table, write->row, estate))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("invalid ON UPDATE specification"),
						errdetail("The updated row would belong in another partition.")));
	px_check_bound(table, write->row, estate);
}

/*
 * Returns what the callback should for the next row that needs a result: the write's slot
 * with any returned row in it, or NULL if nothing was written.
 */
TupleTableSlot *
px_take_result(const PxWrite *write)
{
	PxModify *modify = write->modify;
	MemoryContext caller = switch_to_row_memory(write);
	PxWriteResult result = px_next_write_result(modify->writer->queue);

	Assert(px_write_needs_result(write));
	if (modify->identity != NIL)
		px_note_written_row(modify->writer, modify->identity, write,
							result.target != NULL);
	if (result.target != NULL && result.returned != NULL)
		result.returned = px_convert_tuple(result.returned, result.target->table,
										   modify->table->ri_RelationDesc);
	MemoryContextSwitchTo(caller);
	if (result.target == NULL)
		return NULL;
	if (result.returned != NULL)
		ExecForceStoreHeapTuple(heap_copytuple(result.returned), write->row, true);
	note_holder(modify, result.target->table);
	if (modify->may_conflict_out_of_bound)
		check_upserted_row(write);
	return write->row;
}

/* Writes one row, and returns what the callback should.  No other may be queued. */
TupleTableSlot *
px_write_row_at_once(const PxWrite *write)
{
	PxModify *modify = write->modify;
	PxWriteQueue *queue = px_queue_of(modify->writer);
	MemoryContext caller = switch_to_row_memory(write);
	int64 ndeparted = queue->ndeparted;
	ResultRelInfo *local;
	bool is_written;

	Assert(px_count_blocks(queue->sender.backlog) == 0);
	local = queue_row(write);
	is_written = px_send_writes(queue) > 0;
	if (local != NULL && queue->ndeparted > ndeparted)
	{
		px_insert_locally(modify->writer->state, local,
						  px_convert_tuple(ExecCopySlotHeapTuple(write->row),
										   modify->table->ri_RelationDesc,
										   local->ri_RelationDesc));
		note_holder(modify, local->ri_RelationDesc);
		is_written = true;
	}
	MemoryContextSwitchTo(caller);
	if (local == NULL && px_write_needs_result(write))
		return px_take_result(write);
	return is_written ? write->row : NULL;
}

static TupleTableSlot *
write_row(PxWrite write)
{
	const PxWriter *writer = write.modify->writer;

	return writer->handler != NULL ? writer->handler(writer->owner, write)
								   : px_write_row_at_once(&write);
}

static TupleTableSlot *
insert_row(EState *estate, ResultRelInfo *table, TupleTableSlot *row,
		   TupleTableSlot *plan_row)
{
	return write_row((PxWrite){table->ri_FdwState, CMD_INSERT, row, plan_row});
}

static TupleTableSlot *
change_row(EState *estate, ResultRelInfo *table, TupleTableSlot *row,
		   TupleTableSlot *plan_row)
{
	PxModify *modify = table->ri_FdwState;

	return write_row((PxWrite){modify, modify->by_ctid->operation, row, plan_row});
}

static TupleTableSlot **
insert_rows(EState *estate, ResultRelInfo *table, TupleTableSlot **rows,
			TupleTableSlot **plan_rows, int *nrows)
{
	PxModify *modify = table->ri_FdwState;

	for (int i = 0; i < *nrows; i++)
		px_queue_row(&(PxWrite){modify, CMD_INSERT, rows[i]});
	*nrows = (int) px_send_writes(modify->writer->queue);
	return *nrows > 0 ? rows : NULL;
}

/*
 * Rows that are not put off still go together if batch_size says so, unless anything is
 * to look at the table before or after each.
 */
static int
rows_per_insert(ResultRelInfo *table)
{
	const PxModify *modify = table->ri_FdwState;
	const PxWriter *writer = modify->writer;

	if (writer->state->operation != CMD_INSERT || writer->plan->is_deferred ||
		writer->plan->conflict != NULL || modify->insert->needs_results ||
		(writer->state->ps.plan == NULL && writer->handler != NULL) ||
		table->ri_WithCheckOptions != NIL ||
		(table->ri_TrigDesc != NULL && table->ri_TrigDesc->trig_insert_before_row))
		return 1;
	return px_batch_size_of(RelationGetRelid(table->ri_RelationDesc));
}

static void
explain_modify(ModifyTableState *state, ResultRelInfo *table, List *fdw_private,
			   int index, ExplainState *es)
{
	const PxModify *modify = table->ri_FdwState;

	if (!es->verbose)
		return;
	ExplainPropertyText("Remote SQL",
						(modify->by_ctid ? modify->by_ctid : modify->insert)->sql, es);
	if (table->ri_BatchSize > 0)
		ExplainPropertyInteger("Batch Size", NULL, table->ri_BatchSize, es);
}

/* The callback for the end of a write that has begun here. */
void
px_end_modify(EState *estate, ResultRelInfo *table)
{
	PxModify *modify = table->ri_FdwState;

	if (modify->owns_writer)
		px_end_writer(modify->writer);
	modify->owns_writer = false;
}

/* The table gets a routine of its own, which has none of postgres_fdw's writing in it. */
static PxModify *
take_over(ModifyTableState *state, ResultRelInfo *table, PxWriter *writer)
{
	PxModify *modify = palloc(sizeof(PxModify));
	FdwRoutine *routine = palloc(sizeof(FdwRoutine));

	*modify = (PxModify){table, writer != NULL ? writer : px_create_writer(state, NULL),
						 .owns_writer = writer == NULL};
	*routine = *table->ri_FdwRoutine;
	routine->ExecForeignInsert = insert_row;
	routine->ExecForeignUpdate = routine->ExecForeignDelete = change_row;
	routine->ExecForeignBatchInsert = insert_rows;
	routine->GetForeignModifyBatchSize = rows_per_insert;
	routine->ExplainForeignModify = explain_modify;
	routine->EndForeignModify = px_end_modify;
	table->ri_FdwRoutine = routine;
	table->ri_FdwState = modify;
	return modify;
}

/* The table's member of one of the plan's lists, which pruning may have left longer. */
static List *
list_for(const ResultRelInfo *table, const ModifyTable *plan, const List *lists)
{
	int position = 0;

	if (lists == NIL)
		return NIL;
	while ((Index) list_nth_int(plan->resultRelations, position) !=
		   table->ri_RangeTableIndex)
		position++;
	return list_nth(lists, position);
}

/*
 * Begins the write to one of a ModifyTable's own tables.  It contacts no server.  Without
 * a writer, the table has one to itself.
 */
void
px_begin_modify(ModifyTableState *state, ResultRelInfo *table, PxWriter *writer,
				int eflags)
{
	const ModifyTable *plan = (ModifyTable *) state->ps.plan;
	MemoryContext caller = MemoryContextSwitchTo(state->ps.state->es_query_cxt);
	PxModify *modify = take_over(state, table, writer);

	*(state->operation == CMD_INSERT ? &modify->insert : &modify->by_ctid) =
		create_target(modify, state->operation,
					  list_for(table, plan, plan->returningLists),
					  list_for(table, plan, plan->withCheckOptionLists),
					  !(eflags & EXEC_FLAG_EXPLAIN_ONLY));
	MemoryContextSwitchTo(caller);
}

/* The same for a table that COPY writes to, or that rows are routed to. */
void
px_begin_insert(ModifyTableState *state, ResultRelInfo *table, PxWriter *writer)
{
	MemoryContext caller = MemoryContextSwitchTo(state->ps.state->es_query_cxt);
	PxModify *modify = px_modify_of(table);

	/* The UPDATE would come to the row there, and change it again. */
	if (table->ri_usesFdwDirectModify)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot route tuples into foreign table to be updated \"%s\"",
						RelationGetRelationName(table->ri_RelationDesc))));
	if (modify == NULL)
		modify = take_over(state, table, writer);
	modify->insert = create_target(modify, CMD_INSERT, table->ri_returningList,
								   table->ri_WithCheckOptions, true);
	MemoryContextSwitchTo(caller);
}

/* Returns NULL unless the write has been begun here. */
PxModify *
px_modify_of(const ResultRelInfo *table)
{
	return table->ri_FdwRoutine->ExplainForeignModify == explain_modify
			   ? table->ri_FdwState
			   : NULL;
}
