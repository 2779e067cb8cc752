/*
 * first_trip.h
 *	  Makes a plan's first round trip as its executor starts, for checks to ride in.
 */
#ifndef PX_FIRST_TRIP_H
#define PX_FIRST_TRIP_H

#include "nodes/execnodes.h"

extern void px_make_first_trip(PlanState *top, bool is_repeatable, const List *surveys,
							   const List *checks);

#endif /* PX_FIRST_TRIP_H */
