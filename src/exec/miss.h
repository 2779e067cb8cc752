/*
 * miss.h
 *	  What happens when a leaf's key is not in the cache.
 */
#ifndef PX_MISS_H
#define PX_MISS_H

#include "exec/link.h"

extern void px_handle_miss(PxLink *link, PxLeaf *leaf);
extern void px_forestall_misses(const List *links, const List *checks);

#endif /* PX_MISS_H */
