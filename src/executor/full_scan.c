/*
 * full_scan.c
 *	  Gets a key's rows without a batch: from one pull of the table, or by stock's query.
 *
 * The rows are indexed by the hash of their key columns, keeping the remote order
 * within a hash.  The keyed conditions are then applied here, to the rows that have a
 * key's hash, which is all of them if no condition can be hashed.
 *  A row is kept as text and converted at each use, or else as a tuple.
 *
 * It all takes the place of the cache in work_mem: half for the sort and then for
 * the rows, and a quarter each for the directory and for the rows as they arrive.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "executor/executor.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "executor/full_scan.h"
#include "executor/spool.h"
#include "remote/error.h"
#include "remote/round_trip.h"
#include "remote/row.h"
#include "remote/shared_cursor.h"
#include "remote/values.h"

/*
 * ------------------------------------------------------------
 * Gets a key's rows as stock does: its SQL, and the other conditions applied here.
 *
 * Whatever went wrong with a batch, this gives stock's rows or raises stock's error.
 * ------------------------------------------------------------
 */

struct PxFallback
{
	PxFdwScan *scan;
	const FdwRoutine *routine;
	char *server_name;
	ExprState *quals; /* NULL unless the keyed query sends more than stock's does */
	bool is_open;
	PxCursor *table; /* if not NULL, its rows come in place of stock's */
	PxRowLayout table_layout;
};

/* The conditions that stock's query leaves to be applied here. */
static List *
unsent_quals(const PxAccessPlan *access, const ForeignScan *plan)
{
	return list_copy_tail(plan->fdw_recheck_quals, access->nsent);
}

/* Prepares, in the current memory context, to run the scan with these callbacks. */
PxFallback *
px_create_fallback(const PxBatchedScanPlan *plan, PxFdwScan *scan,
				   const FdwRoutine *routine)
{
	PxFallback *fallback = palloc(sizeof(PxFallback));

	*fallback = (PxFallback){
		.scan = scan,
		.routine = routine,
		.server_name = GetForeignServer(scan->serverid)->servername,
		.quals = ExecInitQual(unsent_quals(plan->access, px_scan_plan(scan)), NULL),
	};
	return fallback;
}

/*
 * Has the rows come from a cursor of the whole table, with these columns, until it is
 * replaced by another or by NULL.  The fallback closes it then.
 */
void
px_read_table_from(PxFallback *fallback, PxCursor *table, List *attrs)
{
	if (fallback->table != NULL)
		px_close_cursor(fallback->table);
	fallback->table = table;
	fallback->table_layout.attrs = attrs;
}

static TupleTableSlot *
next_table_row(const PxFallback *fallback)
{
	TupleTableSlot *slot = fallback->scan->node->ss.ss_ScanTupleSlot;
	PxRefill refill = {fallback->table, PX_CERTAIN, PX_CERTAIN,
					   (Size) work_mem * 1024 / 4};
	const char *packed;

	if (px_cursor_is_empty(fallback->table))
		px_refill_cursors(&refill, 1, NIL);
	packed = px_next_cursor_row(fallback->table);
	return packed ? px_return_row(fallback->scan, &fallback->table_layout, packed, slot)
				  : ExecClearTuple(slot);
}

/* The next row that stock's query returns, whatever the key.  Its slot is the scan's. */
static TupleTableSlot *
next_stock_row(PxFallback *fallback)
{
	ScanState *node = &fallback->scan->node->ss;
	ErrorContextCallback context = {error_context_stack, px_name_server_in_error,
									fallback->server_name};
	TupleTableSlot *slot;

	fallback->is_open |= fallback->table == NULL;
	error_context_stack = &context;
	slot = fallback->table != NULL
			   ? next_table_row(fallback)
			   : fallback->routine->IterateForeignScan(fallback->scan->node);
	error_context_stack = context.previous;

	/* Core fills this in only for a row that it is given. */
	if (!TupIsNull(slot) && node->ss_currentRelation != NULL)
		slot->tts_tableOid = RelationGetRelid(node->ss_currentRelation);
	return slot;
}

/*
 * Returns the scan's slot, empty after the last row, and adds to *nfetched the rows that
 * it fetched and one for their end.  Call it in the scan's per-tuple memory, which it
 * resets.
 */
