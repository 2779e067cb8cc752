/*
 * filter.c
 *	  Decides which of a relation's own conditions are sent.
 *
 * Those that postgres_fdw would send go as it prints them.  Any other must mean the same
 * on the shard, which is a premise of the scan.
 *
 * Core tests a row against the policies before any condition that is not leakproof.  A
 * shard tests conditions in the order of their cost, and an error such as a division by
 * zero could give away a value in a hidden row.  So such a condition is never sent.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/restrictinfo.h"
#include "utils/builtins.h"
#include "utils/selfuncs.h"

#include "deparse/stock.h"
#include "planner/paths/filter.h"
#include "planner/paths/locks.h"
#include "planner/paths/place.h"
#include "planner/paths/varying.h"
#include "planner/rewrite/sublink.h"
#include "planner/scope/scope.h"
#include "pushdown/payoff.h"
#include "reasons.h"
#include "settings.h"
#include "side_effects.h"

/*
 * A filter is examined, printed and planned for each partition, in the time that so many
 * rows could be fetched.  That is worth minding only if there are very many.
 */
#define ROWS_OF_FILTER 100
#define FEW_FILTERS 64

/* Why fewer values of these columns must not be fetched than stock fetches, or NULL. */
const char *
px_obstacle_in_domains(Node *exprs)
{
	ListCell *lc;

	foreach(lc, pull_var_clause(exprs, PVC_RECURSE_PLACEHOLDERS))
	{
		if (px_conversion_hazards(lfirst(lc)) & PX_HAZARD_VOLATILE)
			return px_because(PX_VOLATILE_DOMAIN, format_type_be(exprType(lfirst(lc))));
	}
	return NULL;
}

/* A condition for which stock calls a volatile function on each row, or NULL. */
Node *
px_volatile_filter(const RelOptInfo *rel)
{
	ListCell *lc;

	foreach(lc, rel->baserestrictinfo)
	{
		const RestrictInfo *condition = lfirst(lc);

		if (px_expression_hazards((Node *) condition->clause) & PX_HAZARD_VOLATILE)
			return (Node *) condition->clause;
	}
	return NULL;
}

/* Why the relation may be sent nothing that needs a premise, or NULL. */
const char *
px_obstacle_to_premises(const RelOptInfo *rel)
{
	const PxRel *px = px_rel(rel);

	if (px->exclusion != NULL)
		return px->exclusion;
	if (px_reason_for_stock_plan(px->scope) != NULL)
		return px_reason_for_stock_plan(px->scope);
	if (!px_allows(px->scope, PX_PREMISES))
		return px_is_replacement(px->scope) ? PX_FILTER_REPLACED : PX_FILTER_CHANGES;
	return NULL;
}

/*
 * Keeps core from computing the table's stable expressions for its estimates.  One may
 * fail now, where stock goes on with a plan that it made when none did.
 */
void
px_guess_selectivities(RelOptInfo *rel)
{
	ListCell *lc;

	foreach(lc, rel->baserestrictinfo)
	{
		RestrictInfo *condition = lfirst(lc);

		if (contain_mutable_functions((Node *) condition->clause))
			condition->norm_selec = condition->outer_selec = DEFAULT_INEQ_SEL;
	}
}

static bool
may_leak(const RelOptInfo *rel, RestrictInfo *condition, Node *sent)
{
	return !restriction_is_securely_promotable(condition,
											   unconstify(RelOptInfo *, rel)) &&
		   (px_expression_hazards(sent) & PX_HAZARD_FAILS);
}

/*
 * Core moves a condition on a subquery's group keys into it, where postgres_fdw finds it.
 * One that holds a key is better left to keys.c, if that may use premises.
 */
static bool
stock_would_move_in(const RelOptInfo *rel, Node *clause)
{
	const PxRel *px = px_rel(rel);

	return px->subtree->is_as_stock && !px->subtree->writes &&
		   px_outputs_reach_tables(px->subtree, px_columns_in(clause, px->varno)) &&
		   (px_obstacle_to_premises(rel) != NULL || !px_varies(px->root, rel, clause));
}

/* Is it a condition of the relation that needs no premise? */
bool
px_is_sent_as_stock(const RelOptInfo *rel, RestrictInfo *condition)
{
	Node *clause = (Node *) condition->clause;

	return px_rewrite_number(condition->clause) == 0 &&
		   px_stock_would_send(clause, rel->relids, rel->serverid) &&
		   !may_leak(rel, condition, clause) &&
		   (px_rel(rel)->subtree == NULL || stock_would_move_in(rel, clause));
}

/* Why the relation's rows must all be fetched as stock fetches them, or NULL. */
static const char *
obstacle_to_filtering(const RelOptInfo *rel)
{
	if (!px_enable_filters)
		return PX_FILTERS_DISABLED;
	if (px_obstacle_to_premises(rel) != NULL)
		return px_obstacle_to_premises(rel);
	if (px_volatile_filter(rel) != NULL)
		return px_because(PX_VOLATILE_FILTER,
						  px_print_condition(px_rel(rel)->root, px_volatile_filter(rel)));
	return px_obstacle_in_domains((Node *) list_make2(
		rel->reltarget->exprs, extract_actual_clauses(rel->baserestrictinfo, false)));
}

