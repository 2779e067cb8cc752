/*
 * proviso.h
 *	  Checks what a plan takes on trust.
 */
#ifndef PX_PROVISO_H
#define PX_PROVISO_H

#include "executor/execdesc.h"

#include "nodes.h"

extern bool px_proviso_holds(const PxNotesPlan *notes, const QueryDesc *query);
extern void px_refresh_values(const PxProvisoPlan *proviso, EState *estate);
extern void px_replace_plan(const PxProvisoPlan *proviso, QueryDesc *query);

#endif /* PX_PROVISO_H */
