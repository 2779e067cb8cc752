/*
 * batch_request.c
 *	  Turns a batched scan's keys into a request, and its reply into cache entries.
 *
 * A reply can be too large in three ways.  The whole has a LIMIT, since a remote view can
 * be endless.  One key may have only so many rows; the rest of an "oversized" key's are
 * left to a cursor.  And the cache can fill up.  A key that lost any row is never marked
 * as answered.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "executor/batch_request.h"
#include "executor/cache.h"
#include "remote/batch_sql.h"
#include "remote/request.h"
#include "remote/shared_cursor.h"
#include "remote/values.h"

/*
 * ------------------------------------------------------------
 * Prints a list of keys once, and sends it to each server once.
 *
 * A key that no partition can rule out goes to them all. If several are on one server,
 * the keys are stashed there in a setting, which the requests then read.
 * ------------------------------------------------------------
 */

/* Fewer bytes than this are not worth another statement. */
#define SMALLEST_STASH 1024

/* Partitions come one after another, so an older key array is not looked for. */
#define RECENT_KEY_ARRAYS 16

static void
append_key_value(StringInfo array, const PxParam *param, Datum value, bool isnull)
{
	char digits[MAXINT8LEN + 1];

	if (isnull)
		appendStringInfoString(array, "NULL");
	else if (param->output.fn_oid == F_INT4OUT)
		appendBinaryStringInfo(array, digits, pg_ltoa(DatumGetInt32(value), digits));
	else if (param->output.fn_oid == F_INT8OUT)
		appendBinaryStringInfo(array, digits, pg_lltoa(DatumGetInt64(value), digits));
	else
	{
		char *text = px_print_value(param, value);

		px_append_array_element(array, text);
		pfree(text);
	}
}

/* Returns an array literal for each column of the key. */
static StringInfo
print_keys(const PxParamSet *key, const List *entries)
{
	StringInfo arrays = palloc(key->count * sizeof(StringInfoData));
	char *delimiters = palloc(key->count);
	const ListCell *lc;

	for (int i = 0; i < key->count; i++)
	{
		initStringInfo(&arrays[i]);
		delimiters[i] = px_array_delimiter(key->params[i].type);
	}
	foreach(lc, entries)
	{
		const char *key_bytes = ((PxEntry *) lfirst(lc))->key;

		for (int i = 0; i < key->count; i++)
		{
			Datum value;
			bool isnull;

			key_bytes = px_read_value(key_bytes, &key->params[i], &value, &isnull);
			appendStringInfoCharMacro(&arrays[i], arrays[i].len ? delimiters[i] : '{');
			append_key_value(&arrays[i], &key->params[i], value, isnull);
		}
	}
	for (int i = 0; i < key->count; i++)
		appendStringInfoChar(&arrays[i], '}');
	return arrays;
}

static bool
holds(const PxKeyArray *key_array, const List *entries)
{
	return list_length(key_array->entries) == list_length(entries) &&
		   memcmp(key_array->entries->elements, entries->elements,
				  list_length(entries) * sizeof(ListCell)) == 0;
}

static PxKeyArray *
find_or_add(List **key_arrays, const PxParamSet *key, List *entries)
{
	PxKeyArray *key_array;
	ListCell *lc;

	for_each_from(lc, *key_arrays, Max(list_length(*key_arrays) - RECENT_KEY_ARRAYS, 0))
	{
		if (holds(lfirst(lc), entries))
		{
			list_free(entries);
			return lfirst(lc);
		}
	}

	key_array = palloc(sizeof(PxKeyArray));
	*key_array = (PxKeyArray){.entries = entries,
							  .number = list_length(*key_arrays),
							  .ncolumns = key->count,
							  .arrays = print_keys(key, entries)};
	for (int i = 0; i < key->count; i++)
		key_array->size += key_array->arrays[i].len;
	*key_arrays = lappend(*key_arrays, key_array);
	return key_array;
}

/*
 * Returns the key array of those cache entries, which is added to the trip's key arrays
 * if it is new, and addresses it to the scan.  Adds to *bytes what the trip must now send
 * besides. It takes the list over.  Needs the transmission modes.
 */
