/*
 * row.h
 *	  Remote rows: packed as text when they arrive, converted when they are used.
 */
#ifndef PX_ROW_H
#define PX_ROW_H

#include "fdw/scan.h"

extern Size px_packed_size(const PGresult *result, int row, int first, int count);
extern void px_pack_row(const PGresult *result, int row, int first, int count, char *to);
extern void px_decode_row(const PxFdwScan *scan, const List *attrs, const char *packed,
						  const Bitmapset *only, TupleTableSlot *slot);
extern HeapTuple px_form_tuple(TupleTableSlot *slot);

#endif /* PX_ROW_H */
