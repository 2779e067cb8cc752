/*
 * standin.c
 *	  Lets a table's other partitions take keys, though one is excluded.
 *
 * Core makes a parameterized Append only if every member has such a path. An excluded
 * partition gets one that runs stock's own query once, and finds each key's rows among
 * those that it has kept.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"

#include "plan/paths/cost.h"
#include "plan/paths/standin.h"

/* Is there a foreign member of the same Append that may take keys? */
static bool
has_willing_sibling(const PlannerInfo *root, const RelOptInfo *rel)
{
	for (int i = 1; i < root->simple_rel_array_size; i++)
	{
		const RelOptInfo *other = root->simple_rel_array[i];

		if (other != NULL && other != rel && other->fdwroutine != NULL &&
			other->fdwroutine->GetForeignPlan == rel->fdwroutine->GetForeignPlan &&
			bms_overlap(other->top_parent_relids, rel->top_parent_relids) &&
			px_rel(other)->obstacle == NULL)
			return true;
	}
	return false;
}

/* Is it a path that px_make_stand_in() returned? */
bool
px_is_stand_in(const RelOptInfo *rel, const Path *path)
{
	return IS_SIMPLE_REL(rel) && px_rel(rel)->has_stand_ins && path->param_info != NULL;
}

/* Could an excluded table keep others from taking keys? */
bool
px_may_need_stand_ins(const PlannerInfo *root, const RelOptInfo *rel)
{
	return rel->top_parent_relids != NULL && has_willing_sibling(root, rel);
}

/* Has the key an equality, by which its rows can be found at once? */
static bool
is_hashable(const PxKeys *keys)
{
	ListCell *lc;

	foreach(lc, keys->keyed)
	{
		if (OidIsValid(((PxKeyed *) lfirst(lc))->original->hashjoinoperator))
			return true;
	}
	return false;
}

/*
 * Returns a path that is to be rescanned "loops" times, or NULL.  "pull" is the table's
 * cheapest, which it bears a share of.
 */
Path *
px_make_stand_in(PlannerInfo *root, RelOptInfo *rel, const Path *pull,
				 ParamPathInfo *params, const PxKeys *keys, double loops)
{
	double share = 1 / px_pruning_factor(root, rel, keys);
	ForeignPath *path;

	if (keys->njoined == 0 || keys->njoined < list_length(keys->keyed) ||
		keys->is_insecure || !bms_is_empty(PATH_REQ_OUTER(pull)))
		return NULL;

	path = makeNode(ForeignPath);
	*path = *(const ForeignPath *) pull;
	path->path.param_info = params;
	path->path.pathkeys = NIL;
	path->path.rows = params->ppi_rows * share;
	path->path.startup_cost = path->path.total_cost =
		pull->total_cost / loops +
		share * cpu_tuple_cost * (is_hashable(keys) ? params->ppi_rows + 1 : rel->rows);
	return &path->path;
}
