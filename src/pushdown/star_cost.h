/*
 * star_cost.h
 *	  Chooses the dimensions that a query level is to broadcast.
 */
#ifndef PX_STAR_COST_H
#define PX_STAR_COST_H

#include "pushdown/star.h"

/* What the levels above say of one.  Only star_levels.c writes these. */
typedef struct PxStarContext
{
	PxPushdown *pushdown;
	PxEarlyWork early;
	bool may_assume_unique;
	List *levels;		/* innermost first */
	bool is_reduced;	/* shards might also run a level above, which returns few rows */
	bool may_stop;		/* not all of its rows may be asked for */
	bool may_take_keys; /* a join above could look its rows up */
	bool is_grouped;	/* its rows are, by these of its outputs */
	Bitmapset *keys;
} PxStarContext;

extern void px_choose_dimensions(const PxStarContext *context, Query *level);

#endif /* PX_STAR_COST_H */
