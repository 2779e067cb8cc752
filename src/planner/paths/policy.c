/*
 * policy.c
 *	  Keeps a condition that could fail from the rows that a policy hides.
 *
 * Core tests a row against the policies before any condition that is not leakproof.
 * postgres_fdw sends whatever it can, and the shard tests that in the order of cost, or
 * before the policy has been applied here.  An error such as a division by zero then
 * gives away a value in a hidden row.  So such a condition is never sent.
 *
 * One that cannot fail may go: postgres_fdw sends only immutable functions, which have no
 * other way to tell of a row.
 */
#include "postgres.h"

#include "optimizer/restrictinfo.h"

#include "exprs.h"
#include "fdw/private.h"
#include "side_effects.h"
#include "planner/paths/joins.h"
#include "planner/paths/policy.h"
#include "planner/scope/rel.h"
#include "settings.h"

static bool
is_guarded(const RelOptInfo *rel)
{
	return px_enabled && !px_rel(rel)->is_excluded;
}

static bool
may_fail(Expr *expr)
{
	return (px_expression_hazards((Node *) expr) & PX_HAZARD_FAILS) != 0;
}

static bool
may_leak(RestrictInfo *condition, RelOptInfo *table)
{
	return !restriction_is_securely_promotable(condition, table) &&
		   may_fail(condition->clause);
}

static bool
any_may_leak(const List *conditions, RelOptInfo *table)
{
	const ListCell *lc;

	foreach(lc, conditions)
	{
		if (may_leak(lfirst(lc), table))
			return true;
	}
	return false;
}

/*
 * To be called once postgres_fdw has sorted the table's conditions.  Those that it must
 * not send are given a form that it cannot, "condition IS TRUE".  Returns true if there
 * were any, and it is to sort them again.
 */
bool
px_withhold_leaky_conditions(RelOptInfo *rel)
{
	bool found = false;
	ListCell *lc;

	foreach(lc, is_guarded(rel) ? rel->baserestrictinfo : NIL)
	{
		RestrictInfo *condition = lfirst(lc);
		RestrictInfo *withheld;

		if (condition->pseudoconstant || !may_leak(condition, rel) ||
			!px_is_remote_condition(rel, condition))
			continue;
		withheld =
			make_simple_restrictinfo(unconstify(PlannerInfo *, px_rel(rel)->root),
									 px_make_boolean_test(condition->clause, IS_TRUE));
		withheld->security_level = condition->security_level;
		lfirst(lc) = withheld;
		found = true;
	}
	return found;
}

static bool
has_policies(const PlannerInfo *root, const RelOptInfo *table)
{
	return is_guarded(table) &&
		   table->baserestrict_min_security < root->qual_security_level;
}

/*
 * Must the table's joins be kept from postgres_fdw?  Under use_remote_estimate it has
 * paths that send their conditions, or sort by their operands.
 */
bool
px_joins_may_leak(PlannerInfo *root, RelOptInfo *table)
{
	return has_policies(root, table) &&
		   any_may_leak(px_join_conditions(root, table), table);
}

/* The same for the query's order, since a shard would sort the hidden rows too. */
bool
px_order_may_leak(const PlannerInfo *root, const RelOptInfo *table)
{
	const ListCell *key;

	foreach(key, has_policies(root, table) ? root->query_pathkeys : NIL)
	{
		const ListCell *lc;

		foreach(lc, lfirst_node(PathKey, key)->pk_eclass->ec_members)
		{
			if (may_fail(lfirst_node(EquivalenceMember, lc)->em_expr))
				return true;
		}
	}
	return false;
}

/* Given the join, a shard may test any of its RestrictInfos while it scans a table. */
bool
px_remote_join_may_leak(const PlannerInfo *root, const RelOptInfo *join,
						const List *conditions)
{
	int relid = -1;

	while (is_guarded(join) && (relid = bms_next_member(join->relids, relid)) >= 0)
	{
		if (root->simple_rel_array[relid] != NULL &&
			any_may_leak(conditions, root->simple_rel_array[relid]))
			return true;
	}
	return false;
}
