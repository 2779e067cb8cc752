/*
 * normalize.h
 *	  Brings a statement into the form that the rest of pushdown/ expects.
 */
#ifndef PX_NORMALIZE_H
#define PX_NORMALIZE_H

#include "nodes/pathnodes.h"

extern bool px_normalize(Query *query, PlannerGlobal *glob);

#endif /* PX_NORMALIZE_H */
