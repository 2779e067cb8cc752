/*
 * pull.h
 *	  Answers a leaf's keys from one pull of its table.
 */
#ifndef PX_PULL_H
#define PX_PULL_H

#include "exec/state.h"

extern bool px_pull_is_hashable(PxLeaf *leaf);
extern bool px_start_from_pull(PxLeaf *leaf);
extern TupleTableSlot *px_next_pulled_row(PxLeaf *leaf, TupleTableSlot *slot);
extern void px_expire_pull(PxLeaf *leaf);
extern void px_discard_pull(PxLeaf *leaf);

#endif /* PX_PULL_H */
