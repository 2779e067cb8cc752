/*
 * function_calls.c
 *	  Turns a statement's calls of look-ups into correlated subqueries, where that pays.
 *
 * A look-up is a stable SQL function whose body is one SELECT that comes to a foreign
 * table (see pushdown/function_body.c).  Its subquery is kept only if it ends up batched.
 * Any other call is disabled, and stays a call when the statement is planned again.
 *
 * Each plan that is rejected disables at least one more call, so the attempts come to an
 * end.  The functions here may raise an error that stock would raise only on calling the
 * look-up, or never, so the caller runs them in a subtransaction.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_class.h"
#include "foreign/foreign.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/planmain.h"
#include "rewrite/rewriteManip.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "compat.h"
#include "deparse/parameters.h"
#include "exprs.h"
#include "planner/function_calls.h"
#include "planner/plan_tree.h"
#include "planner/subplans.h"
#include "pushdown/function_body.h"
#include "pushdown/payoff.h"
#include "pushdown/pushdown.h"
#include "side_effects.h"

/*
 * ------------------------------------------------------------
 * Checks that the look-ups in a finished plan are batched, and do as calls would.
 *
 * A function's plan is started when it is called, and a subquery's with the statement.
 * So nothing in starting it may fail: the function might never have been called.  And a
 * function begins afresh at each call, where a subquery keeps what does not depend on its
 * arguments.  So the statement must not change anything that it reads.
 * ------------------------------------------------------------
 */

typedef struct VettingState
{
	const PxPlannerState *planning;
	PlannedStmt *statement;
	int nbatched;
} VettingState;

static bool
is_unpopulated(const RangeTblEntry *rte)
{
	Relation view;
	bool result;

	if (rte->rtekind != RTE_RELATION || rte->relkind != RELKIND_MATVIEW)
		return false;
	view = table_open(rte->relid, NoLock);
	result = !RelationIsScannable(view);
	table_close(view, NoLock);
	return result;
}

/* Will the executor accept all of the statement's tables, the functions' among them? */
static bool
can_open_tables(PlannedStmt *statement)
{
	ListCell *lc;

	foreach(lc, statement->rtable)
	{
		if (is_unpopulated(lfirst(lc)))
			return false;
	}
	return px_may_access_tables(statement);
}

static bool
expects_effects(const Plan *plan)
{
	return px_is_custom_scan(plan, PX_RESCAN_NAME) &&
		   px_private(PxRescanPlan, plan)->effects >= PX_EFFECTS_SETTINGS;
}

static bool
is_forbidden(Oid function, void *arg)
{
	return !px_may_execute(function);
}

static bool
calls_forbidden_function(Node *node, void *arg)
{
	return node != NULL && (check_functions_in_node(node, is_forbidden, arg) ||
							expression_tree_walker(node, calls_forbidden_function, arg));
}

static bool
initial_pruning_may_fail(const PlannedStmt *statement, const Plan *plan)
{
	Node *exprs = (Node *) px_pruning_expressions(statement, plan, true);

	return (px_expression_effects(exprs) & PX_EFFECT_FAILS) != 0;
}

/* Raises an error if the scan has no user mapping. */
static bool
scan_is_sound(VettingState *search, const ForeignScan *plan)
{
	const PxScan *scan = px_find_scan(search->planning, &plan->scan.plan);
	Oid view_owner;

	if (scan == NULL || scan->access == NULL)
		return false;
	view_owner = px_check_as_user(plan, search->statement->rtable);
	GetUserMapping(OidIsValid(view_owner) ? view_owner : GetUserId(), plan->fs_server);
	search->nbatched++;
	return true;
}

/*
 * A look-up within the plan is vetted by itself, and here only counts as a node without
 * children.
 */
static bool
plan_is_sound(VettingState *search, Plan *plan)
{
	Node *exprs = (Node *) px_node_expressions(plan);
	ListCell *lc;

	check_stack_depth();
	if (expects_effects(plan) || calls_forbidden_function(exprs, NULL) ||
		initial_pruning_may_fail(search->statement, plan) ||
		(IsA(plan, ForeignScan) && !scan_is_sound(search, (ForeignScan *) plan)))
		return false;
	foreach(lc, px_child_links(plan))
	{
		if (!plan_is_sound(search, *(Plan **) lfirst(lc)))
			return false;
	}
	foreach(lc, list_concat(px_subplans_in(exprs), plan->initPlan))
	{
		int plan_id = lfirst_node(SubPlan, lc)->plan_id;
		Plan *subplan = *px_subplan_link(search->statement, plan_id);

		if (subplan == NULL)
			continue;
		if (px_lookup_number(px_level_of_subplan(search->planning, plan_id)) != 0)
			search->nbatched++;
		else if (!plan_is_sound(search, subplan))
			return false;
	}
	return true;
}