PxKeyArray *
px_address_key_array(List **key_arrays, const PxParamSet *key, List *entries,
					 const PxFdwScan *scan, Size *bytes)
{
	PxKeyArray *key_array = find_or_add(key_arrays, key, entries);

	if (key_array->size >= SMALLEST_STASH && scan->shared == NULL &&
		list_member_oid(key_array->bound_for, scan->connection->umid))
		key_array->shared_by =
			list_append_unique_oid(key_array->shared_by, scan->connection->umid);
	else
	{
		key_array->bound_for =
			list_append_unique_oid(key_array->bound_for, scan->connection->umid);
		*bytes += key_array->size;
	}
	return key_array;
}

/* Does the scan's request read the keys from a stash?  Ask once all are addressed. */
static bool
key_array_is_stashed(const PxKeyArray *key_array, const PxFdwScan *scan)
{
	return list_member_oid(key_array->shared_by, scan->connection->umid);
}

/* The parameter by which the scan's request gets a column of the keys. */
static const char *
key_array_param(const PxKeyArray *key_array, const PxFdwScan *scan, int column)
{
	return key_array_is_stashed(key_array, scan)
			   ? psprintf(PX_STASH_NAME, key_array->number, column)
			   : key_array->arrays[column].data;
}

/* Adds any PxRequests that must come before the scan's own, to stash the keys. */
List *
px_append_stashing(List *requests, PxKeyArray *key_array, PxFdwScan *scan)
{
	if (!key_array_is_stashed(key_array, scan) ||
		list_member_oid(key_array->stashed_on, scan->connection->umid))
		return requests;

	key_array->stashed_on = lappend_oid(key_array->stashed_on, scan->connection->umid);
	for (int i = 0; i < key_array->ncolumns; i++)
	{
		PxRequest *request = palloc(sizeof(PxRequest));

		*request = (PxRequest){.scan = scan,
							   .sql = PX_STASH_SQL,
							   .nparams = 2,
							   .params = palloc(2 * sizeof(char *))};
		request->params[0] = key_array_param(key_array, scan, i);
		request->params[1] = key_array->arrays[i].data;
		requests = lappend(requests, request);
	}
	return requests;
}

/*
 * ------------------------------------------------------------
 * Prints the request for some keys, and files each row that comes back under its key.
 * ------------------------------------------------------------
 */

#define MIN_ROW_CAP 10000
#define SMALLEST_ROW 32 /* bytes in the cache */

struct PxKeyedRequest
{
	PxRead read;
	PxBatchedScan *batched;
	PxCache *cache;
	PxForm form;
	List *entries; /* the keys sent, in order */
	int ncolumns;  /* that are stored for each row */
	int64 row_cap;
	bool cap_is_a_guess;   /* and not the most that memory would hold */
	bool keeps_first_rows; /* of a key that has oversized_rows */
	int oversized_rows;	   /* 0 if the number of rows does not matter */

	/* for ANY */
	int key_column;
	FmgrInfo key_input;
	Oid key_ioparam;
	StringInfoData key_bytes;

	int64 nrows;
	double bytes;
	int last_key;	 /* the ordinal of the latest row */
	bool overflowed; /* some key was dropped for want of room */
	bool found_oversized_key;
};

static int
position_of_key_column(const PxAccessPlan *access)
{
	int position = 0;

	while (list_nth_int(access->whole->attrs, position) != access->any_column)
		position++;
	return position;
}

/* "limit" is the SQL for the most rows of each key, or NULL. */
static const char *
sql_of_form(const PxBatchedScan *batched, PxForm form, const char *limit,
			PxSqlOptions options)
{
	const PxAccessPlan *access = batched->plan->access;
	const PxParamSet *key = &batched->group->key;
	List *types = NIL;

	options.exists_only = batched->plan->exists_only;
	options.is_ordered = access->is_ordered;
	if (form == PX_FORM_ANY)
		return px_sql_for_any_key(
			strVal(access->whole->sql), list_length(access->whole->attrs),
			position_of_key_column(access), list_length(access->whole->params),
			key->params[0].type, options);

	for (int i = 0; i < key->count; i++)
		types = lappend_oid(types, key->params[i].type);
	return px_sql_for_each_key(strVal(access->keyed->sql), access->key_params, types,
							   access->has_limit, limit, options);
}

/* The query for a batch of so many keys, in the form that the strategy has chosen. */
const char *
px_batch_sql(const PxBatchedScan *batched, int nkeys, bool is_stashed)
{
	int limit = px_rows_to_ask_for(batched->strategy);

	return sql_of_form(
		batched, px_form(batched->strategy), limit > 0 ? psprintf("%d", limit) : NULL,
		(PxSqlOptions){.is_opaque = px_hides_keys(batched->strategy, nkeys),
					   .is_joined = px_joins_keys(batched->strategy, nkeys),
					   .is_stashed = is_stashed});
}

