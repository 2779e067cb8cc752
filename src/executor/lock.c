/*
 * lock.c
 *	  Locks the rows of foreign tables late, and has those that changed rechecked.
 *
 *	  Limit
 *	    ->  LockRows             stock: skips rows, and rechecks those that have changed
 *	          ->  PxLock
 *	                ->  plan     whose scans lock nothing
 *
 * LockRows has RefetchForeignRow lock one row at a time.  Each row that it reads gives
 * one at most, so if n more are wanted, it is sure to try the next n.  PxLock reads those
 * "candidates" ahead, locks them by ctid, and keeps the results for RefetchForeignRow.
 *
 * A ctid leads to its row's later versions only until VACUUM removes them.  It cannot,
 * because the remote cursor that the row came from, and so its snapshot, is still open.
 *
 * Locks are waited for in the order of the rows, as on one machine, so that statements
 * which sort alike do not deadlock.  Several tables are therefore asked together only in
 * a tentative trip.  If that is undone, each half of the rows is tried in turn.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "compat.h"
#include "executor/activity.h"
#include "executor/lock.h"
#include "nodes.h"
#include "options.h"
#include "remote/batch_sql.h"
#include "remote/round_trip.h"
#include "remote/row.h"

/* For more rows than this, a shard would think its query worth compiling. */
#define MOST_CANDIDATES 5000

/* The columns of px_sql_to_lock_rows(). */
enum
{
	REPLY_ORDINAL,
	REPLY_LATEST_CTID,
	REPLY_ROW
};

/* A foreign table whose rows are locked. */
typedef struct Table
{
	const ExecAuxRowMark *mark;
	Oid userid;

	/* These are filled in when it is first asked. */
	const char *name; /* on its server */
	const char *sql;
	List *attrs;
	AttInMetadata *input;
} Table;

/* A row that the plan has returned. */
typedef struct Candidate
{
	MinimalTuple tuple;
	List *locks;
	bool is_skipped; /* one of them was not got, so no more need be */
} Candidate;

/* The lock on a candidate's row of one table. */
typedef struct Lock
{
	Candidate *candidate;
	Table *table;
	const char *ctid;	/* where the row is looked for */
	const char *latest; /* where it is, if it was not locked there */
	char *packed;		/* the row, once it is locked */
	MemoryContext memory;
} Lock;

/* The locks that one table is asked for in a trip. */
typedef struct Order
{
	PxRequest request;
	Table *table;
	List *locks;
} Order;

typedef struct LockState
{
	CustomScanState css;
	const PxLockPlan *plan;
	const LimitState *limit; /* that takes the rows of LockRows, or NULL */
	List *tables;
	List *parents; /* their range table indexes, or those of their topmost parents */
	MemoryContext memory; /* of the candidates */
	List *candidates;
	int nreturned; /* of them */
	bool is_exhausted;
	int64 nlocked;
	int64 round_trips;
} LockState;

static void
describe_table(Table *table, EState *estate)
{
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	const ExecRowMark *mark = table->mark->rowmark;

	table->attrs =
		lcons_int(SelfItemPointerAttributeNumber, px_columns_of(mark->relation));
	table->name = px_declaration_of(mark->relid).name;
	table->sql = px_sql_to_lock_rows(
		table->name, px_remote_column_list(mark->relation, table->attrs),
		px_locking_clause(mark->strength, mark->waitPolicy, NULL));
	table->input = TupleDescGetAttInMetadata(RelationGetDescr(mark->relation));
	MemoryContextSwitchTo(caller);
}

