/*
 * facts.h
 *	  This backend's cache of facts about remote tables.
 */
#ifndef PX_FACTS_H
#define PX_FACTS_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

#include "nodes.h"
#include "remote/shared_cache.h"

extern bool px_knows_builtins(int major);
extern void px_store_builtin(int major, Oid function, const char *name);
extern void px_complete_builtins(int major);
extern Oid px_missing_builtin(int major, const List *functions);

#define PX_MAX_SHAPES 16

/* Plans are made as if no server were nearer than this. */
#define PX_DEFAULT_LATENCY_US 500.0

/* What the shard takes to find rows, beyond the time of an index look-up. */
typedef struct PxSearchTimes
{
	double any_us;	 /* for one scan that serves many keys */
	double each_us;	 /* for each key, if the scan is run for each */
	double worst_us; /* the same at worst; infinite if there is no telling */
} PxSearchTimes;

/* How the shard would run the scan for one key. */
typedef struct PxShapeFacts
{
	uint32 shape;
	double unindexed_cost; /* of the part that no index serves, in planner units */
	double cost;
	double rows;
	bool is_opaque; /* the cost leaves out a function's or another server's work */
	int nmeasured;
	PxSearchTimes last_measured;
	PxSearchTimes measured; /* the quicker of the last two */
	uint32 sized_query;		/* the last of this shape whose reply was measured */
	double bytes_per_key;	/* that its rows took in the cache */
} PxShapeFacts;

typedef enum PxRelationKind
{
	PX_UNVERIFIED,		  /* the shard would not say, or is too old to be asked */
	PX_VOLATILE_RELATION, /* two reads of it may differ, or have side effects */
	PX_DERIVED_RELATION,  /* any other view */
	PX_STORED_RELATION
} PxRelationKind;

/* What identifies the definition that a table had when it was described.  See stamp.c. */
typedef struct PxStamp
{
	int64 value;
	bool is_extended;  /* it covers enum labels or children */
	bool runs_code;	   /* the relation is a view, or has policies */
	uint64 checked_in; /* the px_lock_epoch() in which it was last found current */
} PxStamp;

/*
 * Only describe.c writes these, but for what runs have measured.  Backends share them as
 * bytes, so a field that is a pointer must be among facts.c's "lists".
 */
typedef struct PxTableFacts
{
	PxTableKey key;
	TimestampTz learned_at;
	uint64 declaration; /* as px_hash_declaration() gave it then */
	PxStamp stamp;
	bool is_provisional; /* it was being altered, so these last one epoch */
	int major;			 /* the server's version */
	PxRelationKind kind;
	bool is_foreign; /* it counts as volatile only because it is a foreign table there */
	bool has_children;		  /* whose own indexes are not known */
	bool is_plainly_lockable; /* a table without policies, whose rows we may lock */
	bool has_ctids;		/* and one with no children, where currtid2() can follow them */
	bool takes_copy;	/* a COPY FROM does to it just what an INSERT does */
	bool same_encoding; /* in the two databases */
	bool same_locale;	/* and encoding */
	double rows;		/* negative if unknown */
	double scan_cost;	/* of reading them all, in planner units */
	double pages;		/* of the relation itself */
	double latency_us;	/* the least that has been measured since they were learned */
	double settled_latency_us; /* the same once there are two to go by; or 0 */
	List *matches;			   /* a PxColumnMatch for each attribute */
	List *mismatches; /* attributes whose remote values may not fit their declared type */
	List *indexed;	  /* attributes with which some remote index begins */
	int nshapes;	  /* ever learned; the oldest is overwritten */
	PxShapeFacts shapes[PX_MAX_SHAPES];
} PxTableFacts;

extern const PxTableFacts *px_find_facts(Oid relid, Oid userid);
extern const PxShapeFacts *px_find_shape(const PxTableFacts *facts, uint32 shape);
extern PxColumnMatch px_column_match(const PxTableFacts *facts, AttrNumber attno);
extern bool px_condition_holds(const PxTableFacts *facts,
							   const PxConditionPlan *condition);
extern bool px_can_move(const PxTableFacts *facts, const List *conditions, PxPlace from);
extern bool px_assumption_holds(const PxTableFacts *facts,
								const PxAssumptionPlan *assumption);
extern PxTableFacts px_copy_facts(const PxTableFacts *facts);
extern void px_store_facts(const PxTableFacts *facts);
extern void px_expire_facts_unless_of_size(const PxTableKey *table, double pages);
extern void px_note_latency(const PxTableKey *table, double latency_us);
extern bool px_was_found_volatile(const PxTableKey *table);
extern bool px_stamp_is_checked(const PxTableKey *table, const PxStamp *stamp);
extern void px_note_check(const PxTableKey *table, const PxStamp *stamp, bool has_passed);
extern void px_store_times(const PxTableKey *table, uint32 shape,
						   const PxSearchTimes *times);
extern void px_store_size(const PxTableKey *table, uint32 shape, uint32 query,
						  double bytes_per_key);
extern double px_find_size(const PxTableKey *table, uint32 shape, uint32 query);

#endif /* PX_FACTS_H */
