/*
 * target.h
 *	  A foreign table whose writes may be put off.
 */
#ifndef PX_EXEC_WRITE_TARGET_H
#define PX_EXEC_WRITE_TARGET_H

#include "exec/write/modify.h"

/* Stands in for ExecForeignInsert, ExecForeignUpdate or ExecForeignDelete. */
typedef ExecForeignInsert_function PxWriteCallback;

/* Only target.c writes these. */
typedef struct PxTarget
{
	FdwRoutine routine; /* first, so that the table's ri_FdwRoutine leads here */
	PxWriteCallback write_at_once;
	void *owner;
	const PxModify *modify; /* NULL if only postgres_fdw may write to it */
	bool needs_results;		/* RETURNING, a check option or a trigger looks at each row */
} PxTarget;

extern PxTarget *px_take_over_target(ModifyTableState *state, ResultRelInfo *table,
									 PxWriteCallback write, void *owner);

static inline PxTarget *
px_target_at(const ResultRelInfo *table)
{
	return (PxTarget *) table->ri_FdwRoutine;
}

#endif /* PX_EXEC_WRITE_TARGET_H */
