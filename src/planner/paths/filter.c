/*
 * filter.c
 *	  Gives postgres_fdw a condition that it can send, for one that it keeps local.
 *
 * What is sent is implied by the condition. If it is exact it takes the condition's
 * place, so that a join, an aggregate or a LIMIT can go with it. Otherwise it is added.
 *
 * The shard may test rows that stock would not, so what is sent must be unable to fail.
 * And it must mean the same there. That is a "premise", which the executor checks if the
 * facts are not yet known.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/restrictinfo.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

#include "fdw/private.h"
#include "fdw/scan.h"
#include "side_effects.h"
#include "planner/paths/filter.h"
#include "planner/paths/keys.h"
#include "planner/paths/locks.h"
#include "planner/paths/place.h"
#include "planner/paths/premise.h"
#include "planner/paths/sibling.h"
#include "planner/rewrite/choice.h"
#include "planner/rewrite/label.h"
#include "planner/rewrite/sublink.h"
#include "planner/rewrite/value.h"
#include "planner/rewrite/zone.h"
#include "planner/scope/reasons.h"
#include "remote/builtins.h"
#include "settings.h"

/* A condition is split into no more tests than this. */
#define MAX_TESTS 64

/* The search for what one condition implies. */
typedef struct Derivation
{
	PlannerInfo *root;
	RelOptInfo *rel;
	const PxRel *px;
	int ntests;
	List *premises;		/* of PxConditionPlan */
	const char *reason; /* why the result is not exact; NULL if it is */
} Derivation;

static Expr *derive(Derivation *derivation, Expr *clause);

/* A test that is left out is taken to pass. */
static Expr *
leave_out(Derivation *derivation, const char *reason)
{
	derivation->reason = reason;
	return NULL;
}

static bool
is_shippable(const Derivation *derivation, Expr *test)
{
	PxSiblings *verdicts = derivation->px->sharing->filters;
	RestrictInfo *condition = make_simple_restrictinfo(derivation->root, test);
	List *conditions = list_make1(condition);

	if (px_find_shared(verdicts, derivation->root, derivation->rel, conditions) != NULL)
		return true;
	if (!px_is_shippable(derivation->root, derivation->rel, condition))
		return false;
	px_share(verdicts, derivation->root, derivation->rel, conditions, condition);
	return true;
}

/* A masked Var would be taken for text by statistics on several columns. */
static Expr *
derive_from_enum(Derivation *derivation, const Expr *test, const Var *column)
{
	PxConditionPlan *premise = px_make_node(PxConditionPlan);
	bool labels_agree;

	if (derivation->rel->statlist != NIL || get_array_type(column->vartype) == InvalidOid)
		return leave_out(derivation, PX_FILTER_NOT_SHIPPABLE);

	premise->columns = list_make1_int(column->varattno);
	premise->needs_encoding = true;
	if (!px_may_hold(derivation->rel, premise))
		return leave_out(derivation, PX_FILTER_MISDECLARED);
	premise->needs = PX_AGREE_IN_VALUES;
	labels_agree = px_may_hold(derivation->rel, premise);
	if (!labels_agree)
	{
		premise->columns = NIL;
		derivation->reason = PX_FILTER_IS_WIDENED;
	}
	derivation->premises = lappend(derivation->premises, premise);
	return px_lift_values(derivation->px->scope,
						  px_rewrite_label_test(test, labels_agree));
}

static Expr *
derive_by_lifting(Derivation *derivation, Expr *test)
{
	const PxTableFacts *facts = derivation->px->facts;
	PxConditionPlan *premise;

	test = px_lift_values(derivation->px->scope, test);
	if (!is_shippable(derivation, test))
		return leave_out(derivation, PX_FILTER_NOT_SHIPPABLE);
	if (px_expression_hazards((Node *) test) & PX_HAZARD_FAILS)
		return leave_out(derivation, PX_FILTER_MAY_FAIL);

	premise = px_describe_condition(derivation->rel, test, PX_LOCAL);

	/* Unlike a key, a value that the shard rejects has nothing to fall back on. */
	premise->needs = Max(premise->needs, PX_AGREE_IN_VALUES);
	if (facts != NULL && OidIsValid(px_missing_builtin(facts->major, premise->functions)))
		return leave_out(derivation, PX_NEWER_FUNCTION);
	if (!px_may_hold(derivation->rel, premise))
		return leave_out(derivation, premise->needs == PX_AGREE_NEVER
										 ? PX_FILTER_NOT_PORTABLE
										 : PX_FILTER_MISDECLARED);
	derivation->premises = lappend(derivation->premises, premise);
	return test;
}

