/*
 * state.h
 *	  What pxrescan knows while one statement is being planned.
 */
#ifndef PX_STATE_H
#define PX_STATE_H

#include "nodes/pathnodes.h"

#include "planner/remote_rel.h"

/* What a statement can do without, and yet be batched. */
typedef enum PxExtra
{
	PX_PREMISES = 0x01,	 /* sending work that stock does here */
	PX_RELAYS = 0x02,	 /* predicting keys through a local plan */
	PX_BROADCASTS = 0x04 /* sending small tables */
} PxExtra;

/* A ForeignScan that we have planned.  It does not change once remembered. */
typedef struct PxScan
{
	ForeignScan *plan; /* the hash key */
	const PxRel *rel;
	PxAccessPlan *access; /* NULL if it cannot be batched */
	List *premises;		  /* of PxPremisePlan */
	List *key_tests;	  /* that may prune its member; their values end its fdw_exprs */
	double rarity;		  /* see px_rarity_of_matches() */
	PxQueryPlan *stock_query; /* see PxScanPlan, as for the next */
	List *own_filters;
	bool is_partition;
	bool is_sorted;	  /* by its shard */
	bool has_limit;	  /* its query ends in LIMIT or OFFSET */
	bool locks;		  /* its query has a locking clause */
	bool has_one_row; /* at most */
	bool is_joined;	  /* every key comes from a join or a rewritten IN */
	int rewrite;	  /* the IN that it stands for, counting from 1, or 0 */
} PxScan;

extern PxScope *px_create_scope(Query *query, int cursor_options);
extern void px_begin_attempt(PxScope *scope, const char *obstacle);
extern void px_lift_bars(PxScope *scope);
extern int px_add_use(PxScope *scope, const PlannerInfo *root);
extern void px_note_stock_server(PxScope *scope, const PlannerInfo *root, Oid serverid);
extern List *px_stock_servers(const PxScope *scope);
extern const char *px_obstacle_to_use(const PxScope *scope, int use);
extern const char *px_reason_for_any_bar(const PxScope *scope, Oid table);
extern void px_note_correlated(PxScope *scope, Oid table);
extern bool px_was_correlated(const PxScope *scope, Oid table);
extern void px_note_hashed(PxScope *scope, Oid table);
extern bool px_may_be_hashed(const PxScope *scope, Oid table);
extern void px_note_functions(PxScope *scope);
extern bool px_has_functions(const PxScope *scope);
extern void px_remember_scan(PxScope *scope, const PxScan *scan);
extern const PxScan *px_find_scan(const PxScope *scope, const Plan *plan);
extern List *px_unsent_of(const PxScan *scan);
extern bool px_has_scans(const PxScope *scope);
extern bool px_has_policies(const PxScope *scope);
extern int px_next_plan_node_id(const PxScope *scope);
extern void px_decline(const PxScan *scan, const char *reason);
extern bool px_has_declined(const PxScope *scope);
extern void px_waive_errors(const PxScan *scan);
extern bool px_errors_are_waived(const PxScan *scan);
extern bool px_has_bar(const PxScope *scope, const char *reason);
extern Query *px_original_query(const PxScope *scope);
extern void px_note_pushdown(PxScope *scope, const PxPushdown *pushdown);
extern const PxPushdown *px_pushdown_of(const PxScope *scope);
extern List *px_all_scans(const PxScope *scope);
extern void px_forgo(PxScope *scope, PxExtra extra);
extern void px_keep_stock_plan(PxScope *scope, const char *reason);
extern const char *px_reason_for_stock_plan(const PxScope *scope);
extern bool px_allows(const PxScope *scope, PxExtra extra);
extern bool px_is_replacement(const PxScope *scope);

#endif /* PX_STATE_H */
