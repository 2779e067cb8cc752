/*
 * row.c
 *	  Turns remote rows, in text or binary, into tuples.
 *
 * Input functions can fail and can run user-defined code, so they wait until a row is
 * really read.  Until then it is "packed".  Each column is a byte with its form and its
 * length, an int with the length if that is too great, its bytes, and a zero.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "lib/stringinfo.h"
#include "port/pg_bswap.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/rel.h"

#include "exprs.h"
#include "remote/row.h"

/* The top two bits of a packed column's first byte. */
typedef enum Form
{
	FORM_NULL = 0x00,
	FORM_TEXT = 0x40,
	FORM_VERSIONED_TEXT = 0x80, /* a version byte and then text, as jsonb is sent */
	FORM_BINARY = 0xC0
} Form;

/* The other six hold the length.  If all are set, it is in the int that follows. */
#define LENGTH_BITS 0x3F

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
 * The form in which a type's binary values are packed.  One that is really text goes to
 * the input function as ever.  The receive function would convert it from the encoding of
 * our own client.
 */
static Form
form_of_binary(Oid type)
{
	switch (type)
	{
		case TEXTOID:
		case VARCHAROID:
		case BPCHAROID:
		case JSONOID:
			return FORM_TEXT;
		case JSONBOID:
			return FORM_VERSIONED_TEXT;
		default:
			return FORM_BINARY;
	}
}

/*
 * Would rows that fill these attributes be quicker in binary, if the shard has the same
 * types?  It takes longer to send a string or an integer so than to print it.
 */
bool
px_gains_by_binary(TupleDesc tupdesc, const List *attrs)
{
	bool gains = false;
	const ListCell *lc;

	foreach(lc, attrs)
	{
		Oid type = lfirst_int(lc) > 0
					   ? TupleDescAttr(tupdesc, lfirst_int(lc) - 1)->atttypid
					   : TIDOID;

		if (receiver_of(type) == NULL && form_of_binary(type) == FORM_BINARY)
			return false;
		gains |= receiver_of(type) != NULL && type != BOOLOID && !px_is_integer(type);
	}
	return gains;
}

/* May more rows like the result's come in binary?  px_gains_by_binary() must hold. */
bool
px_could_be_binary(const PGresult *result, TupleDesc tupdesc, const List *attrs)
{
	const ListCell *lc;

	Assert(px_gains_by_binary(tupdesc, attrs));
	foreach(lc, attrs)
	{
		Oid type = PQftype(result, foreach_current_index(lc));

		if (form_of_binary(type) == FORM_BINARY &&
			type != TupleDescAttr(tupdesc, lfirst_int(lc) - 1)->atttypid)
			return false;
	}
	return true;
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

typedef struct Position
{
	PxFdwScan *scan;
	Relation table; /* if there is no scan */
	AttrNumber attno;
} Position;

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

		size += 2 + length + (length < LENGTH_BITS ? 0 : sizeof(length));
	}
	return size;
}

/* Packs them into room of that size.  libpq ends even a binary value with a zero. */
void
px_pack_row(const PGresult *result, int row, int first, int count, char *to)
{
	bool is_binary = PQbinaryTuples(result);

	for (int i = first; i < first + count; i++)
	{
		int length = PQgetlength(result, row, i);
		Form form = is_binary ? form_of_binary(PQftype(result, i)) : FORM_TEXT;

		if (length == 0 && PQgetisnull(result, row, i))
			form = FORM_NULL;
		*to++ = (char) (form | Min(length, LENGTH_BITS));
		if (length >= LENGTH_BITS)
		{
			memcpy(to, &length, sizeof(length));
			to += sizeof(length);
		}
		memcpy(to, PQgetvalue(result, row, i), length + 1);
		to += length + 1;
	}
}

/* A column of a packed row. */
typedef struct Column
{
	Form form;
	int length;
	const char *bytes;
} Column;

/* Moves *packed on to the next column. */
static inline Column
unpack_column(const char **packed)
{
	uint8 first = (uint8) (*packed)[0];
	Column column = {first & ~LENGTH_BITS, first & LENGTH_BITS, *packed + 1};

	if (column.length == LENGTH_BITS)
	{
		memcpy(&column.length, column.bytes, sizeof(column.length));
		column.bytes += sizeof(column.length);
	}
	*packed = column.bytes + column.length + 1;
	if (column.form == FORM_VERSIONED_TEXT && column.length > 0)
		column = (Column){FORM_TEXT, column.length - 1, column.bytes + 1};
	return column;
}

