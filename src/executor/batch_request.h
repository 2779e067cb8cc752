/*
 * batch_request.h
 *	  Turns a batched scan's keys into a request, and its reply into cache entries.
 */
#ifndef PX_BATCH_REQUEST_H
#define PX_BATCH_REQUEST_H

#include "executor/batched_scan.h"
#include "executor/cache.h"
#include "remote/remote_scan.h"

/* Only batch_request.c writes these. */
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
extern List *px_append_stashing(List *requests, PxParcel *parcel, PxFdwScan *scan);

typedef struct PxKeyedRequest PxKeyedRequest;

/* What a request means for the batch as a whole. */
typedef struct PxKeyedReport
{
	double bytes;	 /* that all its rows would take in the cache */
	bool has_failed; /* on the shard */
	bool lost_keys;	 /* some will have to be sent again */
	bool too_large;	 /* fewer keys would have fared better */
} PxKeyedReport;

extern const char *px_batch_sql(const PxLeaf *leaf, int nkeys, bool is_stashed);
extern void px_offer_keyed_queries(const PxLeaf *leaf);
extern PxKeyedRequest *px_make_keyed_request(PxLeaf *leaf, const PxParcel *parcel);
extern PxRequest *px_request_to_send(PxKeyedRequest *request);
extern const PxLeaf *px_requesting_leaf(const PxKeyedRequest *request);
extern PxKeyedReport px_finish_keyed_request(PxKeyedRequest *request);

#endif /* PX_BATCH_REQUEST_H */
