/*
 * sandbox.h
 *	  Computing what stock might never compute, without leaving a trace.
 */
#ifndef PX_SANDBOX_H
#define PX_SANDBOX_H

#include "nodes/execnodes.h"

typedef struct PxSandbox PxSandbox;

/* Where a caller keeps state that it has built in a sandbox.  It starts as zeros. */
typedef struct PxSandboxed
{
	uint64 generation;
	void *state;
} PxSandboxed;

extern PxSandbox *px_create_sandbox(void);
extern bool px_try(PxSandbox *sandbox, void (*work)(void *arg), void *arg);
extern void *px_sandboxed_state(PxSandbox *sandbox, PxSandboxed *place,
								void *(*build)(void *arg), void *arg);
extern List *px_sandboxed_exprs(PxSandbox *sandbox, PxSandboxed *place, List *exprs);
extern bool px_sandboxed_test(PxSandbox *sandbox, PxSandboxed *place, List *quals,
							  ExprContext *econtext);

#endif /* PX_SANDBOX_H */
