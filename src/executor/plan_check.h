/*
 * plan_check.h
 *	  Checks what a plan assumes, in its first round trip, and replaces a plan that
 *	  fails.
 */
#ifndef PX_PLAN_CHECK_H
#define PX_PLAN_CHECK_H

#include "executor/execdesc.h"
#include "nodes/execnodes.h"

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
extern void px_resume_plan_check(const PxCheckPlan *plan_check, EState *estate,
								 const PxCaller *first, bool is_first_run);

#endif /* PX_PLAN_CHECK_H */
