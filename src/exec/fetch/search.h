/*
 * search.h
 *	  Answers a leaf's keys from the kept rows of stock's scan.
 */
#ifndef PX_SEARCH_H
#define PX_SEARCH_H

#include "exec/fetch/fallback.h"

typedef struct PxSearch PxSearch;

extern bool px_can_search(const PxAccessPlan *access);
extern PxSearch *px_create_search(const PxLeafPlan *plan, PxFdwScan *scan,
								  PxFallback *source, int nsharers);
extern bool px_search_has_begun(const PxSearch *search);
extern void px_start_search(PxSearch *search);
extern TupleTableSlot *px_next_searched_row(PxSearch *search, int64 *nfetched);
extern void px_end_search(PxSearch *search);

#endif /* PX_SEARCH_H */
