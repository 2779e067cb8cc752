/*
 * connection.h
 *	  One of postgres_fdw's connections.
 */
#ifndef PX_CONNECTION_H
#define PX_CONNECTION_H

#include "pgtime.h"

#include "fdw/modify.h"
#include "fdw/scan.h"

/* The oldest remote server that is sent pipelines. */
#define PX_OLDEST_SHARD 110000

#define PX_TIMEOUT_UNKNOWN (-1)

/* Only connection.c writes these. */
typedef struct PxConnection
{
	Oid umid; /* the hash key */
	Oid serverid;
	NameData server_name;
	PxFdwEntry *entry; /* NULL until it has been verified */
	PGconn *borrowed;  /* from the last stock scan or write that led here */

	/* of the remote session */
	int backend_pid;
	bool takes_batches; /* it is a PostgreSQL that understands more than stock's SQL */
	bool has_our_encoding;
	int major;					  /* its version */
	int timeout_ms;				  /* its statement_timeout */
	char zone[TZ_STRLEN_MAX + 1]; /* its time zone */
	List *known_zones;			  /* the names of others that it has been found to know */

	int excess_level; /* the depth that postgres_fdw gave it on reconnecting, or 0 */
} PxConnection;

extern void px_on_first_connection(void (*callback)(void));
extern List *px_all_connections(void);
extern const PxConnection *px_known_connection(const PxFdwScan *scan);
extern PxConnection *px_connect(PxFdwScan *scan);
extern PxConnection *px_connection_of_write(const PxFdwModify *modify);
extern PGconn *px_pgconn(const PxConnection *connection);
extern void px_note_timeout(PxConnection *connection, const char *setting);
extern void px_note_known_zone(PxConnection *connection, const char *zone);
extern int px_take_excess_level(PxConnection *connection);
extern void px_break_connection(const PxConnection *connection);

#endif /* PX_CONNECTION_H */
