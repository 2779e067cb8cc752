/*
 * planner.c
 *	  The planner hook: decides whether a statement is of interest, and runs the
 *	  passes over it until every scan that was costed as batched is batched.
 */
#include "postgres.h"

#include "access/transam.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/planner.h"
#include "parser/parsetree.h"

#include "planner/finish/finish.h"
#include "planner/routine.h"
#include "planner/planner.h"
#include "planner/rewrite/function.h"
#include "planner/rewrite/label.h"
#include "planner/rewrite/sublink.h"
#include "planner/scope/reasons.h"
#include "foreign_tables.h"
#include "settings.h"
#include "subxact.h"

/* After this many, nothing in the statement is batched. */
#define MAX_HOPEFUL_ATTEMPTS 5

/* After this many, all of its function calls stay calls. */
#define MAX_FUNCTION_ROUNDS 3

/* The planner's arguments. */
typedef struct Request
{
	Query *query;
	const char *text;
	int options;
	ParamListInfo params;
} Request;

typedef struct Findings
{
	bool may_read_remotely;
	bool writes_remotely;
	bool may_call_lookup;
} Findings;

/* An attempt to batch a statement's function calls. */
typedef struct Trial
{
	Request request;
	PlannedStmt *statement;
	bool is_confirmed;
} Trial;

static planner_hook_type next_planner;

/* A user's function in FROM may be inlined, and turn out to read anything. */
static bool
may_be_inlined(const RangeTblEntry *rte)
{
	const Node *call = rte->rtekind == RTE_FUNCTION
						   ? linitial_node(RangeTblFunction, rte->functions)->funcexpr
						   : NULL;

	return call != NULL && IsA(call, FuncExpr) &&
		   ((const FuncExpr *) call)->funcid >= FirstNormalObjectId;
}

static bool
inspect(Node *node, void *arg)
{
	Findings *findings = arg;

	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
	{
		const RangeTblEntry *rte = (RangeTblEntry *) node;

		findings->may_read_remotely |=
			may_be_inlined(rte) || px_reaches_foreign_table(rte);
		return false;
	}
	if (IsA(node, Query))
	{
		Query *query = (Query *) node;

		if (query->resultRelation > 0)
			findings->writes_remotely |=
				px_reaches_foreign_table(rt_fetch(query->resultRelation, query->rtable));
		return query_tree_walker(query, inspect, arg, QTW_EXAMINE_RTES_BEFORE);
	}
	if (IsA(node, FuncExpr) && px_enable_function_lookups)
		findings->may_call_lookup |= px_may_rewrite_call((FuncExpr *) node);
	return expression_tree_walker(node, inspect, arg);
}

static Findings
findings_in(Query *query)
{
	Findings findings = {0};

	if ((px_enabled || px_explain_skipped) && px_database_has_foreign_tables())
		inspect((Node *) query, &findings);
	return findings;
}

/* A statement with an obstacle still has plain scans to pipeline, or to explain. */
static const char *
obstacle_in(Findings findings)
{
	if (!px_enabled)
		return PX_DISABLED;
	return findings.writes_remotely && !px_enable_batch_writes ? PX_WRITES_DISABLED
															   : NULL;
}

static PlannedStmt *
plan_as_usual(Request request)
{
	return (next_planner ? next_planner : standard_planner)(
		request.query, request.text,
		request.options & ~(PX_CURSOR_OPT_NO_PREMISES | PX_CURSOR_OPT_MAY_PAUSE),
		request.params);
}

/* Leaves the query as it is.  The scope must be new. */
static PlannedStmt *
plan_with_batches(Request request, PxScope *scope, const char *obstacle)
{
	Query *query = request.query;
	bool may_rewrite = true;

	for (int attempt = 1;; attempt++)
	{
		int nrewrites = 0;
		PlannedStmt *statement;
		PxFinishReport report;
		bool is_usable;

		if (attempt > MAX_HOPEFUL_ATTEMPTS)
			obstacle = PX_GAVE_UP;
		px_begin_attempt(scope, obstacle);
		request.query = copyObject(query);
		if (may_rewrite && obstacle == NULL)
			nrewrites = px_rewrite_sublinks(request.query);
		px_plan_relations_in(scope);
		statement = plan_as_usual(request);
		report = px_finish_plan(scope, statement, request.options);

		is_usable = !px_has_declined(scope);
		if (nrewrites > 0 && (!is_usable || report.batched_rewrites < nrewrites))
		{
			px_lift_bars(scope);
			may_rewrite = is_usable = false;
		}

		/* Parallel mode forbids subtransactions. */
		if (statement->parallelModeNeeded && report.needs_subtransactions)
		{
			request.options &= ~CURSOR_OPT_PARALLEL_OK;
			is_usable = false;
		}
		if (is_usable)
			return statement;
	}
}

static void
try_lookups(void *arg)
{
	Trial *trial = arg;
	const Request *original = &trial->request;
	PxFunctionRewrite *rewrite = px_create_function_rewrite(original->params);

	if (!px_calls_lookups(original->query))
		return;
	for (int round = 1; round <= MAX_FUNCTION_ROUNDS && !trial->is_confirmed; round++)
	{
		Request request = *original;
		PxScope *scope = px_create_scope(original->query, request.options);

		px_note_functions(scope);
		request.query = copyObject(request.query);
		if (!px_rewrite_functions(rewrite, request.query))
			break;
		trial->statement = plan_with_batches(request, scope, NULL);
		trial->is_confirmed = px_confirm_functions(rewrite, scope, trial->statement);
	}
}

/*
 * Returns NULL unless some call can be batched as a subquery.  Stock reads a function's
 * body only when it is called, so failing here must raise no error and keep no lock.
 */
static PlannedStmt *
plan_with_lookups(Request request)
{
	Trial trial = {request};
	ErrorData *error = px_catch_error(try_lookups, &trial, &trial.is_confirmed);

	if (error != NULL && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	return trial.is_confirmed ? trial.statement : NULL;
}

static PlannedStmt *
plan_by_findings(Request request, Findings findings)
{
	const char *obstacle = obstacle_in(findings);

	/*
	 * A function runs as whoever fetches a cursor's row.  Without pipelining, a scan
	 * contacts its server though it is never run.
	 */
	if (findings.may_call_lookup && obstacle == NULL && !findings.writes_remotely &&
		!px_may_pause(request.options) && px_enable_pipelining && px_can_catch_errors())
	{
		PlannedStmt *statement = plan_with_lookups(request);

		if (statement != NULL)
			return statement;
		px_suspend_relations();
	}
	return findings.may_read_remotely
			   ? plan_with_batches(
					 request, px_create_scope(request.query, request.options), obstacle)
			   : plan_as_usual(request);
}

/* Planning can run functions that plan statements of their own. */
static PlannedStmt *
plan_statement(Query *query, const char *text, int options, ParamListInfo params)
{
	Request request = {query, text, options, params};
	Findings findings = findings_in(query);
	PxRelationSetting *outer = px_suspend_relations();
	PlannedStmt *statement;

	if (!findings.may_read_remotely && !findings.may_call_lookup && outer == NULL)
		return plan_as_usual(request);
	PG_TRY();
	{
		statement = plan_by_findings(request, findings);
	}
	PG_FINALLY();
	{
		px_resume_relations(outer);
	}
	PG_END_TRY();
	return statement;
}

/* To be called once, when the library is loaded. */
void
px_hook_planner(void)
{
	next_planner = planner_hook;
	planner_hook = plan_statement;
	px_hook_relations();
	px_watch_tables();
	px_watch_functions();
	px_watch_labels();
}
