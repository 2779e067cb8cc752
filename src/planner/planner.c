/*
 * planner.c
 *	  The planner's hooks, and the loop that plans a statement until its plan can be run.
 *
 * A scan is costed as batched before it is known that it can be.  If it then cannot, the
 * plan is thrown away and another is made without that hope.  Each attempt is given a
 * copy of the query, since the rewrites and core both change theirs.
 *
 * A statement that reaches no foreign table goes straight to core.  No server is
 * contacted while planning.
 */
#include "postgres.h"

#include "access/transam.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "optimizer/planner.h"
#include "parser/parsetree.h"

#include "foreign_tables.h"
#include "handler.h"
#include "planner/cost.h"
#include "planner/estimates.h"
#include "planner/finish.h"
#include "planner/function_calls.h"
#include "planner/merge.h"
#include "planner/paths.h"
#include "planner/planner.h"
#include "planner/subtree_scan.h"
#include "planner/table_scan.h"
#include "planner/upsert.h"
#include "pushdown/pushdown.h"
#include "pushdown/sublink.h"
#include "reasons.h"
#include "remote/owner.h"
#include "settings.h"
#include "subxact.h"

/*
 * ------------------------------------------------------------
 * Hooks the planning of foreign tables and of subtrees.
 *
 * Core passes its hooks nothing of ours, so our state is in a static variable.  From
 * here on it is reached through the relation.
 * ------------------------------------------------------------
 */

struct PxRelationSetting
{
	PxPlannerState *planning; /* NULL while rows are only estimated */
	PxSiblings *siblings;
};

static PxRelationSetting *current; /* NULL while relations are left alone */
static get_relation_info_hook_type next_relation_info;
static set_rel_pathlist_hook_type next_rel_paths;
static create_upper_paths_hook_type next_upper_paths;
static get_relation_stats_hook_type next_relation_stats;

static bool
uses_postgres_fdw(const RelOptInfo *rel)
{
	/* Libraries are never unloaded, so a callback's address identifies its wrapper. */
	static GetForeignPlan_function recognised;

	if (rel->fdwroutine->GetForeignPlan != recognised &&
		px_is_postgres_fdw(rel->serverid))
		recognised = rel->fdwroutine->GetForeignPlan;
	return rel->fdwroutine->GetForeignPlan == recognised;
}

static void
wrap_relation(PlannerInfo *root, Oid table, bool is_parent, RelOptInfo *rel)
{
	if (next_relation_info != NULL)
		next_relation_info(root, table, is_parent, rel);
	if (current == NULL || rel->fdwroutine == NULL || !uses_postgres_fdw(rel))
		return;
	if (current->planning == NULL || px_handles_server(rel->serverid))
	{
		px_adopt_table(rel, current->planning, current->siblings);
		px_apply_shard_size(root, rel, table);
	}
	else
		px_note_stock_server(current->planning, root, rel->serverid);
}

/* Ours come last, since no other path could run a subtree. */
static void
add_rel_paths(PlannerInfo *root, RelOptInfo *rel, Index index, RangeTblEntry *rte)
{
	if (next_rel_paths != NULL)
		next_rel_paths(root, rel, index, rte);
	if (current != NULL && current->planning != NULL && px_subtree_at(rte) != NULL &&
		!IS_DUMMY_REL(rel))
		px_add_subtree_paths(root, rel, current->planning, current->siblings);
}

static void
add_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
				RelOptInfo *output, void *extra)
{
	ListCell *lc;

	if (next_upper_paths != NULL)
		next_upper_paths(root, stage, input, output, extra);
	foreach(lc, current != NULL && stage == UPPERREL_FINAL ? output->pathlist : NIL)
		px_read_local_members_first(lfirst(lc));
}

static bool
find_statistics(PlannerInfo *root, RangeTblEntry *rte, AttrNumber attno,
				VariableStatData *statistics)
{
	return (current != NULL &&
			(px_find_statistics(rte, attno, statistics) ||
			 px_find_column_statistics(root, rte, attno, statistics))) ||
		   (next_relation_stats != NULL &&
			next_relation_stats(root, rte, attno, statistics));
}

/* To be called once, when the library is loaded. */
static void
hook_relations(void)
{
	next_relation_info = get_relation_info_hook;
	get_relation_info_hook = wrap_relation;
	next_rel_paths = set_rel_pathlist_hook;
	set_rel_pathlist_hook = add_rel_paths;
	next_upper_paths = create_upper_paths_hook;
	create_upper_paths_hook = add_upper_paths;
	next_relation_stats = get_relation_stats_hook;
	get_relation_stats_hook = find_statistics;
}

