/*
 * partition_bound.h
 *	  The conditions by which a foreign partition is pruned.
 */
#ifndef PX_PARTITION_BOUND_H
#define PX_PARTITION_BOUND_H

#include "nodes/bitmapset.h"
#include "nodes/pg_list.h"
#include "utils/relcache.h"

extern List *px_bound_of(Relation table);
extern bool px_bound_reads_any(const List *bound, const Bitmapset *columns);

#endif /* PX_PARTITION_BOUND_H */