/*
 * Sending a subquery's result would run it, which stock does only once a row has come.  A
 * scan that locks is run by postgres_fdw.  Within a subtree, a shard may move a condition
 * beneath any of the others.
 */
static const char *
try_sending(const RelOptInfo *rel, RestrictInfo *condition, bool must_not_fail,
			List **premises)
{
	const PxRel *px = px_rel(rel);
	Node *clause = (Node *) condition->clause;
	PxClosed closed;

	if (contain_subplans(clause) || px_reads_init_plan(px->root, clause))
		return PX_FILTER_HAS_SUBQUERY;
	closed = px_examine_closed(rel, clause, NIL, NULL);
	if (closed.needs.culprit != NULL)
		return px_because(PX_NOT_PORTABLE, closed.needs.culprit);
	if (may_leak(rel, condition, closed.expr))
		return PX_MAY_LEAK;
	if ((must_not_fail || px->subtree != NULL) && px_closed_may_fail(&closed))
		return PX_FILTER_MAY_FAIL;
	if (closed.needs.portability.needs_time_zone &&
		px_locks_of(px->root, rel).locking != PX_NO_LOCK)
		return PX_NO_TIME_ZONE;
	return px_assume(rel, &closed, premises);
}

/* One that holds a key, and that stock does not send, is left to keys.c. */
static PxFilters
sort_conditions(const RelOptInfo *rel, bool must_not_fail)
{
	PlannerInfo *root = px_rel(rel)->root;
	PxFilters filters = {rel->baserestrictinfo};
	const char *common_obstacle = NULL;
	int nexamined = 0;
	ListCell *lc;

	foreach(lc, rel->baserestrictinfo)
	{
		RestrictInfo *condition = lfirst(lc);
		const char *obstacle = NULL;

		if (condition->pseudoconstant)
			continue;
		if (px_is_sent_as_stock(rel, condition))
			filters.as_stock = lappend(filters.as_stock, condition);
		else if (px_varies(root, rel, (Node *) condition->clause))
		{
			filters.local = lappend(filters.local, condition);
			continue;
		}
		else
		{
			if (nexamined++ == 0)
				common_obstacle = obstacle_to_filtering(rel);
			if (common_obstacle == NULL && nexamined > FEW_FILTERS &&
				nexamined > rel->tuples / ROWS_OF_FILTER)
				common_obstacle = PX_TOO_MANY_FILTERS;
			obstacle =
				common_obstacle != NULL
					? common_obstacle
					: try_sending(rel, condition, must_not_fail, &filters.premises);
		}

		if (obstacle == NULL)
			filters.sent = lappend(filters.sent, condition);
		else
			filters.local = lappend(filters.local, condition);
		if (obstacle != NULL && px_explain_skipped)
			filters.unsent = lappend(
				filters.unsent,
				makeString(psprintf("%s: %s",
									px_print_condition(root, (Node *) condition->clause),
									obstacle)));
	}
	return filters;
}

/*
 * A condition that stays here may be what keeps another from failing.  A partitionwise
 * join gives a partition new copies of its conditions.
 */
const PxFilters *
px_filters_of(const RelOptInfo *rel)
{
	PxFilters *filters = &px_rel(rel)->filters;

	if (filters->of != rel->baserestrictinfo)
	{
		*filters = sort_conditions(rel, false);
		if (filters->local != NIL && filters->premises != NIL)
			*filters = sort_conditions(rel, true);
		filters->has_volatile = px_volatile_filter(rel) != NULL;
	}
	return filters;
}

/* Does the relation have only conditions that postgres_fdw would send? */
bool
px_sends_all_as_stock(const RelOptInfo *rel)
{
	const PxFilters *filters = px_filters_of(rel);

	return filters->local == NIL &&
		   list_length(filters->sent) == list_length(filters->as_stock);
}

/*
 * How many rows stock would fetch for each that passes the filters sent, if the shard
 * must search a large table for those.  Otherwise 0.
 */
double
px_rarity_of_matches(const RelOptInfo *rel)
{
	const PxRel *px = px_rel(rel);
	const PxFilters *filters = px_filters_of(rel);
	List *columns;

	if (px->subtree != NULL || filters->premises == NIL ||
		rel->tuples < PX_LARGE_TABLE_ROWS)
		return 0;
	columns =
		px_columns_in((Node *) extract_actual_clauses(filters->sent, false), px->varno);
	if (px->facts != NULL && list_intersection_int(px->facts->indexed, columns) != NIL)
		return 0;
	return 1 / Max(clauselist_selectivity(
					   px->root, list_difference_ptr(filters->sent, filters->as_stock),
					   px->varno, JOIN_INNER, NULL),
				   1 / rel->tuples);
}
