/*
 * writes.h
 *	  Whether a statement's writes to foreign tables may be put off, and sent together.
 */
#ifndef PX_WRITES_H
#define PX_WRITES_H

#include "nodes/plannodes.h"
#include "utils/relcache.h"

typedef struct PxWriteReport
{
	bool is_deferred;	  /* they may; no scan of its input will then see any of them */
	bool reads_all_first; /* which takes sending none until the input is exhausted */
	List *tables;		  /* OIDs of those whose definitions the answer rests on */
} PxWriteReport;

extern List *px_writers_of(const PlannedStmt *statement);
extern PxWriteReport px_examine_writes(const PlannedStmt *statement,
									   const ModifyTable *writer);
extern bool px_defers_writes(const PlannedStmt *statement, const ModifyTable *writer);
extern bool px_can_defer_copy(Relation table, List *expressions);

#endif /* PX_WRITES_H */
