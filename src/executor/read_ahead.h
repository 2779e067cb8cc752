/*
 * read_ahead.h
 *	  The PxReadAhead node.
 */
#ifndef PX_READ_AHEAD_H
#define PX_READ_AHEAD_H

#include "nodes/execnodes.h"

extern void px_register_read_ahead(void);
extern void px_prefetch_read_ahead(PlanState *node, const List *checks);

#endif /* PX_READ_AHEAD_H */
