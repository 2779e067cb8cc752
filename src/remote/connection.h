/*
 * connection.h
 *	  One of postgres_fdw's connections.
 */
#ifndef PX_CONNECTION_H
#define PX_CONNECTION_H

#include "fdw/scan.h"

/* The oldest remote server that is sent batches. */
#define PX_OLDEST_SHARD 110000

typedef struct PxConnection PxConnection;

extern PxConnection *px_connection_of(const PxFdwScan *scan);
extern PGconn *px_pgconn(const PxConnection *connection);
extern bool px_takes_batches(const PxConnection *connection);
extern bool px_has_our_encoding(const PxConnection *connection);
extern char *px_server_name(PxConnection *connection);
extern void px_name_server_in_error(void *name);
extern void px_break_connection(const PxConnection *connection);

#endif /* PX_CONNECTION_H */