TupleTableSlot *
px_next_fallback_row(PxFallback *fallback, int64 *nfetched)
{
	ExprContext *econtext = fallback->scan->node->ss.ps.ps_ExprContext;

	for (;;)
	{
		TupleTableSlot *slot = next_stock_row(fallback);

		++*nfetched;
		if (TupIsNull(slot) || fallback->quals == NULL)
			return slot;

		econtext->ecxt_scantuple = slot;
		if (ExecQual(fallback->quals, econtext))
			return slot;
		ResetExprContext(econtext);
		CHECK_FOR_INTERRUPTS();
	}
}

/*
 * To be called at each rescan of the node.  postgres_fdw closes its cursor if any
 * parameter has changed, and otherwise rewinds it.  "fallback" may be NULL.
 */
void
px_rescan_fallback(PxFallback *fallback)
{
	if (fallback == NULL || !fallback->is_open)
		return;
	fallback->routine->ReScanForeignScan(fallback->scan->node);
	fallback->is_open = fallback->scan->node->ss.ps.chgParam == NULL;
}

/* Has the next row come from a new run of the query, as if a parameter had changed. */
static void
restart_fallback(PxFallback *fallback)
{
	PlanState *node = &fallback->scan->node->ss.ps;
	Bitmapset *changed = node->chgParam;

	node->chgParam = bms_make_singleton(0);
	px_rescan_fallback(fallback);
	bms_free(node->chgParam);
	node->chgParam = changed;
}

/*
 * ------------------------------------------------------------
 * Pulls a batched scan's table once, and finds each key's rows in the copy.
 * ------------------------------------------------------------
 */

/* A sort holds a row in at most twice its size, and this many bytes. */
#define SORT_OVERHEAD 128

/* From a shared cursor. */
#define FIRST_FETCH_ROWS 2000

/* A condition that compares the row with the key, by an operator that can be hashed. */
typedef struct Equality
{
	Node *row;
	Node *key;
	Oid row_function;
	Oid key_function;
	Oid collation;
} Equality;

/* One side of one. */
typedef struct HashTerm
{
	ExprState *expr;
	FmgrInfo function;
	Oid collation;
} HashTerm;

/* The hash of the current key, which a table's partitions compute only once. */
typedef struct KeyHash
{
	List *signature; /* the terms' expressions, functions and collations */
	List *terms;
	uint64 key_version;
	bool is_computed;
	bool is_null;
	uint32 value;
} KeyHash;

struct PxPull
{
	const PxQueryPlan *query;
	PxFdwScan *scan;
	const PxGroup *group;
	int nsharers; /* the batched scans that may hold a pull at once */
	ExprState *quals;
	List *row_terms;
	KeyHash *key;
	PxRowLayout to_hash; /* each converts only the columns needed for that */
	PxRowLayout to_filter;
	PxRowLayout to_return;

	PxIndex *rows; /* NULL unless it is loaded */
	bool holds_tuples;
	bool is_empty;
	bool key_has_rows; /* perhaps */
};

/* The rows as they come from the shard. */
typedef struct Arrivals
{
	PxRead read;
	PxSpool spool;
	int ncolumns;
	int64 room; /* for the rows as a sort holds them; negative once they are too many */
} Arrivals;

static bool
is_hashable_equality(Node *qual, Equality *equality)
{
	const OpExpr *op = (OpExpr *) qual;
	Oid functions[2];

	if (!IsA(qual, OpExpr) || list_length(op->args) != 2 || !op_strict(op->opno) ||
		!op_hashjoinable(op->opno, exprType(linitial(op->args))) ||
		!get_op_hash_functions(op->opno, &functions[0], &functions[1]))
		return false;

	for (int side = 0; side < 2; side++)
	{
		*equality = (Equality){list_nth(op->args, side), list_nth(op->args, 1 - side),
							   functions[side], functions[1 - side], op->inputcollid};
		if (contain_var_clause(equality->row) &&
			bms_is_empty(px_exec_params_of(equality->row)) &&
			!contain_var_clause(equality->key))
			return true;
	}
	return false;
}

static Node *
qual_of(const PxConditionPlan *condition, const ForeignScan *plan)
{
	return list_nth(plan->fdw_recheck_quals, condition->position);
}

/* Could a key find its rows in a pull without looking at them all? */
bool
px_pull_is_hashable(const PxAccessPlan *access, const ForeignScan *plan)
{
	Equality equality;
	ListCell *lc;

	foreach(lc, access->conditions)
	{
		if (is_hashable_equality(qual_of(lfirst(lc), plan), &equality))
			return true;
	}
	return false;
}

