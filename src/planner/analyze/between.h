/*
 * between.h
 *	  What may happen between the writes of two rows.
 */
#ifndef PX_BETWEEN_H
#define PX_BETWEEN_H

#include "planner/analyze/targets.h"

/* What may happen between two rows. */
#define PX_COULD_SEE_WRITES 0x01
#define PX_JOINS_WRITTEN 0x02 /* a join may start a scan of a written server */
#define PX_CALLS_VOLATILE 0x04

extern bits8 px_findings_in_expressions(List *expressions);
extern bits8 px_findings_in_targets(const PxTargets *targets, Oid root);
extern List *px_writers_of(const PlannedStmt *statement);
extern void px_look_between_rows(const PlannedStmt *statement, const ModifyTable *writer,
								 const PxTargets *targets, bits8 *before, bits8 *after);

#endif /* PX_BETWEEN_H */