static void
receive_row(void *arg, const PGresult *result, int row)
{
	const Order *order = arg;
	int ncolumns = list_length(order->table->attrs);
	Size size = px_packed_size(result, row, REPLY_ROW, ncolumns);
	long ordinal = strtol(PQgetvalue(result, row, REPLY_ORDINAL), NULL, 10);
	Lock *lock;

	if (ordinal < 1 || ordinal > list_length(order->locks))
		elog(ERROR, "remote query result does not match the rows to lock");
	lock = list_nth(order->locks, (int) ordinal - 1);
	lock->latest = lock->packed = NULL;
	if (!PQgetisnull(result, row, REPLY_LATEST_CTID))
	{
		lock->latest =
			MemoryContextStrdup(lock->memory, PQgetvalue(result, row, REPLY_LATEST_CTID));
		return;
	}
	lock->packed = MemoryContextAlloc(lock->memory, size);
	px_pack_row(result, row, REPLY_ROW, ncolumns, lock->packed);
}

/* The locks belong to the current savepoint, though a cursor was opened before it. */
static void
prepare_request(Order *order)
{
	const Table *table = order->table;
	const char **params = palloc(2 * sizeof(char *));
	StringInfoData ctids;
	ListCell *lc;

	initStringInfo(&ctids);
	foreach(lc, order->locks)
		appendStringInfo(&ctids, "%c\"%s\"", ctids.len > 0 ? ',' : '{',
						 ((Lock *) lfirst(lc))->ctid);
	appendStringInfoChar(&ctids, '}');
	params[0] = ctids.data;
	params[1] = table->name;
	order->request = (PxRequest){
		.scan = px_scan_of_table(table->mark->rowmark->relation, table->userid),
		.sql = table->sql,
		.nparams = 2,
		.params = params,
		.on_row = receive_row,
		.arg = order};
}

static Order *
order_for(List **orders, Table *table)
{
	Order *order;
	ListCell *lc;

	foreach(lc, *orders)
	{
		if (((Order *) lfirst(lc))->table == table)
			return lfirst(lc);
	}
	order = palloc(sizeof(Order));
	*order = (Order){.table = table};
	*orders = lappend(*orders, order);
	return order;
}

/* Returns a request for each table that the locks are on. */
static List *
make_requests(const LockState *state, const List *locks)
{
	List *orders = NIL;
	List *requests = NIL;
	const ListCell *lc;

	foreach(lc, locks)
	{
		Order *order = order_for(&orders, ((Lock *) lfirst(lc))->table);

		order->locks = lappend(order->locks, lfirst(lc));
	}
	foreach(lc, orders)
	{
		Order *order = lfirst(lc);

		if (order->table->sql == NULL)
			describe_table(order->table, state->css.ss.ps.state);
		prepare_request(order);
		requests = lappend(requests, &order->request);
	}
	return requests;
}

/* Returns false, with nothing locked, if they cannot all be asked for at once. */
static bool
ask_together(LockState *state, const List *locks)
{
	const Table *table = ((Lock *) linitial(locks))->table;
	List *requests = make_requests(state, locks);

	if (list_length(requests) == 1 || table->mark->rowmark->waitPolicy != LockWaitBlock)
	{
		state->round_trips += px_run_trip(PX_TRIP_PLAIN, requests);
		return true;
	}
	state->round_trips++;
	return px_try_tentatively(requests) > 0;
}

/*
 * A row that was not locked is gone, or was skipped, unless it has moved.  It does that
 * when the transaction that we waited for has updated it.
 */
static void
take_locks(LockState *state, const List *locks)
{
	List *moved = NIL;
	const ListCell *lc;

	check_stack_depth();
	if (locks == NIL)
		return;
	if (!ask_together(state, locks))
	{
		Assert(list_length(locks) > 1);
		take_locks(state, list_truncate(list_copy(locks), list_length(locks) / 2));
		take_locks(state, list_copy_tail(locks, list_length(locks) / 2));
		return;
	}
	foreach(lc, locks)
	{
		Lock *lock = lfirst(lc);

		if (lock->packed != NULL)
			state->nlocked++;
		else if (lock->latest == NULL || strcmp(lock->latest, lock->ctid) == 0)
			lock->candidate->is_skipped = true;
		else
		{
			lock->ctid = lock->latest;
			moved = lappend(moved, lock);
		}
	}
	take_locks(state, moved);
}

