/*
 * pull.c
 *	  Pulls a leaf's table once, and finds each key's rows in the copy.
 *
 * The rows are indexed by the hash of their key columns, keeping the remote order
 * within a hash.  The keyed conditions are then applied here, to the rows that have a
 * key's hash.  Without a hashable equality that is every row.
 *
 * It all takes the place of the cache in work_mem: half for the sort and then for
 * the rows, and a quarter each for the directory and for the rows as they arrive.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "exec/fetch/pull.h"
#include "exec/store/index.h"
#include "exec/store/spool.h"
#include "remote/row.h"
#include "remote/trip.h"
#include "remote/values.h"

/* A sort holds a row in at most twice its size, and this many bytes. */
#define SORT_OVERHEAD 128

#define MIN_BUDGET 16384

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

struct PxPull
{
	const PxQueryPlan *query;
	PxFdwScan *scan;
	const PxGroup *group;
	int nsharers; /* the leaves that may hold a pull at once */
	ExprState *quals;
	List *row_terms;
	List *key_terms;
	PxRowLayout to_hash; /* each converts only the columns needed for that */
	PxRowLayout to_filter;
	PxRowLayout to_return;

	PxIndex *rows; /* NULL unless it is loaded */
	uint64 fixed_version;
	bool is_empty;
	bool key_has_rows; /* perhaps */
};

