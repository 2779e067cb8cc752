/*
 * filter.c
 *	  Decides which conditions, locks and sort orders go into a scan's remote query.
 *
 * Those that postgres_fdw would send go as it prints them.  Any other must mean the same
 * on the shard, which is an assumption of the scan.
 *
 * Core tests a row against the policies before any condition that is not leakproof.  A
 * shard tests conditions in the order of their cost, and an error such as a division by
 * zero could give away a value in a hidden row.  So such a condition is never sent.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "access/sysattr.h"
#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "optimizer/prep.h"
#include "optimizer/restrictinfo.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

#include "compat.h"
#include "deparse/stock.h"
#include "exprs.h"
#include "planner/filter.h"
#include "planner/remote_rel.h"
#include "planner/state.h"
#include "pushdown/assumption.h"
#include "pushdown/payoff.h"
#include "pushdown/sublink.h"
#include "reasons.h"
#include "settings.h"
#include "side_effects.h"

/*
 * ------------------------------------------------------------
 * Finds which expressions change from one outer row to the next.
 *
 * They read another relation's column, or a parameter that an outer row sets.  The result
 * of an InitPlan does not change, unless that plan reads an outer row itself.
 * ------------------------------------------------------------
 */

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

/* Does the expression depend on an outer row? */
bool
px_varies(PlannerInfo *root, const RelOptInfo *rel, Node *expr)
{
	Context context = {root, rel};

	return varies(expr, &context);
}

/*
 * ------------------------------------------------------------
 * Answers the question of place: when may a shard evaluate what stock does here?
 *
 * A filter, a sort key or a batch sends what stock computes locally, and a pull applies
 * locally what stock sends.  Either is right only if both servers would give the same
 * result.  This says what must be true of the shard for that, and the executor checks it
 * against what the description has found.
 * ------------------------------------------------------------
 */

/* A query with no clauses, on a table like that one or on a subtree's outputs. */
Query *
px_make_level(const RangeTblEntry *model)
{
	RangeTblEntry *rte = px_make_unused_entry();
	Query *level = px_make_select();

	if (model->rtekind == RTE_RELATION)
		rte->rtekind = RTE_RELATION;
	rte->relid = model->relid;
	rte->eref = model->eref;
	level->rtable = list_make1(rte);
	level->jointree->fromlist = list_make1(px_make_from_item(1));
	return level;
}

/* Returns a closed copy of the expression, for the relation's level. */
Node *
px_close(const RelOptInfo *rel, Node *expr, bool as_stock, PxParameters *parameters)
{
	parameters->own = rel->relids;
	expr = as_stock ? px_parameterize_as_stock(expr, parameters)
					: px_parameterize(expr, parameters);
	ChangeVarNodes(expr, px_rel(rel)->varno, 1, 0);
	return expr;
}

static List *
add_columns(List *columns, Node *expr, int varno)
{
	Bitmapset *read = NULL;
	int member = InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber;

	pull_varattnos(expr, varno, &read);
	while ((member = bms_next_member(read, member)) >= 0)
		columns =
			list_append_unique_int(columns, member + FirstLowInvalidHeapAttributeNumber);
	return columns;
}

/* The numbers of the relation's user columns that the expression reads. */
List *
px_columns_in(Node *expr, int varno)
{
	return add_columns(NIL, expr, varno);
}

/*
 * The operands become parameters.  "order" is NULL unless rows are sorted by the value.
 */
PxClosed
px_examine_closed(const RelOptInfo *rel, Node *expr, List *operands,
				  const SortGroupClause *order)
{
	PxParameters parameters = {.operands = operands};
	Node *closed = px_close(rel, expr, false, &parameters);
	Query *level = px_rel(rel)->level;

	return (PxClosed){closed, parameters.args, add_columns(NIL, closed, 1),
					  order ? px_examine_order(closed, order, level)
							: px_examine_for_level(closed, level)};
}

/* Could the part that the shard computes raise an error? */
bool
px_closed_may_fail(const PxClosed *closed)
{
	return (px_expression_effects(closed->expr) & PX_EFFECT_FAILS) != 0;
}

