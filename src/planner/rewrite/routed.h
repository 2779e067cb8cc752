/*
 * routed.h
 *	  What upserts and MERGE share: core plans either as a plain INSERT.
 */
#ifndef PX_REWRITE_ROUTED_H
#define PX_REWRITE_ROUTED_H

#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"

#include "nodes.h"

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
extern PxWritePlan *px_routed_plan_of(const PxRoutedWrites *routed,
									  const ModifyTable *writer);

#endif /* PX_REWRITE_ROUTED_H */
