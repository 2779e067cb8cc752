/*
 * write_plan.h
 *	  Puts in the PxWrite nodes, and has core plan an upsert or a MERGE as an INSERT.
 */
#ifndef PX_WRITE_PLAN_H
#define PX_WRITE_PLAN_H

#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"

#include "nodes.h"
#include "planner/demand.h"

/* The writes of one statement that have been rewritten so. */
typedef struct PxRoutedWrites
{
	List *plans; /* of PxWritePlan, which have yet to say where their columns are */
	PlannerGlobal glob; /* has just the tables and functions that they depend on */
} PxRoutedWrites;

extern List *px_partitioned_tables_in(Oid root);
extern void px_refuse_routed(const Query *write, const char *reason);
extern bool px_can_route(PxRoutedWrites *routed, const Query *write, List **servers);
extern void px_add_junk(Query *insert, Expr *expr, const char *name);
extern void px_add_argument(Query *insert, PxWritePlan *plan, Expr *expr);
extern void px_note_routed(PxRoutedWrites *routed, Query *insert, PxWritePlan *plan);

extern void px_finish_writes(const PxPlannerState *planning, PlannedStmt *statement,
							 const List *writes, const PxRoutedWrites *routed);
extern bool px_is_written(const PxAnalysis *analysis, const PxScan *scan);
extern bool px_seals(const PxAnalysis *analysis, Plan *plan);

#endif /* PX_WRITE_PLAN_H */
