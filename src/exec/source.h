/*
 * source.h
 *	  Foresees a nested subquery's driving rows, in the cache of an enclosing leaf.
 */
#ifndef PX_SOURCE_H
#define PX_SOURCE_H

#include "exec/link.h"

typedef struct PxSource PxSource;

extern PxSource *px_create_source(const PxSourcePlan *plan, const List *params,
								  const PxLink *link);
extern void px_begin_source(PxSource *source, bool start_again);
extern bool px_next_from_source(PxSource *source, ExprContext *econtext);

#endif /* PX_SOURCE_H */
