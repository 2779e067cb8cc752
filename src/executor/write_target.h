/*
 * write_target.h
 *	  One kind of write to one foreign table, and its SQL.
 */
#ifndef PX_WRITE_TARGET_H
#define PX_WRITE_TARGET_H

#include "remote/facts.h"
#include "remote/request.h"

typedef struct PxTarget
{
	/* What px_create_target() is given. */
	Relation table;
	PxFdwScan *scan; /* NULL if it is only to be explained */
	CmdType operation;
	List *columns; /* that it sets */
	List *returned_columns;
	const char *on_conflict;	  /* NULL if none; its parameters are the arguments */
	List *arguments;			  /* their positions in the plan's row */
	bool arguments_vary;		  /* from row to row */
	PxAssumptionPlan *assumption; /* of on_conflict; may be NULL */
	bool returns_xmax;
	bool needs_results; /* each row's writer is to learn what became of it */
	bool is_departure;	/* a DELETE of rows that are moving to another partition */

	/* Only write_target.c writes these. */
	List *sent_columns;		  /* those that it sets, and that are not generated */
	AttrNumber ctid_position; /* in the plan's row; 0 for an INSERT */
	TupleDesc params;		  /* of one row: any ctid, those columns, the arguments */
	FmgrInfo *output;		  /* for each */
	const char *sql;		  /* for one row */
	uint64 statement;		  /* see PxRequest */
	AttInMetadata *input;	  /* NULL if no column is returned */
	TupleTableSlot *slot;	  /* has the table's columns */

	/* Only the queue that its rows go through writes these. */
	struct PxLane *lane;
	int64 nstatements;
} PxTarget;

extern PxTarget *px_create_target(PxTarget model, const ModifyTableState *state);
extern HeapTuple px_pack_write(const PxTarget *target, TupleTableSlot *row,
							   TupleTableSlot *plan_row);
extern bool px_could_copy(const PxTarget *target);
extern bool px_takes_arrays(const PxTarget *target, const PxTableFacts *facts);
extern PxRequest px_request_for_row(const PxTarget *target, HeapTupleHeader row);
extern PxRequest px_request_for_arrays(const PxTarget *target, const List *rows);
extern PxRequest px_request_for_copy(const PxTarget *target);
extern void px_append_copy_line(const PxTarget *target, HeapTupleHeader row,
								StringInfo data);
extern bytea *px_pack_result(const PxTarget *target, const PGresult *result, int row,
							 int first_column);
extern HeapTuple px_unpack_result(const PxTarget *target, const char *packed);

/* Does a statement for several rows begin each that it returns with that one's number? */
static inline bool
px_numbers_results(const PxTarget *target)
{
	return target->needs_results || target->is_departure;
}

extern List *px_columns_by_name(const List *attnos, Relation from, Relation to);
extern void px_add_conflict_clause(PxTarget *model, const PxConflictPlan *conflict,
								   Relation named);
extern const char *px_fault_in_conflict(const PxTarget *target,
										const PxTableFacts *facts);

#endif /* PX_WRITE_TARGET_H */