/*
 * Is the look-up in the plan, with all its foreign scans batched?  Core may have made
 * several copies.  This can raise an error that calling the function would.
 */
static bool
lookup_is_sound(const PxPlannerState *planning, PlannedStmt *statement, int number)
{
	bool is_there = false;
	ListCell *lc;

	foreach(lc, statement->subplans)
	{
		VettingState search = {planning, statement, 0};
		int found = px_lookup_number(
			px_level_of_subplan(planning, foreach_current_index(lc) + 1));

		if (lfirst(lc) == NULL || abs(found) != number)
			continue;
		if (found < 0 || !plan_is_sound(&search, lfirst(lc)) || search.nbatched == 0)
			return false;
		is_there = true;
	}
	return is_there;
}

/*
 * ------------------------------------------------------------
 * Finds the calls of look-ups that are made too seldom to be worth planning.
 *
 * Stock plans a function's body when it is first called, and so perhaps never.  As a
 * subquery it is planned with the statement, which takes long if it reads many
 * partitions.  The trips that its batches save must be expected to make up for that.
 * ------------------------------------------------------------
 */

/* So many tables and partitions are planned in less time than a trip or two takes. */
#define FEW_TABLES 32

/* What it takes to plan one of them, and what a call that is not batched waits. */
#define TABLE_US 30.0
#define CALL_US 500.0

typedef struct RareCallSearch
{
	PxPushdown estimator; /* has only what estimates need */
	List *levels;		  /* the one at hand and those around it, innermost first */
	List *rare;
} RareCallSearch;

static bool
is_lookup(Node *node)
{
	return IsA(node, FuncExpr) && px_may_be_lookup((FuncExpr *) node) &&
		   px_is_lookup((FuncExpr *) node);
}

static List *
lookups_in(Node *expr)
{
	return list_concat(px_find_calls(expr, is_lookup, false),
					   px_find_calls(expr, is_lookup, true));
}

/* The level's conditions that are applied before any look-up is called. */
static List *
earlier_conditions(const Query *level)
{
	List *conditions = NIL;
	ListCell *lc;

	foreach(lc, make_ands_implicit((Expr *) level->jointree->quals))
	{
		if (lookups_in(lfirst(lc)) == NIL)
			conditions = lappend(conditions, lfirst(lc));
	}
	return conditions;
}

/*
 * A guard may read groups or windows, of which the FROM list knows nothing.  And to
 * estimate it core would call its stable functions, which stock might never do.
 */
static Node *
guard_on_input(Query *level, const PxCall *call)
{
	Node *guard = px_flatten_groups(level, (Node *) call->guard);

	return contain_aggs_of_level(guard, 0) || contain_windowfuncs(guard) ||
				   expression_returns_set(guard) || contain_mutable_functions(guard)
			   ? NULL
			   : guard;
}

/*
 * Has core estimate how many rows of the first level pass the guard, over all its runs.
 * Returns a negative number if it cannot.
 */
static double
estimate_rows(RareCallSearch *search, List *levels, Node *guard)
{
	Query level = *linitial_node(Query, levels);
	Query *closed = &level;
	List *conditions = earlier_conditions(&level);
	double runs = 1;

	if (px_is_correlated((Node *) &level))
		runs = list_length(levels) > 1
				   ? estimate_rows(search, list_copy_tail(levels, 1), NULL)
				   : -1;
	if (runs < 0)
		return runs;
	level.targetList = NIL;
	level.jointree = makeFromExpr(
		level.jointree->fromlist,
		px_make_quals(guard != NULL ? lappend(conditions, guard) : conditions));
	if (px_is_correlated((Node *) &level))
		closed = (Query *) px_parameterize((Node *) &level, &(PxParameters){0});
	return runs * px_estimate_input(&search->estimator, closed, closed->jointree->quals);
}