static Expr *
derive_from_test(Derivation *derivation, Expr *test)
{
	bool is_exact = true;
	Expr *rewritten;

	if (++derivation->ntests > MAX_TESTS)
		return leave_out(derivation, PX_FILTER_NOT_SHIPPABLE);

	rewritten = px_split_choice(test);
	if (rewritten == NULL)
		rewritten = px_rewrite_zoned_test(test, &is_exact);
	if (!is_exact)
		derivation->reason = PX_FILTER_IS_WIDENED;
	if (rewritten != NULL)
		return derive(derivation, rewritten);

	if (px_tested_enum(test) != NULL)
		return derive_from_enum(derivation, test, px_tested_enum(test));
	return derive_by_lifting(derivation, test);
}

/* Returns NULL if nothing that can be sent is implied.  ANDs and ORs come out flat. */
static Expr *
derive(Derivation *derivation, Expr *clause)
{
	bool is_or = is_orclause(clause);
	List *parts = NIL;
	ListCell *lc;

	if ((!is_or && !is_andclause(clause)) || px_is_value((Node *) clause))
		return derive_from_test(derivation, clause);

	foreach(lc, ((BoolExpr *) clause)->args)
	{
		Expr *part = derive(derivation, lfirst(lc));

		if (part == NULL && is_or)
			return NULL;
		if (is_or ? is_orclause(part) : is_andclause(part))
			parts = list_concat(parts, ((BoolExpr *) part)->args);
		else if (part != NULL)
			parts = lappend(parts, part);
	}
	if (parts == NIL)
		return NULL;
	return is_or ? make_orclause(parts) : make_ands_explicit(parts);
}

/* Sending it would run the subquery, which stock does only once a row has come. */
static Expr *
derive_from_condition(Derivation *derivation, const RestrictInfo *condition)
{
	Node *clause = (Node *) condition->clause;
	Expr *sent;

	if (contain_subplans(clause) || px_reads_init_plan(derivation->root, clause))
		return leave_out(derivation, PX_FILTER_HAS_SUBQUERY);

	/* A member of a LATERAL UNION ALL may be restricted by another table's column. */
	if (!bms_is_subset(condition->clause_relids, derivation->rel->relids))
		return leave_out(derivation, PX_FILTER_NOT_SHIPPABLE);
	sent = derive(derivation, condition->clause);

	/* A condition that holds a key may come to be evaluated here. */
	if (px_is_masked((Node *) sent) && !bms_is_empty(px_exec_params_of((Node *) sent)))
		return leave_out(derivation, PX_FILTER_NOT_SHIPPABLE);
	if (sent != NULL && !contain_var_clause((Node *) sent))
		return leave_out(derivation, derivation->reason ? derivation->reason
														: PX_FILTER_NOT_SHIPPABLE);
	return sent;
}

/* The selectivity is never computed afresh, since no estimator can see into a value. */
static RestrictInfo *
condition_like(PlannerInfo *root, const RestrictInfo *model, Expr *clause,
			   Selectivity selectivity)
{
	RestrictInfo *condition = make_simple_restrictinfo(root, clause);

	condition->security_level = model->security_level;
	condition->leakproof = model->leakproof;
	condition->norm_selec = condition->outer_selec = selectivity;
	return condition;
}

/* Returns what is sent, and the condition itself unless that is exact. */
static List *
replace_condition(PlannerInfo *root, RestrictInfo *condition, Expr *sent, bool is_exact)
{
	Selectivity selectivity =
		clause_selectivity(root, (Node *) condition, 0, JOIN_INNER, NULL);
	List *conditions = NIL;
	ListCell *lc;

	foreach(lc, make_ands_implicit(sent))
		conditions = lappend(conditions, condition_like(root, condition, lfirst(lc),
														conditions ? 1 : selectivity));
	if (!is_exact)
	{
		RestrictInfo *kept = makeNode(RestrictInfo);

		*kept = *condition;
		kept->norm_selec = kept->outer_selec = 1;
		conditions = lappend(conditions, kept);
	}
	return conditions;
}

