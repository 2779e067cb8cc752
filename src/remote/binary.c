/*
 * binary.c
 *	  Says which rows may be asked for in binary, and converts their values.
 *
 * Binary spares both servers the printing and parsing of numbers and times.  But bytes of
 * one type can pass for a value of another, so the types must be known.  A cursor's first
 * rows come as text and show them, and they cannot change while it is open.
 *
 * A type is listed only if every version sends it alike, and receiving it gives what
 * reading its text would.  That leaves out interval, which has had infinities since 17.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "port/pg_bswap.h"
#include "utils/fmgrprotos.h"

#include "remote/binary.h"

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
int
px_text_offset(Oid type)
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
		if (px_text_offset(type) < 0 &&
			(receiver_of(type) == NULL ||
			 type != TupleDescAttr(tupdesc, lfirst_int(lc) - 1)->atttypid))
			return false;
	}
	return attrs != NIL;
}

/* Converts a value of a row that px_could_be_binary() has allowed, unless it is text. */
Datum
px_receive_value(Form_pg_attribute column, const char *bytes, int length)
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
