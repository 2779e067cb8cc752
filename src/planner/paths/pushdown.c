/*
 * pushdown.c
 *	  Follows the joins and aggregates that core offers to postgres_fdw.
 *
 * Their costs must follow those of their tables.  And one that stock would keep here,
 * with a filter that is now sent, needs premises of its own.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "optimizer/clauses.h"
#include "optimizer/restrictinfo.h"
#include "utils/guc.h"

#include "fdw/private.h"
#include "side_effects.h"
#include "planner/paths/cost.h"
#include "planner/paths/locks.h"
#include "planner/paths/policy.h"
#include "planner/paths/premise.h"
#include "planner/paths/pushdown.h"
#include "planner/scope/reasons.h"
#include "remote/values.h"
#include "settings.h"

static PxRel *
derive_rel(RelOptInfo *rel, const RelOptInfo *from)
{
	PxRel *px = palloc(sizeof(PxRel));

	*px = *px_rel(from);
	rel->fdwroutine = &px->routine;
	return px;
}

/* The first of the tables that the relation reads.  Outer joins have relids too. */
RelOptInfo *
px_first_table(const PlannerInfo *root, const RelOptInfo *join)
{
	int relid = bms_next_member(join->relids, -1);

	while (root->simple_rel_array[relid] == NULL)
		relid = bms_next_member(join->relids, relid);
	return root->simple_rel_array[relid];
}

/* Might a server refuse a query that returns all these, or a batch that is made of it? */
bool
px_has_too_many_columns(const List *columns)
{
	return list_length(columns) > MaxHeapAttributeNumber;
}

/* A join that holds such a table has an obstacle already. */
static bool
is_locked(PlannerInfo *root, const RelOptInfo *rel)
{
	return IS_SIMPLE_REL(rel) && px_locking_of(root, rel) != PX_NO_LOCK;
}

static bool
has_own_costs(const PxRel *px)
{
	return px->discount > 0 || px->surcharge > 0;
}

static Cost
cheapest_cost(const RelOptInfo *rel)
{
	return rel->cheapest_total_path->total_cost;
}

/*
 * For work that stock would keep here.  None may fail, as the condition that guards it
 * may not be sent along.
 */
static bool
can_move(PlannerInfo *root, const RelOptInfo *rel, Node *work, PxRel *px)
{
	return !px_may_fail_after_grouping(work) &&
		   px_find_premises(root, rel, work, &px->premises);
}

/* GetForeignJoinPaths: postgres_fdw's, at costs that follow those of the two sides. */
void
px_add_join_paths(PlannerInfo *root, RelOptInfo *join, RelOptInfo *outer,
				  RelOptInfo *inner, JoinType type, JoinPathExtraData *extra)
{
	const PxRel *left = px_rel(outer);
	const PxRel *right = px_rel(inner);
	bool needs_local_path =
		root->rowMarks != NIL || root->parse->commandType != CMD_SELECT;
	List *conditions;
	List *local_paths;
	List *paths;
	PxRel *px;

	/* postgres_fdw considers a join once, whichever way round it is first made. */
	if (join->fdw_private != NULL)
		return;
	px = derive_rel(join, outer);
	px->tables = list_concat_copy(left->tables, right->tables);
	px->uses = list_concat_copy(left->uses, right->uses);
	px->obstacle = left->obstacle ? left->obstacle : right->obstacle;
	if (px->obstacle == NULL && (is_locked(root, outer) || is_locked(root, inner)))
		px->obstacle = PX_LOCKED;
	px->is_excluded |= right->is_excluded;

	px->premises = list_concat_copy(left->premises, right->premises);
	px->unsent = list_concat_copy(left->unsent, right->unsent);
	px->discount = px->surcharge = 0;
	conditions = extract_actual_clauses(extra->restrictlist, false);
	px->joined_on =
		list_concat(list_concat_copy(left->joined_on, right->joined_on), conditions);

	if (px_remote_join_may_leak(root, join, extra->restrictlist) ||
		(px_enabled && !px->is_excluded &&
		 px_has_too_many_columns(join->reltarget->exprs)))
		return;

	/* A semi join's SQL may be invalid, as below. */
	if (px_assumes_anything(px->premises) &&
		(type == JOIN_SEMI || !can_move(root, join, (Node *) conditions, px)))
		return;

	/* For EvalPlanQual it looks among the local paths, so they must stay in place. */
	local_paths = needs_local_path ? NIL : px_take_paths(join);
	px->stock->GetForeignJoinPaths(root, join, outer, inner, type, extra);
	if (needs_local_path)
		return;
	paths = px_take_paths(join);
	join->pathlist = local_paths;
	if (paths == NIL)
		return;

	/*
	 * postgres_fdw writes invalid SQL for a semi join that has a local condition.  Where
	 * stock's costs would not choose that, ours must not.
	 */
	if (type == JOIN_SEMI && px_local_conditions(join) != NIL &&
		(has_own_costs(left) || has_own_costs(right)))
		return;

	if (px->obstacle == NULL && (left->discount > 0 || right->discount > 0))
		px->discount = cheapest_cost(left->discount > 0 ? outer : inner) /
					   Max(((Path *) linitial(paths))->total_cost, 0.01);
	else if ((left->surcharge > 0 || right->surcharge > 0) &&
			 !bms_is_subset(root->all_baserels, join->relids))
		px->surcharge = px_cost_of_transfer(px_first_table(root, join), join->rows);
	px_add_adjusted(join, paths, px->discount > 0 ? px->discount : 1, px->surcharge);
}

