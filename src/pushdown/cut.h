/*
 * cut.h
 *	  Cuts a query level in two: what shards run, and what is left for here.
 */
#ifndef PX_CUT_H
#define PX_CUT_H

#include "exprs.h"
#include "pushdown/subtree.h"

/* Some items of a FROM list, or of inner joins, with conditions that read only them. */
typedef struct PxFromGroup
{
	Node *list; /* the topmost FromExpr or inner JoinExpr that has them */
	List *items;
	List *conditions;
	Relids nulled_by; /* the outer joins above that may make up rows of them */
	bool is_in_full_join;
} PxFromGroup;

/* The caller takes from each query the clauses that belong to the other. */
typedef struct PxCut
{
	Query *inner;	/* has the group as its FROM list, and no outputs to begin with */
	Query *outer;	/* has the subtree in the group's place */
	Relids entries; /* whose columns the inner query has */
	Relids nulled_by;
	int index;	   /* of the subtree in the outer query */
	List *outputs; /* of TargetEntry */
	PxExprIndex *output_index;
	bool has_failed;
} PxCut;

/*
 * Returns what stands for a node in the outer query, or NULL to have its parts looked at.
 */
typedef Node *(*PxCutRule)(PxCut *cut, Node *node, void *arg);

extern void px_flatten_list(Node *list, List **items, List **conditions);
extern PxCut px_begin_cut(Query *level, const PxFromGroup *group);
extern void px_keep_grouping_in(PxCut *cut, Query *query);
extern void px_keep_the_rest_outside(PxCut *cut);
extern bool px_is_inner_column(const PxCut *cut, const Node *node);
extern TargetEntry *px_add_output(PxCut *cut, Node *expr);
extern Node *px_fetch_output(PxCut *cut, Node *expr);
extern Node *px_fetch_columns(PxCut *cut, Node *node, void *arg);
extern Node *px_apply_rule(PxCut *cut, Node *node, PxCutRule rule, void *arg);
extern void px_rewrite_outer(PxCut *cut, PxCutRule rule, void *arg);
extern PxSubtree *px_try_cut(PxPushdown *pushdown, PxCut *cut, int flags);
extern Query *px_select_all_of(RangeTblEntry *entry, const List *outputs);
extern void px_finish_cut(PxPushdown *pushdown, PxCut *cut, RangeTblEntry *entry,
						  Query *level);

#endif /* PX_CUT_H */
