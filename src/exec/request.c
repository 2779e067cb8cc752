/*
 * request.c
 *	  Turns a leaf's keys into a request, and its reply into cache entries.
 *
 * A reply can be too large in three ways.  The whole has a LIMIT, since a remote
 * view can be endless.  One key may take only part of the cache; a "heavy" key
 * is left to the stock scan, which streams.  And the cache can fill up.  A key
 * that lost any row is never marked as answered.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "exec/request.h"
#include "remote/row.h"
#include "remote/sql.h"

#define MIN_ROW_CAP 10000
#define SMALLEST_ROW 32 /* bytes in the cache */

static char *
print_value(const PxParam *param, Datum value)
{
	return OutputFunctionCall(unconstify(FmgrInfo *, &param->output), value);
}

/* Returns a value for each of fdw_exprs, with those of the key left NULL. */
static const char **
print_fixed_params(const PxGroup *group)
{
	const char **values = palloc0(list_length(group->exprs) * sizeof(char *));
	const char *image = group->fixed_image.data;

	for (int i = 0; i < group->fixed.count; i++)
	{
		const PxParam *param = &group->fixed.params[i];
		Datum value;
		bool isnull;

		image = px_read_value(image, param, &value, &isnull);
		values[param->position] = isnull ? NULL : print_value(param, value);
	}
	return values;
}

/* The parameters of table_sql, and room for more.  Needs the transmission modes. */
const char **
px_table_params(const PxLeaf *leaf, int extra)
{
	const List *positions = leaf->plan->table_params;
	const char **all = print_fixed_params(leaf->group);
	const char **values = palloc((list_length(positions) + extra) * sizeof(char *));
	const ListCell *lc;

	foreach(lc, positions)
		values[foreach_current_index(lc)] = all[lfirst_int(lc)];
	return values;
}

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
		char *text = print_value(param, value);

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
		const char *image = ((PxEntry *) lfirst(lc))->key;

		for (int i = 0; i < key->count; i++)
		{
			Datum value;
			bool isnull;

			image = px_read_value(image, &key->params[i], &value, &isnull);
			appendStringInfoCharMacro(&arrays[i], arrays[i].len ? delimiters[i] : '{');
			append_key_value(&arrays[i], &key->params[i], value, isnull);
		}
	}
	for (int i = 0; i < key->count; i++)
		appendStringInfoChar(&arrays[i], '}');
	return arrays;
}

static void
store_row(PxKeyRequest *request, PxEntry *entry, const PGresult *result, int row,
		  int first_column)
{
	PxLeaf *leaf = request->leaf;
	PxCache *cache = &leaf->group->cache;
	int ncolumns = list_length(px_answer_attrs(leaf, request->form));
	Size size = px_packed_size(result, row, first_column, ncolumns);
	const PxAnswer *answer;
	char *room;

	request->nrows++;
	if (entry == NULL || PQnfields(result) < first_column + ncolumns)
		ereport(ERROR,
				(errcode(ERRCODE_FDW_ERROR),
				 errmsg("remote server returned a row that was not asked for"),
				 errhint("If a remote table has changed, call pxrescan_forget().")));
	if (px_key_state(entry, leaf->index) == PX_KEY_STOCK)
		return;
	request->bytes += (double) (size + offsetof(PxRow, packed) + MAXIMUM_ALIGNOF / 2);
	if (px_key_state(entry, leaf->index) != PX_KEY_ASKED)
		return;

	answer = px_find_answer(entry, leaf->index);
	if (size + (answer ? answer->bytes : 0) > Min(cache->budget / 4, PG_INT32_MAX) ||
		(answer && request->form == PX_TACTIC_EACH && leaf->plan->bound == 0 &&
		 answer->nrows + 1 == px_rows_to_ask_for(leaf)))
	{
		px_cache_forget(entry, leaf->index, PX_KEY_STOCK);
		request->found_heavy_key = true;
	}
	else if ((room = px_cache_add_row(cache, entry, leaf->index, request->form, size)))
	{
		px_pack_row(result, row, first_column, ncolumns, room);
		request->bytes += answer ? 0 : sizeof(PxAnswer);
	}
	else
	{
		px_cache_forget(entry, leaf->index, PX_KEY_UNKNOWN);
		request->overflowed = true;
	}
}

