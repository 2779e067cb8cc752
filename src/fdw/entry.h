/*
 * entry.h
 *	  postgres_fdw's record of a connection and its remote transaction.
 */
#ifndef PX_ENTRY_H
#define PX_ENTRY_H

#include "libpq-fe.h"

typedef struct PxEntryOfFdw PxFdwEntry;

/* What the entry says now. */
typedef struct PxEntryState
{
	PGconn *conn; /* NULL if there is no connection */
	int depth;	  /* 0 outside a remote transaction, and one more for each savepoint */
	bool is_changing; /* a command that changes the depth has not been acknowledged */
	bool is_outdated; /* it is to be closed when the transaction ends */
	bool is_fetching; /* an asynchronous fetch is in flight */
	bool has_prepared;
} PxEntryState;

extern bool px_verify_entry(void *conn_state, PGconn *conn, Oid serverid, Oid umid,
							PxFdwEntry **entry);
extern PxEntryState px_read_entry(const PxFdwEntry *entry);
extern void px_set_entry_depth(PxFdwEntry *entry, int depth, bool is_changing);
extern void px_note_rollback(PxFdwEntry *entry);
extern void px_outdate_entry(PxFdwEntry *entry);

#endif /* PX_ENTRY_H */