/* The aggregate's target list, and its HAVING. */
static Node *
work_of_grouping(const RelOptInfo *output, const GroupPathExtraData *extra)
{
	return (Node *) list_make2(output->reltarget->exprs, extra->havingQual);
}

/*
 * If none of a subquery's aggregates is used, postgres_fdw's SQL for it returns a row for
 * each of the table's, and not one.  Our costs must not bring that plan about.
 */
static bool
would_lose_aggregation(const PlannerInfo *root, const PxRel *px, Node *work)
{
	return px_enabled && !px->is_excluded && root->parse->groupClause == NIL &&
		   !contain_agg_clause(work);
}

/* Only a local OFFSET computes the select list for the rows that it skips. */
static bool
would_skip_effects(const PlannerInfo *root)
{
	PxExprReport report;

	if (root->parse->limitOffset == NULL)
		return false;
	report = px_examine_expression((Node *) root->processed_tlist, true);
	return report.hazards != 0 || report.subplans != NIL;
}

/*
 * postgres_fdw prints the constants of a select list in the user's styles, so that a
 * shard can take 01.02.2023 for the second of January.  This is to be called before it
 * may print the relation, and px_reset_transmission_modes() afterwards.
 */
int
px_print_portably(const RelOptInfo *rel)
{
	return px_enabled && IS_UPPER_REL(rel) && !px_rel(rel)->is_excluded
			   ? px_set_transmission_styles()
			   : NewGUCNestLevel();
}

/* postgres_fdw's GetForeignUpperPaths, which prints a query for a remote estimate. */
void
px_add_stock_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
						 RelOptInfo *output, void *extra)
{
	int level = px_print_portably(output);

	px_rel(output)->stock->GetForeignUpperPaths(root, stage, input, output, extra);
	px_reset_transmission_modes(level);
}

/* GetForeignUpperPaths: postgres_fdw's, with any discount that their input has. */
void
px_add_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
				   RelOptInfo *output, void *extra)
{
	PxRel *px = px_rel(output);
	List *local_paths;
	List *paths;

	if (stage == UPPERREL_GROUP_AGG &&
		would_lose_aggregation(root, px, work_of_grouping(output, extra)))
		return;
	if (stage == UPPERREL_GROUP_AGG && px_assumes_anything(px->premises))
	{
		px = derive_rel(output, input);
		px->premises = list_copy(px->premises);
		if (!can_move(root, input, work_of_grouping(output, extra), px))
			return;
	}
	if (stage == UPPERREL_FINAL && px_assumes_anything(px->premises) &&
		would_skip_effects(root))
		return;
	if (px->discount == 0)
	{
		px_add_stock_upper_paths(root, stage, input, output, extra);
		return;
	}
	local_paths = px_take_paths(output);
	px_add_stock_upper_paths(root, stage, input, output, extra);
	paths = px_take_paths(output);
	output->pathlist = local_paths;
	px_add_adjusted(output, paths, px->discount * PX_PUSHDOWN_BIAS, 0);
}