/* The rows as they come from the shard. */
typedef struct Arrivals
{
	PxSpool spool;
	int ncolumns;
	int64 count;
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

/* Prepares, in the current memory context, to pull.  It contacts no server. */
PxPull *
px_create_pull(const PxLeafPlan *plan, PxFdwScan *scan, const PxGroup *group,
			   int nsharers)
{
	const PxAccessPlan *access = plan->access;
	const ForeignScan *stock = px_scan_plan(scan);
	PxPull *pull = palloc(sizeof(PxPull));
	Bitmapset *hashed = NULL;
	Bitmapset *filtered = NULL;
	List *quals = NIL;
	ListCell *lc;

	Assert(access->whole != NULL);
	*pull = (PxPull){
		.query = access->whole, .scan = scan, .group = group, .nsharers = nsharers};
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
		pull->key_terms =
			lappend(pull->key_terms,
					make_term(equality.key, equality.key_function, equality.collation));
		pull_varattnos(equality.row, stock->scan.scanrelid, &hashed);
	}

	/* What the shard would have applied, and then what the fallback does. */
	quals = list_concat(quals, list_copy_tail(stock->fdw_recheck_quals, access->nsent));
	pull_varattnos((Node *) quals, stock->scan.scanrelid, &filtered);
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

/*
 * A pull that stock would not make must not fail on temp_file_limit.  So its rows
 * either stay in memory, or have a quarter of the limit, which leaves enough for
 * their three copies on disk and over half for the rest of the query.
 */
static int64
room_for_rows(const PxPull *pull, Size budget, bool is_stocks)
{
	if (temp_file_limit < 0 || is_stocks)
		return PG_INT64_MAX;
	return Max((int64) budget / 2, share_of(pull, temp_file_limit) / 4);
}

static void
receive_row(void *arg, const PGresult *result, int row)
{
	Arrivals *arrivals = arg;
	int size = (int) px_packed_size(result, row, 0, arrivals->ncolumns);

	arrivals->count++;
	arrivals->room -= 2 * (int64) size + SORT_OVERHEAD;
	if (arrivals->room < 0)
		return;
	px_pack_row(result, row, 0, arrivals->ncolumns,
				px_spool_add(&arrivals->spool, 0, size));
}

static bool
fetch_table(const PxPull *pull, bool is_stocks, Arrivals *arrivals, PxPullReport *report)
{
	int level = px_set_transmission_modes();
	PxRequest request = {
		.scan = pull->scan,
		.sql = strVal(pull->query->sql),
		.nparams = list_length(pull->query->params),
		.params = px_params_for(pull->query, px_print_params(pull->group, NULL), 0),
		.on_row = receive_row,
		.arg = arrivals,
	};

	px_reset_transmission_modes(level);
	report->round_trips = px_run_trip(is_stocks ? PX_TRIP_PLAIN : PX_TRIP_SPECULATIVE,
									  list_make1(&request));
	report->nrows = arrivals->count;
	report->elapsed_us = request.reply.elapsed_us;
	return request.reply.outcome == PX_SUCCEEDED && arrivals->room >= 0;
}

static void
index_rows(PxPull *pull, PxSpool *arrived, Size budget)
{
	ScanState *node = &pull->scan->node->ss;
	ExprContext *econtext = pull->group->econtext;
	PxIndex *rows = px_create_index(node->ps.state->es_query_cxt, budget, work_mem / 2);
	MemoryContext caller = MemoryContextSwitchTo(econtext->ecxt_per_tuple_memory);
	int64 position = 0;

	econtext->ecxt_scantuple = node->ss_ScanTupleSlot;
	while (position < arrived->size)
	{
		uint32 hash;
		uint32 size;
		const char *packed =
			px_spool_read(arrived, &position, arrived->size, &hash, &size);

		CHECK_FOR_INTERRUPTS();
		ResetExprContext(econtext);
		if (pull->row_terms != NIL)
			px_decode_row(pull->scan, px_scan_input(pull->scan), &pull->to_hash, packed,
						  node->ss_ScanTupleSlot);
		if (compute_hash(pull->row_terms, econtext, &hash))
			px_index_add(rows, hash, packed, size);
	}
	MemoryContextSwitchTo(caller);
	px_finish_index(rows);
	pull->rows = rows;
}

/*
 * Reads the table, for the group's fixed parameters as last computed.  Returns false
 * if that fails or the rows are too many, unless stock makes the same read: then it
 * raises the error.
 */
bool
px_load_pull(PxPull *pull, bool is_stocks, PxPullReport *report)
{
	Size budget = (Size) Max(share_of(pull, work_mem), MIN_BUDGET);
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "pxrescan pull",
												 ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	Arrivals arrivals = {.ncolumns = list_length(pull->query->attrs),
						 .room = room_for_rows(pull, budget, is_stocks)};

	Assert(pull->rows == NULL);
	*report = (PxPullReport){0};
	px_spool_init(&arrivals.spool, (Size) work_mem * 1024 / 4, 0);
	if (fetch_table(pull, is_stocks, &arrivals, report))
	{
		index_rows(pull, &arrivals.spool, budget);
		pull->fixed_version = pull->group->fixed_version;
		pull->is_empty = arrivals.count == 0;
		report->memory = px_index_memory(pull->rows);
	}
	px_spool_free(&arrivals.spool);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
	return pull->rows != NULL;
}

/* Does it hold a copy of the table?  "pull" may be NULL. */
bool
px_pull_is_loaded(const PxPull *pull)
{
	return pull != NULL && pull->rows != NULL;
}

/* Is its copy for other fixed parameters than the group's?  "pull" may be NULL. */
bool
px_pull_is_stale(const PxPull *pull)
{
	return px_pull_is_loaded(pull) && pull->fixed_version != pull->group->fixed_version;
}

/* Begins the current key's scan.  Like stock, it computes no key for an empty table. */
void
px_seek_in_pull(PxPull *pull)
{
	uint32 hash;

	Assert(px_pull_is_loaded(pull));
	pull->key_has_rows =
		!pull->is_empty &&
		compute_hash(pull->key_terms, pull->scan->node->ss.ps.ps_ExprContext, &hash);
	if (pull->key_has_rows)
		px_index_seek(pull->rows, hash);
}

/* Fills or clears the slot.  Call it in the scan's per-tuple memory, which it resets. */
TupleTableSlot *
px_next_pulled_row(PxPull *pull, TupleTableSlot *slot)
{
	ExprContext *econtext = pull->scan->node->ss.ps.ps_ExprContext;
	AttInMetadata *input = px_scan_input(pull->scan);
	const char *packed;

	econtext->ecxt_scantuple = slot;
	while (pull->key_has_rows && (packed = px_index_next(pull->rows)) != NULL)
	{
		ResetExprContext(econtext);
		px_decode_row(pull->scan, input, &pull->to_filter, packed, slot);
		if (ExecQual(pull->quals, econtext))
			return px_return_row(pull->scan, &pull->to_return, packed, slot);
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
