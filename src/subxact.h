/*
 * subxact.h
 *	  Runs work whose error is not to end the transaction.
 */
#ifndef PX_SUBXACT_H
#define PX_SUBXACT_H

#include "nodes/execnodes.h"

extern bool px_can_catch_errors(void);
extern ErrorData *px_catch_error(void (*work)(void *arg), void *arg, const bool *keep);

typedef struct PxSubxactState PxSubxactState;

/*
 * Where a caller keeps state that it has built in a subtransaction state.  It starts as
 * zeros.
 */
typedef struct PxSubxactSlot
{
	uint64 generation;
	void *state;
} PxSubxactSlot;

extern PxSubxactState *px_create_subxact_state(void);
extern bool px_try_in_subxact(PxSubxactState *subxact, void (*work)(void *arg),
							  void *arg);
extern void *px_subxact_object(PxSubxactState *subxact, PxSubxactSlot *place,
							   void *(*build)(void *arg), void *arg);
extern List *px_subxact_exprs(PxSubxactState *subxact, PxSubxactSlot *place, List *exprs);
extern bool px_subxact_test(PxSubxactState *subxact, PxSubxactSlot *place, List *quals,
							ExprContext *econtext);

#endif /* PX_SUBXACT_H */
