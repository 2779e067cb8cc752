/*
 * work.c
 *	  What it takes to give a shard work that stock does here.
 *
 * Such work is described to postgres_fdw as a relation that core does not know of.  It
 * gives stock's answer only if the columns are as declared, which is a premise of the
 * scan.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/appendinfo.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "utils/lsyscache.h"

#include "fdw/private.h"
#include "plan/paths/paths.h"
#include "plan/paths/place.h"
#include "plan/paths/work.h"
#include "plan/scope/scope.h"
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
		   px_allows(px_rel(rel)->scope, PX_PREMISES) && px_local_conditions(rel) == NIL;
}

/* The first of the tables that the relation reads. */
RelOptInfo *
px_first_table(const PlannerInfo *root, const RelOptInfo *rel)
{
	int relid = bms_next_member(rel->relids, -1);

	/* Outer joins are among the relids too. */
	while (root->simple_rel_array[relid] == NULL)
		relid = bms_next_member(rel->relids, relid);
	return root->simple_rel_array[relid];
}

static Node *
in_terms_of_table(PlannerInfo *root, Node *expr, Index relid)
{
	AppendRelInfo *link = root->append_rel_array ? root->append_rel_array[relid] : NULL;

	if (link == NULL)
		return expr;
	return adjust_appendrel_attrs(root, in_terms_of_table(root, expr, link->parent_relid),
								  1, &link);
}

/* Translates an expression over the tables that the query names to their partitions. */
Node *
px_in_terms_of(PlannerInfo *root, Node *expr, const RelOptInfo *member)
{
	int relid = -1;

	while ((relid = bms_next_member(member->relids, relid)) >= 0)
		expr = in_terms_of_table(root, expr, (Index) relid);
	return expr;
}

/* Stock checks a domain's constraints on every value that it fetches. */
static bool
reads_domain(Node *node, void *arg)
{
	if (node != NULL && IsA(node, Var))
		return get_typtype(((Var *) node)->vartype) == TYPTYPE_DOMAIN;
	return expression_tree_walker(node, reads_domain, arg);
}

/*
 * Under use_remote_estimate the work is sent while planning, too early for a premise to
 * be checked.  So the table's own scan has the facts learned, for the next plan.
 */
static bool
add_premise(const RelOptInfo *table, Node *work, List **premises)
{
	PxRel *px = px_rel(table);
	PxConditionPlan *condition =
		px_describe_condition(table, (Expr *) work, PX_LOCAL, -1);
	PxPremisePlan *premise = px_make_node(PxPremisePlan);

	if (condition->needs == PX_AGREE_NEVER)
		return false;
	if (condition->columns == NIL && !condition->needs_locale)
		return true;

	premise->table = linitial_oid(px->tables);
	if (px->facts == NULL && px->declared.asks_for_estimates)
	{
		if (px->premises == NIL)
			px->premises = list_make1(premise);
		return false;
	}
	premise->conditions = list_make1(condition);
	*premises = lappend(*premises, premise);
	return px->facts == NULL || (px->facts->kind >= PX_DERIVED_RELATION &&
								 px_can_move(px->facts, premise->conditions, PX_LOCAL));
}

/*
 * Adds to the list what must be true of the relation's tables, for their shard to compute
 * the expression.  Returns false if that is known not to be, or cannot be checked in
 * time.
 */
bool
px_find_premises(PlannerInfo *root, const RelOptInfo *rel, Node *work, List **premises)
{
	bool may_hold = !reads_domain(work, NULL);
	int relid = -1;

	while ((relid = bms_next_member(rel->relids, relid)) >= 0)
	{
		if (root->simple_rel_array[relid] != NULL)
			may_hold &= add_premise(root->simple_rel_array[relid], work, premises);
	}
	return may_hold;
}

/* Makes a relation on the model's server, with its tables and these further premises. */
RelOptInfo *
px_make_remote_rel(RelOptKind kind, const RelOptInfo *model, List *premises)
{
	RelOptInfo *rel = makeNode(RelOptInfo);
	PxRel *px = palloc(sizeof(PxRel));

	*px = *px_rel(model);
	px->premises = list_concat_copy(px->premises, premises);
	px->has_stand_ins = false;
	px->surcharge = 0;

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
