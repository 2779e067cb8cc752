/*
 * splice.h
 *	  Puts pxrescan's nodes into a finished plan.
 */
#ifndef PX_SPLICE_H
#define PX_SPLICE_H

#include "nodes.h"

extern Plan *px_put_rescan_above(Plan *child, PxRescanPlan *rescan);
extern Plan *px_put_read_ahead_above(Plan *child);
extern Plan *px_split_off(Plan *owner, int first_qual);
extern Expr *px_compute_below(Plan *plan, Expr *expr);
extern Plan *px_make_notes(List *notes);

#endif /* PX_SPLICE_H */
