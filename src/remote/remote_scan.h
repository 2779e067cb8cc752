/*
 * remote_scan.h
 *	  On whose behalf a server is asked.
 */
#ifndef PX_REMOTE_SCAN_H
#define PX_REMOTE_SCAN_H

#include "foreign/fdwapi.h"
#include "funcapi.h"
#include "nodes/execnodes.h"

#include "remote/connection.h"

/* A foreign scan that has begun; or, without a node, any other use of one table. */
typedef struct PxFdwScan
{
	ForeignScanState *node;
	PxConnection *connection; /* NULL if the scan is only to be explained */
	Oid serverid;
	Oid userid;					   /* whose user mapping the connection belongs to */
	SubTransactionId subxact;	   /* in which its executor started */
	AttInMetadata *input;		   /* NULL until it is needed */
	struct PxSharedCursor *shared; /* through which it reads its rows, or NULL */
	bool uses_time_zone;		   /* its requests are run in the user's */
	bool avoids_loops; /* and are planned without nested loops, if they can be */

	/* Only shard_stats.c uses these. */
	bool has_asked_for_statistics; /* or has found that it need not */
	double nrows;				   /* that its requests have brought */
	double most_rows;			   /* that its tables are thought to have */
} PxFdwScan;

extern PxFdwScan *px_create_scan(ForeignScanState *node);
extern PxFdwScan *px_scan_of_table(Relation table, Oid userid);
extern void px_mark_own_scans(EndForeignScan_function end);
extern PxFdwScan *px_scan_at(ForeignScanState *node);
extern List *px_tables_of_scan(const ForeignScanState *node);
extern AttInMetadata *px_scan_input(PxFdwScan *scan);
extern void px_connect_all(const List *scans);
extern const PxSession *px_connect(PxFdwScan *scan);

static inline ForeignScan *
px_scan_plan(const PxFdwScan *scan)
{
	return (ForeignScan *) scan->node->ss.ps.plan;
}

#endif /* PX_REMOTE_SCAN_H */
