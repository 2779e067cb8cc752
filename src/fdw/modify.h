/*
 * modify.h
 *	  A write that postgres_fdw has begun: its statement for one row, and its connection.
 */
#ifndef PX_FDW_MODIFY_H
#define PX_FDW_MODIFY_H

#include "funcapi.h"
#include "libpq-fe.h"

/* Only modify.c writes these. */
typedef struct PxFdwModify
{
	ResultRelInfo *table;
	EState *estate;
	Oid serverid;
	Oid umid;
	PGconn *conn;

	/* The statement's parameters are the ctid, if there is one, and then the columns. */
	const char *sql;
	AttrNumber ctid_position; /* in the plan's row; 0 for an INSERT */
	List *sent_columns;
	int nparams;
	FmgrInfo *output; /* for each parameter */

	List *returned_columns;
	AttInMetadata *input; /* NULL if there are none */
} PxFdwModify;

extern PxFdwModify *px_modify_at(ModifyTableState *state, ResultRelInfo *table);
extern void px_finish_pending_fetch(const PxFdwModify *modify);
extern List *px_require_sole_row(const List *fdw_private, Oid table);
extern void px_explain_shared_ctid(void *arg);
extern bool px_has_batch_size(Oid table);

#endif /* PX_FDW_MODIFY_H */