static void
receive_for_each(void *arg, const PGresult *result, int row)
{
	PxKeyRequest *request = arg;
	int ordinal = pg_strtoint32(PQgetvalue(result, row, 0));
	bool valid = ordinal >= 1 && ordinal <= list_length(request->entries);

	request->last_key = ordinal;
	store_row(request, valid ? list_nth(request->entries, ordinal - 1) : NULL, result,
			  row, 1);
}

/* The planner allows this form only for built-in types whose equal values are identical.
 */
static void
receive_for_any(void *arg, const PGresult *result, int row)
{
	PxKeyRequest *request = arg;
	PxGroup *group = request->leaf->group;
	const PxParam *param = &group->key.params[0];
	Datum value = InputFunctionCall(&request->key_input,
									PQgetvalue(result, row, request->key_column),
									request->key_ioparam, -1);

	group->scratch.len = 0;
	px_append_value(&group->scratch, param, value, false);
	if (!param->typbyval)
		pfree(DatumGetPointer(value));
	store_row(request, px_cache_find(&group->cache, &group->scratch), result, row, 0);
}

static void
prepare_for_any(PxKeyRequest *request, const StringInfoData *arrays)
{
	const PxLeaf *leaf = request->leaf;
	const PxLeafPlan *plan = leaf->plan;
	int nfixed = list_length(plan->table_params);
	Oid input;

	request->request.params = px_table_params(leaf, 1);
	request->request.params[nfixed] = arrays[0].data;
	request->request.nparams = nfixed + 1;
	request->request.on_row = receive_for_any;
	request->key_column = plan->exists_only ? 0 : plan->any_position;
	getTypeInputInfo(leaf->group->key.params[0].type, &input, &request->key_ioparam);
	fmgr_info(input, &request->key_input);
}

static void
prepare_for_each(PxKeyRequest *request, const StringInfoData *arrays)
{
	const PxGroup *group = request->leaf->group;

	request->request.params = print_fixed_params(group);
	for (int i = 0; i < group->key.count; i++)
		request->request.params[group->key.params[i].position] = arrays[i].data;
	request->request.nparams = list_length(group->exprs);
	request->request.on_row = receive_for_each;
}

/* Needs the transmission modes. */
PxKeyRequest *
px_make_request(PxLeaf *leaf, List *entries)
{
	PxKeyRequest *request = palloc0(sizeof(PxKeyRequest));
	const StringInfoData *arrays = print_keys(&leaf->group->key, entries);

	request->leaf = leaf;
	request->form = leaf->tactic;
	request->entries = entries;
	request->row_cap =
		Max(MIN_ROW_CAP, (int64) (leaf->group->cache.budget / SMALLEST_ROW));

	request->request.scan = leaf->remote;
	request->request.arg = request;
	request->request.sql =
		psprintf("%s LIMIT " INT64_FORMAT,
				 px_batch_sql(leaf, list_length(request->entries)), request->row_cap);
	if (request->form == PX_TACTIC_ANY)
		prepare_for_any(request, arrays);
	else
		prepare_for_each(request, arrays);
	return request;
}

/* Gives each key its state.  Returns false if fewer keys would have fared better. */
bool
px_finish_request(PxKeyRequest *request)
{
	int index = request->leaf->index;
	PxOutcome outcome = request->request.reply.outcome;
	bool cut_short = request->nrows >= request->row_cap;
	int nkeys = list_length(request->entries);
	int complete = nkeys;
	ListCell *lc;

	if (outcome != PX_SUCCEEDED)
		complete = 0;
	else if (cut_short)
		complete = request->form == PX_TACTIC_EACH ? request->last_key - 1 : 0;

	foreach(lc, request->entries)
	{
		PxEntry *entry = lfirst(lc);

		if (px_key_state(entry, index) != PX_KEY_ASKED)
			continue;
		if (foreach_current_index(lc) < complete)
			px_set_key_state(entry, index, PX_KEY_ANSWERED);
		else
			px_cache_forget(entry, index,
							nkeys == 1 && outcome != PX_NOT_RUN ? PX_KEY_STOCK
																: PX_KEY_UNKNOWN);
	}
	return outcome != PX_FAILED && (!cut_short || request->found_heavy_key);
}
