/*
 * table_scan.h
 *	  Plans the scan or direct write of a foreign table, in postgres_fdw's place.
 */
#ifndef PX_TABLE_SCAN_H
#define PX_TABLE_SCAN_H

#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"

#include "planner/siblings.h"
#include "planner/remote_rel.h"
#include "planner/state.h"

extern void px_adopt_table(RelOptInfo *rel, PxPlannerState *planning,
						   PxSiblings *siblings);

extern void px_read_local_members_first(Path *path);

#endif /* PX_TABLE_SCAN_H */