/*
 * The tables that core comes to from now on belong to a new attempt in that state.
 * Without one, their rows are only estimated.
 */
static void
plan_relations_in(PxPlannerState *planning)
{
	current = palloc(sizeof(PxRelationSetting));
	*current = (PxRelationSetting){planning, px_create_siblings()};
}

/* Leaves tables alone from now on.  Returns what was in force, or NULL if nothing. */
static PxRelationSetting *
suspend_relations(void)
{
	PxRelationSetting *suspended = current;

	current = NULL;
	return suspended;
}

/* Puts back what suspend_relations() returned. */
static void
resume_relations(PxRelationSetting *suspended)
{
	current = suspended;
}

/*
 * ------------------------------------------------------------
 * The planner hook: decides whether a statement is of interest, and runs the passes over
 * it until every scan that was costed as batched is batched.
 * ------------------------------------------------------------
 */

/* After this many plans that cannot be run, nothing in the statement is batched. */
#define MAX_HOPEFUL_PLANS 5

/* What became of a plan.  All but the first are reasons to plan again. */
typedef enum Verdict
{
	PLAN_IS_FIT,
	PLAN_HAS_UNBATCHED_SCAN,   /* which was costed as batched, and is now disabled */
	PLAN_HAS_UNBATCHED_IN,	   /* which is better left as it was written */
	PLAN_HAS_UNBATCHED_CALL,   /* of a SQL function, which is now to stay a call */
	PLAN_NEEDS_SUBTRANSACTIONS /* which parallel mode forbids */
} Verdict;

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
	PlannedStmt *statement; /* NULL if none of them can be */
	bool has_succeeded;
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

/* There is nothing to batch or to send whole in one row of VALUES. */
static bool
inserts_one_row(const Query *query)
{
	return query->commandType == CMD_INSERT && !px_is_upsert(query) &&
		   query->jointree->fromlist == NIL && query->cteList == NIL &&
		   !query->hasSubLinks && !query->hasTargetSRFs;
}

static Findings
findings_in(Query *query)
{
	Findings findings = {0};

	if ((px_may_handle_servers() || px_explain_skipped) && !inserts_one_row(query) &&
		px_database_has_foreign_tables())
		inspect((Node *) query, &findings);
	return findings;
}

/* A statement with a reason still has unbatched scans to pipeline, or to explain. */
static const char *
reason_in(Findings findings)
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
		request.query, request.text, request.options & ~PX_CURSOR_OPTS, request.params);
}

/* "nrewrites" counts the INs that were rewritten.  "functions" may be NULL. */
static Verdict
judge_plan(PlannedStmt *statement, const PxPlannerState *planning, PxFinishReport report,
		   int nrewrites, PxFunctionRewrite *functions)
{
	if (nrewrites > 0 &&
		(px_has_disabled_any(planning) || report.batched_rewrites < nrewrites))
		return PLAN_HAS_UNBATCHED_IN;
	if (px_has_disabled_any(planning))
		return PLAN_HAS_UNBATCHED_SCAN;
	if (statement->parallelModeNeeded && report.needs_subtransactions)
		return PLAN_NEEDS_SUBTRANSACTIONS;
	if (functions != NULL && !px_confirm_functions(functions, planning, statement))
		return PLAN_HAS_UNBATCHED_CALL;
	return PLAN_IS_FIT;
}

/*
 * A write that is sent whole is planned as a SELECT, which must not be run in parallel.
 * A MERGE is planned as an INSERT.
 */
static PlannedStmt *
plan_once(Request request, PxPlannerState *planning, const char *reason,
		  PxFinishReport *report)
{
	const Query *original = request.query;
	CmdType command = original->commandType;
	PxRoutedWrites routed = {0};
	PxPushdown *pushdown = NULL;
	PlannedStmt *statement;
	bool is_whole_write;

	if (!px_allows(planning, PX_BROADCASTS))
		request.options |= PX_CURSOR_OPT_NO_BROADCASTS;
	plan_relations_in(NULL);
	if (px_enabled)
	{
		px_route_merges(request.query, &routed);
		px_check_upserts(request.query);
	}
	if (px_may_handle_servers() && px_reason_for_stock_plan(planning) == NULL)
		pushdown = px_push_down(&request.query, request.params, request.options,
								reason != NULL || !px_enable_shard_work ||
									!px_allows(planning, PX_ASSUMPTIONS));
	is_whole_write = request.query->commandType != original->commandType ||
					 request.query->hasModifyingCTE != original->hasModifyingCTE;
	if (is_whole_write)
		request.options &= ~CURSOR_OPT_PARALLEL_OK;
	if (px_enabled)
		px_route_upserts(request.query, &routed);
	px_note_pushdown(planning, pushdown);
	plan_relations_in(planning);
	statement = plan_as_usual(request);
	*report = px_finish_plan(planning, statement, request.options, &routed);
	px_end_pushdown(pushdown);
	statement->commandType = command;
	if (is_whole_write)
	{
		statement->hasReturning = original->returningList != NIL;
		statement->hasModifyingCTE = original->hasModifyingCTE;
	}
	return statement;
}

