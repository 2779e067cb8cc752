/*
 * subxact.h
 *	  Runs work whose error is not to end the transaction.
 */
#ifndef PX_SUBXACT_H
#define PX_SUBXACT_H

extern bool px_can_catch_errors(void);
extern ErrorData *px_catch_error(void (*work)(void *arg), void *arg, const bool *keep);

#endif /* PX_SUBXACT_H */
