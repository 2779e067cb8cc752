/*
 * demand.h
 *	  Works out which rows of a plan are certain to be needed, and what could be noticed
 *	  if the others were read.
 */
#ifndef PX_DEMAND_H
#define PX_DEMAND_H

#include "planner/state.h"
#include "side_effects.h"

/* All that stands above a node, as that node sees it.  Passed by value. */
typedef struct PxConsumer
{
	bool may_stop;	   /* a node above may not ask for every row */
	bool client_paced; /* the client may not */
	bool row_for_row;  /* each row is at most one row for whoever stops */
	List *limit; /* its count and any offset, if a LIMIT stops and they never vary */
	bool limit_is_certain; /* it will ask for that many of these rows */
	bool limit_is_bound;   /* it will not ask for more */
	bool only_limit_stops; /* no other node above may */
	double fraction;	   /* of the rows that a LIMIT is expected to take; 0 if none */

	/*
	 * Stock's plan stops here, though another of its plans would not.  That is no reason
	 * to keep from batching, but it is one to fetch no more than stock would.
	 */
	bool join_may_stop; /* the other side of a join or an EXCEPT may run out */

	/* within one rescan of an inner plan */
	bool may_skip; /* it may not be run at all */
	bool read_in_part;
	bool first_row_only;
	bool no_columns;

	bool needs_mark;	 /* a merge join will mark and restore its position */
	bool moves_backward; /* a cursor may fetch backward */
	bool current_of;	 /* WHERE CURRENT OF may look here for a scan's current row */
	double loops;
} PxConsumer;

extern PxConsumer px_client_of(const PlannedStmt *statement, int cursor_options);
extern PxConsumer px_consumer_of_subplan(const SubPlan *subplan, double loops);
extern PxConsumer px_consumer_of_cte(PxConsumer of_scan, PxConsumer of_others);
extern PxConsumer px_consumer_of_child(const PxPlannerState *planning, const Plan *plan,
									   const Plan *child, PxConsumer consumer);

/*
 * A finished plan, and what is known of it as a whole.  Only write_effects.c writes it.
 */
typedef struct PxAnalysis
{
	PxPlannerState *planning;
	PlannedStmt *statement;
	int cursor_options;
	List *init_plans; /* the SubPlan of each */
	List *writes;	  /* of PxWriteReport */
	PxEffects effects;
	bool is_volatile;
	int *subplan_effects; /* by plan_id, and 0 until demand.c has filled it in */
} PxAnalysis;

extern PxSideEffects px_outer_effects(const PxAnalysis *analysis, Plan *plan,
									  bool of_join);
extern const char *px_outer_cause(const PxAnalysis *analysis, Plan *plan,
								  PxSideEffects effect);

extern PxScanPlan *px_advice_for_scan(const PxScan *scan, PxConsumer consumer,
									  PxVisibility visibility, const char *reason);
extern PxPrefetchPlan *px_advice_for_append(const PxAnalysis *analysis, const Plan *plan,
											PxConsumer consumer);
extern PxLockPlan *px_advice_for_locks(const PxAnalysis *analysis, const LockRows *plan,
									   const List *scans, PxConsumer consumer);

#endif /* PX_DEMAND_H */
