/*
 * activity.h
 *	  Notices remote writes, how many rows are still wanted, and what a statement costs.
 */
#ifndef PX_ACTIVITY_H
#define PX_ACTIVITY_H

#include "nodes/execnodes.h"

/* What an executor is being started for. */
typedef enum PxPortalKind
{
	PX_NO_PORTAL,	   /* a function, or a statement that writes */
	PX_PASSING_PORTAL, /* one that the client's next statement will replace */
	PX_CURSOR_PORTAL   /* one that stays open while other statements run */
} PxPortalKind;

/* Changes whenever what a remote query would see may have.  Never zero. */
extern uint64 px_write_epoch;

extern void px_watch_activity(void);
extern void px_note_remote_write(void);
extern bool px_has_callers_snapshot(const EState *estate);
extern bool px_has_last_snapshot(const EState *estate);
extern uint64 px_number_of_snapshot(const EState *estate);
extern PxPortalKind px_starting_portal(void);
extern int64 px_rows_still_wanted(const EState *estate);

/* Has there been a write since the last call with this mark?  A mark starts at zero. */
static inline bool
px_has_written_since(uint64 *mark)
{
	uint64 last = *mark;

	*mark = px_write_epoch;
	return last != px_write_epoch && last != 0;
}

extern int64 px_compute_limit(const List *terms, ExprContext *econtext);
extern int64 px_rows_wanted(const LimitState *limit, const EState *estate);

#endif /* PX_ACTIVITY_H */
