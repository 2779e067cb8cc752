/*
 * scan.h
 *	  A running postgres_fdw scan, and the way to its connection.
 */
#ifndef PX_FDW_SCAN_H
#define PX_FDW_SCAN_H

#include "foreign/fdwapi.h"
#include "funcapi.h"
#include "libpq-fe.h"

/* Only scan.c writes these. */
typedef struct PxFdwScan
{
	ForeignScanState *node;
	const FdwRoutine *stock;
	Oid serverid;
	Oid userid;			/* whose user mapping the connection belongs to */
	bool is_recognised; /* if not, only the stock callbacks may be used */
} PxFdwScan;

extern PxFdwScan *px_borrow_scan(ForeignScanState *node);
extern bool px_fdw_is_recognised(void);
extern AttInMetadata *px_scan_input(const PxFdwScan *scan);
extern PGconn *px_scan_pgconn(const PxFdwScan *scan);
extern void *px_scan_connection_id(const PxFdwScan *scan);
extern void px_finish_async_fetch(const PxFdwScan *scan);

static inline ForeignScan *
px_scan_plan(const PxFdwScan *scan)
{
	return (ForeignScan *) scan->node->ss.ps.plan;
}

#endif /* PX_FDW_SCAN_H */
