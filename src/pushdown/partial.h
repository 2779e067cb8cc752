/*
 * partial.h
 *	  Has shards group rows that are to be grouped again here.
 */
#ifndef PX_PARTIAL_H
#define PX_PARTIAL_H

#include "pushdown/cut.h"

extern bool px_aggregate_may_precede_joins(const Aggref *call);
extern bool px_repays_each_call(PxPushdown *pushdown, const PxSubtree *subtree);
extern bool px_send_partial_groups(PxPushdown *pushdown, Query *level,
								   const PxFromGroup *group);

#endif /* PX_PARTIAL_H */
