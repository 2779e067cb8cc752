/*
 * unbatched_scan.h
 *	  Runs a ForeignScan's own query, which takes no batch of keys.
 */
#ifndef PX_UNBATCHED_SCAN_H
#define PX_UNBATCHED_SCAN_H

#include "executor/cache.h"
#include "executor/cursor.h"
#include "remote/row.h"

/* Only unbatched_scan.c writes these. */
typedef struct PxUnbatchedScan
{
	PxFdwScan *scan;
	const PxScanPlan *plan; /* NULL if the planner has said nothing of it */
	PxParamSet params;
	List *param_states;
	List *bound_states;
	PxCursor *cursor;	/* NULL until the first row is wanted, and after a rescan */
	PxRowLayout layout; /* of its rows */
	int64 round_trips;
	int nrefills;			 /* of the cursor */
	const LimitState *limit; /* which takes its rows, if it is rationed; or NULL */
	bool is_rationed;		 /* see px_limit_unbatched_scan() */
	bool writes;			 /* its query is a statement that does */
	bool locks;				 /* its query locks rows */
	bool is_rescanned;		 /* with the same parameters */
	bool is_repeatable;		 /* see px_vouch_for_scan() */
	List *unchecked;		 /* its PxAssumptionPlans, while they are deferred */
	bool is_as_stock;		 /* it runs the plan's stock_query, for good */
	ExprState *filters;		 /* which that leaves out */
} PxUnbatchedScan;

extern PxUnbatchedScan *px_create_unbatched_scan(PxFdwScan *scan, int eflags);
extern void px_advise_unbatched_scan(PxUnbatchedScan *unbatched, const PxScanPlan *plan);
extern void px_limit_unbatched_scan(PxUnbatchedScan *unbatched, const LimitState *limit);
extern bool px_unbatched_scan_contends(const PxUnbatchedScan *unbatched);
extern void px_offer_unbatched_query(PxFdwScan *scan, const PxScanPlan *plan);
extern void px_defer_assumption(PxUnbatchedScan *unbatched, PxAssumptionPlan *assumption);
extern bool px_passes_filters(const PxUnbatchedScan *unbatched, TupleTableSlot *slot);
extern void px_vouch_for_scan(PxUnbatchedScan *unbatched);
extern bool px_unbatched_scan_is_empty(const PxUnbatchedScan *unbatched);
extern bool px_can_fetch_early(const PxUnbatchedScan *unbatched);
extern PxCursor *px_open_ahead_of_write(PxUnbatchedScan *unbatched);
extern PxRefill px_plan_refill(PxUnbatchedScan *unbatched, PxDemand scan_demand,
							   Size budget);
extern void px_refill_unbatched_scan(PxUnbatchedScan *unbatched, const PxRefill *refills,
									 int count, const List *checks);
extern TupleTableSlot *px_next_unbatched_row(PxUnbatchedScan *unbatched);
extern void px_rescan_unbatched_scan(PxUnbatchedScan *unbatched);
extern void px_close_unbatched_scan(PxUnbatchedScan *unbatched);

extern bool px_can_defer_assumptions(const PxUnbatchedScan *unbatched, Oid table);
extern void px_check_deferred_assumptions(const List *unbatched_scans);

#endif /* PX_UNBATCHED_SCAN_H */