/* Core computes an output that is no key only for the rows that a LIMIT takes. */
static double
most_rows_of(const Query *level, const TargetEntry *output)
{
	Node *count = eval_const_expressions(NULL, level->limitCount);

	if (count == NULL || !IsA(count, Const) || ((Const *) count)->constisnull ||
		level->limitOffset != NULL || output->ressortgroupref != 0 || level->hasAggs ||
		px_is_correlated((Node *) level))
		return get_float8_infinity();
	return (double) DatumGetInt64(((Const *) count)->constvalue);
}

/* "output" is the target entry that holds the call, or NULL if it is in WHERE. */
static void
examine_call(RareCallSearch *search, const PxCall *call, const TargetEntry *output)
{
	Query *level = linitial(search->levels);
	double ncalls = estimate_rows(search, search->levels,
								  output != NULL ? guard_on_input(level, call) : NULL);

	if (output != NULL)
		ncalls = Min(ncalls, most_rows_of(level, output));

	/* Core never estimates fewer rows than one. */
	if (ncalls >= 0 &&
		(ncalls - 1) * CALL_US < px_tables_of_lookup((FuncExpr *) call->node) * TABLE_US)
		search->rare = lappend(search->rare, call->node);
}

static void
examine_level(RareCallSearch *search, const Query *level)
{
	int ntables = 0;
	ListCell *output;
	ListCell *lc;

	foreach(lc,
			lookups_in((Node *) list_make2(level->targetList, level->jointree->quals)))
		ntables += px_tables_of_lookup((FuncExpr *) ((PxCall *) lfirst(lc))->node);
	if (ntables <= FEW_TABLES)
		return;
	foreach(lc, lookups_in(level->jointree->quals))
		examine_call(search, lfirst(lc), NULL);
	foreach(output, level->targetList)
	{
		foreach(lc, lookups_in(lfirst(output)))
			examine_call(search, lfirst(lc), lfirst(output));
	}
}

static bool
examine_levels(Node *node, void *arg)
{
	RareCallSearch *search = arg;

	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, examine_levels, search);
	search->levels = lcons(node, search->levels);
	examine_level(search, (Query *) node);
	query_tree_walker((Query *) node, examine_levels, search, QTW_IGNORE_JOINALIASES);
	search->levels = list_delete_first(search->levels);
	return false;
}

/*
 * Returns the FuncExprs of the calls that are too rare.  This can raise an error that
 * calling one of them would.  Foreign tables must be set to be estimated only.
 */
List *
px_find_rare_calls(Query *statement, ParamListInfo params)
{
	RareCallSearch search = {{makeNode(PlannerGlobal)}};

	search.estimator.glob->boundParams = params;
	examine_levels((Node *) statement, &search);
	px_end_pushdown(&search.estimator);
	return search.rare;
}

/*
 * ------------------------------------------------------------
 * Rewrites the calls, and confirms or rejects the plan that results.
 * ------------------------------------------------------------
 */

/* Functions that each call the next one twice must not make planning explode. */
#define MAX_CALLS 200

struct PxFunctionRewrite
{
	ParamListInfo params;
	List *disabled; /* of FuncExpr */

	struct Round
	{
		PlannerInfo *root; /* only collects what the plan depends on */
		List *calls;	   /* those rewritten, by number from 1 */
		List *enclosing;   /* the functions whose bodies are being rewritten */
	} round;
};

/* One query level. */
typedef struct Level
{
	PxFunctionRewrite *rewrite;
	Query *query;
} Level;

/* Has a plan with a function's body been made since such plans were last discarded? */
static bool has_made_plans;

static void rewrite_query(PxFunctionRewrite *rewrite, Query *query);
static Node *rewrite_expression(Node *node, void *arg);

/*
 * Those plans depend on one built-in function, as no other plan does, so that they alone
 * can be discarded.
 */
static PlanInvalItem
common_dependency(void)
{
	static uint32 hash; /* kept, since an invalidation cannot read the catalogs */

	if (hash == 0)
		hash = GetSysCacheHashValue1(PROCOID, ObjectIdGetDatum(F_FMGR_SQL_VALIDATOR));
	return (PlanInvalItem){
		.type = T_PlanInvalItem, .cacheId = PROCOID, .hashValue = hash};
}