/* Do two rows that came as text, each of so many columns, have the same? */
bool
px_same_packed_rows(const char *a, const char *b, int ncolumns)
{
	for (int i = 0; i < ncolumns; i++)
	{
		Column left = unpack_column(&a);
		Column right = unpack_column(&b);

		Assert(left.form <= FORM_TEXT && right.form <= FORM_TEXT);
		if (left.form != right.form || strcmp(left.bytes, right.bytes) != 0)
			return false;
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

/* Reads so many digits, or returns -1. */
static int
read_digits(const char *text, int count)
{
	int value = 0;

	for (int i = 0; i < count && value >= 0; i++)
		value = text[i] >= '0' && text[i] <= '9' ? 10 * value + text[i] - '0' : -1;
	return value;
}

/*
 * Reads a timestamp in the form that our remote sessions print, ten times as fast as its
 * input function.  Returns false if the text is anything but a valid one that ends in
 * "zone".
 */
static bool
read_timestamp(const char *text, int length, const char *zone, Timestamp *result)
{
	const int seconds_end = sizeof("2000-01-31 23:59:59") - 1;
	int nfraction = length - (int) strlen(zone) - seconds_end - 1;
	struct pg_tm tm;
	fsec_t fsec;

	if (nfraction < -1 || nfraction == 0 || nfraction > MAX_TIMESTAMP_PRECISION ||
		text[4] != '-' || text[7] != '-' || text[10] != ' ' || text[13] != ':' ||
		text[16] != ':' || (nfraction > 0 && text[seconds_end] != '.') ||
		strcmp(text + seconds_end + 1 + nfraction, zone) != 0)
		return false;
	tm = (struct pg_tm){.tm_year = read_digits(text, 4),
						.tm_mon = read_digits(text + 5, 2),
						.tm_mday = read_digits(text + 8, 2),
						.tm_hour = read_digits(text + 11, 2),
						.tm_min = read_digits(text + 14, 2),
						.tm_sec = read_digits(text + 17, 2)};
	fsec = read_digits(text + seconds_end + 1, nfraction);
	for (int i = nfraction; i < MAX_TIMESTAMP_PRECISION; i++)
		fsec *= 10;
	return tm.tm_year >= 1 && tm.tm_mon >= 1 && tm.tm_mon <= MONTHS_PER_YEAR &&
		   tm.tm_mday >= 1 && tm.tm_mday <= day_tab[isleap(tm.tm_year)][tm.tm_mon - 1] &&
		   tm.tm_hour >= 0 && tm.tm_hour < HOURS_PER_DAY && tm.tm_min >= 0 &&
		   tm.tm_min < MINS_PER_HOUR && tm.tm_sec >= 0 && tm.tm_sec < SECS_PER_MINUTE &&
		   fsec >= 0 && tm2timestamp(&tm, fsec, NULL, result) == 0;
}

/* Converts the text of attribute i + 1.  NULL is converted too, for a domain to check. */
static Datum
input_value(AttInMetadata *input, int i, char *text, int length)
{
	Oid function = input->attinfuncs[i].fn_oid;
	int32 typmod = input->atttypmods[i];
	Timestamp timestamp;

	if ((function == F_TIMESTAMP_IN || function == F_TIMESTAMPTZ_IN) &&
		(typmod < 0 || typmod == MAX_TIMESTAMP_PRECISION) &&
		read_timestamp(text, length, function == F_TIMESTAMP_IN ? "" : "+00", &timestamp))
		return TimestampGetDatum(timestamp);
	return InputFunctionCall(&input->attinfuncs[i], text, input->attioparams[i], typmod);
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
		Column column = unpack_column(&packed);
		char *text = column.form == FORM_NULL ? NULL : unconstify(char *, column.bytes);

		if (layout->skipped != NULL &&
			bms_is_member(lfirst_int(lc) - FirstLowInvalidHeapAttributeNumber,
						  layout->skipped))
			continue;
		*current = (AttrNumber) lfirst_int(lc);
		if (column.form == FORM_BINARY)
		{
			slot->tts_values[i] =
				receive_value(TupleDescAttr(input->tupdesc, i), text, column.length);
			slot->tts_isnull[i] = false;
		}
		else if (i >= 0)
		{
			slot->tts_values[i] = input_value(input, i, text, column.length);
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
