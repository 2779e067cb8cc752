/*
 * write_queue.c
 *	  Collects the writes of one ModifyTable or COPY, and keeps their results in order.
 *
 * All that is queued goes as one write batch if it can.  If not, as when a row would have
 * to wait for a lock, its halves go in turn.  In the end such a row goes with none for
 * another table, and may wait.
 *
 * A row that moves is queued twice: as a departure, which deletes it, and as an arrival.
 * The departures of a block are sent first, to learn which rows were still there.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_operator.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/sortsupport.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"

#include "executor/write_queue.h"
#include "executor/write_target.h"
#include "remote/error.h"
#include "remote/owner.h"

#define SMALLEST_BLOCK ((Size) 64 * 1024)
#define LARGEST_BLOCK ((Size) 8 * 1024 * 1024)

/* Rows that can go as a COPY are collected in a file, until they take so many bytes. */
#define LARGEST_COPY ((Size) 256 * 1024 * 1024)

/*
 * The bytes allowed for each of these: a block, its text, its results, and the rows that
 * await those results.
 */
Size
px_write_budget(void)
{
	return Min(Max((Size) work_mem * 1024 / 4, SMALLEST_BLOCK), LARGEST_BLOCK);
}

static void
begin_results(PxWriteQueue *queue)
{
	MemoryContext caller = MemoryContextSwitchTo(queue->sender.estate->es_query_cxt);

	px_spool_init(&queue->results, px_write_budget(), 0);
	queue->next_result = 0;
	MemoryContextSwitchTo(caller);
}

/* Makes an empty queue, which lasts for the query.  The sender is to have no backlog. */
static PxWriteQueue *
create_write_queue(PxSender sender)
{
	MemoryContext caller = MemoryContextSwitchTo(sender.estate->es_query_cxt);
	PxWriteQueue *queue = palloc(sizeof(PxWriteQueue));

	sender.backlog = px_create_backlog();
	*queue = (PxWriteQueue){sender, .could_copy = true};
	MemoryContextSwitchTo(caller);
	begin_results(queue);
	return queue;
}

/*
 * Copies what the write is to send, and leaves garbage in the current memory context.
 * The slots are as for px_pack_write().
 */
void
px_queue_write(PxWriteQueue *queue, PxQueuedRow write, TupleTableSlot *row,
			   TupleTableSlot *plan_row)
{
	PxBacklog *backlog = queue->sender.backlog;

	if (px_size_of_last_block(backlog) >= px_write_budget() && !write.is_arrival)
		px_end_block(backlog);
	px_add_to_backlog(backlog, write, px_pack_write(write.target, row, plan_row));
	queue->could_copy &= px_could_copy(write.target);
	queue->rows_sent += !write.is_arrival;
}

/* Is it time to send, given what else the caller keeps for the rows? */
bool
px_write_queue_is_full(const PxWriteQueue *queue, int64 other_bytes)
{
	const PxBacklog *backlog = queue->sender.backlog;
	Size budget = px_write_budget();

	/* An allocation can take twice what was asked for. */
	if (2 * other_bytes >= (int64) budget)
		return true;
	if (px_size_of_last_block(backlog) < budget)
		return false;
	return !queue->could_copy || !px_may_spill() ||
		   px_count_blocks(backlog) * budget >= LARGEST_COPY;
}

static void
send_rows(PxSender *sender, List *rows)
{
	int half = list_length(rows) / 2;
	PxRemoteError *error;

	if (rows == NIL || px_try_write_batch(sender, (PxWriteBatch){rows}, &error))
		return;
	send_rows(sender, list_truncate(list_copy(rows), half));
	send_rows(sender, list_copy_tail(rows, half));
	if (error != NULL)
		px_raise_error(error);
}

/* A record holds the target, or NULL if the row was not written, and what it returned. */
static void
keep_result(PxWriteQueue *queue, const PxQueuedRow *row)
{
	const PxTarget *target = row->is_written ? row->target : NULL;
	uint32 size = target && row->returned ? VARSIZE(row->returned) - VARHDRSZ : 0;
	char *record = px_spool_add(&queue->results, 0, sizeof(PxTarget *) + size);

	memcpy(record, (const void *) &target, sizeof(PxTarget *));
	if (size > 0)
		memcpy(record + sizeof(PxTarget *), VARDATA(row->returned), size);
}

