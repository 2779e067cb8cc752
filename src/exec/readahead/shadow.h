/*
 * shadow.h
 *	  A copy of a local plan, run ahead of the real one.
 */
#ifndef PX_SHADOW_H
#define PX_SHADOW_H

#include "executor/execdesc.h"

extern QueryDesc *px_start_shadow(Plan *plan, EState *estate);
extern void px_rescan_shadow(const QueryDesc *shadow, const EState *estate);
extern TupleTableSlot *px_next_shadow_row(const QueryDesc *shadow);
extern void px_end_shadow(QueryDesc *shadow);

#endif /* PX_SHADOW_H */
