/*
 * modify.h
 *	  Writes to one foreign table, row by row.
 */
#ifndef PX_EXEC_WRITE_MODIFY_H
#define PX_EXEC_WRITE_MODIFY_H

#include "foreign/fdwapi.h"

#include "remote/request.h"

/* A table's ri_FdwState.  Only modify.c writes these. */
typedef struct PxModify
{
	ResultRelInfo *table;
	EState *estate;
	PxFdwScan *scan; /* NULL if it is only to be explained */

	/* The statement for one row, whose parameters are any ctid and then the columns. */
	const char *sql;
	uint64 statement;		  /* see PxRequest */
	AttrNumber ctid_position; /* in the plan's row; 0 for an INSERT */
	List *columns;			  /* that it sets */
	List *sent_columns;		  /* those that are not generated */
	TupleDesc params;
	FmgrInfo *output;	/* for each parameter */
	const char *ending; /* ON CONFLICT and RETURNING */

	/* The last INSERT of several rows. */
	const char *batch_sql;
	uint64 batch_statement;
	int batch_rows;

	List *returned_columns;
	AttInMetadata *input; /* NULL if there are none, as are the next two */
	TupleDesc results;	  /* one column, which holds a packed row */
	TupleTableSlot *decoded;
} PxModify;

extern void px_begin_modify(ModifyTableState *state, ResultRelInfo *table, int eflags);
extern void px_begin_insert(ModifyTableState *state, ResultRelInfo *table);
extern PxModify *px_modify_of(const ResultRelInfo *table);
extern bool px_has_after_row_trigger(const ResultRelInfo *table, CmdType operation);
extern HeapTuple px_pack_write_params(const PxModify *modify, TupleTableSlot *row,
									  TupleTableSlot *plan_row);
extern PxRequest px_make_write_request(const PxModify *modify, HeapTuple params);
extern bool px_was_written(const PxModify *modify, const PxReply *reply);
extern HeapTuple px_pack_result(const PxModify *modify, const PGresult *result, int row);
extern void px_store_result(const PxModify *modify, HeapTuple packed,
							TupleTableSlot *slot);
extern void px_explain_shared_ctid(void *modify);

#endif /* PX_EXEC_WRITE_MODIFY_H */
