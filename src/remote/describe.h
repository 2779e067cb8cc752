/*
 * describe.h
 *	  Learns the real columns, size and indexes of remote tables, and their time zones.
 */
#ifndef PX_DESCRIBE_H
#define PX_DESCRIBE_H

#include "nodes.h"
#include "remote/column_match.h"
#include "remote/facts.h"
#include "remote/remote_scan.h"

/* Only describe.c writes these.  They are in the memory context that it was made in. */
typedef struct PxDescription
{
	PxFdwScan *scan; /* whose connection is used */
	Oid relid;
	const char *keyed_sql; /* NULL if no shape is wanted */

	PxTableFacts table;
	PxShapeFacts key;
	List *columns; /* of PxRemoteColumn; NIL if the facts came from the cache */
} PxDescription;

extern PxDescription *px_make_description(PxFdwScan *scan, Oid relid,
										  const char *keyed_sql, uint32 shape);
extern int px_run_descriptions(const List *descriptions, bool refresh);
extern List *px_checks_of(const List *descriptions);
extern void px_run_checked_descriptions(const List *descriptions);
extern const PxRemoteColumn *px_remote_column(const PxDescription *description,
											  AttrNumber attno);

extern List *px_ask_for_zones(List *requests, PxFdwScan *scan,
							  const PxAssumptionPlan *assumption);
extern bool px_zones_are_known(const List *requests);

#endif /* PX_DESCRIBE_H */
