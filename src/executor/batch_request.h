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
typedef struct PxKeyArray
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
} PxKeyArray;

extern PxKeyArray *px_address_key_array(List **key_arrays, const PxParamSet *key,
										List *entries, const PxFdwScan *scan,
										Size *bytes);
extern List *px_append_stashing(List *requests, PxKeyArray *key_array, PxFdwScan *scan);

typedef struct PxKeyedRequest PxKeyedRequest;

/* What a request means for the batch as a whole. */
typedef struct PxKeyedReport
{
	double bytes;	 /* that all its rows would take in the cache */
	bool has_failed; /* on the shard */
	bool lost_keys;	 /* some will have to be sent again */
	bool too_large;	 /* fewer keys would have fared better */
} PxKeyedReport;

extern const char *px_batch_sql(const PxBatchedScan *batched, int nkeys, bool is_stashed);
extern void px_offer_keyed_queries(const PxBatchedScan *batched);
extern PxKeyedRequest *px_make_keyed_request(PxBatchedScan *batched,
											 const PxKeyArray *key_array);
extern PxRequest *px_request_to_send(PxKeyedRequest *request);
extern const PxBatchedScan *px_requesting_batched_scan(const PxKeyedRequest *request);
extern PxKeyedReport px_finish_keyed_request(PxKeyedRequest *request);

#endif /* PX_BATCH_REQUEST_H */