/*
 * Locks the candidates' rows one relation after another, so that a candidate that is
 * skipped takes no further locks.
 */
static void
lock_candidates(LockState *state)
{
	ListCell *parent;

	foreach(parent, state->parents)
	{
		List *locks = NIL;
		ListCell *outer;

		foreach(outer, state->candidates)
		{
			const Candidate *candidate = lfirst(outer);
			ListCell *lc;

			foreach(lc, candidate->is_skipped ? NIL : candidate->locks)
			{
				if ((int) ((Lock *) lfirst(lc))->table->mark->rowmark->prti ==
					lfirst_int(parent))
					locks = lappend(locks, lfirst(lc));
			}
		}
		take_locks(state, locks);
	}
}

/* Returns NULL if the row came from another child of the table's parent. */
static Lock *
make_lock(Candidate *candidate, Table *table, TupleTableSlot *row)
{
	const ExecRowMark *mark = table->mark->rowmark;
	bool isnull;
	ItemPointer ctid;
	Lock *lock;

	if (mark->rti != mark->prti &&
		DatumGetObjectId(ExecGetJunkAttribute(row, table->mark->toidAttNo, &isnull)) !=
			mark->relid)
		return NULL;
	ctid = (ItemPointer) DatumGetPointer(
		ExecGetJunkAttribute(row, table->mark->ctidAttNo, &isnull));
	if (isnull || !ItemPointerIsValid(ctid))
		elog(ERROR, "a row to be locked has no ctid");
	lock = palloc(sizeof(Lock));
	*lock = (Lock){candidate, table,
				   psprintf("(%u,%u)", ItemPointerGetBlockNumber(ctid),
							ItemPointerGetOffsetNumber(ctid)),
				   .memory = CurrentMemoryContext};
	return lock;
}

static void
add_candidate(LockState *state, TupleTableSlot *row)
{
	MemoryContext caller = MemoryContextSwitchTo(state->memory);
	Candidate *candidate = palloc(sizeof(Candidate));
	ListCell *lc;

	*candidate = (Candidate){ExecCopySlotMinimalTuple(row)};
	foreach(lc, state->tables)
	{
		Lock *lock = make_lock(candidate, lfirst(lc), row);

		if (lock != NULL)
			candidate->locks = lappend(candidate->locks, lock);
	}
	state->candidates = lappend(state->candidates, candidate);
	MemoryContextSwitchTo(caller);
}

/* How many candidates LockRows is sure to try, if there are so many. */
static int64
count_certain_rows(const LockState *state)
{
	const PxLockPlan *plan = state->plan;

	if (plan->demand == PX_POSSIBLE || (plan->is_limited && state->limit == NULL))
		return 1;
	return px_rows_wanted(state->limit, plan->is_paced ? state->css.ss.ps.state : NULL);
}

static void
drop_candidates(LockState *state)
{
	ExecClearTuple(state->css.ss.ps.ps_ResultTupleSlot);
	MemoryContextReset(state->memory);
	state->candidates = NIL;
	state->nreturned = 0;
}

/* Half of work_mem is left for the rows that come back with the locks. */
static void
refill(LockState *state)
{
	int64 count = Min(count_certain_rows(state), MOST_CANDIDATES);
	MemoryContext caller;

	drop_candidates(state);
	while (!state->is_exhausted && list_length(state->candidates) < count &&
		   MemoryContextMemAllocated(state->memory, false) < (Size) work_mem * 1024 / 2)
	{
		TupleTableSlot *row = ExecProcNode(outerPlanState(state));

		state->is_exhausted = TupIsNull(row);
		if (!state->is_exhausted)
			add_candidate(state, row);
	}
	caller = MemoryContextSwitchTo(state->memory);
	lock_candidates(state);
	MemoryContextSwitchTo(caller);
}

/* Is this the copy of the node through which LockRows rechecks a locked row? */
static bool
is_rechecking(const PlanState *node)
{
	return node->state->es_epq_active != NULL &&
		   node->state->es_epq_active->plan == node->plan;
}

