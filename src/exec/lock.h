/*
 * lock.h
 *	  The PxLock node, which locks rows of foreign tables after they have been read.
 */
#ifndef PX_LOCK_H
#define PX_LOCK_H

#include "nodes/execnodes.h"

extern void px_register_lock(void);
extern void px_ration_lock(PlanState *node, const LimitState *limit);
extern void px_refetch_row(EState *estate, ExecRowMark *mark, Datum ctid,
						   TupleTableSlot *slot, bool *is_updated);

#endif /* PX_LOCK_H */
