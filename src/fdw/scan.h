/*
 * scan.h
 *	  A running postgres_fdw scan, and the way to its connection.
 */
#ifndef PX_FDW_SCAN_H
#define PX_FDW_SCAN_H

#include "foreign/fdwapi.h"
#include "funcapi.h"

#include "fdw/entry.h"

typedef enum PxScanKind
{
	PX_SCAN_DEFERRED,	 /* postgres_fdw has not begun it, and need never */
	PX_SCAN_STOCK,		 /* postgres_fdw has, and its connection may be borrowed */
	PX_SCAN_UNRECOGNISED /* only postgres_fdw may touch it */
} PxScanKind;

/* Only scan.c writes these, but for the last. */
typedef struct PxFdwScan
{
	ForeignScanState *node;
	PxScanKind kind;
	Oid serverid;
	Oid userid; /* whose user mapping the connection belongs to */
	Oid umid;
	SubTransactionId subxact; /* in which its executor started */
	void *stock_state;		  /* postgres_fdw's fdw_state, if there is one */
	AttInMetadata *input;	  /* NULL until it is needed */
	bool uses_time_zone;	  /* its requests are run in the user's */
} PxFdwScan;

extern void px_mark_taken_scans(EndForeignScan_function end);
extern PxFdwScan *px_scan_at(ForeignScanState *node);
extern PxFdwScan *px_scan_of_table(Relation table, Oid userid);
extern Oid px_user_of_scan(const ForeignScanState *node);
extern List *px_tables_of_scan(const ForeignScanState *node);
extern void px_begin_stock_scan(PxFdwScan *scan);
extern void px_note_mismatch(void);
extern bool px_fdw_is_recognised(void);
extern AttInMetadata *px_scan_input(PxFdwScan *scan);
extern PGconn *px_stock_pgconn(const PxFdwScan *scan);
extern bool px_stock_is_fetching(const PxFdwScan *scan);
extern void px_get_connection(const PxFdwScan *scan, PxFdwEntry **entry);
extern void px_get_connection_quietly(const PxFdwScan *scan, PxFdwEntry *entry);

static inline ForeignScan *
px_scan_plan(const PxFdwScan *scan)
{
	return (ForeignScan *) scan->node->ss.ps.plan;
}

#endif /* PX_FDW_SCAN_H */