/*
 * The same for a shared cursor, whose queries are fixed when it is declared.  Two more
 * parameters give the most rows for the batch and for each key.  The shard's planner sees
 * no keys, so it must be told to hash them if it is to scan the table.
 */
static const char *
sql_for_cursor(const PxBatchedScan *batched, PxForm form, bool is_joined)
{
	const PxBatchedScanPlan *plan = batched->plan;
	int nparams = form == PX_FORM_ANY ? list_length(plan->access->whole->params) + 1
									  : list_length(plan->params);
	const char *limit = plan->bound > 0 ? psprintf("%d", plan->bound)
										: psprintf("$%d::bigint", nparams + 2);

	return psprintf(
		"%s LIMIT $%d::bigint",
		sql_of_form(batched, form, limit, (PxSqlOptions){.is_joined = is_joined}),
		nparams + 1);
}

static List *
param_types_of(const PxBatchedScan *batched, const PxQueryPlan *query,
			   const List *as_arrays)
{
	List *types = NIL;
	ListCell *lc;

	foreach(lc, query->params)
	{
		Oid type = exprType(list_nth(batched->plan->params, lfirst_int(lc)));

		types = lappend_oid(types, list_member_int(as_arrays, lfirst_int(lc))
									   ? get_array_type(px_carrier_type(type))
									   : type);
	}
	return types;
}

/*
 * Offers the batched scan's shared cursor every query that it may come to need, but for
 * the scan's own.
 */
void
px_offer_keyed_queries(const PxBatchedScan *batched)
{
	const PxAccessPlan *access = batched->plan->access;
	PxSharedCursor *cursor = batched->scan->shared;
	List *limits = list_make2_oid(INT8OID, INT8OID);
	int ncolumns = list_length(access->keyed->attrs);
	int modes = px_set_transmission_modes();
	List *types;

	px_offer_query(cursor, strVal(access->keyed->sql), ncolumns,
				   param_types_of(batched, access->keyed, NIL), false);
	px_offer_query(
		cursor, sql_for_cursor(batched, PX_FORM_EACH, false),
		batched->plan->exists_only ? 1 : ncolumns + 1,
		list_concat(param_types_of(batched, access->keyed, access->key_params), limits),
		false);
	if (access->whole != NULL)
	{
		ncolumns = list_length(access->whole->attrs);
		types = param_types_of(batched, access->whole, NIL);
		px_offer_query(cursor, strVal(access->whole->sql), ncolumns, types,
					   batched->plan->table_demand == PX_CERTAIN);
		types = lappend_oid(
			types, get_array_type(px_carrier_type(batched->group->key.params[0].type)));
		for (int is_joined = 0; is_joined < 2 && access->any_column != InvalidAttrNumber;
			 is_joined++)
			px_offer_query(cursor, sql_for_cursor(batched, PX_FORM_ANY, is_joined),
						   batched->plan->exists_only ? 1 : ncolumns,
						   list_concat_copy(types, limits), false);
	}
	px_reset_transmission_modes(modes);
}

static void
store_row(PxKeyedRequest *request, PxEntry *entry, const PGresult *result, int row,
		  int first_column)
{
	int index = request->batched->index;
	Size size = px_packed_size(result, row, first_column, request->ncolumns);
	PxKeyState state;
	const PxAnswer *answer;
	char *room;

	request->nrows++;
	if (entry == NULL)
		ereport(ERROR, (errcode(ERRCODE_FDW_ERROR),
						errmsg("remote server returned a row that was not asked for")));
	state = px_key_state(entry, index);
	if (state == PX_KEY_OVERSIZED)
		return;
	request->bytes += (double) (size + offsetof(PxRow, packed) + MAXIMUM_ALIGNOF / 2);
	if (state != PX_KEY_ASKED)
		return;

	answer = px_find_answer(entry, index);
	if (px_would_be_oversized(request->cache, answer, size) ||
		(answer && answer->nrows + 1 == request->oversized_rows))
	{
		if (answer && answer->nrows < request->oversized_rows &&
			request->keeps_first_rows)
			px_cut_entry_short(entry, index);
		else
			px_settle_entry(request->cache, entry, index, PX_KEY_OVERSIZED);
		request->found_oversized_key = true;
	}
	else if ((room = px_cache_add_row(request->cache, entry, index, request->form, size)))
	{
		px_pack_row(result, row, first_column, request->ncolumns, room);
		request->bytes += answer ? 0 : sizeof(PxAnswer);
	}
	else
	{
		px_settle_entry(request->cache, entry, index,
						list_length(request->entries) == 1 ? PX_KEY_OVERSIZED
														   : PX_KEY_UNKNOWN);
		request->overflowed = true;
	}
}

