/*
 * zone.h
 *	  Runs a request in the user's time zone.
 */
#ifndef PX_REMOTE_ZONE_H
#define PX_REMOTE_ZONE_H

#include "remote/pipeline.h"

extern List *px_ask_for_zones(List *requests, PxFdwScan *scan, const List *zones);
extern bool px_zones_are_known(const List *requests);
extern void px_queue_in_zone(PxPipeline *pipeline, const PxConnection *connection,
							 PxRequest *request);

#endif /* PX_REMOTE_ZONE_H */
