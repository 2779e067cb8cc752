/*
 * planner.c
 *	  The planner hook: decides whether a statement is of interest, and plans it
 *	  until every scan that was costed as batched is batched.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/pg_class.h"
#include "catalog/pg_foreign_table.h"
#include "catalog/pg_inherits.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/planner.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "plan/finish/finish.h"
#include "plan/plan.h"
#include "plan/rewrite/sublink.h"
#include "plan/scope/reasons.h"
#include "plan/scope/scope.h"
#include "settings.h"

/* After this many, the statement gets its stock plan. */
#define MAX_HOPEFUL_ATTEMPTS 4

typedef struct Findings
{
	bool may_read_remotely;
	bool writes_remotely;
	int nsources;
} Findings;

static planner_hook_type next_planner;

static enum
{
	UNKNOWN,
	NONE,
	SOME
} foreign_tables = UNKNOWN;

static void
forget_foreign_tables(Datum arg, int cache, uint32 hash)
{
	foreign_tables = UNKNOWN;
}

static bool
database_has_foreign_tables(void)
{
	if (foreign_tables == UNKNOWN)
	{
		Relation catalog = table_open(ForeignTableRelationId, AccessShareLock);
		SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);

		foreign_tables = HeapTupleIsValid(systable_getnext(scan)) ? SOME : NONE;
		systable_endscan(scan);
		table_close(catalog, AccessShareLock);
	}
	return foreign_tables == SOME;
}

static bool
may_have_children(const RangeTblEntry *rte)
{
	return rte->relkind == RELKIND_PARTITIONED_TABLE ||
		   (rte->relkind == RELKIND_RELATION && rte->inh && has_subclass(rte->relid));
}

static bool
is_or_has_foreign_table(const RangeTblEntry *rte)
{
	ListCell *lc;

	foreach(lc,
			may_have_children(rte) ? find_all_inheritors(rte->relid, NoLock, NULL) : NIL)
	{
		if (get_rel_relkind(lfirst_oid(lc)) == RELKIND_FOREIGN_TABLE)
			return true;
	}
	return rte->relkind == RELKIND_FOREIGN_TABLE;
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

		/* A function in FROM may be inlined, and turn out to read anything. */
		findings->nsources += rte->rtekind == RTE_FUNCTION ? 2 : 1;
		findings->may_read_remotely |= rte->rtekind == RTE_FUNCTION ||
									   rte->relkind == RELKIND_FOREIGN_TABLE ||
									   may_have_children(rte);
		return false;
	}
	if (IsA(node, Query))
	{
		Query *query = (Query *) node;

		if (query->resultRelation > 0)
			findings->writes_remotely |= is_or_has_foreign_table(
				list_nth(query->rtable, query->resultRelation - 1));
		return query_tree_walker(query, inspect, arg, QTW_EXAMINE_RTES_BEFORE);
	}
	return expression_tree_walker(node, inspect, arg);
}

/* Fills in the scope, unless the statement can be left alone. */
static bool
is_of_interest(Query *query, PxScope *scope)
{
	Findings findings = {0};

	if (!px_explain_skipped &&
		(!px_enabled ||
		 (list_length(query->rtable) == 1 && !query->hasSubLinks &&
		  linitial_node(RangeTblEntry, query->rtable)->rtekind == RTE_RELATION)))
		return false;
	if (!database_has_foreign_tables())
		return false;
	inspect((Node *) query, &findings);

	if (!px_enabled)
		scope->obstacle = PX_DISABLED;
	else if (findings.writes_remotely)
		scope->obstacle = PX_WRITES_REMOTELY;
	return findings.may_read_remotely &&
		   (px_explain_skipped || (scope->obstacle == NULL && findings.nsources > 1));
}

static PlannedStmt *
plan_as_usual(Query *query, const char *text, int options, ParamListInfo params)
{
	return (next_planner ? next_planner : standard_planner)(query, text, options, params);
}

static PlannedStmt *
plan_in_scope(Query *query, const char *text, ParamListInfo params)
{
	PxScope *scope = px_scope;

	for (int attempt = 1;; attempt++)
	{
		Query *copy = copyObject(query);
		PlannedStmt *statement;

		px_begin_attempt(scope);
		if (attempt > MAX_HOPEFUL_ATTEMPTS)
			scope->obstacle = PX_GAVE_UP;
		if (scope->may_rewrite && scope->obstacle == NULL)
			px_rewrite_sublinks(copy);
		statement = plan_as_usual(copy, text, scope->cursor_options, params);
		px_weave(statement);
		if (!scope->must_replan)
			return statement;
	}
}

/* Planning can run functions that plan statements of their own. */
static PlannedStmt *
plan_statement(Query *query, const char *text, int options, ParamListInfo params)
{
	PxScope *outer = px_scope;
	PxScope scope = {.cursor_options = options, .may_rewrite = true};
	bool of_interest = is_of_interest(query, &scope);
	PlannedStmt *statement;

	if (!of_interest && outer == NULL)
		return plan_as_usual(query, text, options, params);

	px_scope = of_interest ? &scope : NULL;
	PG_TRY();
	{
		statement = px_scope ? plan_in_scope(query, text, params)
							 : plan_as_usual(query, text, options, params);
	}
	PG_FINALLY();
	{
		px_scope = outer;
	}
	PG_END_TRY();
	return statement;
}

void
px_hook_planner(void)
{
	next_planner = planner_hook;
	planner_hook = plan_statement;
	CacheRegisterSyscacheCallback(FOREIGNTABLEREL, forget_foreign_tables, (Datum) 0);
}
