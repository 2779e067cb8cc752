/*
 * writes.h
 *	  Whether a statement's writes to foreign tables may be put off.
 */
#ifndef PX_WRITES_H
#define PX_WRITES_H

#include "nodes/plannodes.h"
#include "utils/relcache.h"

/* What is known of one ModifyTable. */
typedef struct PxWriteReport
{
	ModifyTable *writer;
	List *servers;		  /* that it may write to */
	List *tables;		  /* OIDs of those whose definitions the rest of this rests on */
	bool is_deferred;	  /* no scan of its input will then see any of its writes */
	bool reads_all_first; /* which takes sending none until the input is exhausted */
	const char *reason;	  /* why it is not, if that would have gained anything */
	bool has_statement_trigger; /* that runs before it */
} PxWriteReport;

extern List *px_examine_writes(const PlannedStmt *statement, bool has_scans);
extern bool px_can_defer_copy(Relation table, List *expressions);

#endif /* PX_WRITES_H */
