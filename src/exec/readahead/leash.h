/*
 * leash.h
 *	  Bounds the search for a row that may not be needed.
 */
#ifndef PX_LEASH_H
#define PX_LEASH_H

#include "nodes/execnodes.h"

typedef struct PxLeash PxLeash;

extern PxLeash *px_create_leash(PlanState *child);
extern void px_put_leash_on(PxLeash *leash, int64 slack);
extern bool px_leash_is_taut(const PxLeash *leash);
extern void px_take_leash_off(PxLeash *leash);

#endif /* PX_LEASH_H */
