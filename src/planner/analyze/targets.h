/*
 * targets.h
 *	  The tables that a statement may write to.
 */
#ifndef PX_TARGETS_H
#define PX_TARGETS_H

#include "catalog/pg_trigger.h"
#include "nodes/plannodes.h"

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

extern PxTargets px_describe_targets(List *tables, int events);
extern List *px_with_partitions(Oid table);
extern Oid px_table_at(const PlannedStmt *statement, Index index);
extern List *px_tables_of_writer(const PlannedStmt *statement, const ModifyTable *plan);

#endif /* PX_TARGETS_H */
