/*
 * parcel.h
 *	  The keys of a request, as they travel.
 */
#ifndef PX_PARCEL_H
#define PX_PARCEL_H

#include "exec/store/key.h"
#include "remote/remote_scan.h"

/* Only parcel.c writes these. */
typedef struct PxParcel
{
	List *entries;
	int number; /* in its trip */
	int ncolumns;
	StringInfo arrays; /* a literal for each column */
	Size size;

	/* user mappings, which stand for connections */
	List *bound_for;
	List *shared_by; /* several requests */
	List *stashed_on;
} PxParcel;

extern PxParcel *px_address_parcel(List **parcels, const PxParamSet *key, List *entries,
								   const PxFdwScan *scan, Size *bytes);
extern bool px_is_stashed(const PxParcel *parcel, const PxFdwScan *scan);
extern const char *px_parcel_param(const PxParcel *parcel, const PxFdwScan *scan,
								   int column);
extern List *px_append_stashing(List *requests, PxParcel *parcel, PxFdwScan *scan);

#endif /* PX_PARCEL_H */
