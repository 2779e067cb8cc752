/*
 * varying.c
 *	  Finds which expressions change from one driving row to the next.
 *
 * They read another relation's column, or a parameter that an outer row sets.  The result
 * of an InitPlan does not change, unless that plan reads an outer row itself.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "planner/paths/varying.h"

typedef struct Context
{
	PlannerInfo *root;
	const RelOptInfo *rel;
} Context;

/* Returns NULL unless an InitPlan of that query level sets the parameter. */
SubPlan *
px_init_plan_for(const PlannerInfo *root, int paramid)
{
	ListCell *lc;

	foreach(lc, root->init_plans)
	{
		if (list_member_int(lfirst_node(SubPlan, lc)->setParam, paramid))
			return lfirst(lc);
	}
	return NULL;
}

static bool
is_init_plan_result(const PlannerInfo *root, int paramid)
{
	return root != NULL && (px_init_plan_for(root, paramid) != NULL ||
							is_init_plan_result(root->parent_root, paramid));
}

static bool reads_outer_row(Node *node, void *root);

/* Is it the result of an InitPlan of the level that depends on an outer row? */
static bool
is_correlated_result(const PlannerInfo *root, int paramid)
{
	const SubPlan *init = px_init_plan_for(root, paramid);
	PlannerInfo *subroot =
		init ? list_nth(root->glob->subroots, init->plan_id - 1) : NULL;

	return subroot != NULL &&
		   query_tree_walker(subroot->parse, reads_outer_row, subroot,
							 QTW_IGNORE_RC_SUBQUERIES | QTW_IGNORE_JOINALIASES);
}

static bool
reads_outer_row(Node *node, void *root)
{
	const Param *param = (Param *) node;

	if (node == NULL || !IsA(node, Param) || param->paramkind != PARAM_EXEC)
		return expression_tree_walker(node, reads_outer_row, root);
	if (is_init_plan_result(root, param->paramid))
		return is_correlated_result(root, param->paramid);
	return bms_is_member(param->paramid, ((PlannerInfo *) root)->outer_params);
}

static bool
reads_init_plan(Node *node, void *root)
{
	if (node != NULL && IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC)
		return is_init_plan_result(root, ((Param *) node)->paramid);
	return expression_tree_walker(node, reads_init_plan, root);
}

/* Does the expression read the result of an InitPlan? */
bool
px_reads_init_plan(PlannerInfo *root, Node *expr)
{
	return reads_init_plan(expr, root);
}

static bool
varies(Node *node, void *arg)
{
	const Context *context = arg;

	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return !bms_is_member((int) ((Var *) node)->varno, context->rel->relids);
	if (IsA(node, PlaceHolderVar))
		return !bms_is_subset(pull_varnos(context->root, node), context->rel->relids);
	if (IsA(node, Param))
		return ((Param *) node)->paramkind == PARAM_EXEC &&
			   (!is_init_plan_result(context->root, ((Param *) node)->paramid) ||
				is_correlated_result(context->root, ((Param *) node)->paramid));
	return expression_tree_walker(node, varies, arg);
}

/* Does the expression depend on a driving row? */
bool
px_varies(PlannerInfo *root, const RelOptInfo *rel, Node *expr)
{
	Context context = {root, rel};

	return varies(expr, &context);
}
