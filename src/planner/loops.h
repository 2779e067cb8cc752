/*
 * loops.h
 *	  A nested loop or SubPlan that sets parameters, and the leaves that it drives.
 */
#ifndef PX_LOOPS_H
#define PX_LOOPS_H

#include "planner/demand.h"

/* Only loops.c writes these. */
typedef struct PxDriver
{
	struct PxDriver *outer;
	Bitmapset *params;
	Bitmapset *derived; /* results of InitPlans that depend on them */
	List *scans;		/* of PxScan */
	List *leaves;		/* the PxLeafPlan of each */
	List *selectors;	/* see PxRescanPlan */
	List *relays;	/* PxFeedPlans for drivers within it, which lack their own params */
	int link_param; /* once it has scans */
	bool is_exists;
	bool is_one_scan;	/* its inner plan is a leaf, with no condition left here */
	bool is_scalar;		/* it is a subquery that may return only one row */
	bool may_be_spared; /* for some row that is read ahead */
	bool may_fail;		/* computing its keys and selectors */
	bool is_fed;		/* a read-ahead predicts its parameters */
	bool feed_may_fail; /* in doing so */
} PxDriver;

extern PxDriver *px_create_driver(PxDriver *outer, const List *params, bool is_exists);
extern void px_note_init_plan(PxDriver *innermost, const SubPlan *init,
							  const Bitmapset *reads);
extern void px_note_selector(const PxAnalysis *analysis, PxDriver *innermost,
							 const Plan *plan);
extern bool px_reads_derived(const PxDriver *innermost, const PxScan *scan);
extern PxVisibility px_visibility_within(const PxDriver *innermost);
extern bool px_cannot_outlast_write(const PxScan *scan);
extern void px_claim_scan(const PxAnalysis *analysis, PxDriver *innermost,
						  const PxScan *scan, PxConsumer consumer);
extern void px_note_fed(PxDriver *driver, const PxFeedPlan *feed);
extern void px_note_call(PxDriver *driver, const SubPlan *subplan, bool is_certain);
extern void px_settle_certainty(const PxAnalysis *analysis, const PxDriver *driver,
								bool is_alone);
extern void px_add_relay(PxDriver *driver, PxFeedPlan *relay);
extern bool px_needs_feed(const PxDriver *driver);
extern void px_decline_driver(const PxAnalysis *analysis, const PxDriver *driver,
							  const char *reason);
extern bool px_drives_join(const PxDriver *driver);
extern bool px_may_fail_early(const PxDriver *driver);
extern List *px_keys_of(const PxDriver *driver);
extern List *px_keys_of_scan(const PxDriver *driver, const PxScan *scan);
extern Plan *px_serve(const PxAnalysis *analysis, PxDriver *driver, Plan *inner,
					  bool is_semi_join);

#endif /* PX_LOOPS_H */