/* The time zone bears on how the columns that are fetched are printed. */
static PxAssumptionPlan *
assumption_for_table(const RelOptInfo *rel, const PxClosed *closed)
{
	const PxRel *px = px_rel(rel);
	List *columns = closed->columns;

	if (closed->needs.portability.needs_time_zone)
		columns = add_columns(
			list_copy(columns),
			(Node *) list_make2(rel->reltarget->exprs,
								extract_actual_clauses(rel->baserestrictinfo, false)),
			px->varno);
	return px_make_assumption(linitial_oid(px->tables), &closed->needs, columns);
}

/*
 * Adds to the list what must be true of the relation's tables, for their shard to compute
 * the expression.  Returns why that is known not to be, or NULL.
 */
const char *
px_assume(const RelOptInfo *rel, const PxClosed *closed, List **assumptions)
{
	const PxRel *px = px_rel(rel);
	const char *reason = px_reason_in_needs(&closed->needs, rel->serverid);
	List *own = NIL;

	if (reason == NULL && px->subtree != NULL)
		reason = px_find_assumptions(px->subtree, px->member, &closed->needs,
									 closed->columns, &own);
	else if (reason == NULL)
	{
		own = list_make1(assumption_for_table(rel, closed));
		reason = px_reason_against_assumption(linitial(own), px_user_of_rel(rel));
	}
	if (reason != NULL)
		return reason;
	px_depend_on_functions(px->root->glob, closed->needs.functions);
	*assumptions = list_concat(*assumptions, own);
	return NULL;
}

/* Takes "column = parameter" apart, with either operand first, if that is what it is. */
bool
px_is_bare_equality(const Node *closed, const Var **column, const Param **param)
{
	const OpExpr *op = (const OpExpr *) closed;

	if (!IsA(closed, OpExpr) || list_length(op->args) != 2 ||
		op->opno >= FirstGenbkiObjectId)
		return false;
	for (int side = 0; side < 2; side++)
	{
		*column = (Var *) px_without_relabel(list_nth(op->args, side));
		*param = list_nth(op->args, 1 - side);
		if (IsA(*column, Var) && (*column)->varattno > 0 && IsA(*param, Param))
			return op->inputcollid == (*column)->varcollid &&
				   op_hashjoinable(op->opno, exprType(linitial(op->args)));
	}
	return false;
}

/*
 * Describes a condition that holds a key, and that stock evaluates at that place.
 *
 * A key that the shard rejects goes to the scan's own query.  But a pull would accept one
 * that stock fails on.  A name brings its collation, which may conflict with another.
 */
PxConditionPlan *
px_describe_condition(const RelOptInfo *rel, const PxClosed *closed, PxPlace place)
{
	const PxNeeds *needs = &closed->needs;
	const Var *column;
	const Param *param;
	bool is_bare = px_is_bare_equality(closed->expr, &column, &param) &&
				   (param->paramtype != NAMEOID || column->vartype == NAMEOID);
	PxConditionPlan *condition =
		px_make_condition(is_bare ? &(PxNeeds){0} : needs, closed->columns);

	condition->place = place;
	if (px_reason_in_needs(needs, rel->serverid) != NULL ||
		needs->portability.needs_time_zone || needs->portability.zones != NIL)
		condition->needs = PX_AGREE_NEVER;
	else if (is_bare)
		condition->needs = place == PX_LOCAL ? PX_AGREE_IN_EQUALITY : PX_AGREE_IN_VALUES;
	return condition;
}

/*
 * ------------------------------------------------------------
 * Says what locks a table's scan takes, and whether batches may take them.
 *
 * A batch that locks takes a part of what stock takes when it pulls the table for a join.
 * Wherever stock may lock less, keys are not sent.
 * ------------------------------------------------------------
 */

/* The INSERT that stands for a MERGE has the ctid of each row that it is to change. */
static bool
is_merged_into(const Query *query, const RelOptInfo *rel)
{
	ListCell *lc;

	foreach(lc, query->commandType == CMD_INSERT ? query->targetList : NIL)
	{
		const TargetEntry *column = lfirst(lc);
		const Var *ctid = (Var *) column->expr;

		if (column->resjunk && IsA(ctid, Var) &&
			ctid->varattno == SelfItemPointerAttributeNumber &&
			bms_is_member((int) ctid->varno, rel->top_parent_relids))
			return true;
	}
	return false;
}

