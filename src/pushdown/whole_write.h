/*
 * whole_write.h
 *	  Sends a statement that writes as it is.
 */
#ifndef PX_WHOLE_WRITE_H
#define PX_WHOLE_WRITE_H

#include "pushdown/cut.h"

extern bool px_is_direct_write(const Query *statement);
extern bool px_prepare_writes(PxPushdown *pushdown, Query *statement);
extern bool px_writes_fit(const PxSubtree *subtree);

#endif /* PX_WHOLE_WRITE_H */
