/*
 * zone.h
 *	  Finds out whether a shard knows a time zone.
 */
#ifndef PX_REMOTE_ZONE_H
#define PX_REMOTE_ZONE_H

#include "remote/remote_scan.h"
#include "nodes.h"

extern List *px_ask_for_zones(List *requests, PxFdwScan *scan,
							  const PxPremisePlan *premise);
extern bool px_zones_are_known(const List *requests);

#endif /* PX_REMOTE_ZONE_H */
