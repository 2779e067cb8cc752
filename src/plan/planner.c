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

#include "plan/finish/finish.h"
#include "plan/finish/write.h"
#include "plan/paths/routine.h"
#include "plan/planner.h"
#include "plan/rewrite/sublink.h"
#include "plan/scope/reasons.h"
#include "plan/scope/tables.h"
#include "settings.h"

/* After this many, the statement gets its stock plan. */
#define MAX_HOPEFUL_ATTEMPTS 5

typedef struct Findings
{
	bool may_read_remotely;
	bool writes_remotely;
} Findings;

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
	return expression_tree_walker(node, inspect, arg);
}

/* A statement with an obstacle still has plain scans to pipeline, or to explain. */
static bool
is_of_interest(Query *query, const char **obstacle)
{
	Findings findings = {0};

	if ((!px_enabled && !px_explain_skipped) || !px_database_has_foreign_tables())
		return false;
	inspect((Node *) query, &findings);

	if (!px_enabled)
		*obstacle = PX_DISABLED;
	else if (findings.writes_remotely)
		*obstacle = PX_WRITES_REMOTELY;
	return findings.may_read_remotely;
}

static PlannedStmt *
plan_as_usual(Query *query, const char *text, int options, ParamListInfo params)
{
	return (next_planner ? next_planner : standard_planner)(query, text, options, params);
}

static PlannedStmt *
plan_with_batches(Query *query, const char *text, int options, ParamListInfo params,
				  const char *obstacle)
{
	PxScope *scope = px_create_scope();
	bool may_rewrite = true;

	for (int attempt = 1;; attempt++)
	{
		Query *copy = copyObject(query);
		int nrewrites = 0;
		PlannedStmt *statement;
		PxFinishReport report;
		bool is_usable;

		if (attempt > MAX_HOPEFUL_ATTEMPTS)
			obstacle = PX_GAVE_UP;
		px_begin_attempt(scope, obstacle);
		if (may_rewrite && obstacle == NULL)
			nrewrites = px_rewrite_sublinks(copy);
		px_plan_relations_in(scope);
		statement = plan_as_usual(copy, text, options, params);
		report = px_finish_plan(scope, statement, options);

		is_usable = !px_has_declined(scope);
		if (nrewrites > 0 && (!is_usable || report.batched_rewrites < nrewrites))
		{
			px_lift_bars(scope);
			may_rewrite = is_usable = false;
		}

		/* Parallel mode forbids subtransactions. */
		if (statement->parallelModeNeeded && report.needs_subtransactions)
		{
			options &= ~CURSOR_OPT_PARALLEL_OK;
			is_usable = false;
		}
		if (is_usable)
			return px_finish_writes(scope, statement);
		Assert(obstacle == NULL);
	}
}

/* Planning can run functions that plan statements of their own. */
static PlannedStmt *
plan_statement(Query *query, const char *text, int options, ParamListInfo params)
{
	const char *obstacle = NULL;
	bool of_interest = is_of_interest(query, &obstacle);
	PxRelationSetting *outer = px_suspend_relations();
	PlannedStmt *statement;

	if (!of_interest && outer == NULL)
		return plan_as_usual(query, text, options, params);
	PG_TRY();
	{
		statement = of_interest
						? plan_with_batches(query, text, options, params, obstacle)
						: plan_as_usual(query, text, options, params);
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
}