/*
 * Plans copies of the query until one can be run.  Given "functions", calls are planned
 * as subqueries, and the result is NULL unless some of them end up batched.
 */
static PlannedStmt *
plan_until_fit(Request request, const char *reason, PxFunctionRewrite *functions)
{
	Query *query = request.query;
	PxPlannerState *planning = px_create_planner_state(query, request.options);
	bool may_rewrite_in = true;

	if (functions != NULL)
		px_note_functions(planning);
	for (int attempt = 1;; attempt++)
	{
		int nrewrites = 0;
		PlannedStmt *statement;
		PxFinishReport report;

		if (attempt > MAX_HOPEFUL_PLANS)
			reason = PX_GAVE_UP;
		request.query = copyObject(query);
		if (functions != NULL &&
			(reason != NULL || !px_rewrite_functions(functions, request.query)))
			return NULL;
		if (may_rewrite_in && reason == NULL)
			nrewrites = px_rewrite_sublinks(request.query);
		px_begin_attempt(planning, reason);
		statement = plan_once(request, planning, reason, &report);
		if (report.needs_subtransactions)
			request.options &= ~CURSOR_OPT_PARALLEL_OK;

		switch (judge_plan(statement, planning, report, nrewrites, functions))
		{
			case PLAN_IS_FIT:
				return statement;
			case PLAN_HAS_UNBATCHED_IN:
				may_rewrite_in = false;
				px_forget_uses(planning);
				break;
			case PLAN_HAS_UNBATCHED_CALL:
				px_forget_uses(planning);
				break;
			case PLAN_HAS_UNBATCHED_SCAN:
			case PLAN_NEEDS_SUBTRANSACTIONS:
				break;
		}
	}
}

static void
try_lookups(void *arg)
{
	Trial *trial = arg;
	Request request = trial->request;

	if (px_calls_lookups(request.query))
	{
		List *rare;

		plan_relations_in(NULL);
		rare = px_find_rare_calls(request.query, request.params);
		suspend_relations();
		trial->statement = plan_until_fit(
			request, NULL, px_create_function_rewrite(request.params, rare));
	}
	trial->has_succeeded = trial->statement != NULL;
}

/*
 * Returns NULL unless some call can be batched as a subquery.  Stock reads a function's
 * body only when it is called, so failing here must raise no error and keep no lock.
 */
static PlannedStmt *
plan_with_lookups(Request request)
{
	Trial trial = {request};
	ErrorData *error = px_catch_error(try_lookups, &trial, &trial.has_succeeded);

	if (error != NULL && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	return trial.statement;
}

static PlannedStmt *
plan_by_findings(Request request, Findings findings)
{
	const char *reason = reason_in(findings);

	/* A function runs as whoever fetches a cursor's row. */
	if (findings.may_call_lookup && reason == NULL && !findings.writes_remotely &&
		!px_may_pause(request.options) && px_can_catch_errors())
	{
		PlannedStmt *statement = plan_with_lookups(request);

		if (statement != NULL)
			return statement;
		suspend_relations();
	}
	return findings.may_read_remotely ? plan_until_fit(request, reason, NULL)
									  : plan_as_usual(request);
}

/* Planning can run functions that plan statements of their own. */
static PlannedStmt *
plan_statement(Query *query, const char *text, int options, ParamListInfo params)
{
	Request request = {query, text, options, params};
	Findings findings = findings_in(query);
	PxRelationSetting *outer = suspend_relations();
	PlannedStmt *statement;

	if (!findings.may_read_remotely && !findings.may_call_lookup && outer == NULL)
		return plan_as_usual(request);
	PG_TRY();
	{
		statement = plan_by_findings(request, findings);
	}
	PG_FINALLY();
	{
		resume_relations(outer);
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
	hook_relations();
	px_watch_tables();
	px_watch_functions();
}
