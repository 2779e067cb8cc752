/*
 * siblings.h
 *	  Does work once for all the partitions of a table, or the members of a subtree.
 */
#ifndef PX_SIBLINGS_H
#define PX_SIBLINGS_H

#include "nodes/pathnodes.h"

typedef struct PxSiblings PxSiblings;

/* All that some work on a relation depends on, besides its declaration's form. */
typedef struct PxQuestion
{
	enum
	{
		PX_ASK_ABOUT_KEY,
		PX_ASK_FOR_SCAN,
		PX_ASK_FOR_WRITE
	} kind;
	List *exprs; /* which may read the relation's columns */
	List *terms; /* any other nodes */
} PxQuestion;

extern PxSiblings *px_create_siblings(void);
extern void *px_recall_answer(const RelOptInfo *rel, const PxQuestion *question);
extern void *px_keep_answer(const RelOptInfo *rel, const PxQuestion *question,
							void *value);
extern RelOptInfo *px_partitioned_top(const PlannerInfo *root, const RelOptInfo *rel);
extern List *px_parameterizations(PlannerInfo *root, RelOptInfo *rel);

#endif /* PX_SIBLINGS_H */
