/*
 * facts.h
 *	  What has been learned about remote tables.
 */
#ifndef PX_FACTS_H
#define PX_FACTS_H

#include "datatype/timestamp.h"
#include "nodes/bitmapset.h"
#include "nodes/pg_list.h"

#define PX_MAX_SHAPES 16

/* How the shard would run the scan for one key. */
typedef struct PxShapeFacts
{
	uint32 shape;
	double unindexed_cost; /* of the part that no index serves, in planner units */
	double cost;
	double rows;
} PxShapeFacts;

typedef struct PxTableKey
{
	Oid relid;
	Oid userid; /* so that nothing crosses from one user mapping to another */
} PxTableKey;

typedef struct PxTableFacts
{
	PxTableKey key;
	bool valid;
	TimestampTz learned_at;
	bool too_old;	  /* the server takes no batches */
	bool is_stored;	  /* not a view or another foreign table */
	bool may_not_fit; /* a column is declared with a narrower integer type, or a domain */
	double rows;	  /* negative if unknown */
	double scan_cost; /* of reading them all, in planner units */
	double latency_us;
	Bitmapset *same_type;  /* columns whose values are equal here if equal there */
	Bitmapset *same_order; /* those that also sort and fold case alike */
	int nshapes;		   /* ever learned; the oldest is overwritten */
	PxShapeFacts shapes[PX_MAX_SHAPES];
} PxTableFacts;

extern const PxTableFacts *px_find_facts(Oid relid, Oid userid);
extern const PxShapeFacts *px_find_shape(const PxTableFacts *facts, uint32 shape);
extern bool px_columns_agree(const PxTableFacts *facts, const List *same_type,
							 const List *same_order);
extern void px_store_facts(const PxTableFacts *facts);

#endif /* PX_FACTS_H */
