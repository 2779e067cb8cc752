/*
 * activity.h
 *	  What else this backend is doing that bears on a running plan.
 */
#ifndef PX_ACTIVITY_H
#define PX_ACTIVITY_H

#include "nodes/execnodes.h"

/* Changes whenever what a remote query would see may have changed. */
extern uint64 px_write_epoch;

extern int64 px_rows_still_wanted(const EState *estate);

#endif /* PX_ACTIVITY_H */
