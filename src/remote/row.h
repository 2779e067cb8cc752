/*
 * row.h
 *	  Turns remote rows, in text or binary, into tuples.
 */
#ifndef PX_ROW_H
#define PX_ROW_H

#include "access/tupdesc.h"
#include "libpq-fe.h"

#include "remote/remote_scan.h"

extern bool px_gains_by_binary(TupleDesc tupdesc, const List *attrs);
extern bool px_could_be_binary(const PGresult *result, TupleDesc tupdesc,
							   const List *attrs);

/* The columns of a packed row. */
typedef struct PxRowLayout
{
	List *attrs;
	Bitmapset *skipped; /* those that are not converted */
} PxRowLayout;

extern Size px_packed_size(const PGresult *result, int row, int first, int count);
extern void px_pack_row(const PGresult *result, int row, int first, int count, char *to);
extern bool px_same_packed_rows(const char *a, const char *b, int ncolumns);
extern Bitmapset *px_column_set(const List *attrs);
extern PxRowLayout px_row_layout(List *attrs, const Bitmapset *wanted);
extern void px_decode_row(PxFdwScan *scan, AttInMetadata *input,
						  const PxRowLayout *layout, const char *packed,
						  TupleTableSlot *slot);
extern void px_decode_table_row(Relation table, AttInMetadata *input, List *attrs,
								const char *packed, TupleTableSlot *slot);
extern HeapTuple px_form_tuple(TupleTableSlot *slot);
extern TupleTableSlot *px_return_row(PxFdwScan *scan, const PxRowLayout *layout,
									 const char *packed, TupleTableSlot *slot);

#endif /* PX_ROW_H */
