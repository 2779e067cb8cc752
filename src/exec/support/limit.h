/*
 * limit.h
 *	  The number of rows that a LIMIT takes.
 */
#ifndef PX_LIMIT_H
#define PX_LIMIT_H

#include "nodes/execnodes.h"

extern int64 px_compute_limit(const List *terms, ExprContext *econtext);
extern int64 px_rows_wanted(const LimitState *limit, const EState *estate);

#endif /* PX_LIMIT_H */
