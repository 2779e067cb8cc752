/*
 * direct.h
 *	  Turns the scan of an UPDATE's or a DELETE's target into the write itself.
 */
#ifndef PX_PATHS_DIRECT_H
#define PX_PATHS_DIRECT_H

#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"

extern bool px_plan_direct_write(PlannerInfo *root, ModifyTable *plan, Index relid,
								 int index);

#endif /* PX_PATHS_DIRECT_H */
