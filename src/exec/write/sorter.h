/*
 * sorter.h
 *	  Keeps numbered rows, and returns them in order.
 */
#ifndef PX_SORTER_H
#define PX_SORTER_H

#include "access/htup.h"

typedef struct PxSorter PxSorter;

typedef struct PxSortedRow
{
	Oid serverid; /* the first key */
	int64 number; /* the second */
	void *tag;
	HeapTuple tuple; /* may be NULL */
} PxSortedRow;

extern PxSorter *px_create_sorter(Size budget);
extern void px_add_to_sorter(PxSorter *sorter, PxSortedRow row);
extern const PxSortedRow *px_peek_in_sorter(PxSorter *sorter);
extern void px_advance_in_sorter(PxSorter *sorter);
extern void px_empty_sorter(PxSorter *sorter);

#endif /* PX_SORTER_H */
