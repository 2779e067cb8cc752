/*
 * unbatched_scan.h
 *	  Runs a ForeignScan's own query, which takes no batch of keys.
 */
#ifndef PX_UNBATCHED_SCAN_H
#define PX_UNBATCHED_SCAN_H

#include "executor/cache.h"
#include "executor/cursor.h"

/* Only unbatched_scan.c writes these. */
typedef struct PxPlainScan
{
	PxFdwScan *scan;
	const PxScanPlan *plan; /* NULL if the planner has said nothing of it */
	PxParamSet params;
	List *param_states;
	List *bound_states;
	PxStream *stream; /* NULL until the first row is wanted, and after a rescan */
	int64 round_trips;
	int nrefills;			 /* of the stream */
	const LimitState *limit; /* which takes its rows, if it is rationed; or NULL */
	bool is_rationed;		 /* see px_ration_plain_scan() */
	bool locks;				 /* its query locks rows */
	bool is_rescanned;		 /* with the same parameters */
	bool is_repeatable;		 /* see px_vouch_for_scan() */
	List *unchecked;		 /* its PxPremisePlans, while they are deferred */
	bool is_as_stock;		 /* it runs the plan's stock_query, for good */
	ExprState *filters;		 /* which that leaves out */
} PxPlainScan;

extern PxPlainScan *px_create_plain_scan(PxFdwScan *scan, int eflags);
extern void px_advise_plain_scan(PxPlainScan *plain, const PxScanPlan *plan);
extern void px_ration_plain_scan(PxPlainScan *plain, const LimitState *limit);
extern bool px_plain_scan_writes(const PxPlainScan *plain);
extern bool px_plain_scan_contends(const PxPlainScan *plain);
extern void px_offer_plain_query(PxFdwScan *scan, const PxScanPlan *plan);
extern void px_defer_premise(PxPlainScan *plain, PxPremisePlan *premise);
extern bool px_passes_filters(const PxPlainScan *plain, TupleTableSlot *slot);
extern void px_vouch_for_scan(PxPlainScan *plain);
extern bool px_plain_scan_is_dry(const PxPlainScan *plain);
extern bool px_can_fetch_early(const PxPlainScan *plain);
extern PxStream *px_open_ahead_of_write(PxPlainScan *plain);
extern PxRefill px_plan_refill(PxPlainScan *plain, PxDemand scan_demand, Size budget);
extern void px_refill_plain_scan(PxPlainScan *plain, const PxRefill *refills, int count,
								 const List *checks);
extern TupleTableSlot *px_next_plain_row(PxPlainScan *plain);
extern void px_rescan_plain_scan(PxPlainScan *plain);
extern void px_close_plain_scan(PxPlainScan *plain);

extern bool px_can_defer_premises(const PxPlainScan *plain, Oid table);
extern void px_check_deferred_premises(const List *plain_scans);

#endif /* PX_UNBATCHED_SCAN_H */
