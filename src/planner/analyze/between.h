/*
 * between.h
 *	  What may happen between the writes of two rows.
 */
#ifndef PX_BETWEEN_H
#define PX_BETWEEN_H

#include "planner/analyze/targets.h"

/* The strings are for EXPLAIN, and NULL if there is no such thing. */
typedef struct PxFindings
{
	const char *watcher; /* code that may look at the earlier rows */
	const char *reader;	 /* a subquery that a shard would show those that were sent */
	bool joins_written;	 /* a join may start a scan of a written server again */
	bool calls_volatile;
} PxFindings;

extern void px_find_in_expressions(PxFindings *findings, List *expressions);
extern void px_find_in_targets(PxFindings *findings, const PxTargets *targets, Oid root);
extern List *px_writers_of(const PlannedStmt *statement);
extern void px_look_between_rows(const PlannedStmt *statement, const ModifyTable *writer,
								 List *servers, PxFindings *before, PxFindings *after);

#endif /* PX_BETWEEN_H */
