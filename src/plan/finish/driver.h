/*
 * driver.h
 *	  A nested loop or SubPlan that sets parameters, and the leaves that it drives.
 */
#ifndef PX_DRIVER_H
#define PX_DRIVER_H

#include "plan/analyze/demand.h"
#include "plan/scope/scope.h"

typedef struct PxDriver
{
	struct PxDriver *outer;
	Bitmapset *params;
	Bitmapset *derived; /* results of InitPlans that depend on them */
	List *scans;		/* of PxScan */
	int link_param;		/* once it has scans */
	bool is_exists;
	bool is_fed;
} PxDriver;

/* The state of the pass over one statement's plan. */
typedef struct PxWeave
{
	PlannedStmt *statement;
	PxDriver *driver;			/* the innermost around the node being visited */
	PxDriver **subplan_drivers; /* by plan_id; NULL until the subplan is visited */
	PxDemand *cte_demands;		/* by plan_id */
	Bitmapset *batched_rewrites;
	bool meddles; /* see PX_HAZARD_MEDDLES */
	bool needs_subtransactions;
	Cost remote_cost; /* the part of the plan's cost that JIT could not lower */
	List *notes;
} PxWeave;

extern void px_claim_scan(PxWeave *weave, PxScan *scan, PxDemand demand);
extern void px_decline_driver(const PxDriver *driver, const char *reason);
extern Plan *px_serve(const PxDriver *driver, Plan *inner, bool is_semi_join);
extern void px_feed(PxWeave *weave, Plan *read_ahead, PxDriver *driver, List *params,
					List *args, Expr *guard, PxDemand demand);

#endif /* PX_DRIVER_H */