static void
receive_for_each(void *arg, const PGresult *result, int row)
{
	PxKeyedRequest *request = arg;
	int ordinal = pg_strtoint32(PQgetvalue(result, row, 0));
	bool valid = ordinal >= 1 && ordinal <= list_length(request->entries);

	request->last_key = ordinal;
	store_row(request, valid ? list_nth(request->entries, ordinal - 1) : NULL, result,
			  row, 1);
}

/* This form is only for built-in types whose equal values are identical. */
static void
receive_for_any(void *arg, const PGresult *result, int row)
{
	PxKeyedRequest *request = arg;
	const PxParam *param = &request->batched->group->key.params[0];
	Datum value = InputFunctionCall(&request->key_input,
									PQgetvalue(result, row, request->key_column),
									request->key_ioparam, -1);

	request->key_bytes.len = 0;
	px_append_value(&request->key_bytes, param, value, false);
	if (!param->typbyval)
		pfree(DatumGetPointer(value));
	store_row(request, px_cache_find(request->cache, &request->key_bytes), result, row,
			  0);
}

static void
prepare_for_any(PxKeyedRequest *request, const PxKeyArray *key_array)
{
	const PxBatchedScan *batched = request->batched;
	const PxAccessPlan *access = batched->plan->access;
	int nfixed = list_length(access->whole->params);
	Oid input;

	Assert(batched->group->key.count == 1);
	request->read.request.params =
		px_params_for(access->whole, px_print_params(batched->group, NULL), 1);
	request->read.request.params[nfixed] = key_array_param(key_array, batched->scan, 0);
	request->read.request.nparams = nfixed + 1;
	request->read.request.on_row = receive_for_any;
	request->key_column = batched->plan->exists_only ? 0 : position_of_key_column(access);
	getTypeInputInfo(batched->group->key.params[0].type, &input, &request->key_ioparam);
	fmgr_info(input, &request->key_input);
	initStringInfo(&request->key_bytes);
}

static void
prepare_for_each(PxKeyedRequest *request, const PxKeyArray *key_array)
{
	const PxBatchedScan *batched = request->batched;
	const PxGroup *group = batched->group;

	request->read.request.params = px_print_params(group, NULL);
	for (int i = 0; i < group->key.count; i++)
		request->read.request.params[group->key.params[i].position] =
			key_array_param(key_array, batched->scan, i);
	request->read.request.nparams = list_length(batched->plan->params);
	request->read.request.on_row = receive_for_each;
	request->keeps_first_rows = px_takes_first_rows(batched->strategy);
	if (batched->plan->bound == 0)
		request->oversized_rows = px_rows_to_ask_for(batched->strategy);
}

static char *
make_sql(const PxKeyedRequest *request, bool is_stashed)
{
	const PxAccessPlan *access = request->batched->plan->access;
	char *sql = psprintf(
		"%s LIMIT " INT64_FORMAT,
		px_batch_sql(request->batched, list_length(request->entries), is_stashed),
		request->row_cap);

	if (!px_batch_locks(access))
		return sql;
	return psprintf(
		"%s%s", sql,
		px_locking_clause(access->strength, access->wait_policy, PX_ROW_ALIAS));
}

static void
prepare_for_cursor(PxKeyedRequest *request)
{
	const PxStrategy *strategy = request->batched->strategy;
	const PxBatchedScanPlan *plan = request->batched->plan;
	PxRequest *sent = &request->read.request;
	const char **params = palloc((sent->nparams + 2) * sizeof(char *));
	int limit = px_rows_to_ask_for(strategy);

	memcpy(params, sent->params, sent->nparams * sizeof(char *));
	params[sent->nparams++] = psprintf(INT64_FORMAT, request->row_cap);
	if (request->form == PX_FORM_EACH && plan->bound == 0 && !plan->access->has_limit)
		params[sent->nparams++] = limit > 0 ? psprintf("%d", limit) : NULL;
	sent->params = params;
	sent->sql =
		sql_for_cursor(request->batched, request->form,
					   request->form == PX_FORM_ANY && px_lacks_remote_index(strategy));
	sent->is_read = true;
	request->read.expected_rows =
		px_rows_to_expect(strategy, list_length(request->entries));
	request->read.may_fail = px_batch_may_fail(strategy);
}

