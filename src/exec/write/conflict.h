/*
 * conflict.h
 *	  Gives a target the ON CONFLICT clause of an upsert.
 */
#ifndef PX_EXEC_WRITE_CONFLICT_H
#define PX_EXEC_WRITE_CONFLICT_H

#include "exec/write/target.h"

extern List *px_columns_by_name(const List *attnos, Relation from, Relation to);
extern void px_add_conflict_clause(PxTarget *model, const PxConflictPlan *conflict,
								   Relation named);
extern const char *px_fault_in_conflict(const PxTarget *target,
										const PxTableFacts *facts);

#endif /* PX_EXEC_WRITE_CONFLICT_H */