static TupleTableSlot *
exec_lock(CustomScanState *node)
{
	LockState *state = (LockState *) node;
	TupleTableSlot *slot = node->ss.ps.ps_ResultTupleSlot;
	const Candidate *candidate;
	ListCell *lc;

	if (is_rechecking(&node->ss.ps))
	{
		TupleTableSlot *row = ExecProcNode(outerPlanState(node));

		return TupIsNull(row) ? NULL : ExecCopySlot(slot, row);
	}
	if (state->nreturned == list_length(state->candidates))
		refill(state);
	if (state->candidates == NIL)
		return NULL;
	candidate = list_nth(state->candidates, state->nreturned++);
	foreach(lc, candidate->locks)
		((Lock *) lfirst(lc))->table->mark->rowmark->ermExtra = lfirst(lc);
	ExecForceStoreMinimalTuple(candidate->tuple, slot, false);
	return slot;
}

/*
 * RefetchForeignRow, for the row that a PxLock has just returned.  The slot is left empty
 * if that was not locked.
 */
void
px_refetch_row(EState *estate, ExecRowMark *mark, Datum ctid, TupleTableSlot *slot,
			   bool *is_updated)
{
	const Lock *lock = mark->ermExtra;
	MemoryContext caller;

	Assert(lock != NULL && TupIsNull(slot));
	mark->ermExtra = NULL;
	if (lock->packed == NULL)
		return;
	caller = MemoryContextSwitchTo(lock->memory);
	px_decode_table_row(mark->relation, lock->table->input, lock->table->attrs,
						lock->packed, slot);
	ExecStoreHeapTuple(px_form_tuple(slot), slot, false);
	MemoryContextSwitchTo(caller);
	slot->tts_tableOid = mark->relid;
	*is_updated = !ItemPointerEquals(&slot->tts_tid, (ItemPointer) DatumGetPointer(ctid));
}

/* Tells a PxLock of the LIMIT that takes its rows, which may be NULL. */
void
px_limit_lock(PlanState *node, const LimitState *limit)
{
	Assert(px_is_custom_scan(node->plan, PX_LOCK_NAME));
	((LockState *) node)->limit = limit;
}

/* From 18 on, a partition that was pruned at start-up has no ExecRowMark. */
static void
begin_lock(CustomScanState *node, EState *estate, int eflags)
{
	LockState *state = (LockState *) node;
	const Plan *plan = node->ss.ps.plan;
	ListCell *marks;
	ListCell *users;

	state->plan = px_private(PxLockPlan, plan);
	state->memory = AllocSetContextCreate(estate->es_query_cxt, "pxrescan locks",
										  ALLOCSET_DEFAULT_SIZES);
	outerPlanState(node) = ExecInitNode(outerPlan(plan), estate, eflags);
	forboth(marks, state->plan->marks, users, state->plan->users)
	{
		ExecRowMark *mark =
			ExecFindRowMark(estate, lfirst_node(PlanRowMark, marks)->rti, true);
		Table *table;

		if (mark == NULL)
			continue;
		table = palloc(sizeof(Table));
		*table = (Table){ExecBuildAuxRowMark(mark, plan->targetlist),
						 OidIsValid(lfirst_oid(users)) ? lfirst_oid(users) : GetUserId()};
		state->tables = lappend(state->tables, table);
		state->parents = list_append_unique_int(state->parents, (int) mark->prti);
	}
}

static void
rescan_lock(CustomScanState *node)
{
	LockState *state = (LockState *) node;

	drop_candidates(state);
	state->is_exhausted = false;
	if (outerPlanState(node)->chgParam == NULL)
		ExecReScan(outerPlanState(node));
}

static void
end_lock(CustomScanState *node)
{
	ExecEndNode(outerPlanState(node));
}

static void
explain_lock(CustomScanState *node, List *ancestors, ExplainState *es)
{
	const LockState *state = (LockState *) node;

	if (!es->analyze)
		return;
	ExplainPropertyInteger("Rows Locked", NULL, state->nlocked, es);
	ExplainPropertyInteger("Lock Trips", NULL, state->round_trips, es);
}

