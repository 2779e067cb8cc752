/*
 * work.c
 *	  What it takes to give a shard work that stock does here.
 *
 * Such work is described to postgres_fdw as a relation that core does not know of.  It
 * gives stock's answer only if the columns are as declared, which is a premise of the
 * scan.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"

#include "fdw/private.h"
#include "side_effects.h"
#include "planner/paths/keys.h"
#include "planner/paths/paths.h"
#include "planner/paths/premise.h"
#include "planner/paths/pushdown.h"
#include "planner/rewrite/value.h"
#include "planner/work/work.h"
#include "planner/scope/scope.h"
#include "settings.h"

/*
 * Is the query level free of what only core's own paths provide for: rechecks of locked
 * rows, one-time filters, placeholders and lateral references?
 */
bool
px_level_may_move_work(const PlannerInfo *root)
{
	CmdType command = root->parse->commandType;

	return px_enabled && px_enable_shard_work &&
		   (command == CMD_SELECT || command == CMD_INSERT) && root->rowMarks == NIL &&
		   !root->hasPseudoConstantQuals && root->placeholder_list == NIL &&
		   !root->hasLateralRTEs;
}

/* Is it a table or join whose rows postgres_fdw can have a shard produce unaided? */
bool
px_can_take_work(const RelOptInfo *rel)
{
	return rel->fdwroutine != NULL &&
		   rel->fdwroutine->GetForeignPaths == px_add_table_paths &&
		   px_is_pushed_down(rel) && px_rel(rel)->obstacle == NULL &&
		   px_allows(px_rel(rel)->scope, PX_PREMISES) &&
		   (px_rel(rel)->discount == 0 || px_allows(px_rel(rel)->scope, PX_KEYED_WORK)) &&
		   px_local_conditions(rel) == NIL;
}

/* Makes a relation on the model's server, with its tables and these further premises. */
RelOptInfo *
px_make_remote_rel(RelOptKind kind, const RelOptInfo *model, List *premises)
{
	RelOptInfo *rel = makeNode(RelOptInfo);
	PxRel *px = palloc(sizeof(PxRel));

	*px = *px_rel(model);
	px->premises = list_concat_copy(px->premises, premises);
	px->surcharge = 0;
	px->is_moved = true;

	rel->reloptkind = kind;
	rel->rtekind = RTE_JOIN;
	rel->relids = model->relids;
	rel->serverid = model->serverid;
	rel->userid = model->userid;
	rel->useridiscurrent = model->useridiscurrent;
	rel->fdwroutine = &px->routine;
	return rel;
}

/*
 * Returns a path for the rows of all those given, whose columns go by the expressions of
 * "target".  An Append passes columns on by position, so its members may compute them in
 * any way.  One that has a single member is left out of the finished plan.
 */
Path *
px_append_as(PlannerInfo *root, RelOptInfo *rel, List *paths, PathTarget *target)
{
	Path *path =
		(Path *) create_append_path(root, rel, paths, NIL, NIL, NULL, 0, false, -1);

	path->pathtarget = target;
	path->pathkeys = NIL;
	return path;
}

/* The tables that hold the rows of a base relation and have not been pruned. */
List *
px_members_of(const PlannerInfo *root, RelOptInfo *rel)
{
	List *members = NIL;

	if (!IS_SIMPLE_REL(rel) || !root->simple_rte_array[rel->relid]->inh)
		return list_make1(rel);
	for (int i = 1; i < root->simple_rel_array_size; i++)
	{
		RelOptInfo *other = root->simple_rel_array[i];

		if (other != NULL && bms_equal(other->top_parent_relids, rel->relids) &&
			!root->simple_rte_array[i]->inh && other->pathlist != NIL &&
			!IS_DUMMY_REL(other))
			members = lappend(members, other);
	}
	return members;
}

/* The keys are numbered from 1, for a grouping's clauses to refer to. */
PathTarget *
px_make_target(PlannerInfo *root, const List *keys, List *others)
{
	PathTarget *target = create_empty_pathtarget();
	const ListCell *lc;

	foreach(lc, keys)
		add_column_to_pathtarget(target, lfirst(lc), foreach_current_index(lc) + 1);
	add_new_columns_to_pathtarget(target, others);
	return set_pathtarget_cost_width(root, target);
}

/* Could the member's shard compute the expression, with no other plan run first? */
bool
px_can_send(PlannerInfo *root, const RelOptInfo *member, Expr *expr)
{
	Oid collation = exprCollation((Node *) expr);

	if (!px_can_compute_ahead((Node *) expr) ||
		!bms_is_empty(px_exec_params_of((Node *) expr)))
		return false;
	expr = px_lift_values(px_rel(member)->scope,
						  (Expr *) px_in_terms_of(root, (Node *) expr, member));
	expr =
		px_as_compared(expr, collation == DEFAULT_COLLATION_OID ? InvalidOid : collation);
	return px_is_shippable(root, px_first_table(root, member),
						   make_simple_restrictinfo(root, expr));
}
