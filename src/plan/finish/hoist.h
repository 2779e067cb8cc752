/*
 * hoist.h
 *	  Moves a remote subquery out of the inner side of a local nested loop.
 */
#ifndef PX_HOIST_H
#define PX_HOIST_H

#include "nodes/plannodes.h"

extern void px_hoist_subqueries(const PlannedStmt *statement, NestLoop *loop);

#endif /* PX_HOIST_H */