/* Of a table's scan.  One that is locked late takes none. */
PxScanLocks
px_locks_of(PlannerInfo *root, const RelOptInfo *rel)
{
	const PlanRowMark *mark = get_plan_rowmark(root->rowMarks, rel->relid);
	CmdType command = root->parse->commandType;

	if (is_merged_into(root->parse, rel))
		return (PxScanLocks){PX_LOCK_TO_WRITE, LCS_FORNOKEYUPDATE};
	if ((command == CMD_UPDATE || command == CMD_DELETE) &&
		bms_is_member((int) rel->relid, root->all_result_relids))
		return (PxScanLocks){PX_LOCK_TO_WRITE,
							 command == CMD_UPDATE ? LCS_FORNOKEYUPDATE : LCS_FORUPDATE};
	if (mark == NULL || mark->strength == LCS_NONE || mark->markType != ROW_MARK_COPY)
		return (PxScanLocks){PX_NO_LOCK, LCS_NONE};
	return (PxScanLocks){PX_LOCK_AS_ASKED, mark->strength, mark->waitPolicy};
}

/* If so, stock may join the two there, and lock only the rows that match. */
static bool
shares_its_server(const PlannerInfo *root, const RelOptInfo *rel)
{
	for (int i = 1; i < root->simple_rel_array_size; i++)
	{
		const RelOptInfo *other = root->simple_rel_array[i];

		if (other != NULL && other != rel && other->serverid == rel->serverid &&
			!bms_overlap(other->top_parent_relids, rel->top_parent_relids))
			return true;
	}
	return false;
}

/* Why the locks keep the table from being sent keys, or NULL. */
const char *
px_reason_in_locks(PlannerInfo *root, const RelOptInfo *rel)
{
	const PxTableFacts *facts = px_rel(rel)->facts;
	PxLocking locking = px_locks_of(root, rel).locking;

	if (locking == PX_NO_LOCK)
		return NULL;
	if (!px_enable_batch_writes)
		return PX_WRITES_DISABLED;
	if (facts != NULL && !facts->is_plainly_lockable)
		return px_because(PX_NOT_LOCKABLE, px_rel(rel)->declared.name);
	if (locking != PX_LOCK_TO_WRITE &&
		(px_varies(root, rel,
				   (Node *) extract_actual_clauses(rel->baserestrictinfo, false)) ||
		 shares_its_server(root, rel)))
		return PX_LOCKED;
	return NULL;
}

/*
 * ------------------------------------------------------------
 * Decides which of a relation's own conditions are sent.
 * ------------------------------------------------------------
 */

/*
 * A filter is examined, printed and planned for each partition, in the time that so many
 * rows could be fetched.  That is worth minding only if there are very many.
 */
#define ROWS_OF_FILTER 100
#define FEW_FILTERS 64

/* Why fewer values of these columns must not be fetched than stock fetches, or NULL. */
const char *
px_reason_in_domains(Node *exprs)
{
	ListCell *lc;

	foreach(lc, pull_var_clause(exprs, PVC_RECURSE_PLACEHOLDERS))
	{
		if (px_conversion_effects(lfirst(lc)) & PX_EFFECT_VOLATILE)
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

		if (px_expression_effects((Node *) condition->clause) & PX_EFFECT_VOLATILE)
			return (Node *) condition->clause;
	}
	return NULL;
}

/* Why the relation may be sent nothing that needs an assumption, or NULL. */
const char *
px_reason_against_assumptions(const RelOptInfo *rel)
{
	const PxRel *px = px_rel(rel);

	if (px->exclusion != NULL)
		return px->exclusion;
	if (px_reason_for_stock_plan(px->planning) != NULL)
		return px_reason_for_stock_plan(px->planning);
	if (!px_allows(px->planning, PX_ASSUMPTIONS))
		return px_is_replacement(px->planning) ? PX_FILTER_REPLACED : PX_FILTER_CHANGES;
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
		   (px_expression_effects(sent) & PX_EFFECT_FAILS);
}

/*
 * Core moves a condition on a subquery's group keys into it, where postgres_fdw finds it.
 * One that holds a key is better left to paths.c, if that may use assumptions.
 */
