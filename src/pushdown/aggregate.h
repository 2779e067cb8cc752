/*
 * aggregate.h
 *	  Splits an aggregate into partial ones, and what combines them.
 */
#ifndef PX_AGGREGATE_H
#define PX_AGGREGATE_H

#include "nodes/primnodes.h"

/* Has the shards compute a partial aggregate, and returns the column that has it. */
typedef Expr *(*PxPartialMaker)(Aggref *partial, void *arg);

extern bool px_aggregate_splits(const Aggref *call);
extern int px_terms_of_aggregate(const Aggref *call);
extern bool px_aggregate_may_overflow(const Aggref *call);
extern Expr *px_combine_partials(const Aggref *call, PxPartialMaker maker, void *arg);
extern Expr *px_aggregate_groups(Aggref *call, PxPartialMaker maker, void *arg);

#endif /* PX_AGGREGATE_H */
