/*
 * row.c
 *	  Turns remote rows, in text or binary, into tuples.
 *
 * Input functions can fail and can run user-defined code, so they wait until a
 * row is really read.  Until then each column is a marker byte, followed by a
 * string, by a length and so many bytes, or by nothing for a NULL.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "lib/stringinfo.h"
#include "port/pg_bswap.h"
#include "utils/fmgrprotos.h"
#include "utils/rel.h"

#include "remote/row.h"

/*
 * ------------------------------------------------------------
 * Says which rows may be asked for in binary, and converts their values.
 *
 * Binary spares both servers the printing and parsing of numbers and times.  But bytes of
 * one type can pass for a value of another, so the types must be known.  A cursor's first
 * rows come as text and show them, and they cannot change while it is open.
 *
 * A type is listed only if every version sends it alike, and receiving it gives what
 * reading its text would.  That leaves out interval, which has had infinities since 17.
 * ------------------------------------------------------------
 */

static PGFunction
receiver_of(Oid type)
{
	switch (type)
	{
		case BOOLOID:
			return boolrecv;
		case INT2OID:
			return int2recv;
		case INT4OID:
			return int4recv;
		case INT8OID:
			return int8recv;
		case FLOAT4OID:
			return float4recv;
		case FLOAT8OID:
			return float8recv;
		case NUMERICOID:
			return numeric_recv;
		case DATEOID:
			return date_recv;
		case TIMEOID:
			return time_recv;
		case TIMESTAMPOID:
			return timestamp_recv;
		case TIMESTAMPTZOID:
			return timestamptz_recv;
		case UUIDOID:
			return uuid_recv;
		case BYTEAOID:
			return bytearecv;
		default:
			return NULL;
	}
}

/*
 * Where its text begins, for a type whose binary form is that; otherwise -1.  Such a
 * value goes to the input function as ever.  The receive function would convert it from
 * the encoding of our own client.
 */
static int
text_offset_in_type(Oid type)
{
	switch (type)
	{
		case TEXTOID:
		case VARCHAROID:
		case BPCHAROID:
		case JSONOID:
			return 0;
		case JSONBOID:
			return 1;
		default:
			return -1;
	}
}

/* Could more rows like the result's come in binary?  They are for these attributes. */
bool
px_could_be_binary(const PGresult *result, TupleDesc tupdesc, const List *attrs)
{
	const ListCell *lc;

	foreach(lc, attrs)
	{
		Oid type = PQftype(result, foreach_current_index(lc));

		if (lfirst_int(lc) <= 0)
			return false;
		if (text_offset_in_type(type) < 0 &&
			(receiver_of(type) == NULL ||
			 type != TupleDescAttr(tupdesc, lfirst_int(lc) - 1)->atttypid))
			return false;
	}
	return attrs != NIL;
}

/* Converts a value of a row that px_could_be_binary() has allowed, unless it is text. */
static Datum
receive_value(Form_pg_attribute column, const char *bytes, int length)
{
	StringInfoData value = {.data = unconstify(char *, bytes), .len = length};
	uint32 word;

	/* For the commonest type, the call would take longer than parsing its text. */
	if (column->atttypid == INT4OID && length == sizeof(word))
	{
		memcpy(&word, bytes, sizeof(word));
		return Int32GetDatum((int32) pg_ntoh32(word));
	}
	return DirectFunctionCall3(receiver_of(column->atttypid), PointerGetDatum(&value),
							   ObjectIdGetDatum(column->atttypid),
							   Int32GetDatum(column->atttypmod));
}

/*
 * ------------------------------------------------------------
 * Turns remote rows into tuples, as postgres_fdw does.
 * ------------------------------------------------------------
 */

enum
{
	MARK_NULL,
	MARK_VALUE,
	MARK_BINARY
};

typedef struct Position
{
	PxFdwScan *scan;
	Relation table; /* if there is no scan */
	AttrNumber attno;
} Position;

/* Where the text of a column's values begins, or -1 if they are not text. */
static inline int
text_offset(const PGresult *result, int column)
{
	return PQfformat(result, column) == 0 ? 0
										  : text_offset_in_type(PQftype(result, column));
}