static bool
stock_would_move_in(const RelOptInfo *rel, Node *clause)
{
	const PxRel *px = px_rel(rel);

	return px->subtree->is_as_stock && !px->subtree->writes &&
		   px_outputs_reach_tables(px->subtree, px_columns_in(clause, px->varno)) &&
		   (px_reason_against_assumptions(rel) != NULL ||
			!px_varies(px->root, rel, clause));
}

/* Is it a condition of the relation that needs no assumption? */
bool
px_is_sent_as_stock(const RelOptInfo *rel, RestrictInfo *condition)
{
	Node *clause = (Node *) condition->clause;

	return px_rewrite_number(px_rel(rel)->root, condition->clause) == 0 &&
		   px_stock_would_send(clause, rel->relids, rel->serverid) &&
		   !may_leak(rel, condition, clause) &&
		   (px_rel(rel)->subtree == NULL || stock_would_move_in(rel, clause));
}

/* Why the relation's rows must all be fetched as stock fetches them, or NULL. */
static const char *
reason_against_filtering(const RelOptInfo *rel)
{
	if (!px_enable_filters)
		return PX_FILTERS_DISABLED;
	if (px_reason_against_assumptions(rel) != NULL)
		return px_reason_against_assumptions(rel);
	if (px_volatile_filter(rel) != NULL)
		return px_because(PX_VOLATILE_FILTER,
						  px_print_condition(px_rel(rel)->root, px_volatile_filter(rel)));
	return px_reason_in_domains((Node *) list_make2(
		rel->reltarget->exprs, extract_actual_clauses(rel->baserestrictinfo, false)));
}

/*
 * Sending a subquery's result would run it, which stock does only once a row has come.  A
 * scan that locks is run by postgres_fdw.  Within a subtree, a shard may move a condition
 * beneath any of the others.
 */
static const char *
try_sending(const RelOptInfo *rel, RestrictInfo *condition, bool must_not_fail,
			List **assumptions)
{
	const PxRel *px = px_rel(rel);
	Node *clause = (Node *) condition->clause;
	PxClosed closed;

	if (contain_subplans(clause) || px_reads_init_plan(px->root, clause))
		return PX_FILTER_HAS_SUBQUERY;
	closed = px_examine_closed(rel, clause, NIL, NULL);
	if (closed.needs.cause != NULL)
		return px_because(PX_NOT_PORTABLE, closed.needs.cause);
	if (may_leak(rel, condition, closed.expr))
		return PX_MAY_LEAK;
	if ((must_not_fail || px->subtree != NULL) && px_closed_may_fail(&closed))
		return PX_FILTER_MAY_FAIL;
	if (closed.needs.portability.needs_time_zone &&
		px_locks_of(px->root, rel).locking != PX_NO_LOCK)
		return PX_NO_TIME_ZONE;
	return px_assume(rel, &closed, assumptions);
}

