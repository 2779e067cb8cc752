/*
 * zone.h
 *	  Comparisons that depend on the time zone.
 */
#ifndef PX_ZONE_H
#define PX_ZONE_H

#include "nodes/primnodes.h"

extern Expr *px_rewrite_zoned_test(const Expr *expr, bool *is_exact);

#endif /* PX_ZONE_H */