/* The bytes that these columns of a result's row take when packed. */
Size
px_packed_size(const PGresult *result, int row, int first, int count)
{
	Size size = 0;

	if (PQnfields(result) < first + count)
		elog(ERROR, "remote query result does not match the foreign table");
	for (int i = first; i < first + count; i++)
	{
		int length = PQgetlength(result, row, i);
		int offset = text_offset(result, i);

		size++;
		if (length > 0 || !PQgetisnull(result, row, i))
			size += offset < 0 ? sizeof(length) + length : Max(length - offset, 0) + 1;
	}
	return size;
}

/* Packs them into room of that size. */
void
px_pack_row(const PGresult *result, int row, int first, int count, char *to)
{
	for (int i = first; i < first + count; i++)
	{
		int length = PQgetlength(result, row, i);
		int offset = Min(text_offset(result, i), length);

		if (length == 0 && PQgetisnull(result, row, i))
		{
			*to++ = MARK_NULL;
			continue;
		}
		*to++ = offset < 0 ? MARK_BINARY : MARK_VALUE;
		if (offset < 0)
		{
			memcpy(to, &length, sizeof(length));
			memcpy(to + sizeof(length), PQgetvalue(result, row, i), length);
			to += sizeof(length) + length;
		}
		else
		{
			memcpy(to, PQgetvalue(result, row, i) + offset, length - offset + 1);
			to += length - offset + 1;
		}
	}
}

/* Do two rows that came as text, each of so many columns, have the same? */
bool
px_same_packed_rows(const char *a, const char *b, int ncolumns)
{
	for (int i = 0; i < ncolumns; i++)
	{
		Size size = *a == MARK_NULL ? 1 : strlen(a) + 1;

		if (*a != *b || (*a == MARK_VALUE && strcmp(a, b) != 0))
			return false;
		a += size;
		b += size;
	}
	return true;
}

/* The attribute numbers as a set, in the form that pull_varattnos() gives. */
Bitmapset *
px_column_set(const List *attrs)
{
	Bitmapset *set = NULL;
	const ListCell *lc;

	foreach(lc, attrs)
		set = bms_add_member(set, lfirst_int(lc) - FirstLowInvalidHeapAttributeNumber);
	return set;
}

/*
 * For rows that hold these columns, of which only those in the set are converted, or all
 * if it has the whole row.
 */
PxRowLayout
px_row_layout(List *attrs, const Bitmapset *wanted)
{
	Bitmapset *skipped = bms_del_members(px_column_set(attrs), wanted);

	if (bms_is_empty(skipped) ||
		bms_is_member(InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber, wanted))
		skipped = NULL;
	return (PxRowLayout){attrs, skipped};
}

/* Worded as postgres_fdw words it, for those who match on the context. */
static void
describe_position(void *arg)
{
	const Position *position = arg;
	const ForeignScanState *state = position->scan->node;
	const ForeignScan *plan = (ForeignScan *) state->ss.ps.plan;
	Index varno = plan->scan.scanrelid;
	AttrNumber attno = position->attno;
	const Alias *names;

	if (varno == 0)
	{
		errcontext("processing expression at position %d in select list", attno);
		return;
	}
	names = exec_rt_fetch(varno, state->ss.ps.state)->eref;
	if (attno <= list_length(names->colnames))
		errcontext("column \"%s\" of foreign table \"%s\"",
				   attno > 0 ? strVal(list_nth(names->colnames, attno - 1)) : "ctid",
				   names->aliasname);
}

/*
 * Leaves a virtual tuple in the slot, with its values in the current memory
 * context and its remote ctid in tts_tid.  Columns that are absent or skipped are
 * NULL.  *current is kept at the column being converted, for an error's context.
 */
