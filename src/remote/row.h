/*
 * row.h
 *	  Remote rows: packed when they arrive, converted when they are used.
 */
#ifndef PX_ROW_H
#define PX_ROW_H

#include "remote/remote_scan.h"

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
extern void px_convert_row(AttInMetadata *input, const PxRowLayout *layout,
						   const char *packed, TupleTableSlot *slot, AttrNumber *current);
extern void px_decode_row(PxFdwScan *scan, AttInMetadata *input,
						  const PxRowLayout *layout, const char *packed,
						  TupleTableSlot *slot);
extern void px_decode_table_row(Relation table, AttInMetadata *input, List *attrs,
								const char *packed, TupleTableSlot *slot);
extern HeapTuple px_form_tuple(TupleTableSlot *slot);
extern TupleTableSlot *px_return_row(PxFdwScan *scan, const PxRowLayout *layout,
									 const char *packed, TupleTableSlot *slot);

#endif /* PX_ROW_H */
