/*
 * keyed.h
 *	  One leaf's request in a batch.
 */
#ifndef PX_KEYED_H
#define PX_KEYED_H

#include "exec/fetch/leaf.h"
#include "exec/fetch/parcel.h"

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

#endif /* PX_KEYED_H */
