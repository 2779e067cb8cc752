/*
 * function.c
 *	  Turns a statement's calls of look-ups into correlated subqueries.
 *
 * A subquery is kept only if it ends up batched.  Any other call is barred, and stays a
 * call when the statement is planned again.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/planmain.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "compat.h"
#include "planner/rewrite/body.h"
#include "planner/rewrite/function.h"
#include "planner/rewrite/lookup.h"
#include "planner/rewrite/vetting.h"

/* Functions that each call the next one twice must not make planning explode. */
#define MAX_CALLS 200

struct PxFunctionRewrite
{
	ParamListInfo params;
	List *barred; /* of FuncExpr */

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
 * the FuncExprs in "barred" are to stay calls.
 */
PxFunctionRewrite *
px_create_function_rewrite(ParamListInfo params, List *barred)
{
	PxFunctionRewrite *rewrite = palloc0(sizeof(PxFunctionRewrite));

	rewrite->params = params;
	rewrite->barred = barred;
	return rewrite;
}

/* Calls in views have no location, so one of them is barred with the others. */
static bool
is_barred(const PxFunctionRewrite *rewrite, const FuncExpr *call)
{
	ListCell *lc;

	foreach(lc, rewrite->barred)
	{
		const FuncExpr *barred = lfirst(lc);

		if (barred->funcid == call->funcid && barred->location == call->location)
			return true;
	}
	return false;
}

static bool
can_rewrite(const PxFunctionRewrite *rewrite, const FuncExpr *call)
{
	Node *args = (Node *) call->args;

	return px_may_rewrite_call(call) && !is_barred(rewrite, call) &&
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
 * what the calls did.  If not, at least one more call is barred.
 */
bool
px_confirm_functions(PxFunctionRewrite *rewrite, const PxScope *scope,
					 PlannedStmt *statement)
{
	const PlannerGlobal *glob = rewrite->round.root->glob;
	int nbarred = list_length(rewrite->barred);
	bool is_possible = px_can_open_tables(statement);
	PlanInvalItem common = common_dependency();
	ListCell *lc;

	foreach(lc, rewrite->round.calls)
	{
		if (!is_possible ||
			!px_lookup_is_sound(scope, statement, foreach_current_index(lc) + 1))
			rewrite->barred = lappend(rewrite->barred, lfirst(lc));
	}
	if (list_length(rewrite->barred) > nbarred)
		return false;

	statement->invalItems = lappend(list_concat(statement->invalItems, glob->invalItems),
									copyObject(&common));
	statement->relationOids = list_concat(statement->relationOids, glob->relationOids);
	statement->dependsOnRole = true;
	has_made_plans = true;
	return true;
}
