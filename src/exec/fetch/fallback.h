/*
 * fallback.h
 *	  Stock's own scan.
 */
#ifndef PX_FALLBACK_H
#define PX_FALLBACK_H

#include "exec/fetch/stream.h"
#include "remote/remote_scan.h"
#include "nodes.h"

typedef struct PxFallback PxFallback;

extern List *px_unsent_quals(const PxAccessPlan *access, const ForeignScan *plan);
extern PxFallback *px_create_fallback(const PxLeafPlan *plan, PxFdwScan *scan,
									  const FdwRoutine *routine);
extern TupleTableSlot *px_next_fallback_row(PxFallback *fallback, int64 *nfetched);
extern void px_rescan_fallback(PxFallback *fallback);
extern void px_read_table_from(PxFallback *fallback, PxStream *table, List *attrs);
extern TupleTableSlot *px_next_stock_row(PxFallback *fallback);
extern void px_restart_fallback(PxFallback *fallback);

#endif /* PX_FALLBACK_H */