static HashTerm *
make_term(Node *expr, Oid function, Oid collation)
{
	HashTerm *term = palloc(sizeof(HashTerm));

	term->expr = ExecInitExpr((Expr *) expr, NULL);
	fmgr_info(function, &term->function);
	term->collation = collation;
	return term;
}

/*
 * Prepares, in the current memory context, to pull.  It contacts no server.  "sibling" is
 * another batched scan's of the same group, or NULL.
 */
PxPull *
px_create_pull(const PxBatchedScanPlan *plan, PxFdwScan *scan, const PxGroup *group,
			   int nsharers, const PxPull *sibling)
{
	const PxAccessPlan *access = plan->access;
	const ForeignScan *stock = px_scan_plan(scan);
	PxPull *pull = palloc(sizeof(PxPull));
	int varno = stock->scan.scanrelid > 0 ? (int) stock->scan.scanrelid : INDEX_VAR;
	Bitmapset *hashed = NULL;
	Bitmapset *filtered = NULL;
	List *quals = NIL;
	ListCell *lc;

	Assert(access->whole != NULL);
	*pull = (PxPull){.query = access->whole,
					 .key = palloc0(sizeof(KeyHash)),
					 .scan = scan,
					 .group = group,
					 .nsharers = nsharers};
	foreach(lc, access->conditions)
	{
		const PxConditionPlan *condition = lfirst(lc);
		Equality equality;

		if (condition->place == PX_REMOTE)
			quals = lappend(quals, qual_of(condition, stock));
		if (!is_hashable_equality(qual_of(condition, stock), &equality))
			continue;
		pull->row_terms =
			lappend(pull->row_terms,
					make_term(equality.row, equality.row_function, equality.collation));
		pull->key->terms =
			lappend(pull->key->terms,
					make_term(equality.key, equality.key_function, equality.collation));
		pull->key->signature =
			lappend(pull->key->signature,
					list_make2(equality.key, list_make2_oid(equality.key_function,
															equality.collation)));
		pull_varattnos(equality.row, varno, &hashed);
	}

	if (sibling != NULL && equal(sibling->key->signature, pull->key->signature))
		pull->key = sibling->key;

	/* What the shard would have applied, and then what the fallback does. */
	quals = list_concat(quals, unsent_quals(access, stock));
	pull_varattnos((Node *) quals, varno, &filtered);
	pull->quals = ExecInitQual(quals, NULL);
	pull->to_hash = px_row_layout(pull->query->attrs, hashed);
	pull->to_filter = px_row_layout(pull->query->attrs, filtered);
	pull->to_return =
		px_row_layout(pull->query->attrs, px_column_set(access->keyed->attrs));
	return pull;
}

/* Returns false if a term is NULL, and so equal to nothing. */
static bool
compute_hash(const List *terms, ExprContext *econtext, uint32 *hash)
{
	const ListCell *lc;

	*hash = 0;
	foreach(lc, terms)
	{
		HashTerm *term = lfirst(lc);
		bool isnull;
		Datum value = ExecEvalExpr(term->expr, econtext, &isnull);

		if (isnull)
			return false;
		*hash = hash_combine(*hash, DatumGetUInt32(FunctionCall1Coll(
										&term->function, term->collation, value)));
	}
	return true;
}

/* In bytes. */
static int64
share_of(const PxPull *pull, int kilobytes)
{
	return (int64) kilobytes * 1024 / pull->nsharers;
}

static Size
budget_of(const PxPull *pull)
{
	return (Size) Max(share_of(pull, work_mem), PX_SMALLEST_SHARE_KB * 1024);
}

/*
 * A pull that stock would not make must not fail on temp_file_limit.  So its rows
 * either stay in memory, or have a quarter of the limit, which leaves enough for
 * their three copies on disk and over half for the rest of the query.
 */
static int64
room_for_rows(const PxPull *pull, bool is_stocks)
{
	if (temp_file_limit < 0 || is_stocks)
		return PG_INT64_MAX;
	return Max((int64) budget_of(pull) / 2, share_of(pull, temp_file_limit) / 4);
}

static void
receive_row(void *arg, const PGresult *result, int row)
{
	Arrivals *arrivals = arg;
	int size = (int) px_packed_size(result, row, 0, arrivals->ncolumns);

	arrivals->room -= 2 * (int64) size + SORT_OVERHEAD;
	if (arrivals->room < 0)
		return;
	px_pack_row(result, row, 0, arrivals->ncolumns,
				px_spool_add(&arrivals->spool, 0, size));
}