static void
convert_row(AttInMetadata *input, const PxRowLayout *layout, const char *packed,
			TupleTableSlot *slot, AttrNumber *current)
{
	const ListCell *lc;

	ExecClearTuple(slot);
	ItemPointerSetInvalid(&slot->tts_tid);
	memset(slot->tts_isnull, true, slot->tts_tupleDescriptor->natts * sizeof(bool));

	foreach(lc, layout->attrs)
	{
		int i = lfirst_int(lc) - 1;
		char mark = *packed++;
		char *text = mark == MARK_VALUE ? unconstify(char *, packed) : NULL;
		int length = 0;

		if (mark == MARK_BINARY)
			memcpy(&length, packed, sizeof(length));
		if (mark != MARK_NULL)
			packed += text != NULL ? strlen(text) + 1 : sizeof(length) + length;
		if (layout->skipped != NULL &&
			bms_is_member(lfirst_int(lc) - FirstLowInvalidHeapAttributeNumber,
						  layout->skipped))
			continue;
		*current = (AttrNumber) lfirst_int(lc);
		if (mark == MARK_BINARY)
		{
			slot->tts_values[i] =
				receive_value(TupleDescAttr(input->tupdesc, i), packed - length, length);
			slot->tts_isnull[i] = false;
		}
		else if (i >= 0)
		{
			/* NULL goes through the function too, for a domain to check. */
			slot->tts_values[i] = InputFunctionCall(
				&input->attinfuncs[i], text, input->attioparams[i], input->atttypmods[i]);
			slot->tts_isnull[i] = text == NULL;
		}
		else if (*current == SelfItemPointerAttributeNumber && text != NULL)
			slot->tts_tid = *(ItemPointer) DatumGetPointer(
				DirectFunctionCall1(tidin, CStringGetDatum(text)));
	}
	ExecStoreVirtualTuple(slot);
}

/* The same for a scan's row, with the context that stock gives an error. */
void
px_decode_row(PxFdwScan *scan, AttInMetadata *input, const PxRowLayout *layout,
			  const char *packed, TupleTableSlot *slot)
{
	Position position = {.scan = scan};
	ErrorContextCallback context = {error_context_stack, describe_position, &position};

	error_context_stack = &context;
	convert_row(input, layout, packed, slot, &position.attno);
	error_context_stack = context.previous;
}

static void
describe_table_position(void *arg)
{
	const Position *position = arg;
	TupleDesc tupdesc = RelationGetDescr(position->table);

	errcontext("column \"%s\" of foreign table \"%s\"",
			   position->attno > 0
				   ? NameStr(TupleDescAttr(tupdesc, position->attno - 1)->attname)
				   : "ctid",
			   RelationGetRelationName(position->table));
}

/* The same for a row that has these columns of a table, and that no scan has fetched. */
void
px_decode_table_row(Relation table, AttInMetadata *input, List *attrs, const char *packed,
					TupleTableSlot *slot)
{
	Position position = {.table = table};
	ErrorContextCallback context = {error_context_stack, describe_table_position,
									&position};

	error_context_stack = &context;
	convert_row(input, &(PxRowLayout){attrs}, packed, slot, &position.attno);
	error_context_stack = context.previous;
}

/* Makes the slot's row into a tuple that has postgres_fdw's system columns. */
HeapTuple
px_form_tuple(TupleTableSlot *slot)
{
	HeapTuple tuple;

	slot_getallattrs(slot);
	tuple =
		heap_form_tuple(slot->tts_tupleDescriptor, slot->tts_values, slot->tts_isnull);
	tuple->t_self = tuple->t_data->t_ctid = slot->tts_tid;
	HeapTupleHeaderSetXmin(tuple->t_data, InvalidTransactionId);
	HeapTupleHeaderSetXmax(tuple->t_data, InvalidTransactionId);
	HeapTupleHeaderSetCmin(tuple->t_data, InvalidTransactionId);
	return tuple;
}

/* Converts a row into the slot in the form that the scan is to return it. */
TupleTableSlot *
px_return_row(PxFdwScan *scan, const PxRowLayout *layout, const char *packed,
			  TupleTableSlot *slot)
{
	px_decode_row(scan, px_scan_input(scan), layout, packed, slot);
	return px_scan_plan(scan)->fsSystemCol || px_scan_plan(scan)->operation != CMD_SELECT
			   ? ExecStoreHeapTuple(px_form_tuple(slot), slot, false)
			   : slot;
}
