/*
 * write_effects.h
 *	  Finds what a statement may write, and what could notice if its writes were put off.
 */
#ifndef PX_WRITE_EFFECTS_H
#define PX_WRITE_EFFECTS_H

#include "catalog/pg_trigger.h"
#include "nodes/plannodes.h"
#include "utils/relcache.h"

#include "planner/demand.h"

/* Kinds of trigger. */
#define PX_BEFORE_ROW 0x01 /* or instead of it */
#define PX_BEFORE_STATEMENT 0x02
#define PX_AFTER_ROW 0x04
#define PX_AFTER_STATEMENT 0x08
#define PX_WITH_TRANSITION_TABLE 0x10

#define PX_ANY_EVENT (TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE)

/* What is known of the tables that a statement may write to. */
typedef struct PxTargets
{
	List *tables;
	List *servers;
	List *expressions; /* that storing a row evaluates */
	bits8 triggers;
	bits8 foreign_triggers;
	bool has_ours;	 /* foreign tables that pxrescan writes to */
	bool has_others; /* any that it does not, local ones among them */
	bool has_other_wrapper;
	bool has_excluded;
} PxTargets;

extern PxAnalysis *px_analyze_statement(PxPlannerState *planning, PlannedStmt *statement,
										int cursor_options, List *writes);
extern bool px_may_be_overtaken(const PxAnalysis *analysis);

/* The strings are for EXPLAIN, and NULL if there is no such thing. */
typedef struct PxFindings
{
	const char *watcher; /* code that may look at the earlier rows */
	const char *reader;	 /* a subquery that a shard would show those that were sent */
	bool joins_written;	 /* a join may start a scan of a written server again */
	bool calls_volatile;
} PxFindings;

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

#endif /* PX_WRITE_EFFECTS_H */
