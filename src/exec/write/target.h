/*
 * target.h
 *	  A foreign table whose writes have been taken over.
 */
#ifndef PX_TARGET_H
#define PX_TARGET_H

#include "fdw/modify.h"
#include "remote/connection.h"

/* Stands in for ExecForeignInsert, ExecForeignUpdate or ExecForeignDelete. */
typedef ExecForeignInsert_function PxWriteCallback;

/* Only target.c writes these. */
typedef struct PxTarget
{
	FdwRoutine routine; /* first, so that the table's ri_FdwRoutine leads here */
	PxWriteCallback write_as_stock;
	void *owner;
	bool needs_results; /* RETURNING, a check option or a trigger looks at each row */

	/* NULL if only postgres_fdw may write to it */
	PxConnection *connection;
	PxFdwModify *modify;
	TupleDesc params;
	TupleDesc results;		 /* one column, which holds a packed row */
	TupleTableSlot *decoded; /* that row, converted */
} PxTarget;

extern PxTarget *px_take_over_target(ModifyTableState *state, ResultRelInfo *table,
									 PxWriteCallback write, void *owner);
extern HeapTuple px_pack_write_params(const PxTarget *target, TupleTableSlot *row,
									  TupleTableSlot *plan_row);
extern const char **px_print_write_params(const PxTarget *target, HeapTuple packed);
extern HeapTuple px_pack_result(const PxTarget *target, const PGresult *result, int row);
extern void px_store_result(const PxTarget *target, HeapTuple packed,
							TupleTableSlot *slot);

static inline PxTarget *
px_target_at(const ResultRelInfo *table)
{
	return (PxTarget *) table->ri_FdwRoutine;
}

#endif /* PX_TARGET_H */
