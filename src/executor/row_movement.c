/*
 * row_movement.c
 *	  What it takes to move a row from a foreign partition to another partition.
 *
 * Core leaves a foreign partition's UPDATE to its wrapper, whatever the new key is.  The
 * row is deleted there and inserted where it now belongs, as core does with a local one.
 * But its shard sees a plain DELETE, and only the declared columns make the journey.  So
 * a move is refused wherever that would differ from an UPDATE.
 *
 * Some of the reasons can be seen only on the shard, which is asked just after the first
 * DELETE, in the same trip.  The error that follows rolls that DELETE back.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/tupconvert.h"
#include "commands/trigger.h"
#include "executor/execPartition.h"
#include "executor/executor.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "executor/row_movement.h"
#include "options.h"
#include "remote/values.h"

/* clang-format off */

/*
 * A column for each of the reasons below, which is null or names it.  No stamp covers
 * these, so the query follows the DELETE, whose lock keeps others from being added.
 */
#define GUARD_SQL \
	"SELECT CASE WHEN relkind <> 'r' OR relhassubclass OR relhasrules " \
	"OR row_security_active(c.oid) THEN relname END, " \
	"(SELECT min(attname::text) FROM pg_attribute a WHERE attrelid = c.oid " \
	"AND attnum > 0 AND NOT attisdropped AND attname <> ALL ($2::name[]) " \
	"AND coalesce(to_jsonb(a) ->> 'attgenerated', '') = ''), " \
	"(SELECT min(conname::text) FROM pg_constraint WHERE confrelid = c.oid " \
	"AND confdeltype NOT IN ('a', 'r')), " \
	"(SELECT min(tgname::text) FROM pg_trigger WHERE tgrelid = c.oid " \
	"AND tgtype & 19 = 19 AND tgenabled <> 'D') " \
	"FROM pg_class c WHERE c.oid = $1::text::regclass"

/* clang-format on */

typedef enum Cause
{
	NOT_PLAIN_TABLE,
	UNDECLARED_COLUMN,
	FOREIGN_KEY_ACTION,
	BEFORE_UPDATE_TRIGGER,
	NCAUSES
} Cause;

typedef struct Guard
{
	PxRequest request; /* first, so that it leads here */
	Relation table;
	const char *names[NCAUSES];
} Guard;

/* Returns a row of one partition, or of its ancestor, with the columns of another. */
HeapTuple
px_convert_tuple(HeapTuple tuple, Relation from, Relation to)
{
	TupleConversionMap *map =
		from != to ? convert_tuples_by_name(RelationGetDescr(from), RelationGetDescr(to))
				   : NULL;
	HeapTuple converted = map != NULL ? execute_attr_map_tuple(tuple, map) : tuple;

	converted->t_self = tuple->t_self;
	return converted;
}

/* Routes an UPDATE's new row.  Core cleans up after this as after its own routing. */
ResultRelInfo *
px_find_new_partition(ModifyTableState *state, Relation source, HeapTuple row)
{
	EState *estate = state->ps.state;
	Relation root = state->rootResultRelInfo->ri_RelationDesc;

	if (state->mt_partition_tuple_routing == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);

		state->mt_partition_tuple_routing = ExecSetupPartitionTupleRouting(estate, root);
		state->mt_root_tuple_slot = table_slot_create(root, NULL);
		MemoryContextSwitchTo(caller);
	}
	ExecForceStoreHeapTuple(px_convert_tuple(row, source, root),
							state->mt_root_tuple_slot, false);
	return ExecFindPartition(state, state->rootResultRelInfo,
							 state->mt_partition_tuple_routing, state->mt_root_tuple_slot,
							 estate);
}

/* Raises the error that refuses a move.  The reason is a sentence. */
void
px_refuse_move(Relation source, const char *reason)
{
	ereport(ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("cannot move a row out of foreign partition \"%s\"",
					RelationGetRelationName(source)),
			 errdetail_internal("%s", reason),
			 errhint("Insert the new row and delete the old one."), errtable(source)));
}

/*
 * Refuses the move if a local trigger should see it.  Core takes the row to have been
 * updated in place, and would fire the triggers for that.
 */
