/*
 * request.h
 *	  One leaf's part of a batch.
 */
#ifndef PX_KEY_REQUEST_H
#define PX_KEY_REQUEST_H

#include "exec/state.h"
#include "remote/trip.h"

typedef struct PxKeyRequest
{
	PxRequest request; /* first, so that the wire takes a list of these */
	PxLeaf *leaf;
	PxTactic form;
	List *entries; /* the keys sent, in order */
	int key_column;
	FmgrInfo key_input;
	Oid key_ioparam;
	int64 row_cap;

	int64 nrows;
	double bytes;	 /* that all the rows would take in the cache */
	int last_key;	 /* the ordinal of the latest row */
	bool overflowed; /* some key was dropped for want of room */
	bool found_heavy_key;
} PxKeyRequest;

extern PxKeyRequest *px_make_request(PxLeaf *leaf, List *entries);
extern bool px_finish_request(PxKeyRequest *request);
extern const char **px_table_params(const PxLeaf *leaf, int extra);

#endif /* PX_KEY_REQUEST_H */