static Node *
create_state(CustomScan *plan)
{
	static const CustomExecMethods methods = {
		.CustomName = PX_LOCK_NAME,
		.BeginCustomScan = begin_lock,
		.ExecCustomScan = exec_lock,
		.EndCustomScan = end_lock,
		.ReScanCustomScan = rescan_lock,
		.ExplainCustomScan = explain_lock,
	};
	CustomScanState *state = palloc0(sizeof(LockState));

	NodeSetTag(state, T_CustomScanState);
	state->methods = &methods;
	return (Node *) state;
}

/* To be called once, when the library is loaded. */
void
px_register_lock(void)
{
	static const CustomScanMethods methods = {PX_LOCK_NAME, create_state};

	RegisterCustomScanMethods(&methods);
}

/*
 * ------------------------------------------------------------
 * Has EvalPlanQual read a foreign partition's row in that partition's layout.
 *
 * A recheck does not read a foreign table again, but uses a copy of the row that the
 * plan has carried along.  That of a partition has been converted to the row type of
 * its parent, and core takes it apart as the partition's.  If their columns are in
 * another order, or one has dropped some, the recheck loses the write or crashes.  So
 * the copy is converted back first.
 * ------------------------------------------------------------
 */

static ExecProcNodeMtd exec_foreign_scan; /* core's own */

/* Columns are matched by name.  One that only an inheritance child has is left null. */
static Datum
convert_row(Datum row, TupleDesc to)
{
	HeapTupleHeader header = DatumGetHeapTupleHeader(row);
	TupleDesc from = lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(header),
											HeapTupleHeaderGetTypMod(header));
	Datum *values = palloc0(to->natts * sizeof(Datum));
	bool *nulls =
		memset(palloc(to->natts * sizeof(bool)), true, to->natts * sizeof(bool));

	for (int i = 0; i < to->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(to, i);

		for (int j = 0; j < from->natts && !column->attisdropped; j++)
		{
			if (namestrcmp(&column->attname, NameStr(TupleDescAttr(from, j)->attname)) !=
				0)
				continue;
			values[i] = GetAttributeByNum(header, (AttrNumber) (j + 1), &nulls[i]);
			break;
		}
	}
	ReleaseTupleDesc(from);
	return HeapTupleGetDatum(heap_form_tuple(to, values, nulls));
}

/*
 * The converted row lasts until the next is rechecked, as the scan's slot points into
 * it.
 */
static TupleTableSlot *
exec_recheck(PlanState *node)
{
	const EPQState *recheck = node->state->es_epq_active;
	Index relid = ((Scan *) node->plan)->scanrelid;
	const ExecAuxRowMark *mark = recheck->relsubs_rowmark[relid - 1];
	MemoryContext caller;
	TupleTableSlot *slot;
	Datum *copy;
	Datum original;

	if (mark == NULL || mark->rowmark->markType != ROW_MARK_COPY ||
		mark->rowmark->rti == mark->rowmark->prti || recheck->relsubs_done[relid - 1] ||
		slot_attisnull(recheck->origslot, mark->wholeAttNo))
		return exec_foreign_scan(node);

	copy = &recheck->origslot->tts_values[mark->wholeAttNo - 1];
	original = *copy;
	caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(recheck->parentestate));
	*copy =
		convert_row(original, RelationGetDescr(((ScanState *) node)->ss_currentRelation));
	MemoryContextSwitchTo(caller);
	slot = exec_foreign_scan(node);
	*copy = original;
	return slot;
}

/* To be called as any foreign scan begins. */
void
px_begin_recheck(ForeignScanState *node)
{
	if (node->ss.ps.state->es_epq_active == NULL || node->ss.ss_currentRelation == NULL)
		return;
	exec_foreign_scan = node->ss.ps.ExecProcNode;
	node->ss.ps.ExecProcNode = exec_recheck;
}
