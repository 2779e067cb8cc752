/*
 * broadcast_node.c
 *	  The PxBroadcast node, which gathers a small table into arrays.
 *
 * It is the top of an InitPlan.  Its child returns a record for each row, and it returns
 * one record with an array for each field, which foreign scans send as parameters.
 *
 * The table's size and the uniqueness of its key were only estimated.  So the node is run
 * as the executor starts, when the plan can still be replaced, and stops reading as soon
 * as the table proves too large.
 *
 * It is run once and never rescanned, since its query refers to nothing outside itself.
 * If it finds a fault, its result must not be used.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/htup_details.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "executor/nodeSubplan.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "compat.h"
#include "executor/broadcast_node.h"
#include "executor/explain.h"
#include "settings.h"

typedef struct BroadcastState
{
	CustomScanState css;
	bool has_run;
	int fault; /* the cursor options that another plan needs; 0 if this one will do */
	int nrows;
	Size nbytes;
} BroadcastState;

/* The rows so far. */
typedef struct Table
{
	int ncolumns;
	ArrayBuildState **columns;
} Table;

static const PxBroadcastPlan *
plan_of(const BroadcastState *state)
{
	return px_private(PxBroadcastPlan, state->css.ss.ps.plan);
}

static Size
size_of_value(const ArrayBuildState *column, Datum value, bool is_null)
{
	if (is_null)
		return sizeof("NULL");
	return column->typlen > 0 ? (Size) column->typlen : toast_raw_datum_size(value);
}

/* Returns false if the row does not fit.  Each scan keeps a copy of what it sends. */
static bool
add_row(BroadcastState *state, const Table *table, HeapTupleHeader record)
{
	const PxBroadcastPlan *plan = plan_of(state);
	Size room = Min((Size) work_mem * 1024 / plan->nscans, MaxAllocSize / 16);

	if (++state->nrows > Min(px_broadcast_size, plan->most_rows))
		return false;
	for (int i = 0; i < table->ncolumns; i++)
	{
		ArrayBuildState *column = table->columns[i];
		bool is_null;
		Datum value = GetAttributeByNum(record, (AttrNumber) (i + 1), &is_null);

		state->nbytes += size_of_value(column, value, is_null);
		if (state->nbytes > room)
			return false;
		accumArrayResult(column, value, is_null, column->element_type, column->mcontext);
	}
	return true;
}

static bool
read_rows(BroadcastState *state, const Table *table)
{
	for (;;)
	{
		TupleTableSlot *slot = ExecProcNode(outerPlanState(state));
		bool is_null;

		if (TupIsNull(slot))
			return true;
		if (!add_row(state, table,
					 DatumGetHeapTupleHeader(slot_getattr(slot, 1, &is_null))))
			return false;
	}
}

typedef struct SeenHash
{
	uint64 hash;
	char status;
} SeenHash;

#define SH_PREFIX px_seen
#define SH_ELEMENT_TYPE SeenHash
#define SH_KEY_TYPE uint64
#define SH_KEY hash
#define SH_HASH_KEY(table, key) ((uint32) (key))
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

/*
 * Might two rows have the same key?  Only hashes are compared, since a false alarm costs
 * just another plan.
 */
static bool
may_repeat_keys(const Table *table, int nkeys, int nrows)
{
	uint64 *hashes = palloc0(nrows * sizeof(uint64));
	px_seen_hash *seen = px_seen_create(CurrentMemoryContext, nrows, NULL);
	bool is_repeated = false;

	Assert(nkeys <= table->ncolumns);
	for (int key = 0; key < nkeys; key++)
	{
		const ArrayBuildState *column = table->columns[key];
		TypeCacheEntry *type =
			lookup_type_cache(column->element_type, TYPECACHE_HASH_EXTENDED_PROC_FINFO);

		for (int row = 0; row < nrows; row++)
			hashes[row] = hash_combine64(
				hashes[row],
				column->dnulls[row]
					? 0
					: DatumGetUInt64(FunctionCall2Coll(
						  &type->hash_extended_proc_finfo, type->typcollation,
						  column->dvalues[row], UInt64GetDatum(key))));
	}
	for (int row = 0; row < nrows && !is_repeated; row++)
		px_seen_insert(seen, hashes[row], &is_repeated);
	return is_repeated;
}

static Datum
make_record(const Table *table)
{
	TupleDesc fields = CreateTemplateTupleDesc(table->ncolumns);
	Datum *arrays = palloc(table->ncolumns * sizeof(Datum));

	for (int i = 0; i < table->ncolumns; i++)
	{
		TupleDescInitEntry(fields, (AttrNumber) (i + 1), NULL,
						   get_array_type(table->columns[i]->element_type), -1, 0);
		arrays[i] = makeArrayResult(table->columns[i], CurrentMemoryContext);
	}
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(fields), arrays,
											 palloc0(table->ncolumns * sizeof(bool))));
}

