/*
 * payoff.h
 *	  Says when sending work would take longer than doing it here.
 */
#ifndef PX_PAYOFF_H
#define PX_PAYOFF_H

#include "pushdown/subtree.h"
#include "remote/facts.h"

/*
 * A shard takes longer to search so many rows than stock takes to fetch its first ones.
 */
#define PX_LARGE_TABLE_ROWS 64000

extern double px_estimate_input(const PxPushdown *pushdown, const Query *level,
								Node *conditions);
extern bool px_repays_planning(const PxPushdown *pushdown, Query *level);
extern bool px_multiplies_data(const PxPushdown *pushdown, const PxSubtree *subtree,
							   bool is_summed_up);
extern bool px_may_stop_early(const PxSubtree *subtree, const PxTableFacts *facts);

#endif /* PX_PAYOFF_H */