/* Needs the transmission modes. */
static void
prepare_arrivals(Arrivals *arrivals, const PxPull *pull, bool is_stocks, Size budget)
{
	*arrivals = (Arrivals){
		.read.expected_rows = FIRST_FETCH_ROWS,
		.read.may_fail = !is_stocks && !pull->group->plan->access->is_infallible,
		.read.request = {.scan = pull->scan,
						 .is_read = true,
						 .sql = strVal(pull->query->sql),
						 .nparams = list_length(pull->query->params),
						 .params = px_params_for(pull->query,
												 px_print_params(pull->group, NULL), 0),
						 .on_row = receive_row,
						 .arg = arrivals},
		.ncolumns = list_length(pull->query->attrs),
		.room = room_for_rows(pull, is_stocks),
	};
	px_spool_init(&arrivals->spool, budget, 0);
}

static PxIndex *
create_index(const PxPull *pull)
{
	return px_create_index(pull->scan->node->ss.ps.state->es_query_cxt, budget_of(pull),
						   work_mem / 2);
}

/* The row is in the scan's slot.  Without its text, it is kept as a tuple. */
static void
index_row(const PxPull *pull, PxIndex *rows, const char *packed, uint32 size)
{
	ExprContext *econtext = pull->scan->node->ss.ps.ps_ExprContext;
	uint32 hash;

	econtext->ecxt_scantuple = pull->scan->node->ss.ss_ScanTupleSlot;
	if (!compute_hash(pull->row_terms, econtext, &hash))
		return;
	if (packed == NULL)
	{
		HeapTuple tuple = px_form_tuple(econtext->ecxt_scantuple);

		packed = (char *) tuple->t_data;
		size = tuple->t_len;
	}
	px_index_add(rows, hash, packed, size);
}

static PxIndex *
index_arrivals(const PxPull *pull, PxSpool *arrived, bool converts)
{
	ScanState *node = &pull->scan->node->ss;
	PxIndex *rows = create_index(pull);
	MemoryContext row_memory = node->ps.ps_ExprContext->ecxt_per_tuple_memory;
	MemoryContext caller = MemoryContextSwitchTo(row_memory);
	PxRowLayout layout = converts ? (PxRowLayout){pull->query->attrs} : pull->to_hash;
	int64 position = 0;

	while (position < arrived->size)
	{
		uint32 tag;
		uint32 size;
		const char *packed =
			px_spool_read(arrived, &position, arrived->size, &tag, &size);

		CHECK_FOR_INTERRUPTS();
		MemoryContextReset(row_memory);
		px_decode_row(pull->scan, px_scan_input(pull->scan), &layout, packed,
					  node->ss_ScanTupleSlot);
		index_row(pull, rows, converts ? NULL : packed, size);
	}
	MemoryContextSwitchTo(caller);
	return rows;
}

/* The work has memory of its own, since the scan's per-tuple memory is reset. */
static MemoryContext
create_work_memory(const PxPull *pull)
{
	return AllocSetContextCreate(pull->scan->node->ss.ps.state->es_query_cxt,
								 "pxrescan pull", ALLOCSET_DEFAULT_SIZES);
}

static void
finish_loading(PxLoading *loading, PxIndex *rows)
{
	PxPull *pull = loading->pull;

	Assert(pull->rows == NULL);
	px_finish_index(rows);
	pull->rows = rows;
	pull->holds_tuples = loading->converts;
	pull->is_empty = loading->nrows == 0;
	loading->memory = px_index_memory(rows);
}

static void
take_delivery(PxLoading *loading, Arrivals *arrivals)
{
	const PxReply *reply = &arrivals->read.request.reply;

	loading->nrows = reply->nrows;
	loading->has_failed = reply->outcome == PX_FAILED || arrivals->room < 0;
	if (reply->outcome == PX_SUCCEEDED && !loading->has_failed)
		finish_loading(
			loading, index_arrivals(loading->pull, &arrivals->spool, loading->converts));
	px_spool_free(&arrivals->spool);
}

/*
 * Reads the tables in one trip, for their groups' fixed parameters as last computed, and
 * returns the round trips taken.  The first is then loaded or has failed; another may be
 * neither.  If stock makes the same reads, a failure is raised instead.  It resets the
 * scans' per-tuple memory.
 */
