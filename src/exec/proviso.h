/*
 * proviso.h
 *	  Checks what a plan takes on trust.
 */
#ifndef PX_PROVISO_H
#define PX_PROVISO_H

#include "executor/execdesc.h"

#include "nodes.h"

/* What the body of a SQL function depends on. */
typedef struct PxCaller
{
	Oid user;
	bool row_security;
	const char *search_path;
} PxCaller;

extern bool px_replace_unfit_plan(const PxNotesPlan *notes, QueryDesc *query, int eflags);
extern PxCaller px_current_caller(void);
extern void px_resume_proviso(const PxProvisoPlan *proviso, EState *estate,
							  const PxCaller *first, bool is_first_run);

#endif /* PX_PROVISO_H */