static void
discard_plans(Datum arg, int cache, uint32 hash)
{
	if (has_made_plans)
		CallSyscacheCallbacks(PROCOID, common_dependency().hashValue);
	has_made_plans = false;
}

/* To be called once, when the library is loaded. */
void
px_watch_functions(void)
{
	CacheRegisterSyscacheCallback(AUTHOID, discard_plans, (Datum) 0);
	CacheRegisterSyscacheCallback(AUTHMEMROLEMEM, discard_plans, (Datum) 0);
	CacheRegisterSyscacheCallback(USERMAPPINGOID, discard_plans, (Datum) 0);

	/* A new object may hide one that a body names. */
	if (PX_REPARSES_FUNCTIONS)
	{
		CacheRegisterSyscacheCallback(RELNAMENSP, discard_plans, (Datum) 0);
		CacheRegisterSyscacheCallback(PROCNAMEARGSNSP, discard_plans, (Datum) 0);
		CacheRegisterSyscacheCallback(TYPENAMENSP, discard_plans, (Datum) 0);
	}
	px_watch_bodies();
	px_hook_lookups();
}

/* A PARAM_EXEC is an argument of an enclosing look-up. */
static bool
reads_a_row(Node *node, void *arg)
{
	return node != NULL &&
		   (IsA(node, Var) || IsA(node, Aggref) ||
			(IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC) ||
			expression_tree_walker(node, reads_a_row, arg));
}

/* Could px_rewrite_functions() do anything with the call?  This is quick. */
bool
px_may_rewrite_call(const FuncExpr *call)
{
	return !call->funcretset && px_may_be_lookup(call) &&
		   reads_a_row((Node *) call->args, NULL);
}

static bool
find_lookups(Node *node, void *found)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_lookups, found, 0);
	if (IsA(node, FuncExpr) && px_may_rewrite_call((FuncExpr *) node))
		*(bool *) found |= px_is_lookup((FuncExpr *) node);
	return expression_tree_walker(node, find_lookups, found);
}

/*
 * Reads every function that px_may_rewrite_call() is unsure of, so that it need not be
 * again.  This can raise an error that calling one of them would.
 */
bool
px_calls_lookups(Query *query)
{
	bool found = false;

	find_lookups((Node *) query, &found);
	return found;
}

/*
 * Lives in the current memory context.  "params" are those that the planner is given, and
 * the FuncExprs in "disabled" are to stay calls.
 */
PxFunctionRewrite *
px_create_function_rewrite(ParamListInfo params, List *disabled)
{
	PxFunctionRewrite *rewrite = palloc0(sizeof(PxFunctionRewrite));

	rewrite->params = params;
	rewrite->disabled = disabled;
	return rewrite;
}

/* Calls in views have no location, so one of them is disabled with the others. */
static bool
is_disabled(const PxFunctionRewrite *rewrite, const FuncExpr *call)
{
	ListCell *lc;

	foreach(lc, rewrite->disabled)
	{
		const FuncExpr *disabled = lfirst(lc);

		if (disabled->funcid == call->funcid && disabled->location == call->location)
			return true;
	}
	return false;
}

static bool
can_rewrite(const PxFunctionRewrite *rewrite, const FuncExpr *call)
{
	Node *args = (Node *) call->args;

	return px_may_rewrite_call(call) && !is_disabled(rewrite, call) &&
		   list_length(rewrite->round.calls) < MAX_CALLS &&
		   !list_member_oid(rewrite->round.enclosing, call->funcid) &&
		   !contain_subplans(args) && !contain_volatile_functions(args) &&
		   !contain_windowfuncs(args) && !expression_returns_set(args) &&
		   px_may_execute(call->funcid) && px_is_lookup(call);
}

/* "call" is as the statement has it, and "simplified" has its arguments in order. */
static Node *
make_subquery(const Level *level, FuncExpr *call, const FuncExpr *simplified)
{
	struct Round *round = &level->rewrite->round;
	Query *body = px_read_body(simplified);
	SubLink *link =
		body ? px_make_lookup(simplified, body, list_length(round->calls) + 1) : NULL;
	Oid row_type = get_typ_typrelid(call->funcresulttype);

	if (link == NULL)
		return (Node *) call;
	round->calls = lappend(round->calls, call);
	record_plan_function_dependency(round->root, call->funcid);
	if (OidIsValid(row_type))
		round->root->glob->relationOids =
			lappend_oid(round->root->glob->relationOids, row_type);

	level->query->hasSubLinks = true;
	rewrite_query(level->rewrite, px_body_of_lookup(link));
	return (Node *) link;
}

