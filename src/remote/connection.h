/*
 * connection.h
 *	  A connection to a server, for one user mapping.
 */
#ifndef PX_CONNECTION_H
#define PX_CONNECTION_H

#include "datatype/timestamp.h"
#include "lib/ilist.h"
#include "libpq-fe.h"
#include "nodes/pg_list.h"

#include "remote/auth.h"

/* The oldest remote server that is sent more than postgres_fdw would send. */
#define PX_OLDEST_SHARD 110000

/* A remote session's time zone, which is the one that postgres_fdw gives its own. */
#define PX_SESSION_ZONE "GMT"

#define PX_TIMEOUT_UNKNOWN (-1)

/* Tells one running PostgreSQL from another, whatever foreign servers lead to it. */
#define PX_INSTANCE_SQL "(date_part('epoch', pg_postmaster_start_time()) * 1000000)::int8"

/* What lasts as long as the remote backend. */
typedef struct PxSession
{
	bool takes_batches; /* it is a PostgreSQL that understands more than stock's SQL */
	bool has_our_encoding;
	int major;
	int pid;			   /* which libpq no longer gives once the connection is lost */
	bool is_outdated;	   /* it is to be closed when the transaction ends */
	bool is_kept;		   /* otherwise it is closed then in any case */
	bool is_configured;	   /* it has acknowledged its settings */
	bool is_direct;		   /* it has shown that no pooler stands between */
	bool has_unread_reply; /* to the COMMIT or ROLLBACK of the last transaction */
	int timeout_ms;		   /* its statement_timeout */
	List *known_zones;	   /* the names of time zones that it has been found to know */
	List *statements;	   /* that pipeline.c has prepared */
	uint64 unnamed;		   /* the PxRequest.statement that was parsed last, or 0 */
	int64 instance;		   /* as PX_INSTANCE_SQL gives it, or 0 if it has not */
	bool allows_prepare;   /* its max_prepared_transactions is above 0 */
	bool has_refused_prepare; /* for a reason that was not foreseen */
} PxSession;

/*
 * The remote transaction.  Its savepoint "sN" stands for local nesting level N.  One
 * whose level has ended is released only by the next round trip, so depth >= live_depth.
 */
typedef struct PxRemoteXact
{
	bool is_in_use; /* by the local transaction, though nothing may have been sent yet */
	bool is_lost;	/* with its connection, so the local one cannot commit */
	bool may_have_written; /* or locked rows */
	int depth;			   /* 0 until it has begun, and one more for each savepoint */
	int live_depth;
	uint64 snapshot;	 /* the local one that it has been begun for, or 0: see xact.c */
	int lock_timeout_ms; /* as it was last set; 0 for the server's own */
	bool has_set_lock_timeout;
} PxRemoteXact;

/* A cursor that must be declared before any other statement uses its connection. */
typedef struct PxUndeclared
{
	dlist_node link;
	const struct EState *estate;				  /* of its own statement */
	void (*declare)(struct PxUndeclared *cursor); /* which takes it off the list */
} PxUndeclared;

/* Only the files of remote/ write these.  It lasts as long as the backend. */
typedef struct PxConnection
{
	Oid umid; /* the hash key */
	Oid serverid;
	Oid userid;			 /* for whom it was last opened */
	PxLogin login;		 /* with which it was, less the keywords */
	uint32 mapping_hash; /* by which invalidations name the two */
	uint32 server_hash;
	NameData server_name;
	PGconn *conn;  /* NULL unless it is open, in pipeline mode and not blocking */
	int wait_slot; /* its number in lock_waits.c, or 0 */
	PxSession session;
	PxRemoteXact xact;

	/* of the statements that are running at READ COMMITTED */
	int nstatements;		/* that have a scan on it */
	uint64 wanted_snapshot; /* what xact.snapshot is to be for them */
	dlist_head undeclared;	/* of PxUndeclared */
} PxConnection;

extern PxConnection *px_connection_for(Oid userid, Oid serverid);
extern List *px_all_connections(void);
extern List *px_connections_in_use(void);
extern void px_open_connections(const List *wanted, const List *users);
extern bool px_skip_unread_reply(PxConnection *connection);
extern bool px_peer_has_closed(const PxConnection *connection);
extern void px_close_connection(PxConnection *connection);
extern void px_lose_connection(PxConnection *connection);
extern void px_retire_connection(PxConnection *connection);
extern void px_release_connections(void);
extern bool px_drop_current_host(PxLogin *login, const PGconn *conn);
extern int px_connect_timeout_ms(PGconn *conn);
extern uint32 px_wait_event(void);

#endif /* PX_CONNECTION_H */