int
px_load_pulls(PxLoading *loadings, int count, bool is_stocks)
{
	MemoryContext caller = MemoryContextSwitchTo(create_work_memory(loadings[0].pull));
	Arrivals *arrivals = palloc(count * sizeof(Arrivals));
	int level = px_set_transmission_modes();
	List *requests = NIL;
	List *scans = NIL;
	int round_trips;

	for (int i = 0; i < count; i++)
	{
		prepare_arrivals(&arrivals[i], loadings[i].pull, is_stocks,
						 (Size) work_mem * 1024 / 4 / count);
		requests = lappend(requests, &arrivals[i].read.request);
		scans = lappend(scans, loadings[i].pull->scan);
	}
	px_reset_transmission_modes(level);
	px_connect_all(scans);

	round_trips = px_run_reads(is_stocks ? PX_TRIP_PLAIN : PX_TRIP_SPECULATIVE, requests);
	for (int i = 0; i < count; i++)
		take_delivery(&loadings[i], &arrivals[i]);

	MemoryContextDelete(MemoryContextSwitchTo(caller));
	return round_trips;
}

/* Reads a table through stock's own scan, whose query must hold no key. */
void
px_load_pull_from_stock(PxLoading *loading, PxFallback *source)
{
	const PxPull *pull = loading->pull;
	MemoryContext row_memory =
		pull->scan->node->ss.ps.ps_ExprContext->ecxt_per_tuple_memory;
	MemoryContext caller = MemoryContextSwitchTo(create_work_memory(pull));
	PxIndex *rows = create_index(pull);
	MemoryContext work_memory = MemoryContextSwitchTo(row_memory);

	restart_fallback(source);
	for (;;)
	{
		const TupleTableSlot *slot = next_stock_row(source);

		if (TupIsNull(slot))
			break;
		loading->nrows++;
		index_row(pull, rows, NULL, 0);
		MemoryContextReset(row_memory);
		CHECK_FOR_INTERRUPTS();
	}
	MemoryContextSwitchTo(work_memory);
	loading->converts = true;
	finish_loading(loading, rows);
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

/* Does it hold a copy of the table?  "pull" may be NULL. */
bool
px_pull_is_loaded(const PxPull *pull)
{
	return pull != NULL && pull->rows != NULL;
}

/* Begins the current key's scan.  Like stock, it computes no key for an empty table. */
void
px_seek_in_pull(PxPull *pull)
{
	KeyHash *key = pull->key;

	Assert(px_pull_is_loaded(pull));
	if (!pull->is_empty &&
		!(key->is_computed && key->key_version == pull->group->key_version))
	{
		key->is_null = !compute_hash(key->terms, pull->scan->node->ss.ps.ps_ExprContext,
									 &key->value);
		key->key_version = pull->group->key_version;
		key->is_computed = true;
	}
	pull->key_has_rows = !pull->is_empty && !key->is_null;
	if (pull->key_has_rows)
		px_index_seek(pull->rows, key->value);
}

/* Fills or clears the slot.  Call it in the scan's per-tuple memory, which it resets. */
TupleTableSlot *
px_next_pulled_row(PxPull *pull, TupleTableSlot *slot)
{
	ExprContext *econtext = pull->scan->node->ss.ps.ps_ExprContext;
	Relation table = pull->scan->node->ss.ss_currentRelation;
	const char *record;
	uint32 size;

	econtext->ecxt_scantuple = slot;
	while (pull->key_has_rows && (record = px_index_next(pull->rows, &size)) != NULL)
	{
		ResetExprContext(econtext);
		if (pull->holds_tuples)
			ExecStoreHeapTuple(px_tuple_from_record(record, size), slot, false);
		else
			px_return_row(pull->scan, &pull->to_filter, record, slot);
		slot->tts_tableOid = table ? RelationGetRelid(table) : InvalidOid;
		if (ExecQual(pull->quals, econtext))
			return pull->holds_tuples
					   ? slot
					   : px_return_row(pull->scan, &pull->to_return, record, slot);
	}
	return ExecClearTuple(slot);
}

/* Frees the copy, if there is one.  "pull" may be NULL. */
void
px_unload_pull(PxPull *pull)
{
	if (!px_pull_is_loaded(pull))
		return;
	px_free_index(pull->rows);
	pull->rows = NULL;
}