/*
 * Core fills in named and default arguments.  It also inlines a body that is only an
 * expression, which brings the look-ups in that to the level that has the rows.
 */
static Node *
rewrite_call(Level *level, FuncExpr *call)
{
	struct Round *round = &level->rewrite->round;
	Node *result = eval_const_expressions(round->root, (Node *) call);
	int ncalls = list_length(round->calls);

	round->enclosing = lappend_oid(round->enclosing, call->funcid);
	if (IsA(result, FuncExpr) && ((FuncExpr *) result)->funcid == call->funcid)
		result = make_subquery(level, call, (FuncExpr *) result);
	else
		result = rewrite_expression(result, level);
	round->enclosing = list_delete_last(round->enclosing);
	return list_length(round->calls) > ncalls ? result : (Node *) call;
}

static Node *
rewrite_expression(Node *node, void *arg)
{
	Level *level = arg;

	if (node == NULL)
		return node;
	if (IsA(node, Query))
	{
		rewrite_query(level->rewrite, (Query *) node);
		return node;
	}

	/* An aggregate of an outer query is computed at that level. */
	if (IsA(node, Aggref) && ((Aggref *) node)->agglevelsup > 0)
		return node;
	node = expression_tree_mutator(node, rewrite_expression, arg);
	if (IsA(node, FuncExpr) && can_rewrite(level->rewrite, (FuncExpr *) node))
		return rewrite_call(level, (FuncExpr *) node);
	return node;
}

#define REWRITE(field) ((field) = (void *) rewrite_expression((Node *) (field), &level))

/* Rewrites the clauses in which rows can be read ahead. */
static void
rewrite_query(PxFunctionRewrite *rewrite, Query *query)
{
	Level level = {rewrite, query};
	ListCell *lc;

	foreach(lc, query->rtable)
	{
		RangeTblEntry *rte = lfirst(lc);

		REWRITE(rte->subquery);
		REWRITE(rte->securityQuals);
	}
	REWRITE(query->cteList);
	REWRITE(query->jointree);

	/* Two subqueries are never the same column, which grouping sets must recognise. */
	if (query->groupingSets != NIL)
		return;
	REWRITE(query->targetList);
	REWRITE(query->havingQual);
	foreach(lc, query->rtable)
	{
		List **keys = px_group_expressions(lfirst_node(RangeTblEntry, lc));

		if (keys != NULL)
			REWRITE(*keys);
	}
}

/*
 * Rewrites the query in place, and returns false if there was nothing to rewrite.
 *
 * This can raise an error, as can planning the result, that stock would raise only on
 * calling the function.
 */
bool
px_rewrite_functions(PxFunctionRewrite *rewrite, Query *query)
{
	PlannerInfo *root = makeNode(PlannerInfo);

	root->glob = makeNode(PlannerGlobal);
	root->glob->boundParams = rewrite->params;
	rewrite->round = (struct Round){.root = root};
	rewrite_query(rewrite, query);
	return rewrite->round.calls != NIL;
}

/*
 * Is the finished plan of the rewritten query fit to run?  If so, it is made to depend on
 * what the calls did.  If not, at least one more call is disabled.
 */
bool
px_confirm_functions(PxFunctionRewrite *rewrite, const PxPlannerState *planning,
					 PlannedStmt *statement)
{
	const PlannerGlobal *glob = rewrite->round.root->glob;
	int ndisabled = list_length(rewrite->disabled);
	bool is_possible = can_open_tables(statement);
	PlanInvalItem common = common_dependency();
	ListCell *lc;

	foreach(lc, rewrite->round.calls)
	{
		if (!is_possible ||
			!lookup_is_sound(planning, statement, foreach_current_index(lc) + 1))
			rewrite->disabled = lappend(rewrite->disabled, lfirst(lc));
	}
	if (list_length(rewrite->disabled) > ndisabled)
		return false;

	statement->invalItems = lappend(list_concat(statement->invalItems, glob->invalItems),
									copyObject(&common));
	statement->relationOids = list_concat(statement->relationOids, glob->relationOids);
	statement->dependsOnRole = true;
	has_made_plans = true;
	return true;
}
