/*
 * late_lock.h
 *	  Locking a table's rows after they have been read.
 */
#ifndef PX_LATE_LOCK_H
#define PX_LATE_LOCK_H

#include "planner/scope/scope.h"

extern bool px_lock_late(PlannerInfo *root, RelOptInfo *rel);

#endif /* PX_LATE_LOCK_H */
