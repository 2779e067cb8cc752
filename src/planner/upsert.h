/*
 * upsert.h
 *	  Plans ON CONFLICT with a conflict target, for foreign tables.
 */
#ifndef PX_UPSERT_H
#define PX_UPSERT_H

#include "planner/write_plan.h"

extern bool px_is_upsert(const Query *query);
extern void px_check_upserts(Query *statement);
extern void px_route_upserts(Query *statement, PxRoutedWrites *routed);

#endif /* PX_UPSERT_H */
