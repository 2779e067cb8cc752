/*
 * parcel.c
 *	  Prints a list of keys once, and sends it to each server once.
 *
 * A key that no partition can rule out goes to them all. If several are on one server,
 * the keys are stashed there in a setting, which the requests then read.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/fmgroids.h"

#include "exec/fetch/parcel.h"
#include "exec/store/cache.h"
#include "remote/request.h"
#include "remote/sql.h"
#include "remote/values.h"

/* Fewer bytes than this are not worth another statement. */
#define SMALLEST_STASH 1024

/* Partitions come one after another, so an older parcel is not looked for. */
#define RECENT_PARCELS 16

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

static bool
holds(const PxParcel *parcel, const List *entries)
{
	return list_length(parcel->entries) == list_length(entries) &&
		   memcmp(parcel->entries->elements, entries->elements,
				  list_length(entries) * sizeof(ListCell)) == 0;
}

static PxParcel *
find_or_add(List **parcels, const PxParamSet *key, List *entries)
{
	PxParcel *parcel;
	ListCell *lc;

	for_each_from(lc, *parcels, Max(list_length(*parcels) - RECENT_PARCELS, 0))
	{
		if (holds(lfirst(lc), entries))
		{
			list_free(entries);
			return lfirst(lc);
		}
	}

	parcel = palloc(sizeof(PxParcel));
	*parcel = (PxParcel){.entries = entries,
						 .number = list_length(*parcels),
						 .ncolumns = key->count,
						 .arrays = print_keys(key, entries)};
	for (int i = 0; i < key->count; i++)
		parcel->size += parcel->arrays[i].len;
	*parcels = lappend(*parcels, parcel);
	return parcel;
}

/*
 * Returns the parcel of those cache entries, which is added to the trip's parcels if it
 * is new, and addresses it to the scan.  Adds to *bytes what the trip must now send
 * besides. It takes the list over.  Needs the transmission modes.
 */
PxParcel *
px_address_parcel(List **parcels, const PxParamSet *key, List *entries,
				  const PxFdwScan *scan, Size *bytes)
{
	PxParcel *parcel = find_or_add(parcels, key, entries);

	if (parcel->size >= SMALLEST_STASH && scan->shared == NULL &&
		list_member_oid(parcel->bound_for, scan->connection->umid))
		parcel->shared_by =
			list_append_unique_oid(parcel->shared_by, scan->connection->umid);
	else
	{
		parcel->bound_for =
			list_append_unique_oid(parcel->bound_for, scan->connection->umid);
		*bytes += parcel->size;
	}
	return parcel;
}

/* Does the scan's request read the keys from a stash?  Ask once all are addressed. */
bool
px_is_stashed(const PxParcel *parcel, const PxFdwScan *scan)
{
	return list_member_oid(parcel->shared_by, scan->connection->umid);
}

/* The parameter by which the scan's request gets a column of the keys. */
const char *
px_parcel_param(const PxParcel *parcel, const PxFdwScan *scan, int column)
{
	return px_is_stashed(parcel, scan) ? psprintf(PX_STASH_NAME, parcel->number, column)
									   : parcel->arrays[column].data;
}

/* Adds any PxRequests that must come before the scan's own, to stash the keys. */
List *
px_append_stashing(List *requests, PxParcel *parcel, PxFdwScan *scan)
{
	if (!px_is_stashed(parcel, scan) ||
		list_member_oid(parcel->stashed_on, scan->connection->umid))
		return requests;

	parcel->stashed_on = lappend_oid(parcel->stashed_on, scan->connection->umid);
	for (int i = 0; i < parcel->ncolumns; i++)
	{
		PxRequest *request = palloc(sizeof(PxRequest));

		*request = (PxRequest){.scan = scan,
							   .sql = PX_STASH_SQL,
							   .nparams = 2,
							   .params = palloc(2 * sizeof(char *))};
		request->params[0] = px_parcel_param(parcel, scan, i);
		request->params[1] = parcel->arrays[i].data;
		requests = lappend(requests, request);
	}
	return requests;
}
