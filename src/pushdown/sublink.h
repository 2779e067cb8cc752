/*
 * sublink.h
 *	  Turns IN subqueries over foreign tables into correlated ones.
 */
#ifndef PX_SUBLINK_H
#define PX_SUBLINK_H

#include "nodes/pathnodes.h"

extern int px_rewrite_sublinks(Query *query);
extern int px_rewrite_number(const PlannerInfo *root, const Expr *clause);

#endif /* PX_SUBLINK_H */
