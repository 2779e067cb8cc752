/*
 * finish.h
 *	  The pass that adds pxrescan's nodes to a finished plan.
 */
#ifndef PX_FINISH_H
#define PX_FINISH_H

#include "nodes/plannodes.h"

extern void px_weave(PlannedStmt *statement);

#endif /* PX_FINISH_H */
