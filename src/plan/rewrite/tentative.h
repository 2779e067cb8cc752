/*
 * tentative.h
 *	  Makes a plan in such a way that failing to leaves no trace.
 */
#ifndef PX_TENTATIVE_H
#define PX_TENTATIVE_H

#include "nodes/plannodes.h"

extern PlannedStmt *px_plan_tentatively(PlannedStmt *(*plan)(void *arg), void *arg);

#endif /* PX_TENTATIVE_H */