/*
 * The key array's keys must be marked as asked of the batched scan.  Needs the
 * transmission modes.
 */
PxKeyedRequest *
px_make_keyed_request(PxBatchedScan *batched, const PxKeyArray *key_array)
{
	PxKeyedRequest *request = palloc0(sizeof(PxKeyedRequest));
	int nkeys = list_length(key_array->entries);
	int64 fitting =
		Max(MIN_ROW_CAP, (int64) (px_cache_budget(batched->group->cache) / SMALLEST_ROW));

	Assert(px_method(batched->strategy) == PX_BY_KEYS);
	request->batched = batched;
	request->cache = batched->group->cache;
	request->form = px_form(batched->strategy);
	request->entries = key_array->entries;
	request->ncolumns = list_length(batched->layouts[request->form].attrs);
	request->row_cap =
		(int64) Min((double) fitting, px_row_cap(batched->strategy, nkeys));
	request->cap_is_a_guess = request->row_cap < fitting;

	request->read.request.scan = batched->scan;
	request->read.request.arg = request;

	/* Such a reply has no more than the keys that were sent. */
	if (batched->plan->exists_only &&
		(request->form == PX_FORM_ANY || batched->plan->bound == 1))
		request->read.request.delivery = PX_ALL_AT_ONCE;
	if (request->form == PX_FORM_ANY)
		prepare_for_any(request, key_array);
	else
		prepare_for_each(request, key_array);
	if (px_reads_through_cursor(batched->scan))
		prepare_for_cursor(request);
	else
		request->read.request.sql =
			make_sql(request, key_array_is_stashed(key_array, batched->scan));
	return request;
}

/* What is to be given to px_run_trip(). */
PxRequest *
px_request_to_send(PxKeyedRequest *request)
{
	return &request->read.request;
}

/* The batched scan whose keys it holds. */
const PxBatchedScan *
px_requesting_batched_scan(const PxKeyedRequest *request)
{
	return request->batched;
}

/* The state of a key whose rows did not all arrive.  Only a lone one can be blamed. */
static PxKeyState
state_of_unanswered(const PxKeyedRequest *request)
{
	PxOutcome outcome = request->read.request.reply.outcome;

	if (list_length(request->entries) > 1 || outcome == PX_NOT_RUN)
		return PX_KEY_UNKNOWN;
	return outcome == PX_FAILED ? PX_KEY_FAILED : PX_KEY_OVERSIZED;
}

/* After the trip, gives each key its state.  None is left marked as asked. */
PxKeyedReport
px_finish_keyed_request(PxKeyedRequest *request)
{
	const PxReply *reply = &request->read.request.reply;
	bool cut_short = request->nrows >= request->row_cap;
	PxBatchResult result = {request->form == PX_FORM_ANY, list_length(request->entries),
							request->nrows, cut_short, reply->elapsed_us};
	int index = request->batched->index;
	int complete = result.nkeys;
	ListCell *lc;

	if (reply->outcome != PX_SUCCEEDED)
		complete = 0;
	else if (cut_short)
		complete = request->form == PX_FORM_EACH ? request->last_key - 1 : 0;

	foreach(lc, request->entries)
	{
		/* Rows that were rolled back are of no use. */
		if (reply->outcome != PX_SUCCEEDED && px_is_cut_short(lfirst(lc), index))
			px_drop_first_rows(lfirst(lc), index);
		if (px_key_state(lfirst(lc), index) == PX_KEY_ASKED)
			px_settle_entry(request->cache, lfirst(lc), index,
							foreach_current_index(lc) < complete
								? PX_KEY_ANSWERED
								: state_of_unanswered(request));
	}
	px_count_request(request->batched, &result, reply->outcome);
	return (PxKeyedReport){
		.bytes = request->bytes,
		.has_failed = reply->outcome == PX_FAILED,
		.lost_keys = complete < result.nkeys || request->overflowed,
		.too_large =
			reply->outcome == PX_FAILED ||
			(cut_short && !request->found_oversized_key && !request->cap_is_a_guess),
	};
}
