/*
 * statements.h
 *	  What each statement has cost in remote work.
 */
#ifndef PX_STATEMENTS_H
#define PX_STATEMENTS_H

#include "shmem.h"

/* The bytes are those of SQL, parameters and rows, without the protocol's own. */
typedef struct PxTraffic
{
	int64 waits; /* for any number of servers at once */
	int64 wait_us;
	int64 bytes_sent;
	int64 bytes_received;
	int64 rows_received;
	int64 rows_written;
} PxTraffic;

/* All that this backend has had.  The files of remote/ add to it. */
extern PxTraffic px_traffic;
extern const PxSharedBlock px_statements_block;

extern void px_watch_statements(void);
extern void px_charge_statement(int64 queryid, const PxTraffic *before);
extern void px_count_call(int64 queryid);
extern void px_reset_statements(void);

#endif /* PX_STATEMENTS_H */
