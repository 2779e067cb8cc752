/*
 * subtree.h
 *	  A part of a statement that shards run.
 */
#ifndef PX_SUBTREE_H
#define PX_SUBTREE_H

#include "nodes/pathnodes.h"

#include "deparse/print.h"
#include "pushdown/broadcast.h"
#include "pushdown/equalities.h"
#include "pushdown/placement.h"

/* The search for the subtrees of one statement. */
typedef struct PxPushdown
{
	PlannerGlobal *glob; /* has its parameters, and collects what its plan depends on */
	PxEqualities *equalities;
	List *partitions;	 /* a PxPartitions for each use of a table, once looked at */
	List *subtrees;		 /* those that have been put into it */
	List *broadcasts;	 /* the PxBroadcasts that have been chosen */
	List *unsent_tables; /* for EXPLAIN: OIDs of tables whose work stays here */
	List *unsent;		 /* and for each a String that says why */
	bool only_as_stock;	 /* no subtree may have assumptions */
	bool may_recheck;	 /* EvalPlanQual may run some of its plan */
} PxPushdown;

/* Fetching a row takes as long as fetching so many more bytes. */
#define PX_BYTES_OF_ROW 50

typedef struct PxEstimate
{
	double rows;
	double input_rows;	 /* of all the relations that it reads, after their conditions */
	double largest_rows; /* of one of those */
	double input_bytes;	 /* of fetching its tables, after their conditions */
	double combinations; /* of the values of its GROUP BY keys, were they independent */
} PxEstimate;

/* Only subtree.c writes these. */
typedef struct PxSubtree
{
	Query *query;	  /* closed */
	List *args;		  /* for its parameters */
	List *broadcasts; /* whose arrays are the parameters after those */
	List *as_stock;
	PxNeeds needs; /* whose tables are just the real ones */
	List *tables;  /* the PxPartitions of each */
	PxPlacement placement;
	Oid owner; /* of the view whose user mappings it goes by, if any */
	bool writes;
	bool joins_columns; /* see PxAssumptionPlan */
	bool is_as_stock;	/* postgres_fdw would send it, so it has no assumptions */

	/* once it is in the statement */
	PxTemplate *template;
	List *origins;	   /* a PxOrigin for each output */
	List *key_columns; /* for each, the anchor's attribute that it is equal to, or 0 */
	double rows;
} PxSubtree;

extern PxSubtree *px_try_subtree(PxPushdown *pushdown, Query *query, int flags);
extern bool px_can_send_expression(Node *expr, Query *level);
extern bool px_may_fail_remotely(Node *expr);
extern bool px_is_correlated(Node *tree);
extern bool px_was_analyzed(const PxSubtree *subtree);
extern PlannerInfo *px_plan_for_estimate(const PxPushdown *pushdown, Query *query);
extern PxEstimate px_estimate_query(const PxPushdown *pushdown, Query *closed);
extern const char *px_find_assumptions(const PxSubtree *subtree, const PxMember *member,
									   const PxNeeds *needs, const List *outputs,
									   List **assumptions);
extern RangeTblEntry *px_make_subtree_entry(PxPushdown *pushdown, PxSubtree *subtree,
											double rows);
extern const PxSubtree *px_subtree_at(const RangeTblEntry *rte);
extern bool px_outputs_reach_tables(const PxSubtree *subtree, const List *outputs);
extern List *px_args_of_entry(const RangeTblEntry *rte);
extern char *px_sql_of_member(const PxSubtree *subtree, const PxMember *member);

#endif /* PX_SUBTREE_H */
