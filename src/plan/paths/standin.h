/*
 * standin.h
 *	  Parameterized paths for a partition that is excluded.
 */
#ifndef PX_STANDIN_H
#define PX_STANDIN_H

#include "plan/paths/keys.h"

extern bool px_is_stand_in(const RelOptInfo *rel, const Path *path);
extern bool px_may_need_stand_ins(const PlannerInfo *root, const RelOptInfo *rel);
extern Path *px_make_stand_in(PlannerInfo *root, RelOptInfo *rel, const Path *pull,
							  ParamPathInfo *params, const PxKeys *keys, double loops);

#endif /* PX_STANDIN_H */
