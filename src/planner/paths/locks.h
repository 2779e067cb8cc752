/*
 * locks.h
 *	  The row locks of a table's scan.
 */
#ifndef PX_LOCKS_H
#define PX_LOCKS_H

#include "planner/scope/scope.h"

/* The locks that a scan's own query takes. */
typedef struct PxScanLocks
{
	PxLocking locking;
	LockClauseStrength strength;
	LockWaitPolicy wait_policy;
} PxScanLocks;

extern PxScanLocks px_locks_of(PlannerInfo *root, const RelOptInfo *rel);
extern const char *px_obstacle_in_locks(PlannerInfo *root, const RelOptInfo *rel);

#endif /* PX_LOCKS_H */
