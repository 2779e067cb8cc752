/*
 * hoist.h
 *	  Moves a remote subquery out of the inner side of a local nested loop.
 */
#ifndef PX_HOIST_H
#define PX_HOIST_H

#include "plan/analyze/hazard.h"

extern void px_hoist_subqueries(const PxAnalysis *analysis, NestLoop *loop);

#endif /* PX_HOIST_H */
