/*
 * remotejoin.h
 *	  Has postgres_fdw make a join that core has not asked it for.
 */
#ifndef PX_REMOTEJOIN_H
#define PX_REMOTEJOIN_H

#include "nodes/pathnodes.h"

/* One way in which core makes a join, in terms of the tables that the query names. */
typedef struct PxJoin
{
	RelOptInfo *rel;
	RelOptInfo *outer;
	RelOptInfo *inner;
	JoinType type;
	SpecialJoinInfo *info;
	List *conditions; /* of RestrictInfo */
} PxJoin;

extern bool px_may_send_join(const PlannerInfo *root, const PxJoin *join);
extern RelOptInfo *px_make_remote_join(PlannerInfo *root, const PxJoin *join,
									   RelOptInfo *outer, RelOptInfo *inner);

#endif /* PX_REMOTEJOIN_H */
