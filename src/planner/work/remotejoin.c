/*
 * remotejoin.c
 *	  Has postgres_fdw make a join that core has not asked it for.
 *
 * The shard may test a condition on rows that no plan of stock's would, so none may be
 * able to fail.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"

#include "side_effects.h"
#include "planner/paths/cost.h"
#include "planner/paths/premise.h"
#include "planner/paths/pushdown.h"
#include "planner/work/remotejoin.h"
#include "planner/work/work.h"

/* Is it a join that could be sent, if its two sides were on one server? */
bool
px_may_send_join(const PlannerInfo *root, const PxJoin *join)
{
	Node *conditions = (Node *) extract_actual_clauses(join->conditions, false);

	/* The genetic optimizer frees the joins that it tries. */
	return px_level_may_move_work(root) && CurrentMemoryContext == root->planner_cxt &&
		   root->qual_security_level == 0 &&
		   (join->type == JOIN_INNER || join->type == JOIN_LEFT) &&
		   join->info->jointype == join->type && !IS_OTHER_REL(join->rel) &&
		   px_expression_hazards(conditions) == 0 &&
		   bms_is_empty(px_exec_params_of(conditions));
}

static RelOptInfo *
make_join_rel_of(PlannerInfo *root, const PxJoin *join, const RelOptInfo *outer,
				 const RelOptInfo *inner)
{
	const PxRel *right = px_rel(inner);
	RelOptInfo *rel =
		px_make_remote_rel(IS_OTHER_REL(outer) ? RELOPT_OTHER_JOINREL : RELOPT_JOINREL,
						   outer, right->premises);
	PxRel *px = px_rel(rel);
	Relids outer_joins = bms_difference(
		join->rel->relids, bms_union(join->outer->relids, join->inner->relids));

	px->tables = list_concat_copy(px->tables, right->tables);
	px->uses = list_concat_copy(px->uses, right->uses);
	px->unsent = list_concat_copy(px->unsent, right->unsent);
	px->joined_on = list_concat_copy(px->joined_on, right->joined_on);

	rel->relids = bms_join(bms_union(outer->relids, inner->relids), outer_joins);
	rel->top_parent_relids = IS_OTHER_REL(outer) ? join->rel->relids : NULL;
	rel->useridiscurrent |= inner->useridiscurrent;
	rel->rows = clamp_row_est(join->rel->rows * outer->rows / join->outer->rows);
	rel->reltarget = copy_pathtarget(join->rel->reltarget);
	rel->reltarget->exprs =
		(List *) px_in_terms_of(root, (Node *) rel->reltarget->exprs, rel);
	return rel;
}

static bool
has_whole_row_or_system_column(const List *columns)
{
	const ListCell *lc;

	foreach(lc, columns)
	{
		if (lfirst_node(Var, lc)->varattno <= 0)
			return true;
	}
	return false;
}

/*
 * Returns the join of a member of each side, which must be able to take work.  It has one
 * path, in no order.  Returns NULL unless postgres_fdw sends all of it.
 */
RelOptInfo *
px_make_remote_join(PlannerInfo *root, const PxJoin *join, RelOptInfo *outer,
					RelOptInfo *inner)
{
	JoinPathExtraData extra = {.sjinfo = join->info};
	PlannerInfo unordered = *root;
	RelOptInfo *rel;
	PxRel *px;
	Path *path;

	if (outer->serverid != inner->serverid || outer->userid != inner->userid ||
		has_whole_row_or_system_column(join->rel->reltarget->exprs) ||
		px_has_too_many_columns(join->rel->reltarget->exprs))
		return NULL;
	rel = make_join_rel_of(root, join, outer, inner);
	px = px_rel(rel);
	extra.restrictlist = (List *) px_in_terms_of(root, (Node *) join->conditions, rel);
	if (!px_find_premises(
			root, rel,
			(Node *) list_make2(px->joined_on,
								extract_actual_clauses(extra.restrictlist, false)),
			&px->premises))
		return NULL;

	unordered.query_pathkeys = NIL;
	px->stock->GetForeignJoinPaths(&unordered, rel, outer, inner, join->type, &extra);
	if (!px_can_take_work(rel))
		return NULL;
	path = linitial(rel->pathlist);
	path->rows = rel->rows;
	path->total_cost = px_cost_of_remote_join(rel, outer, inner);
	path->startup_cost = Min(path->startup_cost, path->total_cost);
	set_cheapest(rel);
	return rel;
}
