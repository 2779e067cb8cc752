/*
 * peek.h
 *	  Sets a rescan's parameters as later driving rows will.
 */
#ifndef PX_PEEK_H
#define PX_PEEK_H

#include "exec/readahead/buffer.h"
#include "exec/support/sandbox.h"

typedef struct PxPeek PxPeek;

extern PxPeek *px_create_peek(const PxFeedPlan *plan, const PxBuffer *buffer,
							  PxSandbox *sandbox);
extern bool px_begin_peek(PxPeek *peek, bool skip_current_row, bool start_again);
extern bool px_peek_next(PxPeek *peek, ExprContext *econtext);
extern double px_rows_beyond_peek(const PxPeek *peek);
extern bool px_peek_onward(PxPeek *peek, TupleTableSlot *row, ExprContext *econtext);

#endif /* PX_PEEK_H */
