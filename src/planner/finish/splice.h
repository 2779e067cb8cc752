/*
 * splice.h
 *	  Puts pxrescan's nodes into a finished plan.
 */
#ifndef PX_SPLICE_H
#define PX_SPLICE_H

#include "planner/scope/scope.h"

extern Plan *px_put_rescan_above(const PxScope *scope, Plan *child, PxRescanPlan *rescan);
extern Plan *px_put_read_ahead_above(const PxScope *scope, Plan *child);
extern Plan *px_split_off(const PxScope *scope, Plan *owner, int first_qual);
extern Expr *px_compute_below(Plan *plan, Expr *expr);
extern Plan *px_make_notes(const PxScope *scope, PxNotesPlan *notes);
extern Plan *px_put_write_above(Plan *child, int id, PxWritePlan *write);
extern Plan *px_put_lock_above(const PxScope *scope, Plan *child, PxLockPlan *lock);
extern Plan *px_put_broadcast_above(const PxScope *scope, Plan *child,
									PxBroadcastPlan *broadcast);
extern Plan *px_make_stage(const PxScope *scope, const Plan *owner);

#endif /* PX_SPLICE_H */
