/*
 * state.h
 *	  What pxrescan knows while one statement is being planned.
 */
#ifndef PX_STATE_H
#define PX_STATE_H

#include "nodes/pathnodes.h"

#include "planner/remote_rel.h"

/* What a statement can do without, and yet be batched. */
typedef enum PxFeature
{
	PX_ASSUMPTIONS = 0x01, /* sending work that stock does here */
	PX_RELAYS = 0x02,	   /* predicting keys through a local plan */
	PX_BROADCASTS = 0x04   /* sending small tables */
} PxFeature;

/* A ForeignScan that we have planned.  It does not change once remembered. */
typedef struct PxScan
{
	ForeignScan *plan; /* the hash key */
	const PxRel *rel;
	PxAccessPlan *access; /* NULL if it cannot be batched */
	List *assumptions;	  /* of PxAssumptionPlan */
	List *key_tests;	  /* that may prune its member; their values end its fdw_exprs */
	double rarity;		  /* see px_rarity_of_matches() */
	PxQueryPlan *stock_query; /* see PxScanPlan, as for the next */
	List *own_filters;
	bool is_partition;
	bool is_sorted;		 /* by its shard */
	bool has_limit;		 /* its query ends in LIMIT or OFFSET */
	bool locks;			 /* its query has a locking clause */
	bool has_one_row;	 /* at most */
	bool has_joined_key; /* one that comes from a join or a rewritten IN */
	bool is_joined;		 /* it has no other kind */
	int rewrite;		 /* the IN that it stands for, counting from 1, or 0 */
} PxScan;

extern PxPlannerState *px_create_planner_state(Query *query, int cursor_options);
extern void px_begin_attempt(PxPlannerState *planning, const char *reason);
extern void px_forget_uses(PxPlannerState *planning);
extern int px_add_use(PxPlannerState *planning, const PlannerInfo *root);
extern void px_note_stock_server(PxPlannerState *planning, const PlannerInfo *root,
								 Oid serverid);
extern List *px_stock_servers(const PxPlannerState *planning);
extern const char *px_reason_against_use(const PxPlannerState *planning, int use);
extern const char *px_why_disabled(const PxPlannerState *planning, Oid table);
extern void px_note_correlated(PxPlannerState *planning, Oid table);
extern bool px_was_correlated(const PxPlannerState *planning, Oid table);
extern void px_note_hashed(PxPlannerState *planning, Oid table);
extern bool px_may_be_hashed(const PxPlannerState *planning, Oid table);
extern void px_note_functions(PxPlannerState *planning);
extern bool px_has_functions(const PxPlannerState *planning);
extern void px_remember_scan(PxPlannerState *planning, const PxScan *scan);
extern const PxScan *px_find_scan(const PxPlannerState *planning, const Plan *plan);
extern List *px_unsent_of(const PxScan *scan);
extern bool px_has_scans(const PxPlannerState *planning);
extern bool px_has_policies(const PxPlannerState *planning);
extern const PlannerInfo *px_level_of_subplan(const PxPlannerState *planning,
											  int plan_id);
extern int px_next_plan_node_id(const PxPlannerState *planning);
extern void px_disable_batching(const PxScan *scan, const char *reason);
extern bool px_has_disabled_any(const PxPlannerState *planning);
extern void px_waive_errors(const PxScan *scan);
extern bool px_errors_are_waived(const PxScan *scan);
extern void px_blame_errors(const PxScan *scan);
extern bool px_is_disabled_for_errors(const PxScan *scan);
extern bool px_any_is_disabled_for_errors(const PxPlannerState *planning);
extern Query *px_original_query(const PxPlannerState *planning);
extern void px_note_pushdown(PxPlannerState *planning, const PxPushdown *pushdown);
extern const PxPushdown *px_pushdown_of(const PxPlannerState *planning);
extern List *px_all_scans(const PxPlannerState *planning);
extern void px_disable_feature(PxPlannerState *planning, PxFeature feature);
extern void px_keep_stock_plan(PxPlannerState *planning, const char *reason);
extern const char *px_reason_for_stock_plan(const PxPlannerState *planning);
extern bool px_allows(const PxPlannerState *planning, PxFeature feature);
extern bool px_is_replacement(const PxPlannerState *planning);

#endif /* PX_STATE_H */
