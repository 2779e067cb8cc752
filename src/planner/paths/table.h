/*
 * table.h
 *	  Plans the scan of a foreign table, in postgres_fdw's place.
 */
#ifndef PX_PATHS_TABLE_H
#define PX_PATHS_TABLE_H

#include "planner/scope/rel.h"

extern void px_adopt_table(RelOptInfo *rel, PxScope *scope, PxSharing *sharing);
extern bool px_is_adopted(const RelOptInfo *rel);

#endif /* PX_PATHS_TABLE_H */
