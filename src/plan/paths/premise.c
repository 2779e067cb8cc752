/*
 * premise.c
 *	  Finds what must be true of a table, for its shard to do what stock does here.
 *
 * The answer is stock's only if the columns are as declared.  The planner goes by the
 * facts if it has them, and in hope if not.  The executor checks.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "plan/paths/place.h"
#include "plan/paths/premise.h"
#include "plan/scope/rel.h"

/* With no conditions, it only has the table's facts learned. */
PxPremisePlan *
px_make_premise(const RelOptInfo *table, List *conditions)
{
	PxPremisePlan *premise = px_make_node(PxPremisePlan);

	premise->table = linitial_oid(px_rel(table)->tables);
	premise->conditions = conditions;
	return premise;
}

/* Does any of the premises do more than have facts learned? */
bool
px_assumes_anything(const List *premises)
{
	const ListCell *lc;

	foreach(lc, premises)
	{
		if (((const PxPremisePlan *) lfirst(lc))->conditions != NIL)
			return true;
	}
	return false;
}

/* Is the table not known to be otherwise than the condition needs? */
bool
px_may_hold(const RelOptInfo *table, PxConditionPlan *condition)
{
	const PxTableFacts *facts = px_rel(table)->facts;

	if (facts == NULL)
		return condition->needs != PX_AGREE_NEVER;
	return facts->kind >= PX_DERIVED_RELATION &&
		   px_can_move(facts, list_make1(condition), PX_LOCAL);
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
 * Under use_remote_estimate work is sent while planning, too early for a premise to be
 * checked.  So without facts this returns false, and has the table's own scan learn them
 * for the next plan.
 */
bool
px_can_check_in_time(const RelOptInfo *table)
{
	PxRel *px = px_rel(table);
	MemoryContext caller;

	if (px->facts != NULL || !px->declared.asks_for_estimates)
		return true;

	/* A join's own memory may not last. */
	caller = MemoryContextSwitchTo(px->root->planner_cxt);
	if (px->premises == NIL)
		px->premises = list_make1(px_make_premise(table, NIL));
	MemoryContextSwitchTo(caller);
	return false;
}

static bool
add_premise(const RelOptInfo *table, Node *work, List **premises)
{
	PxConditionPlan *condition =
		px_describe_condition(table, (Expr *) list_make1(work), PX_LOCAL);

	if (condition->columns == NIL && condition->functions == NIL &&
		!condition->needs_locale)
		return condition->needs != PX_AGREE_NEVER;
	if (!px_may_hold(table, condition) || !px_can_check_in_time(table))
		return false;
	*premises = lappend(*premises, px_make_premise(table, list_make1(condition)));
	return true;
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

	/* Outer joins are among the relids too. */
	while ((relid = bms_next_member(rel->relids, relid)) >= 0)
	{
		if (root->simple_rel_array[relid] != NULL)
			may_hold &= add_premise(root->simple_rel_array[relid], work, premises);
	}
	return may_hold;
}
