/*
 * loops.h
 *	  A nested loop or SubPlan that sets parameters, and the batched scans that it drives.
 */
#ifndef PX_LOOPS_H
#define PX_LOOPS_H

#include "planner/demand.h"

/* Only loops.c writes these. */
typedef struct PxLoop
{
	struct PxLoop *outer;
	Bitmapset *params;
	Bitmapset *derived;	 /* results of InitPlans that depend on them */
	List *scans;		 /* of PxScan */
	List *batched_scans; /* the PxBatchedScanPlan of each */
	List *pruning_nodes; /* see PxRescanPlan */
	List *relays; /* PxKeySourcePlans for loops within it, which lack their own params */
	int link_param; /* once it has scans */
	bool is_exists;
	bool is_one_scan; /* its inner plan is a batched scan, with no condition left here */
	bool is_scalar;	  /* it is a subquery that may return only one row */
	bool may_be_spared;		  /* for some row that is read ahead */
	bool may_fail;			  /* computing its keys and pruning */
	bool is_fed;			  /* a read-ahead predicts its parameters */
	bool key_source_may_fail; /* in doing so */
} PxLoop;

extern PxLoop *px_create_loop(PxLoop *outer, const List *params, bool is_exists);
extern void px_note_init_plan(PxLoop *innermost, const SubPlan *init,
							  const Bitmapset *reads);
extern void px_note_pruning_node(const PxAnalysis *analysis, PxLoop *innermost,
								 const Plan *plan);
extern bool px_reads_derived(const PxLoop *innermost, const PxScan *scan);
extern PxVisibility px_visibility_within(const PxLoop *innermost);
extern bool px_cannot_outlast_write(const PxScan *scan);
extern void px_claim_scan(const PxAnalysis *analysis, PxLoop *innermost,
						  const PxScan *scan, PxConsumer consumer);
extern void px_note_fed(PxLoop *loop, const PxKeySourcePlan *key_source);
extern void px_note_call(PxLoop *loop, const SubPlan *subplan, bool is_certain);
extern void px_settle_certainty(const PxAnalysis *analysis, const PxLoop *loop,
								bool is_alone);
extern void px_add_relay(PxLoop *loop, PxKeySourcePlan *relay);
extern bool px_needs_key_source(const PxLoop *loop);
extern void px_disable_loop(const PxAnalysis *analysis, const PxLoop *loop,
							const char *reason);
extern bool px_drives_join(const PxLoop *loop);
extern bool px_loop_errors_are_waived(const PxLoop *loop);
extern List *px_keys_of(const PxLoop *loop);
extern List *px_keys_of_scan(const PxLoop *loop, const PxScan *scan);
extern Plan *px_serve_loop(const PxAnalysis *analysis, PxLoop *loop, Plan *inner,
						   bool is_semi_join);

#endif /* PX_LOOPS_H */