/* One that holds a key, and that stock does not send, is left to paths.c. */
static PxFilters
sort_conditions(const RelOptInfo *rel, bool must_not_fail)
{
	PlannerInfo *root = px_rel(rel)->root;
	PxFilters filters = {rel->baserestrictinfo};
	const char *common_reason = NULL;
	int nexamined = 0;
	ListCell *lc;

	foreach(lc, rel->baserestrictinfo)
	{
		RestrictInfo *condition = lfirst(lc);
		const char *reason = NULL;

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
				common_reason = reason_against_filtering(rel);
			if (common_reason == NULL && nexamined > FEW_FILTERS &&
				nexamined > rel->tuples / ROWS_OF_FILTER)
				common_reason = PX_TOO_MANY_FILTERS;
			reason = common_reason != NULL ? common_reason
										   : try_sending(rel, condition, must_not_fail,
														 &filters.assumptions);
		}

		if (reason == NULL)
			filters.sent = lappend(filters.sent, condition);
		else
			filters.local = lappend(filters.local, condition);
		if (reason != NULL && px_explain_skipped)
			filters.unsent = lappend(
				filters.unsent,
				makeString(psprintf("%s: %s",
									px_print_condition(root, (Node *) condition->clause),
									reason)));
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
		if (filters->local != NIL && filters->assumptions != NIL)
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

	if (px->subtree != NULL || filters->assumptions == NIL ||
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

/*
 * ------------------------------------------------------------
 * Finds how a shard can sort a relation's rows as we would.
 *
 * The two orders can differ by a column's real type or by a locale, so a sort key that is
 * sent has assumptions.  The exception is a sort that postgres_fdw would send for a
 * LIMIT.
 * ------------------------------------------------------------
 */

static SortGroupClause *
make_clause(const PathKey *key, Oid type)
{
	SortGroupClause *clause = makeNode(SortGroupClause);

	clause->sortop =
		get_opfamily_member(key->pk_opfamily, type, type, (int16) px_strategy_of(key));
	clause->eqop =
		get_opfamily_member(key->pk_opfamily, type, type, BTEqualStrategyNumber);
	clause->nulls_first = key->pk_nulls_first;
	return clause;
}

/*
 * Otherwise a key that could fail is not meant for every row that the shard would sort.
 */
static bool
has_only_final_rows(const RelOptInfo *rel)
{
	const PxRel *px = px_rel(rel);

	return px->subtree == NULL && px_filters_of(rel)->local == NIL &&
		   px->root->qual_security_level == 0 &&
		   bms_membership(px->root->all_baserels) == BMS_SINGLETON;
}

static bool
add_key(const RelOptInfo *rel, const PathKey *key, PxOrder *order)
{
	PlannerInfo *root = px_rel(rel)->root;
	const EquivalenceMember *member = find_computable_ec_member(
		root, key->pk_eclass, rel->reltarget->exprs, rel->relids, false);
	Node *expr = member ? (Node *) member->em_expr : NULL;
	SortGroupClause *clause;
	PxClosed closed;

	if (member == NULL || key->pk_eclass->ec_has_volatile ||
		expression_returns_set(expr) ||
		!bms_equal(pull_varnos(root, expr), rel->relids) ||
		!bms_is_empty(px_exec_params_of(expr)))
		return false;
	clause = make_clause(key, member->em_datatype);
	order->keys = lappend(order->keys, expr);
	order->clauses = lappend(order->clauses, clause);
	if (!OidIsValid(clause->sortop))
		return false;
	if (order->is_as_stock)
		return px_stock_would_send((Node *) list_make2(expr, clause), rel->relids,
								   rel->serverid) &&
			   (!(px_expression_effects(expr) & PX_EFFECT_FAILS) ||
				has_only_final_rows(rel));
	closed = px_examine_closed(rel, expr, NIL, clause);
	return !closed.needs.portability.needs_time_zone &&
		   (!px_closed_may_fail(&closed) || has_only_final_rows(rel)) &&
		   px_assume(rel, &closed, &order->assumptions) == NULL;
}

static PxOrder
try_order(const RelOptInfo *rel, const List *pathkeys, bool as_stock)
{
	PxOrder order = {pathkeys, .is_as_stock = as_stock};
	const ListCell *lc;

	foreach(lc, pathkeys)
	{
		if (!add_key(rel, lfirst(lc), &order))
			return (PxOrder){pathkeys};
	}
	return order;
}

/* A scan that locks is always sorted there for a LIMIT, or it would lock every row. */
static bool
sorts_as_stock(const RelOptInfo *rel)
{
	const PxRel *px = px_rel(rel);
	const PlannerInfo *root = px->root;
	int table;

	if (px->subtree != NULL || root->parse->limitCount == NULL ||
		root->sort_pathkeys == NIL ||
		!bms_get_singleton_member(root->all_baserels, &table))
		return false;
	return root->parse->rowMarks != NIL ||
		   ((px->exclusion != NULL || px_sends_all_as_stock(rel)) &&
			px_stock_sorts_for_limit(root->parse, root->simple_rel_array[table]->rows));
}

/* The result has all of the keys, or none.  It is remembered for the relation's plan. */
PxOrder
px_find_order(const RelOptInfo *rel, const List *pathkeys)
{
	PxOrder *order = &px_rel(rel)->order;

	if (pathkeys == NIL)
		return (PxOrder){0};
	if (order->of == pathkeys)
		return *order;
	*order = sorts_as_stock(rel) ? try_order(rel, pathkeys, true) : (PxOrder){pathkeys};
	if (order->keys == NIL && px_reason_against_assumptions(rel) == NULL)
		*order = try_order(rel, pathkeys, false);
	return *order;
}
