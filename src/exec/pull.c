/*
 * pull.c
 *	  Pulls a leaf's table once, and finds each key's rows in the copy.
 *
 * The rows are sorted by the hash of their key columns, keeping the remote order
 * within a hash, and spooled.  A directory gives where each range of hashes
 * begins.  The keyed conditions are then applied here, to the rows in a key's
 * range.  Without a hashable equality every row is in the one range.
 *
 * It all takes the place of the cache in work_mem: half for the sort and then for
 * the rows, and a quarter each for the directory and for the rows as they arrive.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "port/pg_bitutils.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"

#include "exec/pull.h"
#include "exec/request.h"
#include "exec/store/spool.h"
#include "remote/row.h"

#define HASH_BITS 31 /* so that hash and row number make a positive int8 */

/* A sort holds a row in at most twice its size, and this many bytes. */
#define SORT_OVERHEAD 128

/* One side of an equality. */
typedef struct HashTerm
{
	ExprState *expr;
	FmgrInfo function;
	Oid collation;
} HashTerm;

struct PxPull
{
	ExprState *quals;
	List *row_terms;
	List *key_terms;
	Bitmapset *hashed_columns;
	Bitmapset *qual_columns;

	MemoryContext memory; /* the copy; NULL if there is none */
	bool expired;
	PxSpool rows;
	int64 *directory;
	int shift; /* from a hash to its place in the directory */

	/* the scan of the current key */
	uint32 hash;
	int64 position;
	int64 end;
};

static HashTerm *
make_term(Node *expr, Oid function, Oid collation)
{
	HashTerm *term = palloc(sizeof(HashTerm));

	term->expr = ExecInitExpr((Expr *) expr, NULL);
	fmgr_info(function, &term->function);
	term->collation = collation;
	return term;
}

static void
consider_equality(PxPull *pull, Node *qual, Index relid)
{
	const OpExpr *op = (OpExpr *) qual;
	Oid functions[2];

	if (!IsA(qual, OpExpr) || list_length(op->args) != 2 || !op_strict(op->opno) ||
		!op_hashjoinable(op->opno, exprType(linitial(op->args))) ||
		!get_op_hash_functions(op->opno, &functions[0], &functions[1]))
		return;

	for (int side = 0; side < 2; side++)
	{
		Node *row = list_nth(op->args, side);
		Node *key = list_nth(op->args, 1 - side);

		if (!contain_var_clause(row) || !bms_is_empty(px_exec_params_of(row)) ||
			contain_var_clause(key))
			continue;
		pull->row_terms =
			lappend(pull->row_terms, make_term(row, functions[side], op->inputcollid));
		pull->key_terms = lappend(pull->key_terms,
								  make_term(key, functions[1 - side], op->inputcollid));
		pull_varattnos(row, relid, &pull->hashed_columns);
	}
}

static PxPull *
pull_of(PxLeaf *leaf)
{
	const ForeignScan *scan = px_leaf_scan(leaf);
	MemoryContext caller;
	List *quals = NIL;
	ListCell *lc;

	if (leaf->pull != NULL)
		return leaf->pull;
	caller = MemoryContextSwitchTo(leaf->node->ss.ps.state->es_query_cxt);
	leaf->pull = palloc0(sizeof(PxPull));
	foreach(lc, leaf->plan->keyed_quals)
	{
		quals = lappend(quals, list_nth(scan->fdw_recheck_quals, lfirst_int(lc)));
		consider_equality(leaf->pull, llast(quals), scan->scan.scanrelid);
	}
	pull_varattnos((Node *) quals, scan->scan.scanrelid, &leaf->pull->qual_columns);
	leaf->pull->quals = ExecInitQual(quals, NULL);
	MemoryContextSwitchTo(caller);
	return leaf->pull;
}

bool
px_pull_is_hashable(PxLeaf *leaf)
{
	return pull_of(leaf)->row_terms != NIL;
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
	*hash >>= 32 - HASH_BITS;
	return true;
}

typedef struct Arrivals
{
	PxSpool spool;
	StringInfoData row;
	int ncolumns;
	int64 count;
	int64 room; /* for the rows as a sort holds them; negative once they are too many */
} Arrivals;

/* In bytes.  Every leaf of the PxRescan may hold a pull at once. */
static int64
share_of(const PxLeaf *leaf, int kilobytes)
{
	return (int64) kilobytes * 1024 / Max(list_length(leaf->rescan->leaves), 1);
}

/*
 * A pull that keys could replace must not fail on temp_file_limit.  So its rows
 * either stay in memory, or have a quarter of the limit, which leaves enough for
 * their three copies on disk and over half for the rest of the query.
 */
static int64
room_for_rows(const PxLeaf *leaf, Size budget)
{
	if (temp_file_limit < 0 || !leaf->columns_agree)
		return PG_INT64_MAX;
	return Max((int64) budget / 2, share_of(leaf, temp_file_limit) / 4);
}

