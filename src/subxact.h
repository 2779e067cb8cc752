/*
 * subxact.h
 *	  Runs work whose error is not to end the transaction.
 */
#ifndef PX_SUBXACT_H
#define PX_SUBXACT_H

#include "nodes/execnodes.h"

extern bool px_can_catch_errors(void);
extern ErrorData *px_catch_error(void (*work)(void *arg), void *arg, const bool *keep);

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

#endif /* PX_SUBXACT_H */
