/*
 * bound.h
 *	  Keeps a row out of a foreign partition that it does not belong to.
 */
#ifndef PX_BOUND_H
#define PX_BOUND_H

#include "nodes/execnodes.h"
#include "nodes/pathnodes.h"

extern void px_prepare_bound(ResultRelInfo *table, CmdType operation, EState *estate);
extern bool px_is_within_bound(ResultRelInfo *table, TupleTableSlot *row, EState *estate);
extern void px_check_bound(ResultRelInfo *table, TupleTableSlot *row, EState *estate);

#endif /* PX_BOUND_H */
