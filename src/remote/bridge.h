/*
 * bridge.h
 *	  What pxrescan borrows from postgres_fdw.
 */
#ifndef PX_BRIDGE_H
#define PX_BRIDGE_H

#include "foreign/fdwapi.h"
#include "funcapi.h"
#include "libpq-fe.h"

/* The oldest remote server that is sent batches. */
#define PX_OLDEST_SHARD 110000

/* A postgres_fdw scan that has begun, and its connection. */
typedef struct PxRemoteScan
{
	ForeignScanState *state;
	FdwRoutine *stock;
	PGconn *conn;
	Oid serverid;
	Oid userid; /* whose user mapping the connection belongs to */
	AttInMetadata *input;
} PxRemoteScan;

extern bool px_is_postgres_fdw(Oid serverid);
extern const char *px_scan_sql(const ForeignScan *scan);
extern List *px_scan_attrs(const ForeignScan *scan);
extern int px_scan_fetch_size(const ForeignScan *scan);
extern List *px_scan_private_like(const List *other, char *sql, int fetch_size);
extern bool px_path_has_limit(const ForeignPath *path);
extern Bitmapset **px_fetched_columns(RelOptInfo *rel);
extern List *px_local_conditions(const RelOptInfo *rel);
extern bool px_is_remote_condition(const RelOptInfo *rel, const RestrictInfo *condition);
extern bool px_borrow_scan(ForeignScanState *state, PxRemoteScan *scan);
extern bool px_shard_takes_batches(PGconn *conn);
extern void px_free_connection(const PxRemoteScan *scan);
extern int px_set_transmission_modes(void);
extern void px_reset_transmission_modes(int level);

#endif /* PX_BRIDGE_H */