static void
receive_row(void *arg, const PGresult *result, int row)
{
	Arrivals *arrivals = arg;
	int size = (int) px_packed_size(result, row, 0, arrivals->ncolumns);

	if (PQnfields(result) < arrivals->ncolumns)
		elog(ERROR, "remote query result does not match the foreign table");
	arrivals->count++;
	arrivals->room -= 2 * (int64) size + SORT_OVERHEAD;
	if (arrivals->room < 0)
		return;
	enlargeStringInfo(&arrivals->row, size);
	px_pack_row(result, row, 0, arrivals->ncolumns, arrivals->row.data);
	px_spool_write(&arrivals->spool, 0, arrivals->row.data, size);
}

static bool
fetch_table(PxLeaf *leaf, Arrivals *arrivals)
{
	int level = px_set_transmission_modes();
	PxRequest request = {
		.scan = leaf->remote,
		.sql = strVal(leaf->plan->table_sql),
		.nparams = list_length(leaf->plan->table_params),
		.params = px_table_params(leaf, 0),
		.on_row = receive_row,
		.arg = arrivals,
	};

	px_reset_transmission_modes(level);
	leaf->rescan->round_trips += px_run_trip(
		leaf->columns_agree ? PX_TRIP_SPECULATIVE : PX_TRIP_PLAIN, list_make1(&request));
	leaf->counters.rows_received += arrivals->count;
	leaf->counters.wait_us += (int64) request.reply.elapsed_us;
	return request.reply.outcome == PX_SUCCEEDED && arrivals->room >= 0;
}

/* Feeds the sort with (hash and row number, packed row). */
static void
sort_rows(PxLeaf *leaf, Arrivals *arrivals, Tuplesortstate *sort, TupleTableSlot *slot)
{
	const PxPull *pull = leaf->pull;
	ExprContext *econtext = leaf->rescan->css.ss.ps.ps_ExprContext;
	TupleTableSlot *decoded = leaf->node->ss.ss_ScanTupleSlot;
	MemoryContext caller = MemoryContextSwitchTo(econtext->ecxt_per_tuple_memory);
	int64 position = 0;

	econtext->ecxt_scantuple = decoded;
	for (uint32 number = 0; position < arrivals->spool.size; number++)
	{
		uint32 hash;
		uint32 size;
		const char *packed = px_spool_read(&arrivals->spool, &position,
										   arrivals->spool.size, &hash, &size);

		CHECK_FOR_INTERRUPTS();
		ResetExprContext(econtext);
		if (pull->row_terms != NIL)
			px_decode_row(leaf->remote, leaf->plan->table_attrs, packed,
						  pull->hashed_columns, decoded);
		if (!compute_hash(pull->row_terms, econtext, &hash))
			continue;
		ExecClearTuple(slot);
		slot->tts_values[0] = Int64GetDatum((int64) hash << 32 | number);
		slot->tts_values[1] =
			PointerGetDatum(cstring_to_text_with_len(packed, (int) size));
		slot->tts_isnull[0] = slot->tts_isnull[1] = false;
		tuplesort_puttupleslot(sort, ExecStoreVirtualTuple(slot));
	}
	MemoryContextSwitchTo(caller);
	tuplesort_performsort(sort);
}

static void
store_rows(PxPull *pull, Tuplesortstate *sort, TupleTableSlot *slot, int64 nrows,
		   Size budget)
{
	int bits = (int) Min(
		pg_leftmost_one_pos64(Min((Size) nrows + 1, budget / 4 / sizeof(int64))), 26);
	int64 filled = 0;

	pull->shift = HASH_BITS - bits;
	pull->directory = MemoryContextAlloc(pull->memory, ((1 << bits) + 1) * sizeof(int64));
	while (tuplesort_gettupleslot(sort, true, false, slot, NULL))
	{
		uint32 hash;
		const char *packed;

		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(slot);
		hash = (uint32) (DatumGetInt64(slot->tts_values[0]) >> 32);
		packed = DatumGetPointer(slot->tts_values[1]);
		while (filled <= hash >> pull->shift)
			pull->directory[filled++] = pull->rows.size;
		px_spool_write(&pull->rows, hash, VARDATA_ANY(packed), VARSIZE_ANY_EXHDR(packed));
	}
	while (filled <= 1 << bits)
		pull->directory[filled++] = pull->rows.size;
}

