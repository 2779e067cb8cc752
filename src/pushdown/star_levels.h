/*
 * star_levels.h
 *	  Finds the levels of a statement that a broadcast might help.
 */
#ifndef PX_STAR_LEVELS_H
#define PX_STAR_LEVELS_H

#include "pushdown/subtree.h"

extern bool px_filters_by_other_tables(const Query *level);
extern void px_choose_broadcasts(PxPushdown *pushdown, Query *statement,
								 int cursor_options);

#endif /* PX_STAR_LEVELS_H */
