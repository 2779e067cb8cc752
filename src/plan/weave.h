/*
 * weave.h
 *	  The pass that adds pxrescan's nodes to a finished plan.
 */
#ifndef PX_WEAVE_H
#define PX_WEAVE_H

#include "nodes/plannodes.h"

extern void px_weave(PlannedStmt *statement);

#endif /* PX_WEAVE_H */
