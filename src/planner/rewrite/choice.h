/*
 * choice.h
 *	  Rids a filter of COALESCE, NULLIF, LEAST and GREATEST.
 */
#ifndef PX_CHOICE_H
#define PX_CHOICE_H

#include "nodes/primnodes.h"

extern Expr *px_split_choice(Expr *test);

#endif /* PX_CHOICE_H */