static void
send_block(PxWriteQueue *queue, int block)
{
	MemoryContext memory = AllocSetContextCreate(
		CurrentMemoryContext, "pxrescan written block", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	List *rows = px_read_block(queue->sender.backlog, block);
	List *others = NIL;
	List *arrivals = NIL;
	ListCell *lc;

	foreach(lc, rows)
	{
		if (!((PxQueuedRow *) lfirst(lc))->is_arrival)
			others = lappend(others, lfirst(lc));
	}
	send_rows(&queue->sender, others);
	foreach(lc, rows)
	{
		PxQueuedRow *row = lfirst(lc);

		Assert(!row->is_arrival ||
			   ((PxQueuedRow *) list_nth(rows, row->position - 1))->target->is_departure);
		queue->ndeparted += row->target->is_departure && row->is_written;
		if (row->is_arrival &&
			((PxQueuedRow *) list_nth(rows, row->position - 1))->is_written)
			arrivals = lappend(arrivals, row);
	}
	send_rows(&queue->sender, arrivals);
	foreach(lc, rows)
	{
		if (((PxQueuedRow *) lfirst(lc))->target->needs_results)
			keep_result(queue, lfirst(lc));
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
}

static void
send_blocks(PxWriteQueue *queue, int first, int end)
{
	int middle = (first + end) / 2;
	PxRemoteError *error = NULL;

	if (end - first == 1)
	{
		send_block(queue, first);
		return;
	}
	if (end == first ||
		(queue->could_copy &&
		 px_try_write_batch(&queue->sender, (PxWriteBatch){NIL, first, end}, &error)))
		return;
	send_blocks(queue, first, middle);
	send_blocks(queue, middle, end);
	if (error != NULL)
		px_raise_error(error);
}

/*
 * Sends all that is queued.  Returns how many rows were written to targets that need no
 * results.  The results of the others are kept until the next call.
 */
int64
px_send_writes(PxWriteQueue *queue)
{
	if (queue->results.size > 0)
	{
		px_spool_free(&queue->results);
		begin_results(queue);
	}
	queue->sender.nwritten = 0;
	send_blocks(queue, 0, px_count_blocks(queue->sender.backlog));
	px_empty_backlog(queue->sender.backlog);
	queue->could_copy = true;
	return queue->sender.nwritten;
}

/* Converts the next of those results, in the current memory context. */
PxWriteResult
px_next_write_result(PxWriteQueue *queue)
{
	PxWriteResult result = {0};
	const char *record;
	uint32 size;

	if (queue->next_result >= queue->results.size)
		elog(ERROR, "row does not match any write that was sent");
	record = px_spool_read(&queue->results, &queue->next_result, queue->results.size,
						   &(uint32){0}, &size);
	memcpy((void *) &result.target, record, sizeof(PxTarget *));
	if (size > sizeof(PxTarget *))
		result.returned = px_unpack_result(result.target, record + sizeof(PxTarget *));
	return result;
}

/* Removes the queue's temporary files. */
static void
end_write_queue(PxWriteQueue *queue)
{
	px_empty_backlog(queue->sender.backlog);
	px_spool_free(&queue->results);
}

/*
 * ------------------------------------------------------------
 * Finds a row that an upsert or a MERGE has come to a second time.
 *
 * One machine raises an error then.  A shard can tell only within one of its statements,
 * and a table's rows may take several.  So what identifies each row is sorted here, with
 * its number and whether it was written.
 * ------------------------------------------------------------
 */

struct PxRepeats
{
	int nkeys; /* which the number and the flag follow */
	SortSupport orders;
	Tuplesortstate *sort;
	TupleTableSlot *slot;
	int64 nrows;
};

/* For rows that these expressions identify, whose types can be sorted. */
static PxRepeats *
create_repeats(const List *identity)
{
	PxRepeats *repeats = palloc(sizeof(PxRepeats));
	int nkeys = list_length(identity);
	TupleDesc tupdesc = CreateTemplateTupleDesc(nkeys + 2);
	AttrNumber *columns = palloc((nkeys + 1) * sizeof(AttrNumber));
	Oid *operators = palloc((nkeys + 1) * sizeof(Oid));
	Oid *collations = palloc0((nkeys + 1) * sizeof(Oid));

	*repeats = (PxRepeats){nkeys, palloc0(nkeys * sizeof(SortSupportData))};
	for (int i = 0; i <= nkeys; i++)
	{
		const Node *key = i < nkeys ? list_nth(identity, i) : NULL;
		Oid type = key != NULL ? exprType(key) : INT8OID;

		columns[i] = (AttrNumber) (i + 1);
		operators[i] = lookup_type_cache(type, TYPECACHE_LT_OPR)->lt_opr;
		TupleDescInitEntry(tupdesc, columns[i], NULL, type, -1, 0);
		if (key == NULL)
			continue;
		repeats->orders[i].ssup_cxt = CurrentMemoryContext;
		repeats->orders[i].ssup_collation = collations[i] = exprCollation(key);
		PrepareSortSupportFromOrderingOp(operators[i], &repeats->orders[i]);
	}
	TupleDescInitEntry(tupdesc, (AttrNumber) (nkeys + 2), NULL, BOOLOID, -1, 0);
	repeats->sort =
		tuplesort_begin_heap(tupdesc, nkeys + 1, columns, operators, collations,
							 palloc0((nkeys + 1) * sizeof(bool)), work_mem, NULL, 0);
	repeats->slot = MakeSingleTupleTableSlot(tupdesc, &TTSOpsMinimalTuple);
	return repeats;
}

/* Notes a row, given the states of those expressions.  A null is like no other. */
static void
note_identity(PxRepeats *repeats, const List *identity, ExprContext *econtext,
			  bool is_written)
{
	TupleTableSlot *slot = ExecClearTuple(repeats->slot);
	int nkeys = repeats->nkeys;

	for (int i = 0; i < nkeys; i++)
	{
		slot->tts_values[i] = ExecEvalExprSwitchContext(list_nth(identity, i), econtext,
														&slot->tts_isnull[i]);
		if (slot->tts_isnull[i])
			return;
	}
	slot->tts_values[nkeys] = Int64GetDatum(repeats->nrows++);
	slot->tts_values[nkeys + 1] = BoolGetDatum(is_written);
	slot->tts_isnull[nkeys] = slot->tts_isnull[nkeys + 1] = false;
	tuplesort_puttupleslot(repeats->sort, ExecStoreVirtualTuple(slot));
}

static bool
is_same_row(const PxRepeats *repeats, TupleTableSlot *a, TupleTableSlot *b)
{
	for (int i = 0; i < repeats->nkeys; i++)
	{
		if (ApplySortComparator(a->tts_values[i], false, b->tts_values[i], false,
								&repeats->orders[i]) != 0)
			return false;
	}
	return true;
}

/* Has any row been noted again after it was written?  No more can then be noted. */
static bool
has_repeat(PxRepeats *repeats)
{
	TupleTableSlot *row = repeats->slot;
	TupleTableSlot *written =
		MakeSingleTupleTableSlot(row->tts_tupleDescriptor, &TTSOpsMinimalTuple);

	tuplesort_performsort(repeats->sort);
	while (tuplesort_gettupleslot(repeats->sort, true, false, row, NULL))
	{
		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(row);
		if (!TTS_EMPTY(written) && is_same_row(repeats, written, row))
			return true;
		if (DatumGetBool(row->tts_values[repeats->nkeys + 1]))
			slot_getallattrs(ExecCopySlot(written, row));
	}
	return false;
}

/* Removes the sort's temporary files. */
static void
end_repeats(PxRepeats *repeats)
{
	tuplesort_end(repeats->sort);
}

/*
 * ------------------------------------------------------------
 * What the foreign tables of one ModifyTable or COPY share.
 *
 * That is the queue, and the targets for the rows that a MERGE or a move names by their
 * tableoid, since core may have opened no ResultRelInfo for those tables.
 * ------------------------------------------------------------
 */

typedef struct TargetKey
{
	Oid relid;
	int action;
} TargetKey;

typedef struct KnownTarget
{
	TargetKey key;
	PxTarget *target;
} KnownTarget;

/* Makes a writer, in the query's memory.  The plan may be NULL. */
PxWriter *
px_create_writer(ModifyTableState *state, const PxWritePlan *plan)
{
	static const PxWritePlan no_plan;
	PxWriter *writer =
		MemoryContextAlloc(state->ps.state->es_query_cxt, sizeof(PxWriter));

	*writer = (PxWriter){state, plan != NULL ? plan : &no_plan};
	return writer;
}

/* Returns the writer's queue, which the first call creates. */
PxWriteQueue *
px_queue_of(PxWriter *writer)
{
	if (writer->queue == NULL)
		writer->queue = create_write_queue(
			(PxSender){writer->state->ps.state, .is_counted = writer->plan->is_deferred});
	return writer->queue;
}

static PxTarget *
create_target(const PxWriter *writer, Oid relid, int number, const PxTarget *sibling)
{
	Relation table = table_open(relid, RowExclusiveLock);
	PxTarget model = {table, px_scan_of_table(table, sibling->scan->userid), CMD_DELETE,
					  .is_departure = number == PX_DEPARTURE};

	if (!px_claim_server(model.scan->serverid))
		px_refuse_outdated_plan(model.scan->serverid);
	if (number != PX_DEPARTURE)
	{
		const PxActionPlan *action = list_nth(writer->plan->actions, number - 1);

		model.operation = action->operation;
		model.columns = px_columns_by_name(
			action->assigned, writer->state->rootResultRelInfo->ri_RelationDesc, table);
		model.returned_columns =
			px_columns_by_name(sibling->returned_columns, sibling->table, table);
		model.needs_results = sibling->needs_results;
	}
	return px_create_target(model, writer->state);
}

/*
 * The target for a MERGE's action on a partition, or for the rows that leave it.  It has
 * the user of "sibling", which is another partition's, and an action returns the same.
 */
PxTarget *
px_target_by_oid(PxWriter *writer, Oid relid, int action, const PxTarget *sibling)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->state->ps.state->es_query_cxt);
	TargetKey key = {relid, action};
	KnownTarget *entry;

	if (writer->targets == NULL)
		writer->targets = hash_create("pxrescan targets", 16,
									  &(HASHCTL){.keysize = sizeof(TargetKey),
												 .entrysize = sizeof(KnownTarget),
												 .hcxt = CurrentMemoryContext},
									  HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	entry = hash_search(writer->targets, &key, HASH_FIND, NULL);
	if (entry == NULL)
	{
		PxTarget *target = create_target(writer, relid, action, sibling);

		entry = hash_search(writer->targets, &key, HASH_ENTER, NULL);
		entry->target = target;
	}
	MemoryContextSwitchTo(caller);
	return entry->target;
}

/*
 * Notes a row for px_check_repeats().  "identity" has the states of the plan's
 * expressions, for the write's own table.
 */
void
px_note_written_row(PxWriter *writer, const List *identity, const PxWrite *write,
					bool is_written)
{
	EState *estate = writer->state->ps.state;
	ExprContext *econtext = GetPerTupleExprContext(estate);
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);

	if (writer->repeats == NULL)
		writer->repeats = create_repeats(writer->plan->identity);
	MemoryContextSwitchTo(caller);
	econtext->ecxt_scantuple = write->row;
	econtext->ecxt_outertuple = write->plan_row;

	/* Of the rows of a MERGE that have one ctid, a shard may write any. */
	note_identity(writer->repeats, identity, econtext,
				  is_written || writer->plan->actions != NIL);
}

/*
 * To be called after the last row.  The errors are worded as core words them.  A shard
 * that had all of a table's rows in one upsert has made the test itself.
 */
void
px_check_repeats(PxWriter *writer)
{
	bool is_merge = writer->plan->actions != NIL;

	if (writer->repeats != NULL && (is_merge || writer->queue->sender.has_split) &&
		has_repeat(writer->repeats))
		ereport(
			ERROR,
			(errcode(ERRCODE_CARDINALITY_VIOLATION),
			 errmsg("%s command cannot affect row a second time",
					is_merge ? "MERGE" : "ON CONFLICT DO UPDATE"),
			 errhint("Give it no more than one source row for each row of the table.")));
}

/* Removes the writer's temporary files, and closes the tables that it has opened. */
void
px_end_writer(PxWriter *writer)
{
	HASH_SEQ_STATUS scan;
	const KnownTarget *entry;

	if (writer->queue != NULL)
		end_write_queue(writer->queue);
	if (writer->repeats != NULL)
		end_repeats(writer->repeats);
	if (writer->targets == NULL)
		return;
	hash_seq_init(&scan, writer->targets);
	while ((entry = hash_seq_search(&scan)) != NULL)
		table_close(entry->target->table, NoLock);
}