/*
 * All that it makes is in the node's per-tuple memory.  The InitPlan copies the result.
 */
static TupleTableSlot *
exec_broadcast(CustomScanState *node)
{
	BroadcastState *state = (BroadcastState *) node;
	const PxBroadcastPlan *plan = plan_of(state);
	ExprContext *econtext = node->ss.ps.ps_ExprContext;
	TupleTableSlot *slot = ExecClearTuple(node->ss.ps.ps_ResultTupleSlot);
	Table table = {list_length(plan->types)};
	MemoryContext caller;

	ResetExprContext(econtext);
	if (state->has_run)
		return slot;
	state->has_run = true;
	table.columns = MemoryContextAlloc(econtext->ecxt_per_tuple_memory,
									   table.ncolumns * sizeof(ArrayBuildState *));
	for (int i = 0; i < table.ncolumns; i++)
		table.columns[i] = initArrayResult(list_nth_oid(plan->types, i),
										   econtext->ecxt_per_tuple_memory, true);
	if (!read_rows(state, &table))
	{
		state->fault = PX_CURSOR_OPT_NO_BROADCASTS;
		return slot;
	}
	caller = MemoryContextSwitchTo(econtext->ecxt_per_tuple_memory);
	if (plan->nkeys > 0 && may_repeat_keys(&table, plan->nkeys, state->nrows))
		state->fault = PX_CURSOR_OPT_KEYS_REPEAT;
	slot->tts_values[0] = make_record(&table);
	slot->tts_isnull[0] = false;
	MemoryContextSwitchTo(caller);
	return ExecStoreVirtualTuple(slot);
}

static BroadcastState *
state_of(const EState *estate, int plan_id)
{
	BroadcastState *state = list_nth(estate->es_subplanstates, plan_id - 1);

	Assert(px_is_custom_scan(state->css.ss.ps.plan, PX_BROADCAST_NAME));
	return state;
}

/*
 * Is it yet to be run?  Start-up pruning may have dropped the node that has its InitPlan.
 */
static bool
is_pending(const BroadcastState *state)
{
	return state->css.ss.ps.state->es_param_exec_vals[plan_of(state)->param].execPlan !=
		   NULL;
}

/* The first of the plan's broadcasts that reads a foreign table, or NULL. */
PlanState *
px_first_remote_broadcast(const PxCheckPlan *plan_check, const EState *estate)
{
	ListCell *lc;

	foreach(lc, plan_check->broadcasts)
	{
		BroadcastState *state = state_of(estate, lfirst_int(lc));

		if (plan_of(state)->is_remote && is_pending(state))
			return &state->css.ss.ps;
	}
	return NULL;
}

/*
 * Runs those of the plan's broadcasts that have not been.  Returns the cursor options
 * that a replacement must add, or 0 if the plan may be run.
 */
int
px_gather_broadcasts(const PxCheckPlan *plan_check, EState *estate)
{
	ListCell *lc;

	foreach(lc, plan_check->broadcasts)
	{
		BroadcastState *state = state_of(estate, lfirst_int(lc));

		ExecSetParamPlanMulti(bms_make_singleton(plan_of(state)->param),
							  GetPerTupleExprContext(estate));
		if (state->fault != 0)
			return state->fault;
	}
	return 0;
}

static void
begin_broadcast(CustomScanState *node, EState *estate, int eflags)
{
	outerPlanState(node) = ExecInitNode(outerPlan(node->ss.ps.plan), estate, eflags);
}

static void
rescan_broadcast(CustomScanState *node)
{
	elog(ERROR, "a broadcast cannot be rescanned");
}

static void
end_broadcast(CustomScanState *node)
{
	ExecEndNode(outerPlanState(node));
}

static void
explain_broadcast(CustomScanState *node, List *ancestors, struct ExplainState *es)
{
	const BroadcastState *state = (BroadcastState *) node;

	px_explain_mode(PX_MODE_BC2HOST, es);
	if (es->analyze)
		ExplainPropertyInteger("Rows Broadcast", NULL, state->nrows, es);
}

static Node *
create_state(CustomScan *plan)
{
	static const CustomExecMethods methods = {
		.CustomName = PX_BROADCAST_NAME,
		.BeginCustomScan = begin_broadcast,
		.ExecCustomScan = exec_broadcast,
		.EndCustomScan = end_broadcast,
		.ReScanCustomScan = rescan_broadcast,
		.ExplainCustomScan = explain_broadcast,
	};
	CustomScanState *state = palloc0(sizeof(BroadcastState));

	NodeSetTag(state, T_CustomScanState);
	state->methods = &methods;
	return (Node *) state;
}

/* To be called once, when the library is loaded. */
void
px_register_broadcast(void)
{
	static const CustomScanMethods methods = {PX_BROADCAST_NAME, create_state};

	RegisterCustomScanMethods(&methods);
}
