/*
 * writer.c
 *	  What the foreign tables of one ModifyTable or COPY share.
 *
 * That is the queue, and the targets for the rows that a MERGE or a move names by their
 * tableoid, since core may have opened no ResultRelInfo for those tables.
 */
#include "postgres.h"

#include "access/table.h"
#include "executor/executor.h"
#include "utils/rel.h"

#include "exec/write/conflict.h"
#include "exec/write/writer.h"
#include "remote/owner.h"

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

/* Makes one in the query's memory.  The plan may be NULL. */
PxWriter *
px_create_writer(ModifyTableState *state, const PxWritePlan *plan)
{
	static const PxWritePlan no_plan;
	PxWriter *writer =
		MemoryContextAlloc(state->ps.state->es_query_cxt, sizeof(PxWriter));

	*writer = (PxWriter){state, plan != NULL ? plan : &no_plan};
	return writer;
}

/* Creates it at the first call. */
PxWriteQueue *
px_queue_of(PxWriter *writer)
{
	if (writer->queue == NULL)
		writer->queue = px_create_write_queue(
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

/* "identity" has the states of the plan's expressions, for the write's own table. */
void
px_note_written_row(PxWriter *writer, const List *identity, const PxWrite *write,
					bool is_written)
{
	EState *estate = writer->state->ps.state;
	ExprContext *econtext = GetPerTupleExprContext(estate);
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);

	if (writer->repeats == NULL)
		writer->repeats = px_create_repeats(writer->plan->identity);
	MemoryContextSwitchTo(caller);
	econtext->ecxt_scantuple = write->row;
	econtext->ecxt_outertuple = write->plan_row;

	/* Of the rows of a MERGE that have one ctid, a shard may write any. */
	px_note_identity(writer->repeats, identity, econtext,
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
		px_has_repeat(writer->repeats))
		ereport(
			ERROR,
			(errcode(ERRCODE_CARDINALITY_VIOLATION),
			 errmsg("%s command cannot affect row a second time",
					is_merge ? "MERGE" : "ON CONFLICT DO UPDATE"),
			 errhint("Give it no more than one source row for each row of the table.")));
}

/* Removes its files, and closes the tables that it has opened. */
void
px_end_writer(PxWriter *writer)
{
	HASH_SEQ_STATUS scan;
	const KnownTarget *entry;

	if (writer->queue != NULL)
		px_end_write_queue(writer->queue);
	if (writer->repeats != NULL)
		px_end_repeats(writer->repeats);
	if (writer->targets == NULL)
		return;
	hash_seq_init(&scan, writer->targets);
	while ((entry = hash_seq_search(&scan)) != NULL)
		table_close(entry->target->table, NoLock);
}
