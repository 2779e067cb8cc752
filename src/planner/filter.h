/*
 * filter.h
 *	  Decides which conditions, locks and sort orders go into a scan's remote query.
 */
#ifndef PX_FILTER_H
#define PX_FILTER_H

#include "nodes/pathnodes.h"

#include "deparse/parameters.h"
#include "deparse/sendable.h"
#include "nodes.h"
#include "planner/remote_rel.h"
#include "planner/state.h"

extern SubPlan *px_init_plan_for(const PlannerInfo *root, int paramid);
extern bool px_reads_init_plan(PlannerInfo *root, Node *expr);
extern bool px_varies(PlannerInfo *root, const RelOptInfo *rel, Node *expr);

/* An expression as a remote query would have it. */
typedef struct PxClosed
{
	Node *expr;
	List *args;	   /* for its parameters */
	List *columns; /* of the relation, that it reads */
	PxNeeds needs;
} PxClosed;

extern Query *px_make_level(const RangeTblEntry *model);
extern Node *px_close(const RelOptInfo *rel, Node *expr, bool as_stock,
					  PxParameters *parameters);
extern List *px_columns_in(Node *expr, int varno);
extern PxClosed px_examine_closed(const RelOptInfo *rel, Node *expr, List *operands,
								  const SortGroupClause *order);
extern bool px_closed_may_fail(const PxClosed *closed);
extern const char *px_assume(const RelOptInfo *rel, const PxClosed *closed,
							 List **assumptions);
extern bool px_is_bare_equality(const Node *closed, const Var **column,
								const Param **param);
extern PxConditionPlan *px_describe_condition(const RelOptInfo *rel,
											  const PxClosed *closed, PxPlace place);

/* The locks that a scan's own query takes. */
typedef struct PxScanLocks
{
	PxLocking locking;
	LockClauseStrength strength;
	LockWaitPolicy wait_policy;
} PxScanLocks;

extern PxScanLocks px_locks_of(PlannerInfo *root, const RelOptInfo *rel);
extern const char *px_reason_in_locks(PlannerInfo *root, const RelOptInfo *rel);

extern const char *px_reason_in_domains(Node *exprs);
extern Node *px_volatile_filter(const RelOptInfo *rel);
extern const char *px_reason_against_assumptions(const RelOptInfo *rel);
extern void px_guess_selectivities(RelOptInfo *rel);
extern bool px_is_sent_as_stock(const RelOptInfo *rel, RestrictInfo *condition);
extern const PxFilters *px_filters_of(const RelOptInfo *rel);
extern double px_rarity_of_matches(const RelOptInfo *rel);
extern bool px_sends_all_as_stock(const RelOptInfo *rel);

extern PxOrder px_find_order(const RelOptInfo *rel, const List *pathkeys);

#endif /* PX_FILTER_H */