/* With no local condition left, postgres_fdw might send a write as one statement. */
static bool
is_written_or_locked(PlannerInfo *root, const RelOptInfo *rel)
{
	return root->parse->commandType == CMD_UPDATE ||
		   root->parse->commandType == CMD_DELETE ||
		   px_locking_of(root, rel) != PX_NO_LOCK;
}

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

/* Why none of the table's conditions may be sent, or NULL. */
const char *
px_obstacle_to_premises(const RelOptInfo *rel)
{
	const PxRel *px = px_rel(rel);

	if (!px_enabled || px->is_excluded)
		return px->obstacle;
	if (px_reason_for_stock_plan(px->scope) != NULL)
		return px_reason_for_stock_plan(px->scope);
	if (!px_enable_filters)
		return PX_FILTERS_DISABLED;
	if (!px_allows(px->scope, PX_PREMISES))
		return px_is_replacement(px->scope) ? PX_FILTER_REPLACED : PX_FILTER_CHANGES;
	if (!px_fdw_is_recognised())
		return PX_UNRECOGNISED;
	if (px->facts != NULL && px->facts->kind < PX_DERIVED_RELATION)
		return px_because(px->facts->too_old				 ? PX_OLD_SHARD
						  : px->facts->kind == PX_UNVERIFIED ? PX_NOT_DESCRIBED
															 : PX_VOLATILE_VIEW,
						  px->declared.name);
	if (px_volatile_filter(rel) != NULL)
		return px_because(PX_VOLATILE_FILTER,
						  px_print_condition(px->root, px_volatile_filter(rel)));
	return px_obstacle_in_domains((Node *) list_make2(
		rel->reltarget->exprs, extract_actual_clauses(rel->baserestrictinfo, false)));
}

/*
 * Returns what is to stand for a local condition.  Under use_remote_estimate that is sent
 * while planning, too early for a premise to be checked, so the table must be known
 * first.
 */
static List *
send_condition(PxFilters *filters, Derivation *derivation, RestrictInfo *condition)
{
	Expr *sent = derivation->reason ? NULL : derive_from_condition(derivation, condition);

	filters->needs_facts |= sent != NULL;
	if (sent != NULL && !px_can_check_in_time(derivation->rel))
		sent = leave_out(derivation, PX_FILTER_NOT_SURVEYED);
	if (derivation->reason == NULL &&
		is_written_or_locked(derivation->root, derivation->rel))
		derivation->reason = PX_FILTER_GUARDS_ROWS;
	if (derivation->reason != NULL && px_explain_skipped)
		filters->unsent =
			lappend(filters->unsent,
					makeString(psprintf(
						"%s: %s",
						px_print_condition(derivation->root, (Node *) condition->clause),
						derivation->reason)));
	if (sent == NULL)
		return list_make1(condition);

	filters->premises = list_concat(filters->premises, derivation->premises);
	return replace_condition(derivation->root, condition, sent,
							 derivation->reason == NULL);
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

/* To be called once postgres_fdw has sorted the table's conditions, and is recognised. */
PxFilters
px_derive_filters(PlannerInfo *root, RelOptInfo *rel)
{
	const char *obstacle = px_obstacle_to_premises(rel);
	PxFilters filters = {0};
	ListCell *lc;

	foreach(lc, rel->baserestrictinfo)
	{
		RestrictInfo *condition = lfirst(lc);
		Derivation derivation = {root, rel, px_rel(rel), .reason = obstacle};

		if (condition->pseudoconstant || px_is_remote_condition(rel, condition) ||
			px_rewrite_number(condition->clause) > 0)
			filters.conditions = lappend(filters.conditions, condition);
		else
			filters.conditions = list_concat(
				filters.conditions, send_condition(&filters, &derivation, condition));
	}
	return filters;
}
