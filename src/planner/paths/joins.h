/*
 * joins.h
 *	  The join conditions through which other relations could drive a table.
 */
#ifndef PX_JOINS_H
#define PX_JOINS_H

#include "nodes/pathnodes.h"

typedef struct PxFamily PxFamily;

extern PxFamily *px_create_family(void);
extern RelOptInfo *px_partitioned_top(const PlannerInfo *root, const RelOptInfo *rel);
extern List *px_parameterizations(PlannerInfo *root, RelOptInfo *rel);

#endif /* PX_JOINS_H */
