/*
 * lock.h
 *	  Locks the rows of foreign tables late, and has those that changed rechecked.
 */
#ifndef PX_LOCK_H
#define PX_LOCK_H

#include "nodes/execnodes.h"

extern void px_register_lock(void);
extern void px_limit_lock(PlanState *node, const LimitState *limit);
extern void px_refetch_row(EState *estate, ExecRowMark *mark, Datum ctid,
						   TupleTableSlot *slot, bool *is_updated);

extern void px_begin_recheck(ForeignScanState *node);

#endif /* PX_LOCK_H */
