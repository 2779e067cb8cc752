/*
 * from_list.h
 *	  Finds the items of a FROM list that shards can join.
 */
#ifndef PX_FROM_LIST_H
#define PX_FROM_LIST_H

#include "pushdown/cut.h"

extern bool px_reads_local_table(const Query *level, const Node *item);
extern bool px_tree_may_fail(Node *tree);
extern List *px_find_groups(PxPushdown *pushdown, Query *level);
extern bool px_send_group(PxPushdown *pushdown, Query *level, const PxFromGroup *group);

#endif /* PX_FROM_LIST_H */
