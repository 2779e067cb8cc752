/*
 * recheck.h
 *	  Has EvalPlanQual read a foreign partition's row in that partition's layout.
 */
#ifndef PX_RECHECK_H
#define PX_RECHECK_H

#include "nodes/execnodes.h"

extern void px_begin_recheck(ForeignScanState *node);

#endif /* PX_RECHECK_H */
