/*
 * transaction.h
 *	  Ends the remote transactions with the local one.
 */
#ifndef PX_TRANSACTION_H
#define PX_TRANSACTION_H

extern void px_watch_endings(void);

#endif /* PX_TRANSACTION_H */
