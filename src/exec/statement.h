/*
 * statement.h
 *	  Gives a statement at READ COMMITTED one snapshot of each of its servers.
 */
#ifndef PX_EXEC_STATEMENT_H
#define PX_EXEC_STATEMENT_H

#include "executor/execdesc.h"

#include "nodes.h"

typedef struct PxStatement PxStatement;

extern bool px_may_be_paused(const QueryDesc *query, int eflags);
extern PxStatement *px_begin_statement(const QueryDesc *query, int eflags, bool may_write,
									   const List *plain_scans, const List *leaves);
extern void px_finish_statement(PxStatement *statement, const QueryDesc *query,
								uint64 count);

#endif /* PX_EXEC_STATEMENT_H */