void
px_require_no_move_triggers(const ModifyTableState *state, Relation source,
							Relation destination)
{
	const TriggerDesc *leaving = source->trigdesc;
	const TriggerDesc *arriving = destination->rd_rel->relkind == RELKIND_FOREIGN_TABLE
									  ? destination->trigdesc
									  : NULL;

	if (state->mt_transition_capture != NULL ||
		(leaving != NULL &&
		 (leaving->trig_update_after_row || leaving->trig_delete_before_row ||
		  leaving->trig_delete_after_row)) ||
		(arriving != NULL &&
		 (arriving->trig_insert_before_row || arriving->trig_insert_after_row)))
		px_refuse_move(source, "A local trigger would not see the row leave and arrive.");
}

/* Inserts a row that has left a foreign partition into a local one. */
void
px_insert_locally(ModifyTableState *state, ResultRelInfo *table, HeapTuple row)
{
	EState *estate = state->ps.state;
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	TupleTableSlot *slot = table_slot_create(table->ri_RelationDesc, NULL);

	Assert(table->ri_FdwRoutine == NULL);
	if (table->ri_RelationDesc->rd_rel->relhasindex &&
		table->ri_IndexRelationDescs == NULL)
		ExecOpenIndices(table, false);
	ExecForceStoreHeapTuple(row, slot, false);
	ExecSimpleRelationInsert(table, estate, slot);
	ExecDropSingleTupleTableSlot(slot);
	MemoryContextSwitchTo(caller);
}

/* Says in a sentence why the rows as we read them may not be the table's; or NULL. */
const char *
px_fault_in_departure(const PxTarget *departure, const PxTableFacts *facts)
{
	ListCell *lc;

	if (facts->kind != PX_STORED_RELATION)
		return "The remote relation is not known to be an ordinary table.";
	foreach(lc, px_columns_of(departure->table))
	{
		AttrNumber attno = (AttrNumber) lfirst_int(lc);

		if (px_column_match(facts, attno) == PX_AGREE_IN_NOTHING)
			return psprintf(
				"Column \"%s\" is declared differently from the remote one.",
				get_attname(RelationGetRelid(departure->table), attno, false));
	}
	return NULL;
}

static void
read_causes(void *arg, const PGresult *result, int row)
{
	Guard *guard = arg;

	for (int i = 0; i < Min(PQnfields(result), NCAUSES); i++)
		guard->names[i] =
			PQgetisnull(result, row, i) ? NULL : pstrdup(PQgetvalue(result, row, i));
}

/* The request that is to follow a departure's first DELETE, in the same trip. */
PxRequest *
px_request_move_guard(const PxTarget *departure)
{
	Guard *guard = palloc(sizeof(Guard));
	const char **params = palloc(2 * sizeof(char *));
	StringInfoData columns;
	ListCell *lc;

	Assert(departure->is_departure);
	initStringInfo(&columns);
	appendStringInfoChar(&columns, '{');
	foreach(lc, px_columns_of(departure->table))
	{
		if (columns.len > 1)
			appendStringInfoChar(&columns, ',');
		px_append_array_element(
			&columns,
			px_remote_column_name(departure->table, (AttrNumber) lfirst_int(lc)));
	}
	appendStringInfoChar(&columns, '}');
	params[0] = px_declaration_of(RelationGetRelid(departure->table)).name;
	params[1] = columns.data;
	*guard = (Guard){{departure->scan, GUARD_SQL, .is_vital = true, .nparams = 2,
					  .params = params, .on_row = read_causes, .arg = guard},
					 departure->table};
	return &guard->request;
}

/*
 * Raises an error if the guard's query has found a reason.  That takes the DELETE back.
 */
void
px_conclude_move_guard(const PxRequest *request)
{
	const Guard *guard = (const Guard *) request;
	const char *const *names = guard->names;

	if (names[NOT_PLAIN_TABLE] != NULL)
		px_refuse_move(guard->table,
					   psprintf("Remote table \"%s\" has children, rules or policies.",
								names[NOT_PLAIN_TABLE]));
	if (names[UNDECLARED_COLUMN] != NULL)
		px_refuse_move(
			guard->table,
			psprintf("Remote column \"%s\" is not declared here, and would be lost.",
					 names[UNDECLARED_COLUMN]));
	if (names[FOREIGN_KEY_ACTION] != NULL)
		px_refuse_move(
			guard->table,
			psprintf("Remote foreign key \"%s\" would take its ON DELETE action.",
					 names[FOREIGN_KEY_ACTION]));
	if (names[BEFORE_UPDATE_TRIGGER] != NULL)
		px_refuse_move(guard->table,
					   psprintf("Remote BEFORE UPDATE trigger \"%s\" would not fire.",
								names[BEFORE_UPDATE_TRIGGER]));
}
