/*
 * modify.h
 *	  The callbacks through which a ModifyTable or a COPY writes to one foreign table.
 */
#ifndef PX_MODIFY_H
#define PX_MODIFY_H

#include "foreign/fdwapi.h"
#include "nodes/execnodes.h"
#include "nodes/pathnodes.h"

#include "executor/write_queue.h"

extern void px_prepare_bound(ResultRelInfo *table, CmdType operation, EState *estate);
extern void px_check_bound(ResultRelInfo *table, TupleTableSlot *row, EState *estate);

/* A table's ri_FdwState. */
typedef struct PxModify PxModify;

extern void px_begin_modify(ModifyTableState *state, ResultRelInfo *table,
							PxWriter *writer, int eflags);
extern void px_begin_insert(ModifyTableState *state, ResultRelInfo *table,
							PxWriter *writer);
extern PxModify *px_modify_of(const ResultRelInfo *table);
extern void px_end_modify(EState *estate, ResultRelInfo *table);
extern bool px_write_needs_result(const PxWrite *write);
extern void px_queue_row(const PxWrite *write);
extern TupleTableSlot *px_take_result(const PxWrite *write);
extern TupleTableSlot *px_write_row_at_once(const PxWrite *write);

#endif /* PX_MODIFY_H */
