/*
 * pushdown.h
 *	  Replaces the parts of a statement that shards can run.
 */
#ifndef PX_PUSHDOWN_H
#define PX_PUSHDOWN_H

#include "pushdown/subtree.h"

extern PxPushdown *px_push_down(Query **statement, ParamListInfo params,
								int cursor_options, bool only_as_stock);
extern void px_end_pushdown(PxPushdown *pushdown);

#endif /* PX_PUSHDOWN_H */
