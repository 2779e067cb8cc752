/*
 * activity.h
 *	  What else this backend is doing that bears on a running plan.
 */
#ifndef PX_ACTIVITY_H
#define PX_ACTIVITY_H

#include "nodes/execnodes.h"

/* Changes whenever what a remote query would see may have.  Never zero. */
extern uint64 px_write_epoch;

extern void px_watch_activity(void);
extern int64 px_rows_still_wanted(const EState *estate);

/* Has there been a write since the last call with this mark?  A mark starts at zero. */
static inline bool
px_has_written_since(uint64 *mark)
{
	uint64 last = *mark;

	*mark = px_write_epoch;
	return last != px_write_epoch && last != 0;
}

#endif /* PX_ACTIVITY_H */