static void
index_rows(PxLeaf *leaf, Arrivals *arrivals, Size budget)
{
	PxPull *pull = leaf->pull;
	TupleDesc tupdesc = CreateTemplateTupleDesc(2);
	AttrNumber column = 1;
	Oid less = Int8LessOperator;
	Oid collation = InvalidOid;
	bool nulls_first = false;
	Tuplesortstate *sort;
	MemoryContext caller;

	TupleDescInitEntry(tupdesc, 1, NULL, INT8OID, -1, 0);
	TupleDescInitEntry(tupdesc, 2, NULL, BYTEAOID, -1, 0);
	sort = tuplesort_begin_heap(tupdesc, 1, &column, &less, &collation, &nulls_first,
								work_mem / 2, NULL, 0);
	sort_rows(leaf, arrivals, sort, MakeSingleTupleTableSlot(tupdesc, &TTSOpsVirtual));

	pull->memory = AllocSetContextCreate(leaf->node->ss.ps.state->es_query_cxt,
										 "pxrescan pulled rows", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(pull->memory);
	px_spool_init(&pull->rows, budget / 2, arrivals->spool.size);
	MemoryContextSwitchTo(caller);
	store_rows(pull, sort, MakeSingleTupleTableSlot(tupdesc, &TTSOpsMinimalTuple),
			   arrivals->count, budget);
	tuplesort_end(sort);
}

/* Once no leaf of the group sends keys, its cache's memory is better spent on sorting. */
static void
release_cache(PxLeaf *leaf)
{
	ListCell *lc;

	foreach(lc, leaf->group->leaves)
	{
		if (((PxLeaf *) lfirst(lc))->tactic != PX_TACTIC_PULL)
			return;
	}
	px_flush_group(leaf->rescan, leaf->group);
}

static bool
load_table(PxLeaf *leaf)
{
	Size budget = (Size) Max(share_of(leaf, work_mem), 16384);
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "pxrescan pull",
												 ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	Arrivals arrivals = {.ncolumns = list_length(leaf->plan->table_attrs),
						 .room = room_for_rows(leaf, budget)};
	bool fetched;

	release_cache(leaf);
	px_spool_init(&arrivals.spool, (Size) work_mem * 1024 / 4, 0);
	initStringInfo(&arrivals.row);
	fetched = fetch_table(leaf, &arrivals);
	if (fetched)
	{
		index_rows(leaf, &arrivals, budget);
		leaf->pulls++;
		leaf->pull_memory = MemoryContextMemAllocated(leaf->pull->memory, true);
	}
	px_spool_free(&arrivals.spool);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
	return fetched;
}

/* Returns false, with the leaf back to sending keys, if the pull fails or is dropped. */
bool
px_start_from_pull(PxLeaf *leaf)
{
	PxPull *pull = pull_of(leaf);

	ResetExprContext(leaf->rescan->css.ss.ps.ps_ExprContext);
	px_check_fixed_params(leaf->rescan, leaf->group);
	if (pull->expired)
		px_discard_pull(leaf);
	if (leaf->tactic != PX_TACTIC_PULL)
		return false;
	if (pull->memory == NULL && !load_table(leaf))
	{
		leaf->may_pull = false;
		leaf->tactic = PX_TACTIC_EACH;
		return false;
	}

	pull->position = pull->end = 0;
	if (pull->rows.size > 0 &&
		compute_hash(pull->key_terms, leaf->node->ss.ps.ps_ExprContext, &pull->hash))
	{
		pull->position = pull->directory[pull->hash >> pull->shift];
		pull->end = pull->directory[(pull->hash >> pull->shift) + 1];
	}
	return true;
}

/* Runs in the leaf's per-tuple memory. */
TupleTableSlot *
px_next_pulled_row(PxLeaf *leaf, TupleTableSlot *slot)
{
	PxPull *pull = leaf->pull;
	ExprContext *econtext = leaf->node->ss.ps.ps_ExprContext;

	econtext->ecxt_scantuple = slot;
	while (pull->position < pull->end)
	{
		uint32 hash;
		uint32 size;
		const char *packed =
			px_spool_read(&pull->rows, &pull->position, pull->end, &hash, &size);

		CHECK_FOR_INTERRUPTS();
		if (hash != pull->hash)
			continue;
		ResetExprContext(econtext);
		px_decode_row(leaf->remote, leaf->plan->table_attrs, packed, pull->qual_columns,
					  slot);
		if (!ExecQual(pull->quals, econtext))
			continue;
		px_decode_row(leaf->remote, leaf->plan->table_attrs, packed, NULL, slot);
		if (px_leaf_scan(leaf)->fsSystemCol)
			ExecStoreHeapTuple(px_form_tuple(slot), slot, false);
		return slot;
	}
	return ExecClearTuple(slot);
}

/* The copy is out of date, but a key's scan of it may be under way. */
void
px_expire_pull(PxLeaf *leaf)
{
	if (leaf->pull == NULL || leaf->pull->memory == NULL)
		return;
	leaf->pull->expired = true;
	leaf->spent_us = 0;
	if (leaf->columns_agree)
		leaf->tactic = PX_TACTIC_EACH;
}

void
px_discard_pull(PxLeaf *leaf)
{
	PxPull *pull = leaf->pull;

	if (pull == NULL || pull->memory == NULL)
		return;
	px_spool_free(&pull->rows);
	MemoryContextDelete(pull->memory);
	pull->memory = NULL;
	pull->expired = false;
}
